"""Write a report as HTML, CSV or XLSX."""

import io
import re
from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

from cytoarchive.errors import InputError
from cytoarchive.formats.rows import to_json, write_csv
from cytoarchive.reports.document import Document, Section

MAX_HTML_ROWS = 2000  # This limit is for each table.
MAX_WORKSHEET_ROWS = 2**20 - 1  # Excel has 2**20 rows, and the header takes one.
MAX_WORKSHEET_NAME = 31  # Excel allows no more characters.
MAX_COLUMN_PIXELS = 400


def as_html(document: Document) -> bytes:
    from jinja2 import Environment, PackageLoader

    templates = Environment(loader=PackageLoader("cytoarchive.reports"), autoescape=True)
    templates.filters["cell"] = cell_text
    page = templates.get_template("report.html")
    return page.render(report=document, about=about(document), max_rows=MAX_HTML_ROWS).encode()


def as_csv(document: Document) -> bytes:
    text = io.StringIO()
    write_csv(text, *one_table(document))
    return text.getvalue().encode()


def as_xlsx(document: Document) -> bytes:
    """Return a workbook with a worksheet for each table, and one that describes the report."""
    from xlsxwriter import Workbook

    tables = [section for section in document.sections if section.columns]
    tables.append(
        Section("About", note="", query="", columns=["about", "value"], rows=provenance(document))
    )
    file = io.BytesIO()
    options = {"in_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
    with Workbook(file, options) as workbook:
        for number, table in enumerate(tables, 1):
            _add_worksheet(workbook, number, table)
    return file.getvalue()


def one_table(document: Document) -> tuple[list[str], Sequence[Sequence[Any]]]:
    """Return columns and rows. Several tables are stacked, with their titles in a first column."""
    tables = [section for section in document.sections if section.columns]
    if len(tables) == 1:
        return tables[0].columns, tables[0].rows
    columns = list(dict.fromkeys(name for table in tables for name in table.columns))
    rows = [[table.title, *map(row.get, columns)] for table in tables for row in table.records()]
    return ["section", *columns], rows


def about(document: Document) -> list[tuple[Any, ...]]:
    """List the archive's state, the parameters and the models' versions, as names and values."""
    parameters = [(f"${name}", value) for name, value in document.parameters.items()]
    models = [
        (f"{model['kind']} {model['name']}", f"version {model['version']}")
        for model in document.models
    ]
    return [*document.state.items(), *parameters, *models]


def provenance(document: Document) -> list[tuple[Any, ...]]:
    """List all that says how a report was made: its title, warnings, `about` and queries."""
    queries = [
        (f"query: {section.title}", section.query) for section in document.sections if section.query
    ]
    warnings = [("warning", text) for text in (*document.warnings, *empty_tables(document))]
    return [("report", document.title), *warnings, *about(document), *queries]


def empty_tables(document: Document) -> list[str]:
    """Say why each empty table is empty, for formats that have no place for this beside it."""
    return [
        f"{section.title}: {section.why_empty}"
        for section in document.sections
        if section.why_empty
    ]


def cell_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, list):
        return ", ".join(map(cell_text, value))
    if isinstance(value, dict):
        return to_json(value)
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1e4 else f"{value:,.0f}"
    return str(value)


def _add_worksheet(workbook: Any, number: int, table: Section) -> None:
    if len(table.rows) > MAX_WORKSHEET_ROWS:
        raise InputError(
            f"the table '{table.title}' has more than the {MAX_WORKSHEET_ROWS:,} rows that a "
            "worksheet can hold; write the report as CSV"
        )
    name = " ".join([str(number), *re.findall(r"\w+", table.title)])
    sheet = workbook.add_worksheet(name[:MAX_WORKSHEET_NAME])
    bold = workbook.add_format({"bold": True})
    iso_date = workbook.add_format({"num_format": "yyyy-mm-dd"})
    # Text goes through `write_string`, because `write` would turn some of it into formulas.
    for column, heading in enumerate(table.columns):
        sheet.write_string(0, column, heading, bold)
    for row, values in enumerate(table.rows, 1):
        for column, value in enumerate(values):
            if type(value) is date:
                sheet.write_datetime(row, column, value, iso_date)
            elif isinstance(value, int | float | Decimal | None):
                sheet.write(row, column, value)
            else:
                sheet.write_string(row, column, cell_text(value))
    sheet.freeze_panes(1, 0)
    sheet.autofit(MAX_COLUMN_PIXELS)


WRITERS: dict[str, Callable[[Document], bytes]] = {"html": as_html, "csv": as_csv, "xlsx": as_xlsx}
