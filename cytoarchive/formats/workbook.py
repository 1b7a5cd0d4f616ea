"""Read XLSX, XLS and ODS workbooks.

Calamine reads the values quickly, but reports no number formats, and no merged cells for ODS.
Those are read in a second pass, which an XLSX file needs only if it has such formats.
"""

import io
import posixpath
import re
import struct
import zipfile
import zlib
from functools import lru_cache
from itertools import product
from xml.etree import ElementTree
from xml.parsers import expat

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from cytoarchive.errors import InputError
from cytoarchive.formats.limits import MAX_BYTES, check_cell_count
from cytoarchive.formats.worksheet import (
    ZIP_MAGIC,
    MergedCells,
    NumberFormat,
    Worksheet,
    parse_number_format,
)

TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
BUILT_IN_FORMATS = {"2": "0.00", "9": "0%", "10": "0.00%"}
STATED_SIZE = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
DAMAGE = (
    CalamineError,
    ElementTree.ParseError,
    expat.ExpatError,
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    LookupError,
    ValueError,
)


def read_workbook(data: bytes) -> list[Worksheet]:
    """Return each worksheet with its merged cells and its number formats applied."""
    try:
        if not data.startswith(ZIP_MAGIC):
            return _read_xls(data)
        package = zipfile.ZipFile(io.BytesIO(data))
        _check_unpacked_size(package)
        if "content.xml" in package.namelist():
            return _read_ods(data, package)
        if "xl/workbook.bin" in package.namelist():
            raise InputError("it is a binary workbook (XLSB); save it as XLSX")
        return _read_xlsx(data, package)
    except BaseException as error:
        # Some damage makes calamine's Rust code panic. That exception's class cannot be imported.
        if not isinstance(error, DAMAGE) and type(error).__name__ != "PanicException":
            raise
        raise InputError(f"the workbook cannot be read ({error}); save it again") from None


def _check_unpacked_size(package: zipfile.ZipFile) -> None:
    if sum(part.file_size for part in package.infolist()) > MAX_BYTES:
        raise InputError(
            f"unpacked, it is over the limit of {MAX_BYTES:,} bytes; save the worksheet as CSV"
        )
    for part in package.infolist():
        if corner := STATED_SIZE.search(package.open(part).read(2000)):
            check_cell_count(_column_number(corner[1].decode()) * int(corner[2]))


@lru_cache(maxsize=20_000)
def _column_number(letters: str) -> int:
    """Return 1 for `A` and 27 for `AA`."""
    return sum((ord(letter) - 64) * 26**i for i, letter in enumerate(reversed(letters.upper())))


def _read_values(data: bytes, with_merged_cells: bool) -> list[Worksheet]:
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    worksheets = []
    for name in names:
        source = book.get_sheet_by_name(name, load_merged_cells=with_merged_cells)
        worksheet = Worksheet(name, source.to_python(skip_empty_area=False))
        if with_merged_cells:
            worksheet.merged = [
                MergedCells(range(top, bottom + 1), range(left, right + 1))
                for (top, left), (bottom, right) in source.merged_cell_ranges
            ]
        worksheets.append(worksheet)
    if not worksheets:
        raise InputError("the workbook has no worksheet; check that it is the right file")
    return worksheets


def _read_xls(data: bytes) -> list[Worksheet]:
    import xlrd
    from xlrd.compdoc import CompDocError

    worksheets = _read_values(data, with_merged_cells=True)
    try:
        book = xlrd.open_workbook(file_contents=data, formatting_info=True, logfile=io.StringIO())
    except (xlrd.XLRDError, CompDocError, AssertionError) as error:
        raise InputError(f"its number formats cannot be read ({error}); save it as XLSX") from None
    codes = (book.format_map[style.format_key].format_str for style in book.xf_list)
    formats = [parse_number_format(code or "") for code in codes]
    for worksheet in worksheets:
        source = book.sheet_by_name(worksheet.name)
        for row in range(source.nrows):
            for column in range(source.ncols):
                if number_format := formats[source.cell_xf_index(row, column)]:
                    worksheet.apply_format(row, column, number_format)
    return worksheets


def _read_xlsx(data: bytes, package: zipfile.ZipFile) -> list[Worksheet]:
    worksheets = _read_values(data, with_merged_cells=True)
    formats = _xlsx_formats_by_style(package)
    if not any(worksheet.has_fractions_as_ids() for worksheet in worksheets):
        # Fixed decimals are common, and matter only in such ids.
        formats = {style: f for style, f in formats.items() if f.is_percent or not f.decimals}
    if formats:
        parts = _xlsx_parts_by_sheet_name(package)
        for worksheet in worksheets:
            parser = expat.ParserCreate()
            parser.StartElementHandler = _XlsxFormatReader(worksheet, formats).start
            parser.ParseFile(package.open(parts[worksheet.name]))
    return worksheets


def _xlsx_formats_by_style(package: zipfile.ZipFile) -> dict[str, NumberFormat]:
    """Return the number formats that matter, by the style number that a cell gives."""
    if "xl/styles.xml" not in package.namelist():
        return {}
    styles = ElementTree.fromstring(package.read("xl/styles.xml"))
    codes = BUILT_IN_FORMATS | {
        element.get("numFmtId", ""): element.get("formatCode", "")
        for element in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    return {
        str(i): number_format
        for i, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if (number_format := parse_number_format(codes.get(style.get("numFmtId", ""), "")))
    }


def _xlsx_parts_by_sheet_name(package: zipfile.ZipFile) -> dict[str, str]:
    relations = ElementTree.fromstring(package.read("xl/_rels/workbook.xml.rels"))
    targets = {relation.attrib["Id"]: relation.attrib["Target"] for relation in relations}
    workbook = ElementTree.fromstring(package.read("xl/workbook.xml"))
    return {
        sheet.attrib["name"]: posixpath.normpath(posixpath.join("/xl", targets[value])).lstrip("/")
        for sheet in workbook.iterfind("{*}sheets/{*}sheet")
        for attribute, value in sheet.attrib.items()
        if attribute.endswith("}id") and value in targets
    }


class _XlsxFormatReader:
    """Applies each cell's number format. A row or cell without an address follows the last."""

    def __init__(self, worksheet: Worksheet, formats: dict[str, NumberFormat]) -> None:
        self.worksheet = worksheet
        self.formats = formats
        self.row = self.column = -1

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "c" or tag.endswith(":c"):
            letters = attributes.get("r", "").rstrip("0123456789")
            self.column = _column_number(letters) - 1 if letters else self.column + 1
            if number_format := self.formats.get(attributes.get("s", "0")):
                self.worksheet.apply_format(self.row, self.column, number_format)
        elif tag == "row" or tag.endswith(":row"):
            self.row = int(attributes["r"]) - 1 if "r" in attributes else self.row + 1
            self.column = -1


def _read_ods(data: bytes, package: zipfile.ZipFile) -> list[Worksheet]:
    worksheets = _read_values(data, with_merged_cells=False)
    by_name = {worksheet.name: worksheet for worksheet in worksheets}
    row = 0
    for event, element in ElementTree.iterparse(package.open("content.xml"), ("start", "end")):
        if event == "start" and element.tag == TABLE + "table":
            worksheet = by_name[element.attrib[TABLE + "name"]]
            row = 0
        elif event == "end" and element.tag == TABLE + "table-row":
            rows = range(row, row + int(element.get(TABLE + "number-rows-repeated", 1)))
            _apply_ods_row(worksheet, element, rows)
            row = rows.stop
            element.clear()
    return worksheets


def _apply_ods_row(worksheet: Worksheet, element: ElementTree.Element, rows: range) -> None:
    """ODS stores each cell's displayed text, and stores equal neighbours only once."""
    column = 0
    for cell in element:
        columns = range(column, column + int(cell.get(TABLE + "number-columns-repeated", 1)))
        column = columns.stop
        kind = cell.get(OFFICE + "value-type")
        if kind is None:
            continue
        height = int(cell.get(TABLE + "number-rows-spanned", 1))
        width = int(cell.get(TABLE + "number-columns-spanned", 1))
        shown = "".join(text for line in cell.iterfind("{*}p") for text in line.itertext()).strip()
        for top, left in product(rows, columns):
            if height * width > 1:
                merged = MergedCells(range(top, top + height), range(left, left + width))
                worksheet.merged.append(merged)
            if kind == "percentage" or shown.endswith("%"):
                worksheet.show_as_percent(top, left)
            elif kind == "float" and shown != cell.get(OFFICE + "value"):
                worksheet.show_as(top, left, shown)
