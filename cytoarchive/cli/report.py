"""`cytoarchive report`"""

from pathlib import Path
from typing import Annotated

from cytoarchive.cli import options as o
from cytoarchive.cli.output import CONTROL, show_records, show_rows, warn


def report(
    folder: o.Folder,
    name: Annotated[
        str | None, o.argument("A report, or a .sql file.  [default: summary]", "[NAME]")
    ] = None,
    case: Annotated[str | None, o.option("Report on this one case.", "ID")] = None,
    where: o.Where = None,
    parameters: Annotated[
        list[str] | None, o.option("A parameter; may be repeated.", "NAME=VALUE", "--param")
    ] = None,
    output: Annotated[
        Path | None, o.option("An .html, .csv or .xlsx file.", "FILE", "-o", "--output")
    ] = None,
    listing: Annotated[bool, o.option("List the reports.", None, "--list")] = False,
    format: o.Output = o.Format.table,
) -> None:
    """Write a cohort's or a case's report; without a file, print its tables."""
    from cytoarchive.reports.writing import one_table

    archive = o.archive(folder)
    if listing:
        rows = archive.reports()
        show_records([{n: row[n] for n in ("name", "title", "parameters")} for row in rows], format)
        return
    source = Path(name) if name and name.lower().endswith(".sql") else name
    values = dict(rule.split("=", 1) for rule in o.checked_rules(parameters))
    document = archive.report(source, case=case, where=where, parameters=values, output=output)
    warn(document.warnings)
    if output:
        print(output)
    elif format is not o.Format.table:
        show_rows(*one_table(document), format)
    else:
        for section in document.sections:
            print(f"\n{CONTROL.sub(' ', section.title)}")
            show_rows(section.columns, section.rows, format)
