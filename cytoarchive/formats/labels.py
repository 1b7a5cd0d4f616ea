"""Labels files: a table with a row for each event."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError
from cytoarchive.formats.cells import HEAD_ROWS, read_cells
from cytoarchive.formats.columns import MISSING
from cytoarchive.formats.dataset import number
from cytoarchive.formats.sheet import is_id_header
from cytoarchive.methods.cytometry.membership import UNKNOWN, Membership

MAX_CLASSES = 100
IN_OR_OUT = dict.fromkeys(("0", "false", "no"), 0) | dict.fromkeys(("1", "true", "yes"), 1)
MEASURED = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?")


@dataclass(frozen=True)
class Imported:
    name: str
    members: Membership
    source: str
    parent: str | None = None
    stated_count: int | None = None


def read_labels(path: Path, n_events: int) -> list[Imported]:
    """A 0/1 column is a population; a column of names or whole numbers is a labelling."""
    rows = [row for row in read_cells(path).rows if not row.cells[0].startswith(("#", "sep="))]
    if not rows:
        raise InputError("it is empty")
    filled = [sum(map(bool, row.cells)) for row in rows[:HEAD_ROWS]]
    start = next(i for i, n in enumerate(filled) if n > 1 or max(filled) == 1)  # below any title
    header, body = rows[start], [row.cells for row in rows[start + 1 :]]
    if (
        len(body) < n_events == rows[-1].number - header.number
    ):  # an empty row is an unlabelled event
        by_number = dict(rows)
        body = [by_number.get(n, []) for n in range(header.number + 1, rows[-1].number + 1)]
    if len(body) != n_events:
        raise InputError(
            f"it has {len(body):,} rows under its header, but the sample has {n_events:,} events"
        )
    table = {
        name: [cells[i] if i < len(cells) else "" for cells in body]
        for i, name in enumerate(header.cells)
        if name and not is_id_header(name)
    }
    if twice := [
        name for name, n in Counter(map(str.lower, header.cells)).items() if name and n > 1
    ]:
        raise InputError(f"two columns are named {twice[0]}")
    order = _order(next((table.pop(name) for name in list(table) if name.lower() == "event"), None))
    found = ((name, _membership(name, texts)) for name, texts in table.items())
    labels = [
        Imported(n, Membership(m.codes[order], m.classes), "labels file") for n, m in found if m
    ]
    if not labels:
        raise InputError("no column holds 0 and 1, or the names of classes")
    return labels


def _order(events: list[str] | None) -> NDArray | slice:
    """An `event` column may count from 0 or 1, and its rows may have been sorted."""
    if not events:
        return slice(None)
    numbers = np.array(
        [int(text) if text.isdecimal() and len(text) < 12 else -9 for text in events]
    )
    if (
        numbers.min() not in (0, 1)
        or (np.sort(numbers) - numbers.min() != range(len(events))).any()
    ):
        raise InputError("its column `event` does not number each event once")
    return np.argsort(numbers)


def _clean(text: str) -> str:
    """One spelling for `1`, `1.0` and `1e+00`, and for a name however it was typed."""
    text = unicodedata.normalize("NFKC", text).rstrip(".")
    value = number(text.replace(",", "."))
    return str(int(value)) if value is not None and value.is_integer() else text


def _membership(name: str, texts: list[str]) -> Membership | None:
    """None for a column of measurements, or an empty one."""
    clean = {text: _clean(text) for text in dict.fromkeys(texts)}
    keys = {text: own.casefold() for text, own in clean.items()}
    spelled = {key: clean[text] for text, key in reversed(keys.items()) if key not in MISSING}
    if not spelled or any(map(MEASURED.fullmatch, spelled)):
        return None
    if len(spelled) > MAX_CLASSES:
        raise InputError(f"column {name} has over {MAX_CLASSES} classes")
    codes, classes = IN_OR_OUT, None
    if not set(spelled) <= set(IN_OR_OUT):
        if {"0", "1"} <= set(spelled) and (
            odd := [key for key in spelled if not key.lstrip("-").isdecimal()]
        ):
            raise InputError(f"column {name} has '{spelled[odd[0]]}' among its 0 and 1")
        codes = {key: i for i, key in enumerate(sorted(spelled))}
        classes = tuple(spelled[key] for key in codes)
    by_text = {text: codes.get(key, UNKNOWN) for text, key in keys.items()}
    return Membership(np.fromiter(map(by_text.get, texts), np.int8, len(texts)), classes)
