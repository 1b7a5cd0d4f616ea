"""Events that come as a table: delimited text, Parquet or an array."""

import json
import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError, listed
from cytoarchive.formats.columns import MISSING
from cytoarchive.formats.dataset import DataSet, check_size
from cytoarchive.formats.event_text import (
    MAX_VALUES,
    NOT_CHANNELS,
    NUMERAL,
    VALUE,
    find_header,
    is_channel,
    is_sheet,
    names_channels,
    read_text,
)
from cytoarchive.formats.ids import as_id
from cytoarchive.formats.worksheet import HEAD_ROWS

PARQUET = b"PAR1"
ONE_OR_HUNDRED = re.compile(r"1(00)?([.,]0*)?")


def from_array(values: Any, channels: Sequence[str] | None = None) -> DataSet:
    """Make a tube from events in memory, for `Archive.lookup`.

    Parameters
    ----------
    values : array or data frame
        A row for each event, and a column for each channel.
    channels : list of str, optional
        The channels' names. By default they are the data frame's columns.

    Returns
    -------
    DataSet
        The tube.

    Raises
    ------
    InputError
        If a value is not a number, or if there is not one name for each column.

    Examples
    --------
    >>> cytoarchive.from_array([[52000, 310], [48000, 9500]], ["FSC-A", "CD19"]).n_events
    2
    """
    names = channels if channels is not None else getattr(values, "column_names", None)
    names = [str(name) for name in (getattr(values, "columns", ()) if names is None else names)]
    try:
        events = np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"the events are not all numbers ({error}); leave out the columns of text"
        ) from None
    if events.ndim != 2 or events.shape[1] != len(names) or not names:
        raise InputError(
            f"events of shape {events.shape} do not fit {len(names)} channel names; give a row for "
            "each event and a column for each name"
        )
    return _data_set(names, events)


def as_tube(given: Any) -> Path | DataSet:
    """Return a path or a data set as it is, and a data frame as a data set."""
    if isinstance(given, str | PathLike):
        return Path(given)
    return given if isinstance(given, DataSet) else from_array(given)


def write_with_sheet(folder: Path, data_set: DataSet, sample_id: str) -> tuple[Path, Path]:
    """Write an array's events as a Parquet file, and a sheet that gives the sample its id."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    if not as_id(sample_id):
        raise InputError(
            f"'{sample_id}' cannot be a sample's id; give an id with letters or digits, and not a "
            "mark for unknown such as NA"
        )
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
    """Return whether a table in a folder holds events, and not cases, labels or a matrix."""
    try:
        if _is_parquet(path):
            import pyarrow.parquet as pq

            return names_channels(pq.read_schema(path).names)
        head, header = find_header(path)
    except (InputError, ValueError):
        return False
    body = [row.cells for row in head.rows if row.number > header.number]
    has_measurements = any(
        NUMERAL.fullmatch(cell) and cell not in ("0", "1") for row in body for cell in row[1:]
    )
    # A table of results has a row for each sample, and names the sample in a column of text.
    has_row_names = "event" not in header.cells and any(
        _is_word(column[0]) and (len(body) == 1 or len(set(column)) > 1)
        for column in zip(*body, strict=False)
    )
    return (
        names_channels(header.cells)
        and has_measurements
        and not has_row_names
        and not _is_spillover_matrix(header.cells, body)
    )


def _is_word(cell: str) -> bool:
    return not VALUE.fullmatch(cell) and cell.casefold() not in MISSING


def _is_spillover_matrix(names: list[str], body: list[list[str]]) -> bool:
    """Return whether the table is square, with 1 or 100 all along its diagonal."""
    diagonal = ("".join(row[i - len(body) :][:1]) for i, row in enumerate(body))
    return len(names) - len(body) in (0, 1) and all(map(ONE_OR_HUNDRED.fullmatch, diagonal))


def read_event_table(path: Path) -> DataSet:
    import pyarrow as pa

    try:
        table = _parquet(path) if _is_parquet(path) else read_text(path)
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(
            f"the table cannot be read: {str(error).splitlines()[0]}; save it again as CSV or "
            "Parquet"
        ) from None
    names = [name.strip() for name in table.column_names]
    if "sample_id" in names and len(table.column(names.index("sample_id")).unique()) > 1:
        raise InputError("it has several values of sample_id; save each sample in a separate file")
    if is_sheet(names):
        raise InputError("it is a case sheet, not events; give it with --cases")
    numeric = [
        pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in table.schema.types
    ]
    named = [i for i, name in enumerate(names) if name not in NOT_CHANNELS]
    named = [i for i in named if not names[i].endswith("_decision")]  # Our exports have these.
    kept = [i for i in named if numeric[i] and not _is_label(names[i], table.column(i))]
    if not kept:
        raise InputError(
            "it has no column of numbers; a table of events must have a column of numbers for "
            "each channel"
        )
    events = np.empty((len(kept), len(table)), np.float32)
    with np.errstate(over="ignore"):
        for row, i in zip(events, kept, strict=True):
            row[:] = table.column(i).to_numpy()
    others = [names[i] for i in named if i not in kept]
    notes = [f"columns of text or labels were passed over: {listed(others)}"] if others else []
    data_set = _data_set([names[i] for i in kept], events.T, *notes)
    if description := (table.schema.metadata or {}).get(b"cytoarchive"):
        data_set.keywords.update(_exported_keywords(description, [names[i] for i in kept]))
    return data_set


def _is_label(name: str, column: Any) -> bool:
    values = column.to_numpy()
    return (
        len(values) > HEAD_ROWS
        and set(values[:1000]) <= {0, 1}
        and set(values) <= {0, 1}
        and not is_channel(name)
    )


def _exported_keywords(description: bytes, names: list[str]) -> dict[str, str]:
    """Return the keywords that `export` put in a Parquet file, or none if its columns changed."""
    try:
        stated = json.loads(description)
        per_channel = (zip("NSR", stated["channels"][name], strict=True) for name in names)
        keywords = {f"$P{n}{k}": v for n, pairs in enumerate(per_channel, 1) for k, v in pairs}
        return {key: str(value or "") for key, value in (stated["keywords"] | keywords).items()}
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


def _parquet(path: Path) -> Any:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        if file.metadata.num_rows * file.metadata.num_columns > MAX_VALUES:
            raise InputError(
                f"it is over the limit of {MAX_VALUES:,} values for a table; save the events as FCS"
            )
        return file.read()
