"""Case sheets: find the header, recognise the known columns, and type the rest."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cytoarchive.errors import InputError, listed, reading, unknown
from cytoarchive.formats.cells import HEAD_ROWS, Cells, Row, read_tables
from cytoarchive.formats.columns import MISSING, NO_NUMBER, Column, Spelling, as_text, typed
from cytoarchive.methods.cytometry.detectors import fold

MAX_COLUMNS = 5_000
IDS = ("file", "sample_id", "case_id", "patient_id")
TEXT = (*IDS, "diagnosis", "specimen")
KNOWN = {fold(name): name for name in (*TEXT, "timepoint", "collected")}
# These stand in only where the sheet lacks the column itself.
SYNONYMS = dict.fromkeys(("FILENAME", "FCSFILE", "FCSFILENAME", "FILEPATH", "LMDFILE"), "file") | {
    f"{what.upper()}{word}": f"{what}_id"
    for what in ("sample", "case", "patient")
    for word in ("NO", "NUMBER")
}
NO_ID = NO_NUMBER | MISSING | {"none", "nd"}
DITTO = ('"', "''", "〃", "”")
GUARDED = re.compile(r"^'(?=[-+=@])")  # as our exports keep a formula from running
SUMMARY = re.compile(
    r"(grand |sub)?(totals?|sum|mean|average)( [a-z]+)?\W*|n ?= ?\d+", re.IGNORECASE
)


@dataclass(frozen=True)
class Sheet:
    path: Path
    rows: list[int]  # their numbers, for messages
    ids: dict[str, list[str | None]]  # all of IDS, whether the sheet has them or not
    columns: dict[str, Column]  # what describes a case, with `patient_id` if the sheet has it
    warnings: list[str]

    def only(self, numbers: Collection[int]) -> "Sheet":
        def kept(cells: list[Any]) -> list[Any]:
            return [cell for cell, row in zip(cells, self.rows, strict=True) if row in numbers]

        ids = {name: kept(cells) for name, cells in self.ids.items()}
        columns = {
            n: Column(c.type, kept(c.values), kept(c.texts)) for n, c in self.columns.items()
        }
        return Sheet(self.path, kept(self.rows), ids, columns, self.warnings)


def read_sheet(
    path: Path,
    date_order: str | None = None,
    decimal: str | None = None,
    worksheet: str | None = None,
) -> Sheet:
    spelling = Spelling(date_order, decimal)
    with reading(path):
        cells, header = _table(read_tables(path), worksheet)
        names = _names(header.cells)
        body = [row for row in cells.rows if row.number > header.number]
        rows, passed_over = _records(body, header, names)
        by_column = zip(names, *(row.cells for row in rows), strict=False)
        table = {name: _texts(texts) for name, *texts in by_column if name}
        numbers = [row.number for row in rows]
        others = {name: texts for name, texts in table.items() if name not in TEXT}
        columns = typed(others, numbers, spelling, cells.delimiter)
        columns |= {name: as_text(table[name]) for name in TEXT if name in table}
    ids = {name: [*map(as_id, table.get(name, [""] * len(rows)))] for name in IDS}
    if "patient_id" in table:
        columns["patient_id"] = Column("VARCHAR", ids["patient_id"], table["patient_id"])
    described = {name: columns[name] for name in table if name not in IDS[:3]}
    notes = [f"{path}: {note}" for note in passed_over + _nearly_numbers(described, numbers)]
    return Sheet(path, numbers, ids, described, notes)


def is_id_header(cell: str) -> bool:
    return KNOWN.get(fold(cell)) in IDS or fold(cell) in SYNONYMS


def _table(tables: list[Cells], worksheet: str | None) -> tuple[Cells, Row]:
    if worksheet is not None:
        named = [table for table in tables if table.name.casefold() == worksheet.casefold()]
        if not named:
            raise unknown("worksheet", worksheet, (table.name for table in tables if table.name))
        tables = named
    headed = [(table, header) for table in tables if (header := _header(table))]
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


def _header(table: Cells) -> Row | None:
    """The fullest early row that names an id: a title block may say `File` too."""
    rows = [row for row in table.rows[:HEAD_ROWS] if any(map(is_id_header, row.cells))]
    return max(rows, key=lambda row: sum(map(bool, row.cells)), default=None)


def _names(headers: list[str]) -> list[str]:
    if sum(map(bool, headers)) > MAX_COLUMNS:
        raise InputError(f"it is over the limit of {MAX_COLUMNS:,} columns")
    # A sign is part of a name: `Diagnosis+` is not the diagnosis.
    keys = ["" if re.search(r"[-+%]$", header) else fold(header) for header in headers]
    present = {KNOWN[key] for key in keys if key in KNOWN}
    standing_in = {key: name for key, name in SYNONYMS.items() if name not in present}
    names, seen = [], dict[str, str]()
    for header, key in zip(headers, keys, strict=True):
        own = " ".join(unicodedata.normalize("NFC", header).split())
        name = KNOWN.get(key) or standing_in.get(key) or own
        if name and name.casefold() in seen:
            raise InputError(f"columns '{seen[name.casefold()]}' and '{own}' have the same name")
        seen[name.casefold()] = own
        names.append(name)
    return names


def _records(body: list[Row], header: Row, names: list[str]) -> tuple[list[Row], list[str]]:
    """The rows that describe something, padded to the header, and notes on the others."""
    at = [i for i, name in enumerate(names) if name in IDS]
    last = max(i for i, name in enumerate(names) if name)
    unnamed = [i for i, name in enumerate(names) if not name]
    rows, passed_over, dropped = [], [], set()
    for number, cells in body:
        cells = cells + [""] * (len(names) - len(cells))
        ids = [cells[i] for i in at if as_id(cells[i])]
        filled = len(cells) - cells.count("")
        remark = cells[0].startswith("#") and not cells[0][1:2].isalnum()
        remark |= filled == 1 < last + 1 and cells[0].count(" ") > 1 and names[0] != "file"
        if ids == [header.cells[i] for i in at]:
            continue
        if not ids or remark or all(map(SUMMARY.fullmatch, ids)):
            passed_over.append(number)
        elif any(cells[last + 1 :]):
            raise InputError(
                f"row {number} has a value past the last named column; "
                "name that column, or quote the cell that holds a separator"
            )
        else:
            rows.append(Row(number, cells))
            dropped |= {i + 1 for i in unnamed if cells[i]}
    notes = [f"rows that name no file or case were passed over: {listed(passed_over)}"]
    notes = notes if passed_over else []
    return rows, notes + [f"column {n} has no name, and was passed over" for n in sorted(dropped)]


def _texts(cells: list[str]) -> list[str]:
    if (joined := "".join(cells)).isascii() and "'" not in joined and '"' not in joined:
        return cells
    texts: list[str] = []
    for text in cells:
        if not text.isascii():
            text = unicodedata.normalize("NFC", text).replace("\u00a0", " ")
        texts.append(texts[-1] if text in DITTO and texts else GUARDED.sub("", text))
    return texts


def as_id(text: str) -> str | None:
    return text if fold(text) and text.casefold() not in NO_ID else None


def _nearly_numbers(columns: dict[str, Column], rows: list[int]) -> list[str]:
    """Say why a column that is mostly numbers or dates has stayed text."""
    notes = []
    for name, column in columns.items():
        if column.type == "VARCHAR" and name not in TEXT:
            cells = [(row, text) for row, text in zip(rows, column.values, strict=True) if text]
            odd = [(row, text) for row, text in cells if not re.fullmatch(r"[-+\d.,/ ]+", text)]
            if 0 < len(odd) < len(cells) / 2:
                notes.append(f"column '{name}' is text, because row {odd[0][0]} has '{odd[0][1]}'")
    return notes
