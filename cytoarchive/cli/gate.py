"""`cytoarchive gate`: populations and trained gates."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from cytoarchive.cli import options as o
from cytoarchive.cli.output import run_and_report, show_records, show_rows, warn

app = typer.Typer(
    help="Import experts' gates, learn them, and apply them.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Name = Annotated[str, o.argument("Its column in `events`.", "NAME")]
Labels = Annotated[str, o.option("The population or labelling to learn.", "POPULATION")]
Parent = Annotated[str | None, o.option("Work within this population.", "POPULATION")]
Channels = Annotated[
    str | None, o.option("In place of the markers that the samples share.", "A,B,...")
]
Gammas = Annotated[list[float] | None, o.option("A γ to try; may be repeated.", "X", "--gamma")]
Costs = Annotated[list[float] | None, o.option("A C to try; may be repeated.", "X", "--cost")]


@app.command("import")
def import_(
    folder: o.Folder,
    files: Annotated[
        list[Path], o.argument("Labels, Gating-ML, .wsp, .json, or a folder.", "FILE...")
    ],
    samples: o.Samples = None,
    where: o.Where = None,
    prefix: Annotated[str, o.option("Put this before each population's name.", "TEXT")] = "",
    name: Annotated[
        str | None, o.option("For a trained gate, in place of its file's.", "NAME")
    ] = None,
    scheduler: o.Scheduler = None,
    format: o.Output = o.Format.table,
) -> None:
    """Import populations, or a gate trained in another archive."""
    gates = o.archive(folder, scheduler).gates
    run_and_report(
        lambda: gates.import_(
            *files, samples=samples or None, where=where, prefix=prefix, name=name
        ),
        format,
    )


@app.command()
def define(
    folder: o.Folder,
    name: Name,
    condition: Annotated[str, o.argument("A SQL condition on `events`.", "CONDITION")],
    scaled: Annotated[bool, o.option("On the common scale, not linear.", None, "--scaled")] = False,
    parent: Parent = None,
    samples: o.Samples = None,
    where: o.Where = None,
    scheduler: o.Scheduler = None,
    format: o.Output = o.Format.table,
) -> None:
    """Define a population by a SQL condition."""
    gates = o.archive(folder, scheduler).gates
    run_and_report(
        lambda: gates.define(
            name, condition, scaled=scaled, parent=parent, samples=samples or None, where=where
        ),
        format,
    )


@app.command()
def train(
    folder: o.Folder,
    name: Name,
    labels: Labels,
    where: o.Where = None,
    parent: Parent = None,
    channels: Channels = None,
    gammas: Gammas = None,
    costs: Costs = None,
    scheduler: o.Scheduler = None,
    format: o.Output = o.Format.table,
) -> None:
    """Learn labels with an SVM, and apply it to every sample."""
    archive = o.archive(folder, scheduler)
    report = archive.gates.train(
        name,
        labels=labels,
        where=where,
        parent=parent,
        channels=_split(channels),
        gammas=gammas or (),
        costs=costs or (),
    )
    warn(report.warnings)
    with archive.sql_rows("FROM gates WHERE lower(name) = lower(?)", [name]) as (names, rows):
        show_rows(names, rows, format)


@app.command()
def evaluate(
    folder: o.Folder,
    labels: Labels,
    where: o.Where = None,
    parent: Parent = None,
    channels: Channels = None,
    gammas: Gammas = None,
    costs: Costs = None,
    test: Annotated[str | None, o.option("Test on these and train on the rest.", "SQL")] = None,
    splits: Annotated[int, o.option("Random halves for the intervals.  [default: 10]", "N")] = 10,
    replicates: Annotated[
        str, o.option("What replicates share.  [default: case_id]", "COLUMN")
    ] = "case_id",
    by_class: Annotated[bool, o.option("A row for each class.", None, "--by-class")] = False,
    plot: Annotated[
        Path | None, o.option("Draw the disagreements.", "FILE", "-o", "--plot")
    ] = None,
    format: o.Output = o.Format.table,
) -> None:
    """Hold out each patient in turn, and score the calls."""
    found = o.archive(folder).gates.evaluate(
        labels=labels,
        where=where,
        parent=parent,
        channels=_split(channels),
        gammas=gammas or (),
        costs=costs or (),
        test=test,
        splits=splits,
        replicates=replicates,
        by_class=by_class,
        plot=plot,
    )
    warn(found.warnings)
    show_records(found.samples, format)
    with redirect_stdout(sys.stdout if format is o.Format.table else sys.stderr):
        for table in filter(None, (found.summary, found.replicates)):
            print()
            show_records(table)


@app.command()
def export(folder: o.Folder, name: Name, output: o.JsonFile) -> None:
    """Write a trained gate for another archive."""
    o.archive(folder).gates.export(name, output)
    print(output)


@app.command()
def drop(folder: o.Folder, name: Name, format: o.Output = o.Format.table) -> None:
    """Delete a trained gate, imported labels or a condition."""
    run_and_report(lambda: o.archive(folder).gates.drop(name), format)


@app.command()
def limits(
    folder: o.Folder,
    detection: Annotated[int, o.option("The least count that is detected; 20 at first.", "N")],
    quantification: Annotated[int, o.option("The least that is quantified; 50 at first.", "N")],
) -> None:
    """Set the laboratory's limits for reporting MRD."""
    o.archive(folder).gates.set_limits(detection=detection, quantification=quantification)


def _split(channels: str | None) -> list[str]:
    return [name.strip() for name in (channels or "").split(",") if name.strip()]
