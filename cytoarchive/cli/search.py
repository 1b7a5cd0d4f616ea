"""The commands that search and query the archive."""

import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, cast

from cytoarchive.cli import options as o
from cytoarchive.cli.output import say, show_records, show_rows, warn

K = Annotated[int, o.option("How many neighbours to list.  [default: 10]", "N", "-k")]
Exact = Annotated[
    bool, o.option("Compare exactly with every sample. This is slower.", None, "--exact")
]
Why = Annotated[
    bool, o.option("Give the reasons for each neighbour, not only the first.", None, "--why")
]
Plot = Annotated[
    Path | None,
    o.option(
        "Plot the events over those of the five nearest cases, as .png, .svg or .pdf.", "FILE"
    ),
]


def lookup(
    folder: o.Folder,
    files: Annotated[list[Path], o.argument("The tubes of one case.", "FILE...")],
    k: K = 10,
    where: o.Where = None,
    population: o.Population = "all",
    exact: Exact = False,
    transform: o.Transform = None,
    range: o.Range = None,
    spillover: o.Spillover = None,
    markers: Annotated[
        list[str] | None,
        o.option(
            "Say which marker a detector measured; may be repeated.", "DETECTOR=MARKER", "--marker"
        ),
    ] = None,
    gate: Annotated[
        Path | None, o.option("Labels or gates that select --population in the new sample.", "FILE")
    ] = None,
    batch: Annotated[
        str | None, o.option("The sample's batch, if `batch correct` is in use; or none.", "VALUE")
    ] = None,
    why: Why = False,
    plot: Plot = None,
    format: o.Output = o.Format.table,
) -> None:
    """Find the nearest cases to a new sample. Nothing is stored."""
    from cytoarchive.cli.matches import show_matches

    matches = o.archive(folder).lookup(
        *files,
        k=k,
        where=where,
        population=population,
        exact=exact,
        transform=transform,
        range=range,
        spillover=spillover,
        markers=o.rules(markers),
        gate=gate,
        batch=batch,
        plot=plot,
    )
    show_matches(matches, format, k if why else 1)


def similar(
    folder: o.Folder,
    id: Annotated[str, o.argument("A sample's or a case's id.", "ID")],
    k: K = 10,
    where: o.Where = None,
    population: o.Population = "all",
    exact: Exact = False,
    why: Why = False,
    plot: Plot = None,
    format: o.Output = o.Format.table,
) -> None:
    """Find the nearest cases to an archived sample or case."""
    from cytoarchive.cli.matches import show_matches

    matches = o.archive(folder).similar(
        id, k=k, where=where, population=population, exact=exact, plot=plot
    )
    show_matches(matches, format, k if why else 1)


def find(
    folder: o.Folder,
    phenotype: Annotated[str, o.argument("Such as 'CD19+ CD10+ CD45dim CD34>500'.", "PHENOTYPE")],
    min_percent: Annotated[
        float, o.option("The smallest percentage to list.  [default: 1]", "X")
    ] = 1,
    of: Annotated[
        str | None, o.option("The denominator: a phenotype or a population.", "PHENOTYPE")
    ] = None,
    where: o.Where = None,
    thresholds: Annotated[
        list[str] | None,
        o.option(
            "A threshold such as CD19=500 or CD45dim=8000; may be repeated.",
            "MARKER=X",
            "--threshold",
        ),
    ] = None,
    list_all: Annotated[
        bool,
        o.option("Also list samples below the percentage, and those not measured.", None, "--all"),
    ] = False,
    format: o.Output = o.Format.table,
) -> None:
    """Find the cases with a population of some phenotype."""
    found = o.archive(folder).find(
        phenotype, min_percent=min_percent, of=of, where=where, thresholds=o.rules(thresholds)
    )
    hits = found.hits + found.below + found.not_measured if list_all else found.hits
    rows = [asdict(hit) for hit in hits]
    if format is o.Format.table:
        for row in rows:
            del row["gate"]
            if not list_all:
                del row["reason"]
    show_records(rows, format)
    measured = found.hits + found.below
    say(f"{len(found.hits):,} of {len(measured):,} samples have {min_percent:g}% or more")
    for gate, n in Counter(hit.gate for hit in measured).most_common(5):
        say(f"gate, in {n:,} samples: {gate}")
    warn(found.warnings)


def thresholds(
    folder: o.Folder,
    rules: Annotated[
        list[str] | None,
        o.argument(
            "CD19=500, CD45dim=8000 or CD38bright=30000. CD19= removes the rule.", "[RULE...]"
        ),
    ] = None,
    panel: Annotated[str | None, o.option("Only this panel; `info` lists them.", "ID")] = None,
    format: o.Output = o.Format.table,
) -> None:
    """Show or set the thresholds for positive, dim and bright."""
    archive = o.archive(folder)
    if rules:
        archive.set_thresholds(o.rules(rules), panel=panel)
    show_records([row for row in archive.thresholds() if panel in (None, row["panel_id"])], format)


def evaluate(
    folder: o.Folder,
    label: Annotated[
        str, o.option("The column of `cohort` to predict.  [default: diagnosis]", "COLUMN")
    ] = "diagnosis",
    where: o.Where = None,
    population: o.Population = "all",
    exact: Exact = False,
    format: o.Output = o.Format.table,
) -> None:
    """Measure how often a search finds cases with the same label."""
    from cytoarchive.cli.matches import show_evaluation

    archive = o.archive(folder)
    show_evaluation(
        archive.evaluate(label, where=where, population=population, exact=exact), format
    )


def sql(
    folder: o.Folder,
    query: Annotated[str, o.argument("One DuckDB query, or - for standard input.", "QUERY")],
    format: o.Output = o.Format.table,
) -> None:
    """Run a read-only query; SHOW TABLES lists the views."""
    with o.archive(folder).sql_rows(sys.stdin.read() if query == "-" else query) as (names, rows):
        show_rows(names, rows, format)


def map(
    folder: o.Folder,
    output: Annotated[
        Path, o.option("The .png, .svg or .pdf file to write.", "FILE", "-o", "--output")
    ],
    color: Annotated[
        str,
        o.option(
            "Colour by this column of `cohort`, or by cluster.  [default: diagnosis]", "COLUMN"
        ),
    ] = "diagnosis",
    population: o.Population = "all",
    panel: Annotated[str | None, o.option("Only this panel; `info` lists them.", "ID")] = None,
    where: o.Where = None,
    place: Annotated[
        list[Path] | None, o.option("Mark a file that is not archived; may be repeated.", "FILE")
    ] = None,
) -> None:
    """Draw the FINE map, where similar samples lie close together."""
    warnings = o.archive(folder).map(
        output, color=color, population=population, panel=panel, where=where, place=place or ()
    )
    warn(cast(list[str], warnings))
    print(output)
