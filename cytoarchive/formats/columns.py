"""Give a table's columns their types, without guessing where a spelling is ambiguous."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Any

from cytoarchive.errors import InputError
from cytoarchive.formats import dates

CLEAR = "NULL"  # It erases a stored value. An empty cell does not.
MISSING = {"", "na", "n/a", "#n/a", "n.a.", "nan", "null", "<na>", "\\n", "#ref!", "#value!"}
NO_NUMBER = {"-", "--", "–", "—", "?", ".", "unknown", "#div/0!"}
ID_HEADER = re.compile(r"(.*[\W_])?(id|mrn|accession|barcode)([\W_]*(no|number))?\W*", re.I)
ID_LIKE = re.compile(r"^(0\d+|\d{16,})$", re.MULTILINE)
PLAIN_NUMBERS = re.compile(r"(?:-?\d+(?:\.\d+)?(?:[eE][-+]?\d\d?)?%?\n)+", re.ASCII)
NOT_THOUSANDS = re.compile(r"(?:\d{4}|\b0)\.|\.(?!\d{3}%?\n)")
NUMBER = {
    mark: re.compile(
        rf"[-+]?(?=[.,]?\d)(\d*|[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+)([{mark}]\d*)?(e[-+]?\d\d?)?",
        re.ASCII | re.IGNORECASE,
    )
    for mark, group in (".,", ",.")
}
TYPOGRAPHY = str.maketrans("−’", "-'")
SPREADSHEET_EPOCH = datetime(1899, 12, 30)

Readings = dict[str, dict[Any, Any]]  # a cell's text -> decimal mark or date order -> value


@dataclass(frozen=True)
class Spelling:
    """The user's date order and decimal mark, for cells that could be read in two ways."""

    date_order: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.date_order not in (None, *dates.ORDERS):
            raise InputError(f"the date order must be dmy, mdy or ymd, not '{self.date_order}'")
        if self.decimal not in (None, *NUMBER):
            raise InputError(f"the decimal mark must be '.' or ',', not '{self.decimal}'")


@dataclass(frozen=True)
class Column:
    type: str  # in SQL
    values: list[Any]  # None where the cell is empty
    texts: list[str]  # as written


def as_text(texts: list[str]) -> Column:
    empty = dict.fromkeys(text for text in set(texts) if text.casefold() in MISSING)
    return Column("VARCHAR", [*map(empty.get, texts, texts)], texts)


def infer_types(
    table: Mapping[str, list[str]], rows: list[int], spelling: Spelling, delimiter: str
) -> dict[str, Column]:
    """Type each column as booleans, numbers or dates if all its cells allow it, or else as text."""
    columns: dict[str, Column] = {}
    numbers: dict[str, Readings] = {}
    date_columns: dict[str, Readings] = {}
    point_evidence = []  # from columns in which the decimal mark must be a point
    for name, texts in table.items():
        columns[name] = as_text(texts)
        cells = [t for t in set(columns[name].values) if t and t.casefold() not in NO_NUMBER]
        lines = "\n".join([*cells, ""])
        if name == "collected":
            date_columns[name] = _all_dates(texts, cells, rows)
        elif not cells or ID_HEADER.fullmatch(name) or ID_LIKE.search(lines):
            continue
        elif PLAIN_NUMBERS.fullmatch(lines) and ("." not in lines or NOT_THOUSANDS.search(lines)):
            columns[name] = _numbers({cell: float(cell.rstrip("%")) for cell in cells}, texts)
            point_evidence += [{"."}] if "." in lines else []
        elif all(cell.casefold() in ("true", "false") for cell in cells):
            truth = {cell: cell.casefold() == "true" for cell in cells}
            columns[name] = Column("BOOLEAN", [truth.get(text) for text in texts], texts)
        elif found := _readings(cells, _number_readings):
            numbers[name] = found
        elif found := _readings(cells, _date_readings):
            date_columns[name] = found

    marks = _shared_conventions(
        spelling.decimal, [*point_evidence, *map(_possible_conventions, numbers.values())]
    )
    for name, found in numbers.items():
        usual = delimiter != ";" and not any("," in cell for cell in found)
        hints = [marks, {"."} if usual else set()]
        values = _choose_values(found, hints, name, table[name], rows, "--decimal . or --decimal ,")
        columns[name] = _numbers(values, table[name])
    orders = _shared_conventions(
        spelling.date_order, [*map(_possible_conventions, date_columns.values())]
    )
    for name, found in date_columns.items():
        values = _choose_values(
            found, [orders], name, table[name], rows, "--date-order dmy, mdy or ymd"
        )
        columns[name] = _dates(values, table[name])
    return columns


def _readings(cells: list[str], read: Callable[[str], dict[Any, Any]]) -> Readings | None:
    found = {}
    for cell in cells:
        found[cell] = read(cell)
        if not found[cell]:
            return None
    return found


def _number_readings(cell: str) -> dict[str, float]:
    text = unicodedata.normalize("NFKC", cell).translate(TYPOGRAPHY).removesuffix("%").strip()
    matches = {mark: pattern.fullmatch(text) for mark, pattern in NUMBER.items()}
    return {
        mark: float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
        for mark, match in matches.items()
        if match
    }


def _date_readings(cell: str) -> dict[dates.DateOrder, datetime]:
    found = dates.readings(cell)
    if len(found) > 1 and re.match(r"\d\d?[./]", cell):  # Only dashes follow a short year.
        found.pop("ymd", None)
    return found


def _all_dates(texts: list[str], cells: list[str], rows: list[int]) -> Readings:
    """Read every cell as a date, also 20240131 or a spreadsheet's count of days."""
    found: Readings = {}
    for cell in cells:
        if re.fullmatch(r"[2-6]\d{4}(\.\d+)?", cell):
            found[cell] = dict.fromkeys(dates.ORDERS, SPREADSHEET_EPOCH + timedelta(int(cell[:5])))
        else:
            found[cell] = _date_readings(re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", cell))
    for row, text in zip(rows, texts, strict=True):
        if found.get(text) == {}:
            raise InputError(
                f"row {row}: collected '{text}' is not a date such as 2024-01-31; correct that "
                "cell, or leave it empty"
            )
    return found


def _possible_conventions(found: Readings) -> set[Any]:
    """Return the decimal marks, or the date orders, that suit every cell of a column."""
    return set.intersection(*map(set, found.values())) if found else set(dates.ORDERS)


def _shared_conventions(chosen: str | None, conventions: list[set[Any]]) -> set[Any]:
    """Return the user's choice, or else the conventions that suit all columns."""
    if chosen:
        return {chosen}
    return set.intersection(*conventions) if conventions else set()


def _choose_values(
    found: Readings,
    hints: list[set[Any]],
    name: str,
    texts: list[str],
    rows: list[int],
    option_hint: str,
) -> dict[str, Any]:
    """Return each cell's value. The column's cells decide first, and then each hint in turn."""
    conventions = _possible_conventions(found)
    for hint in hints:
        conventions = conventions & hint or conventions
    options = {
        cell: {read[convention] for convention in conventions or read}
        for cell, read in found.items()
    }
    for row, text in zip(rows, texts, strict=True):
        if len(options.get(text, ())) > 1:
            shown = " or ".join(str(v).removesuffix(" 00:00:00") for v in sorted(options[text]))
            way_out = (
                f"say which with {option_hint}" if conventions else "spell the whole column one way"
            )
            raise InputError(f"row {row}: {name} '{text}' is ambiguous ({shown}); {way_out}")
    return {cell: values.pop() for cell, values in options.items()}


def _numbers(values: dict[str, float], texts: list[str]) -> Column:
    if all(value.is_integer() and abs(value) < 2**53 for value in values.values()):
        whole = {cell: int(value) for cell, value in values.items()}
        return Column("BIGINT", [*map(whole.get, texts)], texts)
    return Column("DOUBLE", [*map(values.get, texts)], texts)


def _dates(values: dict[str, datetime], texts: list[str]) -> Column:
    if all(value.time() == time() for value in values.values()):
        days = {cell: value.date() for cell, value in values.items()}
        return Column("DATE", [*map(days.get, texts)], texts)
    return Column("TIMESTAMP", [*map(values.get, texts)], texts)
