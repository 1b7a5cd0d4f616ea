"""Spillover matrices, from FCS keywords and from users' files."""

import re
from pathlib import Path

import numpy as np

from cytoarchive.errors import InputError, reading
from cytoarchive.formats import lmd
from cytoarchive.formats.cells import Row, read_table
from cytoarchive.formats.dataset import MAX_CHANNELS, DataSet, Keywords, number, whole_number
from cytoarchive.formats.decimal_commas import join_decimals
from cytoarchive.formats.fcs import FileBytes, is_fcs, parse_fcs
from cytoarchive.formats.keywords import STATE, channels_of
from cytoarchive.formats.sheet_layout import SUMMARY
from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.methods.cytometry.compensation import Spillover
from cytoarchive.methods.cytometry.detectors import fold

MATRIX_KEYWORDS = ("$SPILLOVER", "SPILL", "$SPILL", "SPILLOVER")
SUBTRACTED = re.compile(r"\$?DFC(\d{1,2})TO(\d{1,2})")


def is_marked_compensated(data_set: DataSet, channels: list[Channel]) -> bool:
    """Return whether the file says that its values are compensated already."""
    is_unmixed = any(fold(channel.stated_type) == "UNMIXEDFLUORESCENCE" for channel in channels)
    return (
        data_set.keywords.get(STATE) == "compensated"
        or (is_unmixed and not any(map(data_set.keywords.get, MATRIX_KEYWORDS)))
        or any(channel.detector.compensated for channel in channels)
        or (lmd.is_first_set(data_set) and any(map(SUBTRACTED.fullmatch, data_set.keywords)))
    )


def was_compensated_by_instrument(keywords: Keywords, channels: list[Channel]) -> bool:
    """Analogue instruments compensate before the log amplifier. Their matrix is only a record."""
    if any(keywords.get(key) for key in MATRIX_KEYWORDS):
        return False
    size, *cells = keywords.get("$COMP", "").split(",")
    diagonal = cells[:: (whole_number(size) or 0) + 1]
    subtracted = bool(diagonal) and all(number(cell) == 0 for cell in diagonal)
    return subtracted or any(c.decades for c in channels if c.detector.kind == "fluorescence")


def spillover_in(keywords: Keywords, channels: list[Channel]) -> Spillover | None:
    """Return the matrix in the keywords, if there is one. Raise InputError if it is unusable."""
    if text := next((keywords[key] for key in MATRIX_KEYWORDS if keywords.get(key)), None):
        return _matrix_in_keyword(text, channels)
    if subtracted := _matrix_from_dfc(keywords, channels):
        return subtracted
    return (
        _matrix_in_keyword(text, channels, may_subtract=True)
        if (text := keywords.get("$COMP"))
        else None
    )


def read_spillover(path: Path) -> Spillover:
    """Read a square table under the channels' names, or the matrix in an FCS file."""
    with reading(path):
        if is_fcs(FileBytes(path)):
            data_set = lmd.samples(parse_fcs(FileBytes(path)))[0]
            channels = channels_of(data_set, data_set.read(0, 0).T)
            if not (found := spillover_in(data_set.keywords, channels)):
                raise InputError(
                    "it holds no spillover matrix; name an FCS file that has one, or a table of "
                    "the matrix"
                )
            pairs = zip(found.names, found.positions(channels), strict=True)
            names = tuple(name if i is None else channels[i].name for name, i in pairs)
            return Spillover(names, found.rows)
        return _matrix_in_table(read_table(path).rows)


def _matrix_in_table(rows: list[Row]) -> Spillover:
    """Rows may have names too, and may then be in another order than the columns."""
    has_numbers = [sum(_share(cell) is not None for cell in row.cells) > 1 for row in rows]
    first = has_numbers.index(True) if any(has_numbers) else 0
    body = [row for row in rows[first:] if sum(map(bool, row.cells)) > 1]
    body = [row for row in body if not SUMMARY.fullmatch(row.cells[0])]
    size = len(body)
    numeric = {i for row in body for i, cell in enumerate(row.cells) if _share(cell) is not None}
    if len(numeric) == size + 1 and _numbers_the_rows([row.cells[0] for row in body]):
        numeric.discard(0)
    columns = sorted(numeric)
    above = ([cell for cell in row.cells if cell] for row in reversed(rows[:first]))
    header = next((cells for cells in above if len(set(cells)) == len(cells)), [])  # Units repeat.
    is_square = 1 < size <= MAX_CHANNELS and len(columns) == size
    if is_square and len(header) > size:  # Drop the names of any text columns after the matrix.
        n_after = max(sum(map(bool, row.cells[columns[-1] + 1 :])) for row in body)
        header = header[: max(size, len(header) - n_after)]
    if not is_square or len(header) not in (size, size + 1):
        raise InputError(
            "it is not a spillover matrix; the first row must have the channels' names, and one "
            "row for each channel must follow"
        )
    names = [name.lstrip("# ") for name in header[-size:]]
    keys = [fold(name) for name in names]
    by_name = {fold(cell): row for row in body for cell in row.cells if fold(cell) in keys}
    if len({row.number for row in by_name.values()}) == len(by_name) == size:
        body = [by_name[key] for key in keys]
    matrix = [
        [_share_at(row, i, name) for i, name in zip(columns, names, strict=True)] for row in body
    ]
    return Spillover.checked(names, np.array(matrix), may_subtract=True)


def _numbers_the_rows(cells: list[str]) -> bool:
    numbers = [int(cell) for cell in cells if cell.isdecimal()]
    return len(numbers) == len(cells) and numbers == sorted(set(numbers))


def _share_at(row: Row, column: int, name: str) -> float:
    cell = row.cells[column] if column < len(row.cells) else ""
    if (share := _share(cell)) is None:
        raise InputError(
            f"row {row.number}: {name} '{cell[:40]}' is not a number such as 0.05; correct that "
            "cell"
        )
    return share


def _share(cell: str) -> float | None:
    value = number(cell.replace(",", ".").replace("−", "-").rstrip("% "))
    return value / 100 if value and cell.endswith("%") else value


def _matrix_in_keyword(text: str, channels: list[Channel], may_subtract: bool = False) -> Spillover:
    """Read `n`, then n names or channel numbers (which `$COMP` leaves out), then n × n values."""
    count, *cells = (cell.strip() for cell in text.strip(", ").split(","))
    size = whole_number(count) or 0
    if size and len(cells) == size * size:
        implied = channels if size == len(channels) else _fluorescence(channels)
        cells = [channel.name for channel in implied] + cells
    names, values = cells[:size], cells[size:]
    if 0 < size * size < len(values) and not any("." in value for value in values):
        values = join_decimals(values, size) or values
    if not 0 < size <= MAX_CHANNELS or len(values) != size * size:
        raise InputError("the spillover matrix is incomplete")
    matrix = np.array([number(value) for value in values], float).reshape(size, size)
    return Spillover.checked(names, matrix, may_subtract)


def _matrix_from_dfc(keywords: Keywords, channels: list[Channel]) -> Spillover | None:
    """`$DFCiTOj` is the percentage of FLi to take from FLj."""
    matches = ((SUBTRACTED.fullmatch(key), value) for key, value in keywords.items())
    percent = {(int(m[1]), int(m[2])): number(value) or 0 for m, value in matches if m}
    used = sorted({n for pair in percent for n in pair})
    if not used:
        return None
    stains = _fluorescence(channels)
    if any(re.fullmatch(r"FL\d+", channel.detector.key) for channel in stains):
        names = [f"FL{n}" for n in used]
    elif all(0 < n <= len(channels) and channels[n - 1] in stains for n in used):
        names = [channels[n - 1].name for n in used]
    else:
        names = [stains[n - 1].name if 0 < n <= len(stains) else "" for n in used]
    matrix = [[1 if i == j else percent.get((i, j), 0) / 100 for j in used] for i in used]
    return Spillover.checked(names, np.array(matrix, float))


def _fluorescence(channels: list[Channel]) -> list[Channel]:
    return [channel for channel in channels if channel.detector.kind == "fluorescence"]
