"""Print results on standard output, and warnings on standard error."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from enum import StrEnum
from itertools import islice
from typing import TYPE_CHECKING, Any

import typer

from cytoarchive.cli.progress import CLEAR_LINE
from cytoarchive.cli.tables import print_table, terminal_safe
from cytoarchive.formats.rows import write_csv, write_json

if TYPE_CHECKING:
    from cytoarchive.results import Report

MAX_TABLE_ROWS = 1000
MAX_LISTED_FILES = 10  # This applies to skipped and duplicate files. All refused ones are listed.


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def say(message: str) -> None:
    """Print a message on standard error, in place of any progress bar."""
    start = CLEAR_LINE if sys.stderr.isatty() else ""
    print(start + terminal_safe(message), file=sys.stderr)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"warning: {warning}")


def show_rows(names: Sequence[str], rows: Iterable[Sequence[Any]], format: Format) -> None:
    if format is Format.csv:
        write_csv(sys.stdout, names, rows)
    elif format is Format.json:
        write_json(sys.stdout, names, rows)
    else:
        first_rows = list(islice(rows, MAX_TABLE_ROWS + 1))
        print_table(names, first_rows[:MAX_TABLE_ROWS])
        if len(first_rows) > MAX_TABLE_ROWS:
            warn([f"only the first {MAX_TABLE_ROWS:,} rows are shown; --format csv gives them all"])


def show_records(records: Sequence[Mapping[str, Any]], format: Format = Format.table) -> None:
    if records or format is Format.json:
        names = list(records[0]) if records else []
        show_rows(names, (list(record.values()) for record in records), format)


def run_and_report(work: Callable[[], "Report"], format: Format) -> None:
    """Run a change and print its outcomes. If an input was refused, exit with status 1."""
    from cytoarchive.results import PartlyRefused

    try:
        report = work()
    except PartlyRefused as refused:
        report = refused.report
    warn(report.warnings)
    for status in ("skipped", "duplicate"):
        for outcome in report.having(status)[:MAX_LISTED_FILES]:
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
