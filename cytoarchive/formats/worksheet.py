"""One worksheet's cells, as a spreadsheet program displays them."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property, lru_cache
from typing import Any

from cytoarchive.formats.columns import ID_HEADER
from cytoarchive.formats.ids import SPREADSHEET_DIGITS, is_id_header

ZIP_MAGIC = b"PK\x03\x04"  # the first bytes of an .xlsx or .ods file
HEAD_ROWS = 50  # A header is looked for in this many rows.
# A number format consists of quoted text, escaped characters, padding, [colours] and the rest.
FORMAT_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*\]|.', re.DOTALL)
DIGIT_PLACES = ("0", "#", "?")
LEADING_ZERO = re.compile(r"[^\d.,]*0[^\d.,]*\d[^.,]*")
NOT_AN_ID = re.compile(
    r"\d,\d{3}\b|\dE[-+]\d|^\D*$"
)  # It is in groups, has an exponent, or is hidden.


@dataclass(frozen=True)
class MergedCells:
    """Positions count from 0."""

    rows: range
    columns: range


@dataclass(frozen=True)
class NumberFormat:
    """An Excel number format that changes what a number means to its reader."""

    tokens: tuple[str, ...]

    @property
    def is_percent(self) -> bool:
        return "%" in self.tokens

    @property
    def decimals(self) -> int:
        return self.tokens[self.tokens.index(".") :].count("0") if "." in self.tokens else 0

    def show(self, number: float) -> str:
        """Return a number as the format displays it: `"P"0000` shows 12 as `P0012`."""
        digits, shown = f"{number:.{self.decimals}f}".replace(".", ""), ""
        first_place = min(i for i, token in enumerate(self.tokens) if token in DIGIT_PLACES)
        for i, token in reversed(list(enumerate(self.tokens))):
            if token in DIGIT_PLACES:
                used_digits = digits if i == first_place else digits[-1:]
                digits = digits.removesuffix(used_digits)
                shown = (used_digits or ("0" if token == "0" else "")) + shown
            elif token[0] not in "_*[":
                shown = token.strip('"').removeprefix("\\") + shown
        return shown.strip()


@lru_cache(maxsize=1_000)
def parse_number_format(code: str) -> NumberFormat | None:
    """Return a format of percentages, or one that adds zeros or text to a number; else None."""
    tokens = FORMAT_TOKEN.findall(code)
    if ";" in tokens:
        tokens = tokens[: tokens.index(";")]  # The other sections are for zero and below.
    if "%" not in tokens:
        has_digits = any(token in DIGIT_PLACES for token in tokens)
        is_quantity = any(token in (",", "E", "e") for token in tokens) or ".#" in code
        if not has_digits or is_quantity or tokens == ["0"]:
            return None
    return NumberFormat(tuple(tokens))


class Worksheet:
    """Takes a worksheet's values and then its formatting, and gives each cell's text."""

    def __init__(self, name: str, values: list[list[Any]]) -> None:
        self.name = name
        self.merged: list[MergedCells] = []
        self._values = values
        self._shown_by_column: dict[int, dict[int, str]] = defaultdict(dict)

    def number_at(self, row: int, column: int) -> float | None:
        value = self._value_at(row, column)
        return value if type(value) in (int, float) else None

    def is_date(self, row: int, column: int) -> bool:
        return isinstance(self._value_at(row, column), date | time | timedelta)

    def apply_format(self, row: int, column: int, number_format: NumberFormat) -> None:
        if number_format.is_percent:
            self.show_as_percent(row, column)
        elif (number := self.number_at(row, column)) is not None:
            self.show_as(row, column, number_format.show(number))

    def show_as_percent(self, row: int, column: int) -> None:
        if (number := self.number_at(row, column)) is not None:
            self._values[row][column] = f"{number * 100:.{SPREADSHEET_DIGITS}g}%"

    def show_as(self, row: int, column: int, text: str) -> None:
        """Record how a number is displayed, unless that hides some of its digits."""
        number = self.number_at(row, column)
        if number is not None and 0 <= number < 10**SPREADSHEET_DIGITS:
            digits = re.sub(r"\D", "", cell_text(number)).lstrip("0")
            if digits in re.sub(r"\D", "", text) and not NOT_AN_ID.search(text):
                self._shown_by_column[column][row] = text

    def texts(self) -> list[list[str]]:
        """Return the rows. Columns of ids, and columns with leading zeros, are as displayed."""
        rows = [[cell_text(value) for value in row] for row in self._values]
        for column, shown in self._shown_by_column.items():
            if column in self._id_columns or any(map(LEADING_ZERO.fullmatch, shown.values())):
                for row, text in shown.items():
                    rows[row][column] = text
        return rows

    def has_fractions_as_ids(self) -> bool:
        """Return whether an id is a number such as 24.001, which may be displayed as `24.0010`."""
        values = (row[column] for column in self._id_columns for row in self._values)
        return any(isinstance(value, float) and not value.is_integer() for value in values)

    @cached_property
    def _id_columns(self) -> set[int]:
        return {
            column
            for row in self._values[:HEAD_ROWS]
            for column, value in enumerate(row)
            if isinstance(value, str) and (is_id_header(value) or ID_HEADER.fullmatch(value))
        }

    def _value_at(self, row: int, column: int) -> Any:
        is_inside = 0 <= row < len(self._values) and 0 <= column < len(self._values[row])
        return self._values[row][column] if is_inside else None


def cell_text(value: object) -> str:
    """Return a typed cell as text. A number with more digits than are kept gets an exponent."""
    if isinstance(value, float) and value.is_integer():
        if abs(value) >= 10**SPREADSHEET_DIGITS:
            return f"{value:.{SPREADSHEET_DIGITS - 1}E}"
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return "" if value is None else str(value).strip()
