"""The `batch` commands, which measure and correct batch effects."""

from typing import Annotated

import typer

from cytoarchive.cli import options as o
from cytoarchive.cli.output import say, show_records, warn

app = typer.Typer(
    help="Measure and correct batch effects.", no_args_is_help=True, rich_markup_mode=None
)


@app.command()
def show(
    folder: o.Folder,
    columns: Annotated[
        list[str] | None,
        o.argument("Columns of `cohort`.  [default: instrument, site and date]", "[COLUMN...]"),
    ] = None,
    population: o.Population = "all",
    format: o.Output = o.Format.table,
) -> None:
    """Show how often the nearest neighbour is from the same batch."""
    effects = o.archive(folder).batch.show(columns, population=population)
    show_records(effects, format)
    if not effects:
        say("No instrument, site or date varies among the samples; name a column.")


@app.command()
def correct(
    folder: o.Folder,
    column: Annotated[
        str, o.argument("A column of `cohort`; dates are grouped by month.", "COLUMN")
    ],
    reference: Annotated[
        str | None,
        o.option(
            "Estimate the correction from these samples only, such as the normal ones.", "SQL"
        ),
    ] = None,
    format: o.Output = o.Format.table,
) -> None:
    """Correct searches for a batch effect. Stored events do not change."""
    batch = o.archive(folder).batch
    [before] = batch.show([column])
    warn(batch.correct(column, reference=reference).warnings)
    show_records([{"when": "before"} | before, {"when": "after"} | batch.show([column])[0]], format)


@app.command()
def drop(folder: o.Folder) -> None:
    """Remove the batch correction."""
    o.archive(folder).batch.drop()
