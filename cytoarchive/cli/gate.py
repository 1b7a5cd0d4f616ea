"""The `gate` commands, for populations and trained gates."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from cytoarchive.cli import options as o
from cytoarchive.cli.output import run_and_report, show_records, show_rows, warn
from cytoarchive.errors import InputError, reading

app = typer.Typer(
    help="Import, define, edit, train and evaluate gates.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Name = Annotated[str, o.argument("The gate's name, which is also its column in `events`.", "NAME")]
Labels = Annotated[str, o.option("The population, or the set of labels, to learn.", "POPULATION")]
Parent = Annotated[str | None, o.option("Use only the events of this population.", "POPULATION")]
Replace = Annotated[bool, o.option("Replace a gate that has the same name.", None, "--replace")]
Sample = Annotated[str | None, o.option("Use the gates as they are in this sample.", "ID")]
Channels = Annotated[
    str | None,
    o.option("The channels to use.  [default: the markers that the samples share]", "A,B,..."),
]
Gammas = Annotated[
    list[float] | None, o.option("A value of the SVM's γ to try; may be repeated.", "X", "--gamma")
]
Costs = Annotated[
    list[float] | None, o.option("A value of the SVM's C to try; may be repeated.", "X", "--cost")
]


@app.command("import")
def import_(
    folder: o.Folder,
    files: Annotated[
        list[Path],
        o.argument(
            "Labels, Gating-ML, FlowJo or FACSDiva files, a trained gate's .json, or a folder.",
            "FILE...",
        ),
    ],
    samples: o.Samples = None,
    where: o.Where = None,
    prefix: Annotated[str, o.option("Put this before each population's name.", "TEXT")] = "",
    name: Annotated[str | None, o.option("A new name for a trained gate.", "NAME")] = None,
    panel: Annotated[
        bool,
        o.option("Use a workspace's gates for its whole panel, now and later.", None, "--panel"),
    ] = False,
    replace: Replace = False,
    scheduler: o.Scheduler = None,
    format: o.Output = o.Format.table,
) -> None:
    """Import populations, or a gate trained in another archive."""
    gates = o.archive(folder, scheduler).gates
    run_and_report(
        lambda: gates.import_(
            *files,
            samples=samples or None,
            where=where,
            prefix=prefix,
            name=name,
            panel=panel,
            replace=replace,
        ),
        format,
    )


@app.command()
def define(
    folder: o.Folder,
    name: Name,
    condition: Annotated[str, o.argument("A SQL condition on `events`.", "CONDITION")],
    scaled: Annotated[
        bool, o.option("The condition uses the common scale, not linear values.", None, "--scaled")
    ] = False,
    parent: Parent = None,
    samples: o.Samples = None,
    where: o.Where = None,
    scale_of: Annotated[
        str | None, o.option("A sample on the scale that the numbers are for.", "ID")
    ] = None,
    replace: Replace = False,
    scheduler: o.Scheduler = None,
    format: o.Output = o.Format.table,
) -> None:
    """Define a population by a SQL condition."""
    gates = o.archive(folder, scheduler).gates
    run_and_report(
        lambda: gates.define(
            name,
            condition,
            scaled=scaled,
            parent=parent,
            samples=samples or None,
            where=where,
            scale_of=scale_of,
            replace=replace,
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
    """Train an SVM gate on labels, and apply it to every sample."""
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
    test: Annotated[
        str | None, o.option("Test on these samples, and train on the others.", "SQL")
    ] = None,
    splits: Annotated[
        int, o.option("How many random splits the intervals come from.  [default: 10]", "N")
    ] = 10,
    replicates: Annotated[
        str, o.option("The column that is equal for replicates.  [default: case_id]", "COLUMN")
    ] = "case_id",
    by_class: Annotated[bool, o.option("Print a row for each class.", None, "--by-class")] = False,
    plot: Annotated[
        Path | None,
        o.option("Plot the events where gate and labels disagree.", "FILE", "-o", "--plot"),
    ] = None,
    format: o.Output = o.Format.table,
) -> None:
    """Score a trained gate on patients left out of its training."""
    evaluation = o.archive(folder).gates.evaluate(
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
    warn(evaluation.warnings)
    show_records(evaluation.samples, format)
    with redirect_stdout(sys.stdout if format is o.Format.table else sys.stderr):
        for table in (evaluation.summary, evaluation.replicates):
            if table:
                print()
                show_records(table)


@app.command()
def missing(folder: o.Folder, name: Name, format: o.Output = o.Format.table) -> None:
    """List the samples in which a gate has no result, with the reasons."""
    rows = o.archive(folder).gates.missing(name)
    show_rows(["sample_id", "reason"], ([*row.values()] for row in rows), format)


@app.command("list")
def list_(folder: o.Folder, format: o.Output = o.Format.table) -> None:
    """List the gates as a tree."""
    rows = o.archive(folder).gates.tree()
    if format is o.Format.table:
        rows = [_tree_row(row) for row in rows]
    show_records(rows, format)


def _tree_row(row: dict[str, Any]) -> dict[str, Any]:
    holds_for = ["panel"] if row["for_panel"] else []
    if n := row["n_single_samples"]:
        holds_for.append("1 sample" if n == 1 else f"{n:,} samples")
    return {
        "gate": "· " * row["depth"] + row["display_name"],
        **{column: row[column] for column in ("name", "kind", "channels", "parent", "version")},
        "holds_for": ", ".join(holds_for),
    }


@app.command()
def show(folder: o.Folder, name: Name, sample: Sample = None) -> None:
    """Print a gate's definition as JSON."""
    print(json.dumps(o.archive(folder).gates.show(name, sample=sample), indent=2))


@app.command()
def edit(
    folder: o.Folder,
    name: Name,
    shape: Annotated[
        Path | None, o.option("What `gate show` prints, with a changed shape.", "FILE")
    ] = None,
    condition: Annotated[str | None, o.option("The new SQL condition.", "SQL")] = None,
    parent: Annotated[
        str | None, o.option("The new parent; '' means all events.", "POPULATION")
    ] = None,
    samples: o.Samples = None,
    where: o.Where = None,
    scheduler: o.Scheduler = None,
    format: o.Output = o.Format.table,
) -> None:
    """Change a gate, or adjust it for some samples."""
    gates = o.archive(folder, scheduler).gates
    run_and_report(
        lambda: gates.edit(
            name,
            shape=_read_shape(shape) if shape else None,
            condition=condition,
            parent=parent,
            samples=samples or None,
            where=where,
        ),
        format,
    )


@app.command()
def rename(
    folder: o.Folder,
    name: Name,
    new_name: Annotated[str, o.argument("Its new name.", "NEW_NAME")],
    format: o.Output = o.Format.table,
) -> None:
    """Rename a gate, also in the gates that use it."""
    run_and_report(lambda: o.archive(folder).gates.rename(name, new_name), format)


@app.command()
def history(
    folder: o.Folder,
    name: Annotated[str | None, o.argument("List only this gate's versions.", "[NAME]")] = None,
    format: o.Output = o.Format.table,
) -> None:
    """List the versions of gates, with their authors."""
    show_records(o.archive(folder).gates.history(name), format)


@app.command()
def restore(
    folder: o.Folder,
    name: Name,
    version: Annotated[
        int | None, o.argument("By default, the one before the latest.", "[VERSION]")
    ] = None,
    format: o.Output = o.Format.table,
) -> None:
    """Bring back an earlier version of a gate, or a dropped gate."""
    run_and_report(lambda: o.archive(folder).gates.restore(name, version), format)


@app.command()
def export(
    folder: o.Folder,
    output: Annotated[
        Path,
        o.option("The .xml file to write, or .json for a trained gate.", "FILE", "-o", "--output"),
    ],
    name: Annotated[str | None, o.argument("A gate. By default, all gates.", "[NAME]")] = None,
    sample: Sample = None,
) -> None:
    """Write gates as Gating-ML, or a trained gate for another archive."""
    warn(o.archive(folder).gates.export(name, output, sample=sample))
    print(output)


@app.command()
def drop(
    folder: o.Folder, name: Name, samples: o.Samples = None, format: o.Output = o.Format.table
) -> None:
    """Delete a gate or labels, or some samples' adjustments."""
    run_and_report(lambda: o.archive(folder).gates.drop(name, samples=samples or None), format)


@app.command()
def index(
    folder: o.Folder,
    populations: Annotated[
        list[str], o.argument("Populations that a gate or labels select.", "POPULATION...")
    ],
    scheduler: o.Scheduler = None,
    format: o.Output = o.Format.table,
) -> None:
    """Index populations now, so that their first search does not wait."""
    run_and_report(lambda: o.archive(folder, scheduler).gates.index(*populations), format)


@app.command()
def limits(
    folder: o.Folder,
    detection: Annotated[
        int, o.option("The fewest events that count as detected; 20 in a new archive.", "N")
    ],
    quantification: Annotated[
        int, o.option("The fewest events that are quantified; 50 in a new archive.", "N")
    ],
) -> None:
    """Set the laboratory's limits for reporting MRD."""
    o.archive(folder).gates.set_limits(detection=detection, quantification=quantification)


def _read_shape(path: Path) -> dict[str, Any]:
    with reading(path):
        try:
            return json.loads(path.read_bytes())["shape"]
        except (ValueError, KeyError, TypeError, RecursionError):
            raise InputError("it is not JSON with a `shape`, as `gate show` prints") from None


def _split(channels: str | None) -> list[str]:
    return [name.strip() for name in (channels or "").split(",") if name.strip()]
