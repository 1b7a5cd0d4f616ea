"""Events that come as a table: delimited text, Parquet or an array."""

import json
import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytoarchive.cytometry.detectors import parse_detector
from cytoarchive.cytometry.vocabulary import parse_marker
from cytoarchive.errors import InputError, listed
from cytoarchive.formats.cells import (
    DELIMITERS,
    HEAD_ROWS,
    WORKBOOK,
    Cells,
    Row,
    delimited,
    read_cells,
)
from cytoarchive.formats.columns import MISSING, Spelling, typed
from cytoarchive.formats.dataset import DataSet, check_size
from cytoarchive.formats.sheet import SUMMARY, as_id, is_id_header

HEAD_BYTES = 1 << 18
MAX_VALUES = 1_000_000_000  # a table is read whole, unlike an FCS file
PARQUET = b"PAR1"
NUMERAL = re.compile(r"[-+−]?(?:[\d.,][\d.,' \u00a0\u202f]*(?:e[-+]?\d+)?|inf)", re.IGNORECASE)
VALUE = re.compile(rf"{NUMERAL.pattern}|nan?|true|false", re.IGNORECASE)
THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+")
NOT_CHANNELS = ("", "event", "sample_id")  # row numbers, and what our own exports add


def from_array(values: Any, channels: Sequence[str] | None = None) -> DataSet:
    """A data set from events by channels: an array with its names, or a data frame."""
    names = channels if channels is not None else getattr(values, "column_names", None)
    names = [str(name) for name in (getattr(values, "columns", ()) if names is None else names)]
    try:
        events = np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"the events are not all numbers: {error}") from None
    if events.ndim != 2 or events.shape[1] != len(names) or not names:
        raise InputError(f"events of shape {events.shape} do not fit {len(names)} channel names")
    return _data_set(names, events)


def as_tube(given: Any) -> Path | DataSet:
    """A path, a data set or a data frame."""
    if isinstance(given, str | PathLike):
        return Path(given)
    return given if isinstance(given, DataSet) else from_array(given)


def write_with_sheet(folder: Path, data_set: DataSet, sample_id: str) -> tuple[Path, Path]:
    """A Parquet file to stand as an array's original, and a sheet that gives it its id."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    if not as_id(sample_id):
        raise InputError(f"'{sample_id}' cannot be a sample's id")
    file, sheet = folder / "events.parquet", folder / "sheet.csv"
    labels = (data_set.keywords[f"$P{n}S"] for n in range(1, len(data_set.channels) + 1))
    names = [
        " :: ".join(filter(None, pair)) for pair in zip(data_set.channels, labels, strict=True)
    ]
    pq.write_table(pa.table(list(data_set.values.T), names=names), file)
    quoted = sample_id.replace('"', '""')
    sheet.write_text(f'file,sample_id\n{file.name},"{quoted}"\n', encoding="utf-8")
    return file, sheet


def looks_like_events(path: Path) -> bool:
    """Whether a file met in a folder is events, and not a sheet, labels or a spillover matrix."""
    try:
        if _is_parquet(path):
            import pyarrow.parquet as pq

            return _names_channels(pq.read_schema(path).names)
        head, header = _head(path)
    except (InputError, ValueError):
        return False
    body = [row.cells for row in head.rows if row.number > header.number]
    square = len(header.cells) - len(body) in (0, 1) and all(
        re.fullmatch(r"1(00)?([.,]0*)?", "".join(row[i - len(body) :][:1]))
        for i, row in enumerate(body)
    )
    measured = any(NUMERAL.fullmatch(c) and c not in ("0", "1") for row in body for c in row[1:])
    named = (
        any(cell and not VALUE.fullmatch(cell) for cell in body[0]) and "event" not in header.cells
    )
    return _names_channels(header.cells) and measured and not square and not named


def read_event_table(path: Path) -> DataSet:
    import pyarrow as pa

    try:
        table = _parquet(path) if _is_parquet(path) else _text(path)
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"the table cannot be read: {str(error).splitlines()[0]}") from None
    names = [name.strip() for name in table.column_names]
    if "sample_id" in names and len(table.column(names.index("sample_id")).unique()) > 1:
        raise InputError("it has several values of sample_id; a table of events is one sample")
    if _is_sheet(names):
        raise InputError("it is a case sheet, not events; give it with --cases")
    numeric = [
        pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in table.schema.types
    ]
    named = [i for i, name in enumerate(names) if name not in NOT_CHANNELS]
    named = [i for i in named if not names[i].endswith("_decision")]  # a gate's, in our exports
    kept = [i for i in named if numeric[i] and not _is_label(names[i], table.column(i))]
    if not kept:
        raise InputError("it has no column of numbers")
    events = np.empty((len(kept), len(table)), np.float32)
    with np.errstate(over="ignore"):
        for row, i in zip(events, kept, strict=True):
            row[:] = table.column(i).to_numpy()
    others = [names[i] for i in named if i not in kept]
    notes = [f"columns of text or labels were passed over: {listed(others)}"] if others else []
    data_set = _data_set([names[i] for i in kept], events.T, *notes)
    if own := (table.schema.metadata or {}).get(b"cytoarchive"):
        data_set.keywords.update(_exported_keywords(own, [names[i] for i in kept]))
    return data_set


def _is_label(name: str, column: Any) -> bool:
    values = column.to_numpy()
    return (
        len(values) > HEAD_ROWS
        and set(values[:1000]) <= {0, 1}
        and set(values) <= {0, 1}
        and not _is_channel(name)
    )


def _exported_keywords(own: bytes, names: list[str]) -> dict[str, str]:
    """What `export` says of its Parquet files, unless their columns have been changed since."""
    try:
        said = json.loads(own)
        described = (zip("NSR", said["channels"][name], strict=True) for name in names)
        keywords = {f"$P{n}{k}": v for n, pairs in enumerate(described, 1) for k, v in pairs}
        return {key: str(value or "") for key, value in (said["keywords"] | keywords).items()}
    except (ValueError, KeyError, TypeError):
        return {}


def _data_set(names: list[str], events: NDArray, *notes: str) -> DataSet:
    check_size(*events.shape)
    keywords = {"$PAR": str(len(names))}
    for n, name in enumerate(names, 1):
        # FlowJo writes `detector :: label`, and flowCore `detector<label>`.
        detector, *label = re.split(r"\s*::\s*|(?<=\w)<(?=.*>$)", name, maxsplit=1)
        keywords |= {f"$P{n}N": detector, f"$P{n}S": "".join(label).removesuffix(">")}
    return DataSet(keywords, len(events), lambda start, stop: events[start:stop], notes=notes)


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(PARQUET)) == PARQUET


def _is_sheet(names: list[str]) -> bool:
    return "event" not in names and any(map(is_id_header, names))


def _is_channel(name: str) -> bool:
    marker, detector = parse_marker(name.split("::")[-1]), parse_detector(name)
    measured = detector.kind in ("scatter", "mass") or re.fullmatch(r"FL\d+", detector.key)
    return bool(measured or (marker and marker.known and name[-1] not in "+-"))


def _names_channels(names: list[str]) -> bool:
    return not _is_sheet(names) and sum(map(_is_channel, names)) >= max(2, len(names) / 3)


def _head(path: Path) -> tuple[Cells, Row]:
    """The first rows, and the header: the names, at the last row above the numbers."""
    with path.open("rb") as file:
        data = file.read(HEAD_BYTES)
    if data.startswith(WORKBOOK):
        raise InputError("events are not read from a workbook or a ZIP; save them as FCS or CSV")
    try:
        head = delimited(data, HEAD_ROWS * 2, DELIMITERS + " ")
    except InputError:
        head = Cells([])
    rows = head.rows
    numeric = [sum(bool(NUMERAL.fullmatch(c)) for c in row.cells) for row in rows]
    for i in range(min(len(rows) - 1, HEAD_ROWS)):
        width = len(rows[i + 1].cells)
        if numeric[i] == 0 and numeric[i + 1] > 1 and sum(map(bool, rows[i].cells)) >= width / 2:
            named = (row for row in rows[i::-1][:3] if _names_channels(row.cells))  # above units
            names = next(named, rows[i]).cells
            short = width == len(names) + 1 and rows[i + 1].cells[-1]  # R names no column of rows
            return head, Row(rows[i].number, ["", *names] if short else names)
    if rows and numeric[0] == len(rows[0].cells) > 1:
        raise InputError("the table has no header; put the channels' names in its first row")
    if any(is_id_header(cell) for row in rows[:1] for cell in row.cells):
        raise InputError("it is a case sheet, not events; give it with --cases")
    raise InputError("not an FCS file, nor a table of events" if data else "it is empty")


def _parquet(path: Path) -> Any:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        if file.metadata.num_rows * file.metadata.num_columns > MAX_VALUES:
            raise InputError(f"it is over the limit of {MAX_VALUES:,} values for a table")
        return file.read()


def _text(path: Path) -> Any:
    """By Arrow's fast reader where every cell is a plain number; else cell by cell."""
    import pyarrow as pa
    from pyarrow import csv

    head, header = _head(path)
    if path.stat().st_size > 8 * MAX_VALUES:
        raise InputError(f"it is over the limit of {8 * MAX_VALUES:,} bytes for a table of events")
    body = [row.cells for row in head.rows if row.number > header.number]
    dotted = [cell for row in body for cell in row if "." in cell]
    if head.delimiter == ";" and dotted and all(map(THOUSANDS.fullmatch, dotted)):
        raise InputError(f"'{dotted[0]}' is ambiguous; save it without thousands separators")
    commas = any(re.fullmatch(r"-?\d+,(\d\d?|\d{4,})", cell) for row in body for cell in row)
    try:
        with path.open("rb") as file:
            table = csv.read_csv(
                file,
                csv.ReadOptions(
                    column_names=header.cells, skip_rows=header.number, encoding=head.encoding
                ),
                csv.ParseOptions(delimiter=head.delimiter),
                csv.ConvertOptions(decimal_point="," if commas else "."),
            )
    except pa.ArrowInvalid:
        return _cell_by_cell(path, header)
    columns = zip(header.cells, table.columns, strict=True)
    plain = [column for name, column in columns if name != "sample_id"]
    unusual = any(column.type == pa.string() or column.null_count for column in plain)
    return _cell_by_cell(path, header) if unusual else table


def _cell_by_cell(path: Path, header: Row) -> Any:
    import pyarrow as pa

    cells = read_cells(path, DELIMITERS + " ")
    rows = [row for row in cells.rows if row.number > header.number and row.cells != header.cells]
    rows = [row for row in rows if not SUMMARY.fullmatch(row.cells[0])]
    width = max(i + 1 for i, name in enumerate(header.cells) if name)
    for row in rows:
        if len(row.cells) < width or any(row.cells[width:]):
            raise InputError(f"row {row.number} has {len(row.cells)} cells, not {width}")
    # A name that tells `typed` nothing, so that it reads every column by its cells.
    texts = {f"channel {i + 1}": [row.cells[i] for row in rows] for i in range(width)}
    columns = typed(texts, [row.number for row in rows], Spelling(), cells.delimiter).values()
    for name, column in zip(header.cells, columns, strict=False):
        numerals = [bool(NUMERAL.fullmatch(text)) for text in column.texts]
        if column.type == "VARCHAR" and any(numerals) and name not in NOT_CHANNELS:
            found = zip(rows, column.texts, numerals, strict=True)
            odd = ((r, t) for r, t, fine in found if not fine and t.casefold() not in MISSING)
            row, text = next(odd, (rows[0], column.texts[0]))
            raise InputError(f"row {row.number}: {name} '{text[:40]}' is not a plain number")
    return pa.table([pa.array(column.values) for column in columns], names=header.cells[:width])
