"""Find the events that a row has matched before. Its file may hold other events by now."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from cytoarchive.ingest.agreement import Agreement, with_diagnosis, with_earlier_row, with_sample
from cytoarchive.ingest.by_name import NameSearch
from cytoarchive.ingest.row_files import RowFile
from cytoarchive.ingest.rows import SheetOptions, SheetRow, SheetRows
from cytoarchive.store.erasure import RemovedIds
from cytoarchive.store.identities import Identities, Keys
from cytoarchive.store.sheet_rows import RecordedRow, other_events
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


class EarlierRows:
    def __init__(
        self,
        db: Db,
        rows: SheetRows,
        archive: Identities,
        options: SheetOptions,
        recorded: Sequence[RecordedRow],
        by_name: NameSearch,
    ) -> None:
        self._rows, self._archive, self._options, self._by_name = rows, archive, options, by_name
        self._removed, self._other_events = RemovedIds.load(db), other_events(db)
        self._described = {old.keys for old in recorded}
        self._by_name_and_id: dict[str, dict[str | None, list[RecordedRow]]] = {}
        for old in recorded:
            ids: Sequence[str | None] = old.ids
            for stated in ids or [None]:
                self._by_name_and_id.setdefault(old.name, {}).setdefault(stated, []).append(old)
        self.new_other_events: set[str] = set()  # digests of rows and the files that are not theirs

    def match(self, rows: Mapping[SheetRow, Sequence[RowFile]]) -> dict[int, RowMatch]:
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
        rows, best = self._rows, Agreement.UNKNOWN
        for old, agreement in self._similar_rows(row):
            if self._is_in_reach(row, old, file, is_contested):
                best = max(best, agreement)
                yield EarlierEvents(row, file, old.keys, old.path, agreement, self._is_mine(old))
        if not file or best == Agreement.SAME_ROW:
            return
        # The archive may know whose a sample is from another sheet, or from an older format.
        for keys in self._by_name.same_name(row):
            sample = self._by_name.sample(keys)
            if sample.path in self._paths_of(file) or is_contested or rows.is_upload:
                agreement = with_sample(row, sample, self._archive)
                if agreement == Agreement.UNKNOWN and keys not in self._described:
                    agreement = with_diagnosis(rows.diagnosis(row), sample, self._archive)
                yield EarlierEvents(row, file, keys, sample.path, agreement, is_same_sheet=False)

    def _similar_rows(self, row: SheetRow) -> list[tuple[RecordedRow, Agreement]]:
        """Compare a row with the earlier ones of its name. A name may have thousands."""
        if not (by_id := self._by_name_and_id.get(self._rows.name_digest(row))):
            return []
        now = self._rows.record(row)
        ids = [*now.ids, None] if now.ids else list(by_id)
        similar = {id(old): old for stated in ids for old in by_id.get(stated, ())}
        return [(old, with_earlier_row(now, old)) for old in similar.values()]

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

    def _is_id_reused(self, row: SheetRow) -> bool:
        """Tell whether `annotate` is given the id of a sample that has it since a removal."""
        return not (self._options.only_changes or row.file) and row.name in self._archive.by_id

    def _stays_removed(self, digests: Keys) -> bool:
        """After a removal, the user may add another file for the row; but not after an erasure."""
        is_erased = any(map(self._removed.with_patient.get, digests))
        return self._options.unattended or (is_erased and not self._options.restore_erased)
