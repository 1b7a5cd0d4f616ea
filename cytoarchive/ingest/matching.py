"""Decide which samples a sheet's row is about. Names recur, so a name is only a hint.

In this order, a row is about:

1. the events that the same row matched before, even if their file has been overwritten since;
2. the file that came with it;
3. the one archived sample of that name that is not another patient's, or in another case.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from cytoarchive.errors import InputError, listed
from cytoarchive.ingest.agreement import Agreement, with_diagnosis, with_earlier_row, with_sample
from cytoarchive.ingest.by_name import NameSearch
from cytoarchive.ingest.row_files import RowFile
from cytoarchive.ingest.rows import SheetOptions, SheetRow, SheetRows
from cytoarchive.store.erasure import RemovedIds
from cytoarchive.store.identities import Identities, Keys
from cytoarchive.store.sheet_rows import RecordedRow, other_events, recorded_rows
from cytoarchive.store.sql import Db

OTHER_EVENTS = (
    "give the new file a row with its own ids, or add it without a row and then `annotate` it by "
    "its sample_id"
)


@dataclass(frozen=True)
class RowMatch:
    row: SheetRow
    keys: Keys = ()  # none if it is about cases only, or is refused or left out
    file: RowFile | None = None  # that came with it. It may hold other events than `keys`.
    is_known: bool = False  # The same row has matched these events before.
    refusal: str | None = None
    is_removed: bool = False  # What it is about was removed, so it is left out.

    @property
    def is_for_file(self) -> bool:
        return bool(self.file and self.keys and self.keys == self.file.keys)


@dataclass(frozen=True)
class EarlierEvents:
    """Events that a row may have matched before."""

    row: SheetRow
    file: RowFile | None  # that came with the row now
    keys: Keys
    path: str | None  # of the file that they came in
    agreement: Agreement
    is_same_sheet: bool  # This sheet has described them.

    @property
    def are_in_file(self) -> bool:
        return bool(self.file and self.file.keys == self.keys)

    def order(self) -> tuple[int, bool, int, Keys]:
        return -self.agreement, not self.are_in_file, self.row.position, self.keys


class RowMatcher:
    def __init__(self, db: Db, rows: SheetRows, archive: Identities, options: SheetOptions) -> None:
        self._rows, self._archive, self._options = rows, archive, options
        self.removed = RemovedIds.load(db)
        named = (row.as_sample_row() for row in rows.all if self._may_name_sample(row))
        self.recorded = recorded_rows(db, map(rows.name_digest, named), rows.sheet_digest)
        self._recorded_by_name: dict[str, list[RecordedRow]] = {}
        for recorded in self.recorded:
            self._recorded_by_name.setdefault(recorded.name, []).append(recorded)
        self._described = {old.keys for old in self.recorded}
        self._other_events, self.new_other_events = other_events(db), set[str]()
        described = {old.keys for old in self.recorded if self._is_mine(old)}
        self._by_name = NameSearch(db, rows, archive, options, described)

    def match(
        self,
        rows: Sequence[SheetRow],
        files: Mapping[int, Sequence[RowFile]],
        *,
        given: Collection[str] | None = None,
    ) -> list[RowMatch]:
        """Match some rows, given the files that came with them. One file's rows come together.

        `given` has the keys in the files that the user gave with the sheet, if there were any.
        """
        matches: dict[int, RowMatch] = {}
        named: dict[SheetRow, Sequence[RowFile]] = {}
        for row in rows:
            found = self._usable_files(row, files.get(row.position, ()))
            if row.file or row.sample_id or found or self._is_named_after_file(row):
                named[row.as_sample_row()] = found
            else:
                matches[row.position] = RowMatch(row)
        matches |= self._match_earlier(named)
        for row, found in named.items():
            if row.position not in matches:
                matches[row.position] = self._match_anew(row, found, given)
        return _without_rivals([matches[row.position] for row in rows], self._rows)

    def _match_earlier(self, rows: Mapping[SheetRow, Sequence[RowFile]]) -> dict[int, RowMatch]:
        """Pair rows with the events that they matched before, one to one and the surest first."""
        files = {row: found[0] if len(found) == 1 else None for row, found in rows.items()}
        n_rows = Counter(files.values())  # that still may be about each file
        candidates = [
            earlier
            for row, file in files.items()
            for earlier in self._earlier_events(row, file, is_contested=n_rows[file] > 1)
            if earlier.agreement > Agreement.UNKNOWN
        ]
        matches, taken = dict[int, RowMatch](), set[Keys]()
        for earlier in sorted(candidates, key=EarlierEvents.order):
            is_taken = earlier.keys in taken and not earlier.are_in_file
            if is_taken or earlier.row.position in matches:
                continue
            if match := self._as_match(earlier, is_contested=n_rows[earlier.file] > 1):
                matches[earlier.row.position] = match
                if match.is_known:
                    taken.add(earlier.keys)
                if not earlier.are_in_file:
                    n_rows[earlier.file] -= 1
                    if earlier.file and earlier.file.keys:
                        self.new_other_events.add(
                            self._rows.pair_digest(earlier.row, earlier.file.keys)
                        )
        return matches

    def _earlier_events(
        self, row: SheetRow, file: RowFile | None, is_contested: bool
    ) -> Iterator[EarlierEvents]:
        """`is_contested` says that other rows name the same file."""
        rows, recorded = self._rows, self._recorded_by_name.get(self._rows.name_digest(row), ())
        now = rows.record(row) if recorded else None
        for old in recorded:
            if now and self._is_in_reach(row, old, file, is_contested):
                agreement = with_earlier_row(now, old)
                yield EarlierEvents(row, file, old.keys, old.path, agreement, self._is_mine(old))
        if not file:
            return
        # The archive may know whose a sample is from another sheet, or from an older format.
        for keys in self._by_name.same_name(row):
            sample = self._by_name.sample(keys)
            if sample.path in self._paths_of(file) or is_contested or rows.is_upload:
                agreement = with_sample(row, sample, self._archive)
                if agreement == Agreement.UNKNOWN and keys not in self._described:
                    agreement = with_diagnosis(rows.diagnosis(row), sample, self._archive)
                yield EarlierEvents(row, file, keys, sample.path, agreement, is_same_sheet=False)

    def _is_in_reach(
        self, row: SheetRow, old: RecordedRow, file: RowFile | None, is_contested: bool
    ) -> bool:
        """Tell whether an earlier row of this name can be the same row, and not only look like it.

        Another day's sheet, with its own file, may well have a row with the same cells.
        """
        if self._is_mine(old):
            return True
        is_near = old.folder == self._rows.folder_digest
        if not file:
            return is_near
        if old.path in self._paths_of(file):
            return True
        if self._rows.pair_digest(row, file.keys) in self._other_events:
            return True
        has_own_id = bool(row.case_id or row.stated_sample_id)
        return (is_near or self._rows.is_upload) and (has_own_id or is_contested)

    def _is_mine(self, old: RecordedRow) -> bool:
        return old.sheet == self._rows.sheet_digest

    def _paths_of(self, file: RowFile) -> set[str]:
        """Return where a file is now, and where its events were when they were added."""
        known = self._archive.samples
        return {file.path, *(known[key].path for key in file.keys if key in known)}

    def _as_match(self, earlier: EarlierEvents, is_contested: bool) -> RowMatch | None:
        """Return None if the row is free to describe other events."""
        row, file = earlier.row, earlier.file
        is_gone = not any(key in self._archive.samples for key in earlier.keys)
        if is_gone and file and not self._stays_removed(earlier.keys):
            return None
        if is_gone and earlier.agreement < Agreement.SAME_ROW and self._is_id_reused(row):
            return None
        # A patient has many samples, so that id alone does not show that it is the same row.
        if earlier.agreement <= Agreement.SAME_PATIENT and not earlier.are_in_file:
            is_overwritten = bool(file and earlier.path in self._paths_of(file))
            if file and is_overwritten and not is_contested:
                refusal = (
                    f"'{file.name}' has been overwritten, and the row may be about the earlier "
                    f"events or the new ones; {OTHER_EVENTS}"
                )
                return RowMatch(row, file=file, refusal=refusal)
            # It is that row, edited, if there is no new file that it alone could be about.
            lacks_own_file = is_contested if file else not self._options.unattended
            if not (lacks_own_file and (is_overwritten or earlier.is_same_sheet)):
                return None
        keys = () if is_gone else earlier.keys
        return RowMatch(row, keys, file, is_known=True, is_removed=is_gone)

    def _match_anew(
        self, row: SheetRow, files: Sequence[RowFile], given: Collection[str] | None
    ) -> RowMatch:
        file = files[0] if len(files) == 1 else None
        try:
            if not file:
                return RowMatch(row, self._by_name.find(row, files, given))
            if file.was_removed:
                return RowMatch(row, file=file, is_removed=True)
            if not file.keys:
                raise self._by_name.missing(row, with_add=False)
            self._check_id_is_free(row, file)
        except InputError as error:
            return RowMatch(row, file=file, refusal=str(error))
        return RowMatch(row, file.keys, file)

    def _check_id_is_free(self, row: SheetRow, file: RowFile) -> None:
        """Refuse a row whose id is both a file's name and the stated id of a fitting sample."""
        other = None if row.file else self._archive.by_id.get(row.sample_id or "")
        if (
            other
            and not other.file_name
            and with_sample(row, other, self._archive) != Agreement.CONFLICT
        ):
            raise InputError(
                f"'{row.sample_id}' could be the archived sample of that id or the file "
                f"'{file.name}'; name the file in a column `file`, or move the sheet away from it"
            )

    def _is_id_reused(self, row: SheetRow) -> bool:
        """Tell whether `annotate` is given the id of a sample that has it since a removal."""
        return not (self._options.only_changes or row.file) and row.name in self._archive.by_id

    def _stays_removed(self, digests: Keys) -> bool:
        """After a removal, the user may add another file for the row; but not after an erasure."""
        is_erased = any(map(self.removed.with_patient.get, digests))
        return self._options.unattended or (is_erased and not self._options.restore_erased)

    def _usable_files(self, row: SheetRow, files: Sequence[RowFile]) -> Sequence[RowFile]:
        """An id means the file of that name only if the file's sample has no other id."""
        if row.file or not files:
            return files
        if not self._may_name_sample(row):
            return ()

        def has_no_other_id(key: str) -> bool:
            sample = self._archive.samples.get(key)
            return not sample or bool(
                sample.file_name and (row.sample_id or sample.has_default_case)
            )

        return [
            file for file in files if len(file.keys) < 2 and all(map(has_no_other_id, file.keys))
        ]

    def _may_name_sample(self, row: SheetRow) -> bool:
        is_new_case = row.case_id and row.case_id not in self._archive.cases
        return bool(row.file or row.sample_id or is_new_case or self._is_named_after_file(row))

    def _is_named_after_file(self, row: SheetRow) -> bool:
        return bool(row.case_id and self._archive.is_named_after_file(row.case_id))


def _without_rivals(matches: list[RowMatch], rows: SheetRows) -> list[RowMatch]:
    """Refuse the rows that match the same events for the first time, but state different ids."""
    by_events: dict[tuple[Keys, RowFile | None], list[RowMatch]] = {}
    for match in matches:
        if match.keys and not match.is_known:
            by_events.setdefault((match.keys, match.file), []).append(match)
    refusals: dict[SheetRow, str] = {}
    for rivals in (rivals for rivals in by_events.values() if len(rivals) > 1):
        stated = [(m.row.patient_id, m.row.case_id, m.row.stated_sample_id) for m in rivals]
        if any(len({*ids} - {None}) > 1 for ids in zip(*stated, strict=True)):
            numbers = listed(rows.number(match.row) for match in rivals)
            refusal = f"rows {numbers} name the same file or sample, but give it different ids"
            refusals |= {match.row: refusal for match in rivals}
    return [
        RowMatch(match.row, file=match.file, refusal=refusals[match.row])
        if match.row in refusals
        else match
        for match in matches
    ]
