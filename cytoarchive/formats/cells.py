"""A table's rows as text, from delimited text, a workbook or dBase."""

import csv
import io
import re
import struct
import zipfile
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from cytoarchive.errors import InputError

MAX_BYTES = 400_000_000  # for a workbook, once unpacked
MAX_CELLS = 50_000_000
HEAD_ROWS = 50  # a header is looked for in these
DELIMITERS = "\t;,|"  # the first wins a tie: a comma may be a decimal mark
ENCODINGS = ["utf-8", "windows-1252"]  # unless a byte-order mark says otherwise
WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Row(NamedTuple):
    number: int  # as an editor shows it
    cells: list[str]


@dataclass(frozen=True)
class Cells:
    rows: list[Row]  # without the empty ones
    name: str = ""  # of a worksheet
    delimiter: str = ""
    encoding: str = ""


def read_whole(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is over the limit of {MAX_BYTES:,} bytes")
    return path.read_bytes()


def read_cells(path: Path, delimiters: str = DELIMITERS) -> Cells:
    return read_tables(path, delimiters)[0]


def read_tables(path: Path, delimiters: str = DELIMITERS) -> list[Cells]:
    """The one table in a file, or each worksheet of a workbook."""
    data = read_whole(path)
    if path.suffix.lower() == ".dbf":
        return [_dbase(path)]
    return _workbook(data) if data.startswith(WORKBOOK) else [delimited(data, None, delimiters)]


def delimited(data: bytes, most_rows: int | None, delimiters: str) -> Cells:
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(data, user_encodings=ENCODINGS)
    text = decoded.unicode_markup or ""
    if "\0" in text:
        raise InputError("it is not a table of text, a workbook or a .dbf file")
    regular = {candidate: _regular_rows(text, candidate) for candidate in delimiters}
    delimiter = max(delimiters, key=lambda c: regular[c] / (3 if c == " " else 1))
    reader = _reader(text, delimiter, strict=most_rows is None)
    rows, n_cells = [], 0
    try:
        for cells in islice(reader, most_rows):
            rows.append(Row(reader.line_num, [cell.strip() for cell in cells]))
            _check_cells(n_cells := n_cells + len(cells))
    except csv.Error as error:
        start = rows[-1].number + 1 if rows else 1
        raise InputError(f"row {start}: {error}; check its quotation marks") from None
    return Cells(
        [row for row in rows if any(row.cells)], "", delimiter, decoded.original_encoding or "utf-8"
    )


def _reader(text: str, delimiter: str, strict: bool) -> Any:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _regular_rows(text: str, delimiter: str) -> int:
    """How many of the first rows the delimiter splits into equally many cells."""
    rows = islice(_reader(text[: csv.field_size_limit()], delimiter, strict=False), HEAD_ROWS * 2)
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(f"it is over the limit of {MAX_CELLS:,} cells")


def _workbook(data: bytes) -> list[Cells]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if data.startswith(WORKBOOK[0]):
            _check_unpacked_size(zipfile.ZipFile(io.BytesIO(data)))
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        merges = b"opendocument" not in data[:100]  # calamine finds them in Excel's formats only
        sheets = (book.get_sheet_by_name(n, load_merged_cells=merges) for n in book.sheet_names)
        return [*map(_worksheet, sheets)]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"the workbook cannot be read: {error}") from None


def _check_unpacked_size(book: zipfile.ZipFile) -> None:
    if sum(part.file_size for part in book.infolist()) > MAX_BYTES:
        raise InputError(f"unpacked, it is over the limit of {MAX_BYTES:,} bytes")
    for part in book.infolist():
        head = book.open(part).read(2000)
        if corner := re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', head):
            columns = sum((c - 64) * 26**i for i, c in enumerate(reversed(corner[1])))
            _check_cells(columns * int(corner[2]))


def _worksheet(sheet: Any) -> Cells:
    grid = [[_text(value) for value in row] for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in grid[top + 1 : bottom + 1]:  # one case id beside its several tubes
            row[left : left + 1] = grid[top][left : left + 1]
    return Cells([Row(n, row) for n, row in enumerate(grid, 1) if any(row)], sheet.name)


def _dbase(path: Path) -> Cells:
    from dbfread import DBF

    try:
        table = DBF(path, recfactory=list, char_decode_errors="replace")
        if table.encoding == "ascii":  # the file names no code page
            table.encoding = "cp1252"
        records = [[_text(value) for _, value in record] for record in table]
        if len(records) + len(table.deleted) < table.header.numrecords:
            raise ValueError("it is truncated")
    except (ValueError, struct.error) as error:
        raise InputError(f"the dBase file cannot be read: {error}") from None
    return Cells([Row(n, row) for n, row in enumerate([table.field_names, *records], 1)])


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return "" if value is None else str(value).strip()
