"""Commands that ask the archive something."""

import sys
from pathlib import Path
from typing import Annotated

from cytoarchive.cli import options as o
from cytoarchive.cli.output import show_matches, show_rows, warn

K = Annotated[int, o.option("How many neighbours to list.  [default: 10]", "N", "-k")]
Exact = Annotated[bool, o.option("Compare with every sample, not a shortlist.", None, "--exact")]


def lookup(
    folder: o.Folder,
    files: Annotated[list[Path], o.argument("The tubes of one case.", "FILE...")],
    k: K = 10,
    where: o.Where = None,
    population: o.Population = "all",
    exact: Exact = False,
    spillover: o.Spillover = None,
    markers: Annotated[
        list[str] | None,
        o.option("Name a channel; may be repeated.", "DETECTOR=MARKER", "--marker"),
    ] = None,
    gate: Annotated[
        Path | None, o.option("Its own labels or gates, for --population.", "FILE")
    ] = None,
    format: o.Output = o.Format.table,
) -> None:
    """Find the nearest cases to a new sample, storing nothing."""
    matches = o.archive(folder).lookup(
        *files,
        k=k,
        where=where,
        population=population,
        exact=exact,
        spillover=spillover,
        markers=o.rules(markers),
        gate=gate,
    )
    show_matches(matches, format)


def similar(
    folder: o.Folder,
    id: Annotated[str, o.argument("A sample or a case.", "ID")],
    k: K = 10,
    where: o.Where = None,
    population: o.Population = "all",
    exact: Exact = False,
    format: o.Output = o.Format.table,
) -> None:
    """Find the nearest cases to an archived sample or case."""
    matches = o.archive(folder).similar(id, k=k, where=where, population=population, exact=exact)
    show_matches(matches, format)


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
    output: Annotated[Path, o.option("A .png, .svg or .pdf file.", "FILE", "-o", "--output")],
    color: Annotated[
        str, o.option("A column of `cohort`.  [default: diagnosis]", "COLUMN")
    ] = "diagnosis",
    population: o.Population = "all",
    panel: Annotated[str | None, o.option("Only this panel; `info` lists them.", "ID")] = None,
    where: o.Where = None,
) -> None:
    """Draw the FINE map, where alike samples lie together."""
    archive = o.archive(folder)
    warn(archive.map(output, color=color, population=population, panel=panel, where=where))
    print(output)
