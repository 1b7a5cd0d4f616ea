"""Results go to standard output; progress and warnings to standard error."""

import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import islice
from typing import Any

import typer

from cytoarchive.cli.options import Format
from cytoarchive.formats.rows import write_csv, write_json
from cytoarchive.results import PartlyRefused, Report

TABLE_ROWS = 1000
MOST_LISTED = 10  # skipped and duplicate files
CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")  # could drive the terminal


def say(message: str) -> None:
    wipe = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(wipe + CONTROL.sub(" ", message), file=sys.stderr)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"warning: {warning}")


class ProgressLine:
    """A bar on a terminal; elsewhere a line now and then. Quick work shows nothing."""

    WIDTH = 30

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._interval = 0.1 if self._terminal else 3
        self._next = time.monotonic() + self._interval

    def __call__(self, what: str, done: int, total: int) -> None:
        if self._terminal and done == total:
            sys.stderr.write("\r\x1b[K")
        elif time.monotonic() >= self._next:
            self._next = time.monotonic() + self._interval
            bar = ("━" * (self.WIDTH * done // total)).ljust(self.WIDTH, "─")
            count = f"{done:,} of {total:,}"
            sys.stderr.write(
                f"\r{what} {bar} {count}\x1b[K" if self._terminal else f"{what}: {count}\n"
            )
        sys.stderr.flush()


def show_rows(names: Sequence[str], rows: Iterable[Sequence[Any]], format: Format) -> None:
    if format is Format.table:
        _show_table(names, list(islice(rows, TABLE_ROWS + 1)))
    else:
        (write_csv if format is Format.csv else write_json)(sys.stdout, names, rows)


def show_records(records: Sequence[Mapping[str, Any]], format: Format = Format.table) -> None:
    if records or format is Format.json:
        show_rows([*records[0]] if records else [], ([*r.values()] for r in records), format)


def run_and_report(work: Callable[[], Report], format: Format) -> None:
    """Refusals are listed, and end the command with a failure."""
    try:
        report = work()
    except PartlyRefused as refused:
        report = refused.report
    warn(report.warnings)
    for status in ("skipped", "duplicate"):
        for outcome in report.having(status)[:MOST_LISTED]:
            say(f"{status}: {outcome.source}: {outcome.detail}")
    for outcome in report.having("refused"):
        say(f"refused: {outcome.source}: {outcome.detail}")
    if format is Format.table:
        counts = Counter(outcome.status for outcome in report.outcomes)
        print(", ".join(f"{n:,} {status}" for status, n in counts.items()) or "Nothing to do")
    else:
        show_records([asdict(outcome) for outcome in report.outcomes], format)
    if report.having("refused"):
        raise typer.Exit(1)


def _show_table(names: Sequence[str], rows: list[Sequence[Any]]) -> None:
    """Nothing is cut to fit: half an id is another id."""
    columns = []
    for i, name in enumerate(names):
        values = [row[i] for row in rows[:TABLE_ROWS]]
        cells = [_cell(name), *map(_cell, values)]
        width = max(map(len, cells))
        numeric = any(hasattr(value, "as_integer_ratio") for value in values)
        cells.insert(1, ("-" if name else " ") * width)
        columns.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in cells])
    print("\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True)))
    if len(rows) > TABLE_ROWS:
        warn([f"only the first {TABLE_ROWS:,} rows are shown; --format csv gives them all"])


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_cell, value))
    if isinstance(value, float):
        return (
            f"{value:.6g}"
            if abs(value) < 1e5
            else f"{value:.0f}"
            if abs(value) < 1e15
            else str(value)
        )
    return "" if value is None else CONTROL.sub(" ", str(value)).replace("\n", " ")
