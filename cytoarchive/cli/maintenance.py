"""Commands that inspect, correct, export and erase."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from cytoarchive.cli import options as o
from cytoarchive.cli.output import run_and_report, say, show_records, show_rows, warn
from cytoarchive.errors import listed
from cytoarchive.formats.rows import to_json


def info(folder: o.Folder, format: o.Output = o.Format.table) -> None:
    """Show what the archive holds."""
    held = asdict(o.archive(folder).info())
    if format is o.Format.json:
        print(to_json([held], indent=2))
        return
    tables = [held.pop(name) for name in ("panels", "diagnoses", "flags")]
    show_records([held], format)
    for table in filter(None, tables) if format is o.Format.table else ():
        print()
        show_records(table)


def markers(
    folder: o.Folder,
    rules: Annotated[
        list[str] | None,
        o.argument("LABEL=MARKER or DETECTOR=MARKER; - for unused; empty to undo.", "[RULE...]"),
    ] = None,
    samples: o.Samples = None,
    where: o.Where = None,
    format: o.Output = o.Format.table,
) -> None:
    """Show how channels were named, or correct that."""
    archive, which = o.archive(folder), samples or None
    if not rules:
        show_records(archive.markers(samples=which, where=where).to_pylist(), format)
    else:
        names = o.rules(rules)
        run_and_report(lambda: archive.set_markers(names, samples=which, where=where), format)


def correct(
    folder: o.Folder,
    samples: o.Samples = None,
    where: o.Where = None,
    transform: o.Transform = None,
    spillover: o.Spillover = None,
    range: o.Range = None,
    role: Annotated[
        str | None, o.option("specimen, beads, compensation or unstained.", "NAME")
    ] = None,
    scheduler: o.Scheduler = None,
    format: o.Output = o.Format.table,
) -> None:
    """Change samples' compensation, transform, range or role."""
    run_and_report(
        lambda: o.archive(folder, scheduler).correct(
            samples=samples or None,
            where=where,
            transform=transform,
            spillover=spillover,
            range=range,
            role=role,
        ),
        format,
    )


def export(
    folder: o.Folder,
    output: Annotated[Path, o.option("A new or empty folder.", "DIR", "-o", "--output")],
    kind: Annotated[
        str, o.option("fcs (the default), parquet, csv, anndata or original.", "KIND", "--as")
    ] = "fcs",
    samples: o.Samples = None,
    cases: o.Cases = None,
    where: o.Where = None,
    population: Annotated[str | None, o.option("Only this population's events.", "NAME")] = None,
    identified: Annotated[
        bool, o.option("Keep ids and all case columns.", None, "--identified")
    ] = False,
    scaled: Annotated[bool, o.option("On the common scale, not linear.", None, "--scaled")] = False,
    columns: Annotated[
        list[str] | None,
        o.option("One more column of `cohort`; may be repeated.", "NAME", "--column"),
    ] = None,
    format: o.Output = o.Format.table,
) -> None:
    """Write samples out, de-identified unless you say otherwise."""
    report = o.archive(folder).export(
        output,
        format=kind,
        samples=samples or None,
        cases=cases or None,
        where=where,
        population=population,
        identified=identified,
        scaled=scaled,
        columns=columns,
    )
    warn(report.warnings)
    show_rows(
        ["sample_id", "file"], ((out.sample_id, out.source) for out in report.outcomes), format
    )


def remove(
    folder: o.Folder,
    samples: o.Samples = None,
    cases: o.Cases = None,
    patients: Annotated[
        list[str] | None, o.option("A patient; may be repeated.", "ID", "--patient")
    ] = None,
    yes: Annotated[bool, o.option("Do not ask first.", None, "--yes", "-y")] = False,
    format: o.Output = o.Format.table,
) -> None:
    """Erase samples, cases or patients for good."""
    archive = o.archive(folder)
    which = {"samples": samples or None, "cases": cases or None, "patients": patients or None}
    if not yes and sys.stdin.isatty():
        planned = archive.remove(**which, dry_run=True)
        say(f"Samples: {listed(planned.sample_ids, 30)}\nCases: {listed(planned.case_ids, 30)}")
        typer.confirm("Erase these and their original files for good?", abort=True, err=True)
    removal = archive.remove(**which, dry_run=False)
    warn(removal.warnings)
    rows = [("sample", id) for id in removal.sample_ids] + [("case", id) for id in removal.case_ids]
    show_rows(["erased", "id"], rows, format)


def reindex(
    folder: o.Folder,
    bandwidth: Annotated[
        str | None, o.option("In pooled SDs; auto; or maximal for the FINE paper's rule.", "WIDTH")
    ] = None,
    weighting: Annotated[
        str | None, o.option("Whether rare events weigh more.", "rare|even")
    ] = None,
    scheduler: o.Scheduler = None,
    format: o.Output = o.Format.table,
) -> None:
    """Rebuild everything that is derived from the originals."""
    run_and_report(
        lambda: o.archive(folder, scheduler).reindex(bandwidth=bandwidth, weighting=weighting),
        format,
    )
