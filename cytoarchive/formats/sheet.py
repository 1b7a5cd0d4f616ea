"""Read a case sheet: its ids, and its other columns with their types."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from cytoarchive.errors import InputError, listed, reading, unknown
from cytoarchive.formats.blank_ids import check_blank_ids, fill_patients_by_case
from cytoarchive.formats.cells import Row, TextTable, read_tables
from cytoarchive.formats.columns import Column, Spelling, as_text, infer_types
from cytoarchive.formats.ids import (
    IDS,
    as_id,
    check_not_converted,
    check_one_spelling,
    clean_ids,
    converted_id,
)
from cytoarchive.formats.sheet_layout import KNOWN, TEXT, SheetTable, find_header, split_tables

__all__ = ["IDS", "KNOWN", "TEXT", "Sheet", "as_id", "read_sheet"]

DITTO = {'"', "''", "〃", "”", "“", "„", "″", '-"-', "ditto", "Ditto", "same as above", "idem"}
FORMULA_GUARD = re.compile(r"^'(?=[-+=@])")  # Our exports add it, so that no formula runs.
INVISIBLE = "\u200b\u200e\u200f\u202a\u202c\u2060\ufeff"  # They come with pasted file names.


@dataclass(frozen=True)
class Sheet:
    path: Path
    rows: list[int]  # their numbers, for messages
    ids: dict[str, list[str | None]]  # all of IDS, whether the sheet has them or not
    columns: dict[str, Column]  # what describes a case, with `patient_id` if the sheet has it
    warnings: list[str]

    def only(self, numbers: Collection[int]) -> "Sheet":
        """Return a sheet with only the rows that have these numbers."""

        def kept(cells: list[Any]) -> list[Any]:
            return [cell for cell, row in zip(cells, self.rows, strict=True) if row in numbers]

        ids = {name: kept(cells) for name, cells in self.ids.items()}
        columns = {
            name: Column(column.type, kept(column.values), kept(column.texts))
            for name, column in self.columns.items()
        }
        return Sheet(self.path, kept(self.rows), ids, columns, self.warnings)


def read_sheet(
    path: Path,
    date_order: str | None = None,
    decimal: str | None = None,
    worksheet: str | None = None,
) -> Sheet:
    """Read a case sheet. Raise InputError where a value or a person's identity is ambiguous."""
    spelling = Spelling(date_order, decimal)
    with reading(path):
        source, header = _choose_worksheet(read_tables(path), worksheet)
        tables, layout_notes = split_tables(source, header)
        _check_no_dates_as_ids(source, tables)
        texts = _join_tables(tables)
        numbers = [row.number for table in tables for row in table.rows]
        if "case_id" in texts and "patient_id" in texts:
            texts["patient_id"] = fill_patients_by_case(texts["case_id"], texts["patient_id"])
        ids: dict[str, list[str | None]] = {name: [None] * len(numbers) for name in IDS}
        ids |= {name: [*map(as_id, texts[name])] for name in IDS if name in texts}
        for name in IDS[1:]:
            check_not_converted(name, ids[name], numbers, from_text_file=bool(source.delimiter))
            check_one_spelling(name, ids[name], numbers)
        untyped = {name: cells for name, cells in texts.items() if name not in TEXT}
        columns = infer_types(untyped, numbers, spelling, source.delimiter)
    columns |= {name: as_text(texts[name]) for name in TEXT if name in texts}
    if "patient_id" in texts:
        columns["patient_id"] = Column("VARCHAR", ids["patient_id"], texts["patient_id"])
    described = {name: columns[name] for name in texts if name not in IDS[:3]}
    notes = [*source.notes, *layout_notes, *_notes_on_text_columns(described, numbers)]
    return Sheet(path, numbers, ids, described, [f"{path}: {note}" for note in notes])


def _choose_worksheet(tables: list[TextTable], worksheet: str | None) -> tuple[TextTable, Row]:
    """Return the one worksheet that holds cases, and its header."""
    if worksheet is not None:
        named = [table for table in tables if table.name.casefold() == worksheet.casefold()]
        if not named:
            raise unknown("worksheet", worksheet, (table.name for table in tables if table.name))
        tables = named
    headed = [(table, header) for table in tables if (header := find_header(table))]
    if len(headed) > 1:
        names = listed(table.name for table, _ in headed)
        raise InputError(f"several worksheets hold cases ({names}); choose one with --worksheet")
    if not headed:
        first = next((table.rows[0].cells for table in tables if table.rows), None)
        found = (
            f"its first row is: {listed(cell[:40] for cell in first)}" if first else "it is empty"
        )
        raise InputError(f"no column is named {', '.join(IDS[:-1])} or {IDS[-1]}; {found}")
    return headed[0]


def _check_no_dates_as_ids(source: TextTable, tables: list[SheetTable]) -> None:
    """Refuse ids that a spreadsheet turned into dates, as it does with `3-12` and `24/7`."""
    if source.worksheet:
        for table in tables:
            for row, i in product(table.rows, table.id_positions):
                if source.worksheet.is_date(row.number - 1, i):
                    raise converted_id(row.number, table.names[i], row.cells[i], "a date or time")


def _join_tables(tables: list[SheetTable]) -> dict[str, list[str]]:
    """Return each column's cells from all tables. Columns are matched by name, not position."""
    names: dict[str, str] = {}
    parts = []
    for table in tables:
        columns = {name: _clean_cells(name, cells) for name, cells in table.columns().items()}
        check_blank_ids(columns, [row.number for row in table.rows])
        parts.append({name.casefold(): cells for name, cells in columns.items()})
        for name in columns:
            names.setdefault(name.casefold(), name)
    joined: dict[str, list[str]] = {name: [] for name in names.values()}
    for table, part in zip(tables, parts, strict=True):
        for key, name in names.items():
            joined[name] += part.get(key) or [""] * len(table.rows)
    return joined


def _clean_cells(name: str, cells: list[str]) -> list[str]:
    """Normalise a column's text, and replace each ditto mark with the cell above it."""
    joined = "".join(cells)
    if not joined.isascii():
        cells = [unicodedata.normalize("NFC", text).replace("\u00a0", " ") for text in cells]
    if "'" in joined:
        cells = [FORMULA_GUARD.sub("", text) for text in cells]
    if not DITTO.isdisjoint(cells):
        for i in range(1, len(cells)):
            if cells[i] in DITTO:
                cells[i] = cells[i - 1]
    if name == "file":
        return [text.strip(INVISIBLE) for text in cells]
    return clean_ids(cells) if name in IDS else cells


def _notes_on_text_columns(columns: dict[str, Column], rows: list[int]) -> list[str]:
    """Say why a column that is mostly numbers or dates has stayed text."""
    notes = []
    for name, column in columns.items():
        if column.type == "VARCHAR" and name not in TEXT:
            cells = [(row, text) for row, text in zip(rows, column.values, strict=True) if text]
            words = [(row, text) for row, text in cells if not re.fullmatch(r"[-+\d.,/ ]+", text)]
            if 0 < len(words) < len(cells) / 2:
                notes.append(
                    f"column '{name}' is text, because row {words[0][0]} has '{words[0][1]}'"
                )
    return notes
