"""The commands, in the order that `--help` lists them."""

import typer

from cytoarchive.cli import (
    batch,
    classif1,
    demo,
    gate,
    ingest,
    maintenance,
    report,
    safety,
    search,
    serve,
)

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
    search.diagnoses,
    maintenance.correct,
    maintenance.export,
    maintenance.remove,
    safety.verify,
    maintenance.reindex,
    safety.backup,
):
    app.command()(command)
app.add_typer(gate.app, name="gate")
app.add_typer(classif1.app, name="classif1")
app.add_typer(batch.app, name="batch")
