"""Events as delimited text: find the header, and read the numbers however they are spelled."""

import re
from pathlib import Path
from typing import Any

from cytoarchive.errors import InputError
from cytoarchive.formats.cells import (
    DELIMITERS,
    WORKBOOK_MAGIC,
    Row,
    TextTable,
    parse_delimited,
    read_table,
)
from cytoarchive.formats.columns import MISSING, Spelling, infer_types
from cytoarchive.formats.ids import is_id_header
from cytoarchive.formats.sheet_layout import SUMMARY
from cytoarchive.formats.worksheet import HEAD_ROWS
from cytoarchive.methods.cytometry.detectors import parse_detector
from cytoarchive.methods.cytometry.vocabulary import parse_marker

HEAD_BYTES = 1 << 18
MAX_VALUES = 1_000_000_000  # a table is read whole, unlike an FCS file
NUMERAL = re.compile(r"[-+−]?(?:[\d.,][\d.,' \u00a0\u202f]*(?:e[-+]?\d+)?|inf)", re.IGNORECASE)
VALUE = re.compile(rf"{NUMERAL.pattern}|nan?|true|false", re.IGNORECASE)
THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+")
NOT_CHANNELS = ("", "event", "sample_id")  # row numbers, and what our exports add


def is_sheet(names: list[str]) -> bool:
    return "event" not in names and any(map(is_id_header, names))


def is_channel(name: str) -> bool:
    marker, detector = parse_marker(name.split("::")[-1]), parse_detector(name)
    measured = detector.kind in ("scatter", "mass") or re.fullmatch(r"FL\d+", detector.key)
    return bool(measured or (marker and marker.known and name[-1] not in "+-"))


def names_channels(names: list[str]) -> bool:
    return not is_sheet(names) and sum(map(is_channel, names)) >= max(2, len(names) / 3)


def find_header(path: Path) -> tuple[TextTable, Row]:
    """Return the first rows, and a header numbered as the last row above the events."""
    with path.open("rb") as file:
        data = file.read(HEAD_BYTES)
    data = _without_cut_line(data)
    if data.startswith(WORKBOOK_MAGIC):
        raise InputError("events are not read from a workbook or a ZIP; save them as FCS or CSV")
    try:
        head = parse_delimited(data, DELIMITERS + " ", max_rows=HEAD_ROWS * 2)
    except InputError:
        head = TextTable([])
    rows = head.rows
    numeric = [sum(bool(NUMERAL.fullmatch(c)) for c in row.cells) for row in rows]
    for i in range(min(len(rows) - 1, HEAD_ROWS)):
        width = len(rows[i + 1].cells)
        if numeric[i] == 0 and numeric[i + 1] > 1 and sum(map(bool, rows[i].cells)) >= width / 2:
            # A row of units may lie between the names and the events.
            named = (row for row in rows[i::-1][:3] if names_channels(row.cells))
            names = next(named, rows[i]).cells
            # R gives the column of row names no header.
            lacks_first = width == len(names) + 1 and rows[i + 1].cells[-1]
            return head, Row(rows[i].number, ["", *names] if lacks_first else names)
    if rows and numeric[0] == len(rows[0].cells) > 1:
        raise InputError("the table has no header; put the channels' names in its first row")
    if any(is_id_header(cell) for row in rows[:1] for cell in row.cells):
        raise InputError("it is a case sheet, not events; give it with --cases")
    if len(rows) == 1 and names_channels(rows[0].cells):
        raise InputError(
            "it has the channels' names, but no events; export it again with its events"
        )
    raise InputError("not an FCS file, nor a table of events" if data else "it is empty")


def _without_cut_line(head: bytes) -> bytes:
    """Drop the last line of a file's first bytes, which may end in the middle of a character."""
    if len(head) < HEAD_BYTES or b"\0" in head:  # UTF-16 is cut between characters already.
        return head
    return head[: head.rfind(b"\n") + 1] or head


def read_text(path: Path) -> Any:
    """Return an Arrow table. Its fast reader is used if every cell is a plain number."""
    import pyarrow as pa
    from pyarrow import csv

    head, header = find_header(path)
    if path.stat().st_size > 8 * MAX_VALUES:
        raise InputError(
            f"it is over the limit of {8 * MAX_VALUES:,} bytes for a table of events; save the "
            "events as FCS"
        )
    body = [row.cells for row in head.rows if row.number > header.number]
    dotted = [cell for row in body for cell in row if "." in cell]
    if head.delimiter == ";" and dotted and all(map(THOUSANDS.fullmatch, dotted)):
        raise InputError(f"'{dotted[0]}' is ambiguous; save it without thousands separators")
    commas = any(re.fullmatch(r"-?\d+,(\d\d?|\d{4,})", cell) for row in body for cell in row)
    # Arrow reads plain UTF-8 itself, which is much faster than through a Python codec.
    encoding = head.encoding.removesuffix("-variants")
    try:
        with path.open("rb") as file:
            table = csv.read_csv(
                file,
                csv.ReadOptions(
                    column_names=header.cells, skip_rows=header.number, encoding=encoding
                ),
                csv.ParseOptions(delimiter=head.delimiter),
                csv.ConvertOptions(decimal_point="," if commas else "."),
            )
    except pa.ArrowInvalid:
        return _cell_by_cell(path, header)
    columns = zip(header.cells, table.columns, strict=True)
    plain = [column for name, column in columns if name != "sample_id"]
    unusual = any(column.type == pa.string() or column.null_count for column in plain)
    return _cell_by_cell(path, header) if unusual else table


def _cell_by_cell(path: Path, header: Row) -> Any:
    import pyarrow as pa

    cells = read_table(path, DELIMITERS + " ")
    rows = [row for row in cells.rows if row.number > header.number and row.cells != header.cells]
    rows = [row for row in rows if not SUMMARY.fullmatch(row.cells[0])]
    width = max(i + 1 for i, name in enumerate(header.cells) if name)
    for row in rows:
        if len(row.cells) < width or any(row.cells[width:]):
            raise InputError(
                f"row {row.number} has {len(row.cells)} cells, not {width}; each row must have one "
                "cell for each channel"
            )
    # A name that tells `infer_types` nothing, so that it reads every column by its cells.
    texts = {f"channel {i + 1}": [row.cells[i] for row in rows] for i in range(width)}
    columns = infer_types(texts, [row.number for row in rows], Spelling(), cells.delimiter).values()
    for name, column in zip(header.cells, columns, strict=False):
        numerals = [bool(NUMERAL.fullmatch(text)) for text in column.texts]
        if column.type == "VARCHAR" and any(numerals) and name not in NOT_CHANNELS:
            found = zip(rows, column.texts, numerals, strict=True)
            odd = (
                (r, t)
                for r, t, is_numeral in found
                if not is_numeral and t.casefold() not in MISSING
            )
            row, text = next(odd, (rows[0], column.texts[0]))
            raise InputError(
                f"row {row.number}: {name} '{text[:40]}' is not a plain number; correct that cell, "
                "or delete the row"
            )
    return pa.table([pa.array(column.values) for column in columns], names=header.cells[:width])
