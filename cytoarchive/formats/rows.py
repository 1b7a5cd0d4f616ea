"""Write rows as CSV or JSON."""

import csv
import json
import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, TextIO

FORMULA = re.compile(r"\s*[=@]|\s*[-+].*[\w(]|[\t\r]", re.DOTALL)
NUMBER = re.compile(r"[-+][\d.]+")


def spreadsheet_safe(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = isinstance(value, str) and FORMULA.match(value) and not NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def write_csv(file: TextIO, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(spreadsheet_safe, names))
    for row in rows:
        cells = (to_json(cell) if isinstance(cell, list | dict) else cell for cell in row)
        writer.writerow(map(spreadsheet_safe, cells))


def write_json(file: TextIO, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a list of objects, one on each line."""
    file.write("[")
    for i, row in enumerate(rows):
        file.write((",\n" if i else "\n") + to_json(dict(zip(names, row, strict=True))))
    file.write("\n]\n")


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(_plain(value), ensure_ascii=False, indent=indent)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return value if value is None or isinstance(value, int | str) else str(value)
