"""Commands that bring files and sheets in."""

from pathlib import Path
from typing import Annotated

from cytoarchive.cli import options as o
from cytoarchive.cli.output import run_and_report


def add(
    folder: o.Folder,
    paths: Annotated[list[Path], o.argument("Files of events, or folders of them.", "PATH...")],
    cases: Annotated[
        Path | None, o.option("A case sheet: CSV, TSV, XLSX or dBase.", "SHEET")
    ] = None,
    transform: o.Transform = None,
    spillover: o.Spillover = None,
    range: o.Range = None,
    group_by: Annotated[
        str | None, o.option("The FCS keyword that holds the case.", "KEYWORD")
    ] = None,
    date_order: o.DateOrder = None,
    decimal: o.Decimal = None,
    worksheet: o.Worksheet = None,
    scheduler: o.Scheduler = None,
    format: o.Output = o.Format.table,
) -> None:
    """Add files of events, creating the archive if need be."""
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
        ),
        format,
    )


def annotate(
    folder: o.Folder,
    sheet: Annotated[Path, o.argument("A case sheet: CSV, TSV, XLSX or dBase.", "SHEET")],
    date_order: o.DateOrder = None,
    decimal: o.Decimal = None,
    worksheet: o.Worksheet = None,
    format: o.Output = o.Format.table,
) -> None:
    """Update and regroup cases from a sheet, logging old values."""
    spelling = {"date_order": date_order, "decimal": decimal, "worksheet": worksheet}
    run_and_report(lambda: o.archive(folder).annotate(sheet, **spelling), format)
