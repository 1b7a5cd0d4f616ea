"""The `report` command."""

from pathlib import Path
from typing import Annotated

from cytoarchive.cli import options as o
from cytoarchive.cli.output import show_rows, warn
from cytoarchive.cli.tables import terminal_safe


def report(
    folder: o.Folder,
    name: Annotated[
        str | None, o.argument("A report's name, or a .sql file.  [default: summary]", "[NAME]")
    ] = None,
    case: Annotated[str | None, o.option("Report on this one case.", "ID")] = None,
    where: Annotated[
        str | None,
        o.option(
            "List only the samples that meet this SQL condition on `cohort`. With --case, "
            "compare the case only with them.",
            "SQL",
        ),
    ] = None,
    parameters: Annotated[
        list[str] | None, o.option("A parameter; may be repeated.", "NAME=VALUE", "--param")
    ] = None,
    output: Annotated[
        Path | None, o.option("Write this .html, .csv or .xlsx file.", "FILE", "-o", "--output")
    ] = None,
    listing: Annotated[bool, o.option("List the reports.", None, "--list")] = False,
    format: o.Output = o.Format.table,
) -> None:
    """Print or write a report on a cohort or on one case."""
    from cytoarchive.reports.writing import empty_tables, one_table

    archive = o.archive(folder)
    if listing:
        rows = archive.reports()
        names = ("name", "title", "parameters")
        show_rows(names, ([row.get(column) for column in names] for row in rows), format)
        return
    source = Path(name) if name and name.lower().endswith(".sql") else name
    values = dict(rule.split("=", 1) for rule in o.checked_rules(parameters))
    document = archive.report(source, case=case, where=where, parameters=values, output=output)
    warn(document.warnings)
    if output:
        warn(empty_tables(document))
        print(output)
    elif format is not o.Format.table:
        warn(empty_tables(document))
        show_rows(*one_table(document), format)
    else:
        for section in document.sections:
            print(f"\n{terminal_safe(section.title)}")
            if section.why_empty:
                print(terminal_safe(section.why_empty))
            else:
                show_rows(section.columns, section.rows, format)
