"""Commands that bring files and sheets in."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from cytoarchive.cli import options as o
from cytoarchive.cli.output import run_and_report, say
from cytoarchive.errors import InputError
from cytoarchive.results import PartlyRefused, Report

SHEET_HELP = "A case sheet: CSV, TSV, XLSX or dBase."
DryRun = Annotated[bool, o.option("Show what would happen, and store nothing.", None, "--dry-run")]
RestoreErased = Annotated[
    bool, o.option("Store a patient again who was erased.", None, "--restore-erased")
]


def add(
    folder: o.Folder,
    paths: Annotated[list[Path], o.argument("Files of events, or folders of them.", "PATH...")],
    cases: Annotated[Path | None, o.option(SHEET_HELP, "SHEET")] = None,
    transform: o.Transform = None,
    spillover: o.Spillover = None,
    range: o.Range = None,
    group_by: Annotated[
        str | None, o.option("The FCS keyword that holds the case.", "KEYWORD")
    ] = None,
    date_order: o.DateOrder = None,
    decimal: o.Decimal = None,
    worksheet: o.Worksheet = None,
    dry_run: DryRun = False,
    restore_erased: RestoreErased = False,
    scheduler: o.Scheduler = None,
    format: o.Output = o.Format.table,
) -> None:
    """Add files of events, and create the archive if it does not exist."""
    run_and_report(
        lambda: o.archive(folder, scheduler).add(
            *paths,
            cases=cases,
            transform=transform,
            spillover=spillover,
            range=range,
            group_by=group_by,
            date_order=date_order,
            decimal=decimal,
            worksheet=worksheet,
            dry_run=dry_run,
            restore_erased=restore_erased,
        ),
        format,
    )


def annotate(
    folder: o.Folder,
    sheet: Annotated[Path, o.argument(SHEET_HELP, "SHEET")],
    date_order: o.DateOrder = None,
    decimal: o.Decimal = None,
    worksheet: o.Worksheet = None,
    dry_run: DryRun = False,
    reassign: Annotated[
        bool, o.option("Let samples and cases move to another patient.", None, "--reassign")
    ] = False,
    yes: Annotated[
        bool, o.option("With --reassign, do not ask first.", None, "--yes", "-y")
    ] = False,
    restore_erased: RestoreErased = False,
    format: o.Output = o.Format.table,
) -> None:
    """Update and regroup cases from a sheet, and report each value that it overwrites."""
    run = partial(
        o.archive(folder).annotate,
        sheet,
        date_order=date_order,
        decimal=decimal,
        worksheet=worksheet,
        reassign=reassign,
        restore_erased=restore_erased,
    )
    if reassign and not (yes or dry_run):
        try:
            _confirm_moves(run(dry_run=True))
        except PartlyRefused as refused:
            _confirm_moves(refused.report)
    run_and_report(lambda: run(dry_run=dry_run), format)


def _confirm_moves(planned: Report) -> None:
    if not (moves := [value for value in planned.overwritten if value.field == "patient_id"]):
        return
    say("\n".join(map(str, moves)))
    if not sys.stdin.isatty():
        raise InputError("nothing was changed; add --yes to move these to another patient")
    typer.confirm("Move these to another patient?", abort=True, err=True)
