"""Read labels files: tables with a row for each event of a sample."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError
from cytoarchive.formats.cells import Row, TextTable, read_table
from cytoarchive.formats.columns import MISSING
from cytoarchive.formats.dataset import number
from cytoarchive.formats.ids import is_id_header
from cytoarchive.formats.worksheet import HEAD_ROWS
from cytoarchive.methods.cytometry.membership import UNKNOWN, Membership

MAX_CLASSES = 100
HEAD_CHARACTERS = 65_536
LEAST_EVENTS = 100  # A shorter table is more likely a sheet of cases than a labels file.
INSIDE = {"1", "true", "yes"}
OUTSIDE = {"0", "false", "no"}
TICKS = {"x", "✓", "✔"}  # They mean "inside" in a column that has nothing else.
MEASUREMENT = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?")
EVENT_HEADER = re.compile(r"event[\W_]*(id|no|number|index)?\.?", re.IGNORECASE)
INDEX_HEADER = re.compile(r"|Unnamed: 0(\.\d+)*|\.\.\.1|index|level_0")  # as pandas and R write it


@dataclass(frozen=True)
class Imported:
    """A population, or a set of classes, that was read from a labels file or a gate file."""

    name: str
    members: Membership
    source: str
    parent: str | None = None
    stated_count: int | None = None


def read_labels(path: Path, n_events: int) -> list[Imported]:
    """Return a population for each 0/1 column, and classes for each column of names or numbers."""
    table = read_table(path)
    rows = [row for row in table.rows if not row.cells[0].startswith(("#", "sep="))]
    if not rows:
        raise InputError("it is empty; a labels file must have a row for each event")
    header = _find_header(rows)
    body = _event_rows([row for row in rows if row.number > header.number], header, table, n_events)
    names = header.cells
    if all(len(cells) == len(names) + 1 and cells[-1] for cells in body):
        names = ["", *names]  # R gives the column of row names no header.
    for name, count in Counter(map(str.lower, names)).items():
        if name and count > 1:
            raise InputError(f"two columns are named {name}; rename one")

    def column(i: int) -> list[str]:
        return [cells[i] if i < len(cells) else "" for cells in body]

    n_index = next((i for i, name in enumerate(names) if not INDEX_HEADER.fullmatch(name)), 0)
    event = next((i for i, name in enumerate(names) if EVENT_HEADER.fullmatch(name)), None)
    order: NDArray | slice = slice(None)
    if event is not None:
        order = _order_by_event(column(event))
    elif n_index:
        order = _order_by_index(column(n_index - 1))  # Saved twice, the last is the original.
    labels = []
    for i, name in enumerate(names):
        is_label = name and i >= n_index and i != event and not is_id_header(name)
        if is_label and (members := _membership(name, column(i))):
            in_order = Membership(members.codes[order], members.classes)
            labels.append(Imported(name, in_order, "labels file"))
    if not labels:
        raise InputError(
            "no column holds 0 and 1, or the names of classes; add a column with 1 for each event "
            "in the population, and 0 for the others"
        )
    return labels


def looks_like_labels(path: Path) -> bool:
    """Tell from its start whether a table has many rows that repeat a few marks or names."""
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return False
    with path.open(errors="replace") as file:
        lines = file.read(HEAD_CHARACTERS).splitlines()[1:-1]
    rows = (re.split(r"[,;\t]", line) for line in lines)
    # A first column may number the events.
    labels = [
        cells[1:] if cells[1:] and cells[0].strip('"').isdecimal() else cells for cells in rows
    ]
    distinct = {cell for cells in labels for cell in cells}
    return len(labels) >= LEAST_EVENTS and len(distinct) <= min(MAX_CLASSES, len(labels) / 10)


def _find_header(rows: list[Row]) -> Row:
    """Return the first row below any titles. A title fills only a row's first cell."""
    head = rows[:HEAD_ROWS]
    i = next((i for i, row in enumerate(head) if any(row.cells[1:])), None)
    if i is None:  # In a single column, a title is known by the empty row that follows it.
        words = takewhile(
            lambda row: _normalise(row.cells[0]).casefold() not in INSIDE | OUTSIDE, head
        )
        *titles, last = [*words] or head[:1]
        is_below_title = titles and last.number - titles[-1].number > 1
        is_above_marks = len(titles) + 1 < len(head)
        return last if is_below_title and is_above_marks else rows[0]
    is_numbered_event = i > 0 and rows[i].cells[0].isdecimal()  # R puts no header over its index.
    return rows[i - 1] if is_numbered_event else rows[i]


def _event_rows(rows: list[Row], header: Row, table: TextTable, n_events: int) -> list[list[str]]:
    """Return a row for each event. Empty rows count as events if the number then fits."""
    if len(rows) == n_events:
        return [row.cells for row in rows]
    last = header.number + n_events
    last_filled = (rows or [header])[-1].number
    # One empty line at the end of a fully labelled file is no event: a row is missing.
    uses_blanks = len(rows) < n_events - 1 or all(_is_only_inside(row.cells) for row in rows)
    if last == last_filled or (last == table.last_row_number and uses_blanks):
        cells_by_number = dict(rows)
        return [cells_by_number.get(n, []) for n in range(header.number + 1, last + 1)]
    raise InputError(
        f"it has {len(rows):,} rows under its header, but the sample has {n_events:,} events; "
        "give each event a row, with 0 for an event outside the population"
    )


def _is_only_inside(cells: list[str]) -> bool:
    return all(_normalise(cell).casefold() in INSIDE | TICKS for cell in cells if cell)


def _row_numbers(texts: list[str]) -> NDArray | None:
    """Return the cells as whole numbers, or None if any is not one."""
    digits = [text if text.isdecimal() else _normalise(text) for text in texts]
    if all(text.isdecimal() and len(text) < 12 for text in digits):
        return np.array([int(text) for text in digits], np.int64)
    return None


def _counts_each_once(numbers: NDArray) -> bool:
    """Return whether the numbers count from 0 or from 1, in any order."""
    in_order = np.sort(numbers)
    return any(np.array_equal(in_order, np.arange(len(numbers)) + first) for first in (0, 1))


def _order_by_event(texts: list[str]) -> NDArray:
    numbers = _row_numbers(texts)
    if numbers is None or not _counts_each_once(numbers):
        wrong = next((f" ('{text[:40]}')" for text in texts if _row_numbers([text]) is None), "")
        raise InputError(
            f"its column `event` does not number each event once, from 0 or from 1{wrong}; correct "
            "that column"
        )
    return np.argsort(numbers)


def _order_by_index(texts: list[str]) -> NDArray | slice:
    """Order the rows by a data frame's index. It has gaps if the events were filtered."""
    numbers = _row_numbers(texts)
    if numbers is None or (np.diff(numbers) > 0).all():
        return slice(None)
    if not _counts_each_once(numbers):
        raise InputError(
            "its first column is an index that is out of order and does not number each event "
            "once; add a column `event` that does, or save the rows in order without the index"
        )
    return np.argsort(numbers)


def _normalise(text: str) -> str:
    """Return one spelling for `1`, `1.0` and `1e+00`, and for a name however it was typed."""
    text = unicodedata.normalize("NFKC", text).rstrip(".")
    value = number(text.replace(",", "."))
    return str(int(value)) if value is not None and value.is_integer() else text


def _membership(name: str, texts: list[str]) -> Membership | None:
    """Return a column's labels, or None if it is empty or holds measurements."""
    normalised = {text: _normalise(text) for text in dict.fromkeys(texts)}
    keys = {text: spelling.casefold() for text, spelling in normalised.items()}
    spellings = {
        key: normalised[text] for text, key in reversed(keys.items()) if key not in MISSING
    }
    if not spellings or any(map(MEASUREMENT.fullmatch, spellings)):
        return None
    if len(spellings) > MAX_CLASSES:
        raise InputError(
            f"column {name} has over {MAX_CLASSES} classes; merge some classes, or leave the "
            "column out"
        )
    classes = None
    blank_code = UNKNOWN
    if set(spellings) <= INSIDE | TICKS:
        codes = dict.fromkeys(spellings, 1)
        blank_code = 0  # Only the events inside are marked, so the others are outside.
    elif set(spellings) <= INSIDE | OUTSIDE:
        codes = {key: int(key in INSIDE) for key in spellings}
    else:
        words = [key for key in spellings if not key.lstrip("-").isdecimal()]
        if words and {"0", "1"} <= set(spellings):
            raise InputError(
                f"column {name} has 0 and 1, but also '{spellings[words[0]]}'; use either 0 and 1 "
                "or the names of classes"
            )
        codes = {key: i for i, key in enumerate(sorted(spellings))}
        classes = tuple(spellings[key] for key in codes)
    by_text = {text: codes.get(key, blank_code) for text, key in keys.items()}
    return Membership(np.fromiter(map(by_text.get, texts), np.int8, len(texts)), classes)
