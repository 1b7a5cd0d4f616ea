"""Find the tables of a case sheet, between its titles, repeated headers, totals and footers."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache

from cytoarchive.errors import InputError, listed
from cytoarchive.formats.cells import Row, TextTable
from cytoarchive.formats.ids import ID_SYNONYMS, IDS, as_id, is_id_header
from cytoarchive.formats.worksheet import HEAD_ROWS
from cytoarchive.methods.cytometry.detectors import fold

MAX_COLUMNS = 5_000
TEXT = (*IDS, "diagnosis", "specimen")
KNOWN = {fold(name): name for name in (*TEXT, "timepoint", "collected")}
SUMMARY = re.compile(
    r"(grand |sub)?(totals?|sum|mean|average)( [a-z]+)?\W*|n ?= ?\d+", re.IGNORECASE
)
FOOTNOTE_SIGNS = tuple("*†‡§¹²³")
FOOTER_START = re.compile(
    r"(notes?|comments?|remarks?|source|legend|key|abbreviations?|signature|date|version) ?(:|$)"
    r"|(signed|reviewed|approved|authori[sz]ed|checked|verified|prepared|printed|exported"
    r"|generated|created|(last )?updated|confidential|provisional)( |:|$)"
    r"|page \d|end of |.*:$|\(\D+\)$",
    re.IGNORECASE,
)
EXTENSION = re.compile(r"\.[a-z]{3,7}$", re.IGNORECASE)
DIGIT = re.compile(r"\d")
PLAIN_ID = re.compile(r"[^\s\d]*\d\S*")
DIGIT_OR_EXTENSION = re.compile(rf"\d|{EXTENSION.pattern}", re.IGNORECASE)


@dataclass
class SheetTable:
    """A header, and the rows under it that describe a tube, a case or a patient."""

    header: Row
    names: list[str]  # the standard name where there is one; empty for a column without a name
    rows: list[Row] = field(default_factory=list)  # at least as long as `names`

    @property
    def id_positions(self) -> list[int]:
        return [i for i, name in enumerate(self.names) if name in IDS]

    def columns(self) -> dict[str, list[str]]:
        by_column = zip(self.names, *(row.cells for row in self.rows), strict=False)
        return {name: texts for name, *texts in by_column if name}


@dataclass(frozen=True)
class IdStyle:
    """What the ids of a table have in common, and the words of a note lack."""

    has_digit: bool
    has_no_space: bool

    @classmethod
    def shared_by(cls, ids_by_row: list[list[str]]) -> "IdStyle":
        if not ids_by_row:
            return cls(has_digit=False, has_no_space=False)
        return cls(
            has_digit=all(any(map(DIGIT_OR_EXTENSION.search, ids)) for ids in ids_by_row),
            has_no_space=all(any(" " not in text for text in ids) for ids in ids_by_row),
        )

    def fits(self, ids: list[str]) -> bool:
        """Return whether any of a row's ids is a file name, or is in this style."""
        return any(
            EXTENSION.search(text)
            or (
                (not self.has_digit or DIGIT_OR_EXTENSION.search(text))
                and (not self.has_no_space or " " not in text)
            )
            for text in ids
        )


def find_header(table: TextTable) -> Row | None:
    """Return the header of the first table. A title block may say `File` or `Case ID` too."""
    rows = table.rows[: HEAD_ROWS + 1]
    candidates = [i for i, row in enumerate(rows[:HEAD_ROWS]) if any(map(is_id_header, row.cells))]
    if not candidates:
        return None
    fullest = max(candidates, key=lambda i: sum(map(bool, rows[i].cells)))
    for i in candidates:
        if i < fullest and i + 1 not in candidates and _starts_table(rows[i], rows[i + 1]):
            return rows[i]
    return rows[fullest]


def split_tables(source: TextTable, first_header: Row) -> tuple[list[SheetTable], list[str]]:
    """Return the tables from the first header on, and notes on what was passed over."""
    tables = [SheetTable(first_header, _column_names(first_header.cells))]
    for row in source.rows:
        if row.number <= first_header.number:
            continue
        if _is_another_header(row, tables[-1]):
            tables.append(SheetTable(row, _column_names(row.cells)))
        else:
            row.cells.extend([""] * (len(tables[-1].names) - len(row.cells)))
            tables[-1].rows.append(row)
    passed_over: list[int] = []
    for table in tables:
        not_records = _fill_merged_cells(table, source)
        not_records |= _rows_without_records(table)
        passed_over += sorted(not_records)
        table.rows = [row for row in table.rows if row.number not in not_records]
    tables = [table for table in tables if table.id_positions]
    notes = []
    if passed_over:
        notes.append(f"rows that name no file or case were passed over: {listed(passed_over)}")
    for number in sorted({number for table in tables for number in _unnamed_columns(table)}):
        notes.append(f"column {number} has no name, and was passed over")
    return tables, notes


@lru_cache(maxsize=10_000)
def _is_standard_name(cell: str) -> bool:
    return fold(cell) in KNOWN or is_id_header(cell)


def _starts_table(row: Row, next_row: Row) -> bool:
    """Tell a header from a line of a title block, such as `File:, cases.xlsx`."""
    cells = [cell for cell in row.cells if cell]
    if any(cell.endswith(":") or EXTENSION.search(cell) or cell.isdecimal() for cell in cells):
        return False
    if sum(map(_is_standard_name, cells)) > 1:
        return True
    pairs = zip(row.cells, next_row.cells, strict=False)
    id_below = any(is_id_header(cell) and DIGIT.search(below) for cell, below in pairs)
    return id_below and sum(map(bool, next_row.cells)) > 1


def _is_another_header(row: Row, table: SheetTable) -> bool:
    """Return whether a column's name stands where an id should, or the row repeats names."""
    names = {cell for cell in row.cells if not DIGIT.search(cell) and cell}
    if not any(map(_is_standard_name, names)):
        return False
    positions = table.id_positions or range(len(row.cells))
    in_id_columns = [row.cells[i] for i in positions if i < len(row.cells)]
    if any(map(_is_standard_name, in_id_columns)):
        return True
    if not any(map(is_id_header, names)):
        return False
    earlier = {fold(cell) for cell in table.header.cells}
    recognised = [
        cell for cell in set(row.cells) if _is_standard_name(cell) or fold(cell) in earlier - {""}
    ]
    has_gap = row.number - (table.rows or [table.header])[-1].number > 1
    return len(recognised) > 1 or has_gap or not any(in_id_columns)


def _column_names(headers: list[str]) -> list[str]:
    if sum(map(bool, headers)) > MAX_COLUMNS:
        raise InputError(
            f"it is over the limit of {MAX_COLUMNS:,} columns; delete the columns that you do not "
            "need"
        )
    # A sign is part of a name: `Diagnosis+` is not the diagnosis.
    keys = ["" if re.search(r"[-+%]$", header) else fold(header) for header in headers]
    present = {KNOWN[key] for key in keys if key in KNOWN}
    synonyms = {key: name for key, name in ID_SYNONYMS.items() if name not in present}
    names = []
    headers_by_name: dict[str, str] = {}
    for header, key in zip(headers, keys, strict=True):
        written = " ".join(unicodedata.normalize("NFC", header).split())
        name = KNOWN.get(key) or synonyms.get(key) or written
        if name and (earlier := headers_by_name.get(name.casefold())):
            raise InputError(f"columns '{earlier}' and '{written}' have the same name; rename one")
        headers_by_name[name.casefold()] = written
        names.append(name)
    return names


def _fill_merged_cells(table: SheetTable, source: TextTable) -> set[int]:
    """Copy each merged cell across its columns. Return the rows that are headings or notes."""
    if not source.worksheet:
        return set()
    cells_by_number = dict(table.rows)
    named = {i for i, name in enumerate(table.names) if name}
    headings = set()
    for merged in source.worksheet.merged:
        covered = [i for i in merged.columns[: len(table.names)] if i in named]
        if len(covered) < 2:
            continue
        only_ids = all(table.names[i] in IDS[1:] for i in covered)
        # A word such as `pending` that also covers other columns is not an id.
        targets = [i for i in covered if only_ids or table.names[i] not in IDS]
        for row in merged.rows[: source.last_row_number]:
            if cells := cells_by_number.get(row + 1):
                text = cells[merged.columns.start]
                if not only_ids and text and sum(map(bool, cells)) == 1:
                    headings.add(row + 1)
                for i in targets:
                    cells[i] = text
    return headings


def _rows_without_records(table: SheetTable) -> set[int]:
    """Return the numbers of the rows that are totals, notes or signatures, or have no id."""
    positions = table.id_positions
    ids = {
        row.number: [row.cells[i] for i in positions if as_id(row.cells[i])] for row in table.rows
    }
    rows = [row for row in table.rows if ids[row.number]]
    rows = [row for row in rows if not _is_worded_as_note(row, ids[row.number], table.names)]
    if alone := {row.number for row in rows if _filled_count(row) == 1}:
        id_style = IdStyle.shared_by([ids[row.number] for row in rows if row.number not in alone])
        rows = [row for row in rows if row.number not in alone or id_style.fits(ids[row.number])]
    _check_rows_after_gap(rows, ids)
    return {row.number for row in table.rows} - {row.number for row in rows}


def _filled_count(row: Row) -> int:
    return len(row.cells) - row.cells.count("")


def _is_worded_as_note(row: Row, ids: list[str], names: list[str]) -> bool:
    first = next(filter(None, row.cells))
    is_alone = _filled_count(row) == 1
    if all(map(SUMMARY.fullmatch, ids)) or (first.startswith("#") and not first[1:2].isalnum()):
        return True
    # An id has a digit and no space. So `*P001` in a full row is a case that has a footnote.
    has_plain_id = any(map(EXTENSION.search, ids)) or any(map(PLAIN_ID.fullmatch, ids))
    if first.startswith(FOOTNOTE_SIGNS) and (is_alone or not has_plain_id):
        return True
    if FOOTER_START.match(first) and (first == ids[0] or not has_plain_id):
        return not EXTENSION.search(first)
    is_sentence = is_alone and first.count(" ") > 1
    return is_sentence and len(names) > 1 and names[row.cells.index(first)] != "file"


def _check_rows_after_gap(rows: list[Row], ids: dict[int, list[str]]) -> None:
    """Refuse last rows that stand apart and have words for ids: they could be a legend."""
    gaps = [i for i in range(2, len(rows)) if rows[i].number - rows[i - 1].number > 1]
    if not gaps:
        return
    above, below = rows[: gaps[-1]], rows[gaps[-1] :]
    id_style = IdStyle.shared_by([ids[row.number] for row in above])
    if not any(id_style.fits(ids[row.number]) for row in below):
        number = below[0].number
        raise InputError(
            f"row {number} stands apart from the table, and '{ids[number][0][:40]}' is unlike the "
            "ids above it; start the row with '# ' if it is a note, or move it up into the table"
        )


def _unnamed_columns(table: SheetTable) -> set[int]:
    """Return the columns that have values but no name. Values after the last name are refused."""
    last_named = max(i for i, name in enumerate(table.names) if name)
    for row in table.rows:
        if any(row.cells[last_named + 1 :]):
            raise InputError(
                f"row {row.number} has a value past the last named column; "
                "name that column, or quote the cell that holds a separator"
            )
    unnamed = [i for i, name in enumerate(table.names) if not name]
    return {i + 1 for i in unnamed if any(row.cells[i] for row in table.rows)}
