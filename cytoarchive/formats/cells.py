"""Read a table's rows as text, from delimited text, a workbook or a dBase file."""

import csv
import io
import struct
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from cytoarchive.errors import InputError, listed
from cytoarchive.formats.limits import check_cell_count, read_whole
from cytoarchive.formats.text import decode_text
from cytoarchive.formats.worksheet import HEAD_ROWS, ZIP_MAGIC, Worksheet, cell_text

DELIMITERS = "\t;,|"  # The first wins a tie, because a comma may be a decimal mark.
WORKBOOK_MAGIC = (ZIP_MAGIC, b"\xd0\xcf\x11\xe0")
DBASE_MEMO_TYPES = "MGP"


class Row(NamedTuple):
    number: int  # as an editor shows it
    cells: list[str]


@dataclass(frozen=True)
class TextTable:
    rows: list[Row]  # without the empty ones
    last_row_number: int = 0  # counting the empty rows at the end
    delimiter: str = ""  # empty unless the file is delimited text
    encoding: str = ""
    worksheet: Worksheet | None = None  # The rows repeat its merged cells downwards only.
    notes: tuple[str, ...] = ()  # on what could not be read

    @property
    def name(self) -> str:
        return self.worksheet.name if self.worksheet else ""


def read_table(path: Path, delimiters: str = DELIMITERS) -> TextTable:
    """Return the table in a file, or the first worksheet of a workbook."""
    return read_tables(path, delimiters)[0]


def read_tables(path: Path, delimiters: str = DELIMITERS) -> list[TextTable]:
    """Return the one table in a file, or each worksheet of a workbook."""
    data = read_whole(path)
    if path.suffix.lower() == ".dbf":
        return [_read_dbase(path)]
    if data.startswith(WORKBOOK_MAGIC):
        from cytoarchive.formats.workbook import read_workbook

        return [_worksheet_table(worksheet) for worksheet in read_workbook(data)]
    return [parse_delimited(data, delimiters)]


def parse_delimited(data: bytes, delimiters: str, max_rows: int | None = None) -> TextTable:
    """Split text by whichever of the delimiters gives the most rows of equal length."""
    text, encoding = decode_text(data)
    if "\0" in text:
        raise InputError(
            "it is not a table of text, a workbook or a .dbf file; save it as CSV or XLSX"
        )
    delimiter = max(delimiters, key=lambda candidate: _delimiter_score(text, candidate))
    reader = _reader(text, delimiter, strict=max_rows is None)
    rows, n_cells = [], 0
    try:
        for cells in islice(reader, max_rows):
            rows.append(Row(reader.line_num, [cell.strip() for cell in cells]))
            n_cells += len(cells)
            check_cell_count(n_cells)
    except csv.Error as error:
        start = rows[-1].number + 1 if rows else 1
        raise InputError(f"row {start}: {error}; check its quotation marks") from None
    filled = [row for row in rows if any(row.cells)]
    return TextTable(filled, reader.line_num, delimiter=delimiter, encoding=encoding)


def _reader(text: str, delimiter: str, strict: bool) -> Any:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _delimiter_score(text: str, delimiter: str) -> float:
    """Count the first rows that the delimiter splits into equally many cells."""
    rows = islice(_reader(text[: csv.field_size_limit()], delimiter, strict=False), HEAD_ROWS * 2)
    count = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
    return count / 3 if delimiter == " " else count  # Spaces also occur inside cells.


def _worksheet_table(worksheet: Worksheet) -> TextTable:
    grid = worksheet.texts()
    for merged in worksheet.merged:
        left = slice(merged.columns.start, merged.columns.start + 1)
        for cells in grid[merged.rows.start + 1 : merged.rows.stop]:
            cells[left] = grid[merged.rows.start][left]
    rows = [Row(number, cells) for number, cells in enumerate(grid, 1) if any(cells)]
    return TextTable(rows, len(grid), worksheet=worksheet)


def _read_dbase(path: Path) -> TextTable:
    from dbfread import DBF

    try:
        table = DBF(
            path, recfactory=list, char_decode_errors="replace", ignore_missing_memofile=True
        )
        if table.encoding == "ascii":  # The file names no code page.
            table.encoding = "cp1252"
        records = [[cell_text(value) for _, value in record] for record in table]
        if len(records) + len(table.deleted) < table.header.numrecords:
            raise ValueError("it is truncated")
    except (ValueError, struct.error) as error:
        raise InputError(
            f"the dBase file cannot be read: {error}; copy it again, or save it as CSV"
        ) from None
    notes = []
    memos = [field.name for field in table.fields if field.type in DBASE_MEMO_TYPES]
    if memos and not table.memofilename:
        notes.append(
            f"its memo file (.dbt or .fpt) is missing, so these columns were read as empty: "
            f"{listed(memos)}; put the memo file beside it to read them"
        )
    rows = [Row(number, cells) for number, cells in enumerate([table.field_names, *records], 1)]
    return TextTable(rows, len(rows), notes=tuple(notes))
