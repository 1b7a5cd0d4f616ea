"""The commands, in the order that `--help` lists them."""

from typing import Any

import typer
from typer.core import TyperCommand

from cytoarchive.cli import (
    batch,
    classif1,
    demo,
    diagnoses,
    gate,
    ingest,
    maintenance,
    report,
    safety,
    search,
    serve,
)


class QueryCommand(TyperCommand):
    """A command whose argument may start with a SQL comment, which is not an option."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        args = [f" {arg}" if arg.startswith("--") and "\n" in arg else arg for arg in args]
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="An archive for flow cytometry: nearest cases and SQL over FCS files.\n\n"
    "For research and decision support; it has no clinical validation.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (
    demo.demo,
    ingest.add,
    ingest.annotate,
    search.lookup,
    search.similar,
    search.find,
    search.evaluate,
    search.sql,
    search.map,
    report.report,
    serve.serve,
    maintenance.info,
    maintenance.markers,
    search.thresholds,
    diagnoses.diagnoses,
    maintenance.correct,
    maintenance.export,
    maintenance.remove,
    safety.verify,
    maintenance.reindex,
    safety.backup,
):
    app.command(cls=QueryCommand if command is search.sql else None)(command)
app.add_typer(gate.app, name="gate")
app.add_typer(classif1.app, name="classif1")
app.add_typer(batch.app, name="batch")
