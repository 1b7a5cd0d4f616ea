"""Write a report as HTML, CSV or XLSX."""

import io
import re
from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

from cytoarchive.errors import InputError
from cytoarchive.formats.rows import to_json, write_csv
from cytoarchive.reports.document import Document

MOST_ROWS_SHOWN = 2000  # of one table in HTML
WORKSHEET_ROWS = 2**20 - 1
Table = tuple[list[str], Sequence[Sequence[Any]]]


def as_html(document: Document) -> bytes:
    from jinja2 import Environment, PackageLoader

    templates = Environment(loader=PackageLoader("cytoarchive.reports"), autoescape=True)
    templates.filters["cell"] = cell
    page = templates.get_template("report.html")
    return page.render(report=document, about=about(document), most=MOST_ROWS_SHOWN).encode()


def as_csv(document: Document) -> bytes:
    write_csv(text := io.StringIO(), *one_table(document))
    return text.getvalue().encode()


def as_xlsx(document: Document) -> bytes:
    """A worksheet for each table, and one about the report."""
    from xlsxwriter import Workbook

    plain = dict.fromkeys(("strings_to_formulas", "strings_to_urls"), False)
    options = {"in_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
    tables = [(s.title, s.columns, s.rows) for s in document.sections if s.columns]
    tables.append(("About", ["about", "value"], provenance(document)))
    with Workbook(file := io.BytesIO(), plain | options) as book:
        bold, day = book.add_format({"bold": True}), book.add_format({"num_format": "yyyy-mm-dd"})
        for n, (title, columns, rows) in enumerate(tables, 1):
            if len(rows) > WORKSHEET_ROWS:
                raise InputError(f"a worksheet holds {WORKSHEET_ROWS:,} rows; write CSV")
            sheet = book.add_worksheet(" ".join([str(n), *re.findall(r"\w+", title)])[:31])
            sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell))
            sheet.write_row(0, 0, columns, bold)
            for i, row in enumerate(rows, 1):
                for j, value in enumerate(row):
                    if type(value) is date:
                        sheet.write_datetime(i, j, value, day)
                    else:
                        number = isinstance(value, int | float | Decimal | None)
                        sheet.write(i, j, value if number else cell(value))
            sheet.freeze_panes(1, 0)
            sheet.autofit(400)
    return file.getvalue()


def one_table(document: Document) -> Table:
    """Several tables go below each other, with each one's title in a first column."""
    tables = [section for section in document.sections if section.columns]
    if len(tables) == 1:
        return tables[0].columns, tables[0].rows
    names = [*dict.fromkeys(name for section in tables for name in section.columns)]
    rows = [[s.title, *map(row.get, names)] for s in tables for row in s.records()]
    return ["section", *names], rows


def about(document: Document) -> list[tuple[Any, ...]]:
    """The archive's state, the parameters and the models' versions."""
    return [
        *document.state.items(),
        *((f"${name}", value) for name, value in document.parameters.items()),
        *((f"{m['kind']} {m['name']}", f"version {m['version']}") for m in document.models),
    ]


def provenance(document: Document) -> list[tuple[Any, ...]]:
    queries = [(f"query: {s.title}", s.query) for s in document.sections if s.query]
    warnings = [("warning", warning) for warning in document.warnings]
    return [("report", document.title), *warnings, *about(document), *queries]


def cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(cell, value))
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1e4 else f"{value:,.0f}"
    return "" if value is None else to_json(value) if isinstance(value, dict) else str(value)


WRITERS: dict[str, Callable[[Document], bytes]] = {"html": as_html, "csv": as_csv, "xlsx": as_xlsx}
