"""Decide which samples a sheet's row is about. Names recur, so a name is only a hint.

In this order, a row is about:

1. the events that the same row matched before, even if their file has been overwritten since;
2. the file that came with it;
3. the one archived sample of that name that is not another patient's, or in another case.
"""

from collections.abc import Collection, Mapping, Sequence

from cytoarchive.errors import InputError, listed
from cytoarchive.ingest.agreement import Agreement, with_sample
from cytoarchive.ingest.by_name import NameSearch
from cytoarchive.ingest.earlier_rows import EarlierRows, RowMatch
from cytoarchive.ingest.row_files import RowFile
from cytoarchive.ingest.rows import SheetOptions, SheetRow, SheetRows
from cytoarchive.store.identities import Identities, Keys
from cytoarchive.store.sheet_rows import recorded_rows
from cytoarchive.store.sql import Db


class RowMatcher:
    def __init__(self, db: Db, rows: SheetRows, archive: Identities, options: SheetOptions) -> None:
        self._rows, self._archive = rows, archive
        named = (row.as_sample_row() for row in rows.all if self._may_name_sample(row))
        self.recorded = recorded_rows(db, map(rows.name_digest, named), rows.sheet_digest)
        described = {old.keys for old in self.recorded if old.sheet == rows.sheet_digest}
        self._by_name = NameSearch(db, rows, archive, options, described)
        self.earlier = EarlierRows(db, rows, archive, options, self.recorded, self._by_name)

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
        matches |= self.earlier.match(named)
        for row, found in named.items():
            if row.position not in matches:
                matches[row.position] = self._match_anew(row, found, given)
        return _without_rivals([matches[row.position] for row in rows], self._rows)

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
