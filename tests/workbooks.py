"""The same cells as XLSX, XLS and ODS, written without the code under test."""

import zipfile
from dataclasses import dataclass
from datetime import date
from xml.sax.saxutils import escape

import openpyxl
import xlwt

SUFFIXES = ["xlsx", "xls", "ods"]


@dataclass(frozen=True)
class Formatted:
    value: float | date
    code: str  # the number format
    shown: str  # what a spreadsheet displays, which ODS stores too


def write_workbook(path, rows, merged=()):
    """Each of `merged` is the top row, bottom row, left column and right column, from 0."""
    cells = [
        [
            cell if isinstance(cell, Formatted) else Formatted(cell, "General", str(cell))
            for cell in row
        ]
        for row in rows
    ]
    {".xlsx": _xlsx, ".xls": _xls, ".ods": _ods}[path.suffix](path, cells, merged)
    return path


def _filled(rows):
    for r, row in enumerate(rows):
        yield from ((r, c, cell) for c, cell in enumerate(row) if cell.value is not None)


def _xlsx(path, rows, merged):
    book = openpyxl.Workbook()
    for r, c, cell in _filled(rows):
        book.active.cell(r + 1, c + 1, cell.value).number_format = cell.code
    for top, bottom, left, right in merged:
        book.active.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
    book.save(path)


def _xls(path, rows, merged):
    book = xlwt.Workbook()
    page = book.add_sheet("Cases")
    for r, c, cell in _filled(rows):
        page.write(r, c, cell.value, xlwt.easyxf(num_format_str=cell.code))
    for corners in merged:
        page.merge(*corners)
    book.save(path)


def _ods(path, rows, merged):
    spans = {
        (top, left): f' table:number-rows-spanned="{bottom - top + 1}"'
        f' table:number-columns-spanned="{right - left + 1}"'
        for top, bottom, left, right in merged
    }
    body = "".join(
        "<table:table-row>"
        + "".join(_ods_cell(cell, spans.get((r, c), "")) for c, cell in enumerate(row))
        + "<table:table-cell/></table:table-row>"
        for r, row in enumerate(rows)
    )
    urn = "urn:oasis:names:tc:opendocument:xmlns"
    names = " ".join(f'xmlns:{name}="{urn}:{name}:1.0"' for name in ("office", "table", "text"))
    with zipfile.ZipFile(path, "w") as package:
        package.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        package.writestr("META-INF/manifest.xml", "<manifest/>")
        package.writestr(
            "content.xml",
            f"<office:document-content {names}><office:body><office:spreadsheet>"
            f'<table:table table:name="Cases">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


def _ods_cell(cell, span):
    if cell.value is None:
        return "<table:table-cell/>"
    if isinstance(cell.value, str):
        typed = '"string"'
    elif isinstance(cell.value, date):
        typed = f'"date" office:date-value="{cell.value}"'
    else:
        typed = f'"{"percentage" if "%" in cell.code else "float"}" office:value="{cell.value}"'
    text = f"<text:p>{escape(cell.shown)}</text:p>"
    return f"<table:table-cell office:value-type={typed}{span}>{text}</table:table-cell>"
