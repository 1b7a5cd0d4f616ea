"""Decide which samples a sheet's row is about. Names recur, so a name is only a hint.

In this order, a row is about:

1. the events that the same row matched before, even if their file has been overwritten since;
2. the file that came with it;
3. the one archived sample of that name that is not another patient's, or in another case.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from cytoarchive.errors import listed
from cytoarchive.formats.ids import id_key
from cytoarchive.ingest.row_files import RowFile, names_in_rows
from cytoarchive.ingest.rows import SheetOptions, SheetRow, SheetRows, is_same_cell
from cytoarchive.store.erasure import RemovedIds
from cytoarchive.store.identities import Identities, Keys, KnownSample, files_by_name
from cytoarchive.store.sheet_rows import RecordedRow, recorded_rows
from cytoarchive.store.sql import Db

OTHER_EVENTS = (
    "add the file without this row, and then describe it by its sample_id with `annotate`"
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


class Agreement(IntEnum):
    """How well the ids in a row agree with those of a sample, or of an earlier row."""

    CONFLICT = 0
    UNKNOWN = 1
    SAME_PATIENT = 2
    SAME_CASE = 3
    SAME_SAMPLE = 4
    SAME_ROW = 5


Ids = tuple[str | None, str | None, str | None]  # of a patient, a case and a sample


class RowMatcher:
    def __init__(
        self, db: Db, rows: SheetRows, identities: Identities, options: SheetOptions
    ) -> None:
        self._rows, self._archive, self._options = rows, identities, options
        self.removed = RemovedIds.load(db)
        named = (self._as_sample_row(row) for row in rows.all if self._may_name_sample(row))
        self.recorded = recorded_rows(db, map(rows.name_digest, named), rows.sheet_digest)
        self._recorded_by_name: dict[str, list[RecordedRow]] = {}
        for recorded in self.recorded:
            self._recorded_by_name.setdefault(recorded.name, []).append(recorded)
        self._names = {i: [*map(rows.names.digest, n)] for i, n in names_in_rows(rows).items()}
        self._files = files_by_name(db, (name for names in self._names.values() for name in names))
        self._named_ids = {row.sample_id or row.case_id for row in rows.all if not row.file}

    def match(
        self,
        rows: Sequence[SheetRow],
        files: Mapping[int, Sequence[RowFile]],
        *,
        with_add: bool = False,
    ) -> list[RowMatch]:
        """Match some rows, given the files that came with them. One file's rows come together.

        `with_add` says that the user gave files too, so a row's file is expected among those.
        """
        matches: dict[int, RowMatch] = {}
        named: list[tuple[SheetRow, Sequence[RowFile]]] = []
        for row in rows:
            found = self._usable_files(row, files.get(row.position, ()))
            if row.file or row.sample_id or found or self._is_named_after_file(row):
                named.append((self._as_sample_row(row), found))
            else:
                matches[row.position] = RowMatch(row)
        single = {row.position: found[0] for row, found in named if len(found) == 1}
        matches |= self._match_earlier([row for row, _ in named], single)
        for row, found in named:
            if row.position not in matches:
                matches[row.position] = (
                    self._match_file(row, found[0])
                    if len(found) == 1
                    else self._match_name(row, found, with_add)
                )
        return _without_rivals([matches[row.position] for row in rows], self._rows)

    def _match_earlier(
        self, rows: Sequence[SheetRow], files: Mapping[int, RowFile]
    ) -> dict[int, RowMatch]:
        """Pair rows with the events that they matched before, one to one and the surest first."""
        n_rows = Counter(file.path for file in files.values())
        pairs = []
        for row in rows:
            file = files.get(row.position)
            for keys, agreement, path in self._earlier(
                row, file, bool(file and n_rows[file.path] > 1)
            ):
                is_file = bool(file and file.keys == keys)
                pairs.append((-agreement, not is_file, row.position, keys, path, row, file))
        matches, taken = dict[int, RowMatch](), set[Keys]()
        for rank, is_other, position, keys, path, row, file in sorted(pairs, key=lambda p: p[:4]):
            if position in matches or (keys in taken and is_other):
                continue
            is_gone = not any(key in self._archive.samples for key in keys)
            if is_gone and file and not self._stays_removed(keys):
                continue
            if (
                -rank == Agreement.SAME_PATIENT
                and is_other
                and not (file and n_rows[file.path] > 1)
            ):
                if file and file.path == path:
                    refusal = (
                        f"both the row and '{file.name}' have changed, so the row may be about the "
                        f"earlier events or the new ones; {OTHER_EVENTS}"
                    )
                    matches[position] = RowMatch(row, file=file, refusal=refusal)
                continue
            taken.add(keys)
            present = () if is_gone else keys
            matches[position] = RowMatch(row, present, file, is_known=True, is_removed=is_gone)
        return matches

    def _earlier(
        self, row: SheetRow, file: RowFile | None, is_contested: bool
    ) -> list[tuple[Keys, Agreement, str | None]]:
        """Return the events that this row may have matched before, with their file's path then."""
        rows, earlier = self._rows, []
        recorded = [
            old
            for old in self._recorded_by_name.get(rows.name_digest(row), ())
            if old.folder == rows.folder_digest or (file and old.path == file.path)
        ]
        if recorded:
            now = rows.record(row)
            earlier = [(old.keys, _compare_rows(now, old), old.path) for old in recorded]
        # The archive may know whose a sample is from another sheet, or from an earlier format.
        for keys in self._same_name(row) if file else ():
            sample = self._sample(keys)
            if file and (sample.path == file.path or is_contested):
                earlier.append((keys, self._agreement(row, sample), sample.path))
        return [entry for entry in earlier if entry[1] > Agreement.UNKNOWN]

    def _match_file(self, row: SheetRow, file: RowFile) -> RowMatch:
        if file.was_removed:
            return RowMatch(row, file=file, is_removed=True)
        if not file.keys:
            return RowMatch(row, file=file, refusal=self._missing(row, file.name, with_add=False))
        stated = None if row.file else self._archive.by_id.get(row.sample_id or "")
        if stated and not stated.file_name and self._agreement(row, stated) != Agreement.CONFLICT:
            refusal = (
                f"'{row.sample_id}' could be the archived sample of that id or the file "
                f"'{file.name}'; name the file in a column `file`, or move the sheet away from it"
            )
            return RowMatch(row, refusal=refusal)
        return RowMatch(row, file.keys, file)

    def _match_name(self, row: SheetRow, files: Sequence[RowFile], with_add: bool) -> RowMatch:
        """Find the sample for a row that has no file of its own, or several of one name."""
        options, name = self._options, row.file or row.sample_id or ""
        if any(not file.keys and not file.was_removed for file in files):
            return RowMatch(row, refusal=self._missing(row, name, with_add))
        exact = None if row.file else self._archive.by_id.get(name)
        is_possible = exact and (
            options.reassign or self._agreement(row, exact) != Agreement.CONFLICT
        )
        if exact and is_possible and not options.only_changes:
            return RowMatch(row, (exact.key,))  # The user of `annotate` means the archive's id.
        named = [file.keys for file in files if file.keys] or self._same_name(row)
        if not named or (row.file and options.unattended and not files):
            if row.file:
                return RowMatch(row, refusal=self._missing(row, name, with_add))
            return RowMatch(row)  # It may describe a case without events.
        likely = self._most_likely(row, named)
        if len(likely) > 1:
            ids = listed(f"sample {self._sample(keys).sample_id}" for keys in likely)
            refusal = f"'{name}' could be any of {ids}; name the one that you mean by its sample_id"
            return RowMatch(row, refusal=f"{refusal}, with its case_id")
        if not likely and len(named) == 1 and (exact or files or options.reassign):
            return RowMatch(row, named[0])  # Linking refuses it, and says what would move.
        if not likely:
            others = listed(self._owner(self._sample(keys)) for keys in named)
            cause = f"the archived '{name}' belongs to {others}"
            return RowMatch(row, refusal=f"{cause}; add this row's own file with it")
        if not files and self._needs_more_than_name(row, likely[0], with_add):
            cause = self._missing(row, name, with_add)
            return RowMatch(row, refusal=f"{cause}; for an archived sample, give its case_id too")
        return RowMatch(row, likely[0])

    def _most_likely(self, row: SheetRow, named: list[Keys]) -> list[Keys]:
        agreements = {keys: self._agreement(row, self._sample(keys)) for keys in named}
        possible = [keys for keys in named if agreements[keys] != Agreement.CONFLICT]
        if (best := max(agreements.values())) >= Agreement.SAME_CASE:
            return [keys for keys in named if agreements[keys] == best]
        if not (row.patient_id or row.case_id):
            return possible
        preferred = [
            keys
            for keys in possible
            if agreements[keys] == Agreement.SAME_PATIENT
            or self._archive.is_unclaimed(self._sample(keys))
        ]
        return preferred or possible

    def _needs_more_than_name(self, row: SheetRow, keys: Keys, with_add: bool) -> bool:
        """Where a row's file is expected to come, its name does not reach another file's sample."""
        sample = self._sample(keys)
        if not (self._options.unattended or (with_add and row.file)):
            return False
        if self._agreement(row, sample) > Agreement.UNKNOWN or not (row.file or sample.file_name):
            return False
        recorded = self._recorded_by_name.get(self._rows.name_digest(row), ())
        if any(old.keys == keys and old.sheet == self._rows.sheet_digest for old in recorded):
            return False
        if row.file and not self._rows.is_upload:
            return sample.path != self._names[row.position][0]
        return not self._archive.is_unclaimed(sample)

    def _same_name(self, row: SheetRow) -> list[Keys]:
        """Return the archived files or samples that have the name in a row."""
        if row.file:
            return next(filter(None, map(self._files.get, self._names[row.position])), [])
        name = row.sample_id or ""
        exact = [self._archive.by_id[name]] if name in self._archive.by_id else []
        by_file = self._by_file_stem.get(name.casefold(), ())
        return [
            (s.key,) for s in (*exact, *(s for s in by_file if s.sample_id not in self._named_ids))
        ]

    def _agreement(self, row: SheetRow, sample: KnownSample) -> Agreement:
        patient = self._archive.case(sample.case_id).patient_id
        case = None if sample.has_default_case and row.case_id != sample.case_id else sample.case_id
        if not row.file and row.sample_id == sample.sample_id and row.case_id != case:
            # A sample's id is how users move it to another case, unless the id is a file's name.
            case = case if sample.file_name and self._options.only_changes else None
        sample_id = None if sample.file_name else sample.sample_id
        known = patient, case, sample_id
        stated = row.patient_id, row.case_id, row.stated_sample_id
        return _compare(_keyed(stated), _keyed(known))

    def _stays_removed(self, keys: Keys) -> bool:
        """After a removal, the user may add another file for the row; but not after an erasure."""
        is_erased = any(self.removed.with_patient.get(digest) for digest in keys)
        return self._options.unattended or (is_erased and not self._options.restore_erased)

    def _usable_files(self, row: SheetRow, files: Sequence[RowFile]) -> Sequence[RowFile]:
        """An id means a file of that name only while neither has been given another meaning."""
        if row.file or not files:
            return files
        if not self._may_name_sample(row):
            return ()
        known = self._archive.samples
        return [
            file
            for file in files
            if len(file.keys) < 2
            and all(
                sample.file_name and (row.sample_id or sample.has_default_case)
                for sample in (known[key] for key in file.keys if key in known)
            )
        ]

    def _may_name_sample(self, row: SheetRow) -> bool:
        is_new_case = row.case_id and row.case_id not in self._archive.cases
        return bool(row.file or row.sample_id or is_new_case or self._is_named_after_file(row))

    def _is_named_after_file(self, row: SheetRow) -> bool:
        return bool(row.case_id and self._archive.is_named_after_file(row.case_id))

    def _as_sample_row(self, row: SheetRow) -> SheetRow:
        """A case id that is only a file's name stands for that file's sample."""
        if row.file or row.sample_id:
            return row
        return row._replace(sample_id=row.case_id, case_id=None)

    def _missing(self, row: SheetRow, name: str, with_add: bool) -> str:
        if self._options.unattended:
            return f"waiting for {name}"
        if with_add and row.file:
            return f"there is no file '{name}' among those given"
        return f"'{name}' is not in the archive; `add` it first"

    def _owner(self, sample: KnownSample) -> str:
        patient = self._archive.case(sample.case_id).patient_id
        return f"case {sample.case_id}" + (f" of patient {patient}" if patient else "")

    def _sample(self, keys: Keys) -> KnownSample:
        return self._archive.samples[keys[0]]

    @cached_property
    def _by_file_stem(self) -> dict[str, list[KnownSample]]:
        return self._archive.by_file_stem()


def _keyed(ids: Ids) -> Ids:
    patient, case, sample = (id and id_key(id) for id in ids)
    return patient, case, sample


def _compare(first: Ids, second: Ids) -> Agreement:
    """An id that only one of the two states says nothing."""
    levels = Agreement.SAME_PATIENT, Agreement.SAME_CASE, Agreement.SAME_SAMPLE
    results = [
        level if a == b else Agreement.CONFLICT
        for a, b, level in zip(first, second, levels, strict=True)
        if a and b
    ]
    return (
        Agreement.CONFLICT
        if Agreement.CONFLICT in results
        else max(results, default=Agreement.UNKNOWN)
    )


def _compare_rows(new: RecordedRow, old: RecordedRow) -> Agreement:
    """It is the same row if no cell differs, although columns may have come or gone."""
    if new.content == old.content:
        return Agreement.SAME_ROW
    if new.cells and old.cells is not None:
        shared = new.cells.keys() & old.cells.keys()
        if (shared or not old.cells) and all(
            is_same_cell(new.cells[c], old.cells[c]) for c in shared
        ):
            return Agreement.SAME_ROW
    return _compare(*((row.patient_id, row.case_id, row.sample_id) for row in (new, old)))


def _without_rivals(matches: list[RowMatch], rows: SheetRows) -> list[RowMatch]:
    """Refuse the rows that match the same events for the first time, but state different ids."""
    by_file: dict[tuple[Keys, RowFile | None], list[RowMatch]] = {}
    for match in matches:
        if match.keys and not match.is_known:
            by_file.setdefault((match.keys, match.file), []).append(match)
    refused: dict[int, RowMatch] = {}
    for rivals in (rivals for rivals in by_file.values() if len(rivals) > 1):
        stated = [(m.row.patient_id, m.row.case_id, m.row.stated_sample_id) for m in rivals]
        if any(len({*ids} - {None}) > 1 for ids in zip(*stated, strict=True)):
            numbers = listed(rows.number(match.row) for match in rivals)
            refusal = f"rows {numbers} name the same file or sample, but give it different ids"
            refused |= {
                m.row.position: RowMatch(m.row, file=m.file, refusal=refusal) for m in rivals
            }
    return [refused.get(match.row.position, match) for match in matches]
