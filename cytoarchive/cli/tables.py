"""Print a table for people to read. No value is shortened, since part of an id is another id."""

import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
COLUMN_GAP = 2
MAX_RICH_CELLS = 1000  # Rich takes about 0.1 ms for each cell, so larger tables are printed plain.


@dataclass(frozen=True)
class TextColumn:
    name: str
    cells: list[str]
    numeric: bool

    @property
    def width(self) -> int:
        return max(map(len, [self.name, *self.cells]))

    @property
    def longest_word(self) -> int:
        return max(map(len, " ".join([self.name, *self.cells]).split()), default=0)


def terminal_safe(text: str) -> str:
    """Replace the characters that a terminal would take as commands."""
    return CONTROL_CHARACTERS.sub(" ", text)


def print_table(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Wrap long text to fit a terminal. In a pipe or a file, each row stays on one line."""
    columns = [_text_column(name, [row[i] for row in rows]) for i, name in enumerate(names)]
    use_rich = sys.stdout.isatty() and len(names) * len(rows) <= MAX_RICH_CELLS
    if use_rich and (widths := _fitted_widths(columns, shutil.get_terminal_size().columns)):
        _print_with_rich(columns, widths)
    else:
        _print_plain(columns)


def _fitted_widths(columns: Sequence[TextColumn], available: int) -> list[int] | None:
    """Narrow the widest columns until all fit. Return None if a word would have to be split."""
    bounds = [(column.longest_word, column.width) for column in columns]
    for limit in range(available, -1, -1):
        widths = [max(narrowest, min(widest, limit)) for narrowest, widest in bounds]
        if sum(widths) + COLUMN_GAP * (len(columns) - 1) <= available:
            return widths
    return None


def _print_with_rich(columns: Sequence[TextColumn], widths: Sequence[int]) -> None:
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    # Rich reads markup and emoji codes in a string, but not in a `Text`.
    for column, width in zip(columns, widths, strict=True):
        justify: Any = "right" if column.numeric else "left"
        table.add_column(Text(column.name), justify=justify, width=width, overflow="fold")
    for cells in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*map(Text, cells))
    Console().print(table, crop=False)


def _print_plain(columns: Sequence[TextColumn]) -> None:
    aligned = []
    for column in columns:
        width = column.width
        rule = ("-" if column.name else " ") * width
        align = str.rjust if column.numeric else str.ljust
        aligned.append([align(text, width) for text in (column.name, rule, *column.cells)])
    lines = ((" " * COLUMN_GAP).join(cells).rstrip() for cells in zip(*aligned, strict=True))
    print("\n".join(lines))


def _text_column(name: str, values: Sequence[Any]) -> TextColumn:
    numeric = any(hasattr(value, "as_integer_ratio") for value in values)
    return TextColumn(_cell_text(name), [_cell_text(value) for value in values], numeric)


def _cell_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, list):
        return " ".join(map(_cell_text, value))
    if isinstance(value, float) and abs(value) < 1e5:
        return f"{value:.6g}"
    if isinstance(value, float) and abs(value) < 1e15:
        return f"{value:.0f}"
    return terminal_safe(str(value)).replace("\n", " ")
