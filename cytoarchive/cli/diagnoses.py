"""The `diagnoses` command."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

from cytoarchive.cli import options as o
from cytoarchive.cli.output import show_records, warn
from cytoarchive.errors import listed

HOW_TO_MAP = (
    'A case with a problem does not vote. Map its value with --state "VALUE=STATE", correct its '
    'sheet,\nor stop reading the column with --column "NAME=ignored".'
)


def diagnoses(
    folder: o.Folder,
    rules: Annotated[
        list[str] | None, o.argument("SYNONYM=DIAGNOSIS. SYNONYM= removes the rule.", "[RULE...]")
    ] = None,
    state: Annotated[
        list[str] | None,
        o.option(
            "Map a value to active, residual, remission, follow-up or 'not stated', or to a "
            "built-in value such as yes.",
            "VALUE=STATE",
        ),
    ] = None,
    only_in: Annotated[str | None, o.option("--state holds only in this column.", "COLUMN")] = None,
    column: Annotated[
        list[str] | None,
        o.option("Read a column as state, time, remission, mrd, specimen or ignored.", "NAME=KIND"),
    ] = None,
    kind: Annotated[
        list[str] | None,
        o.option(
            "Mark a diagnosis as normal (it has no state), disease or none (it does not vote).",
            "DIAGNOSIS=KIND",
        ),
    ] = None,
    vocabulary: Annotated[
        bool, typer.Option("--vocabulary", help="Show the whole vocabulary.")
    ] = False,
    format: o.Output = o.Format.table,
) -> None:
    """Show what each diagnosis counts as, or set synonyms and states of disease."""
    archive = o.archive(folder)
    if rules or state or only_in or column or kind:
        warnings = archive.set_synonyms(
            o.rules(rules),
            states=o.rules(state),
            only_in=only_in,
            columns=o.rules(column),
            kinds=o.rules(kind),
        )
        warn(warnings)
    if vocabulary:
        show_records(archive.vocabulary(), format)
    elif format is o.Format.table:
        _show_tables(archive.diagnoses().to_pylist(), archive.states())
    else:
        show_records(archive.diagnoses().to_pylist(), format)


def _show_tables(diagnoses: list[dict[str, Any]], states: Sequence[Mapping[str, Any]]) -> None:
    cases_by_problem: dict[str, list[str]] = {}
    for row in diagnoses:
        if row["problem"]:
            cases_by_problem.setdefault(row["problem"], []).extend(row["case_ids"])
    problems = [
        {"problem": problem, "n_cases": len(cases), "cases": listed(sorted(cases), 5)}
        for problem, cases in sorted(cases_by_problem.items())
    ]
    names = "counts_as", "typed", "n_cases"
    show_records([{name: row[name] for name in names} for row in diagnoses if not row["problem"]])
    tables: list[Sequence[Mapping[str, Any]]] = [states, problems]
    for table in filter(None, tables):
        print()
        show_records(table)
    if problems:
        print(f"\n{HOW_TO_MAP}")
    if states:
        print("\n--vocabulary shows every value that is understood.")
