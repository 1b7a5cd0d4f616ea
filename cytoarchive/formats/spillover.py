"""Spillover matrices, from FCS keywords and from users' files."""

import re
from pathlib import Path

import numpy as np

from cytoarchive.errors import InputError, reading
from cytoarchive.formats import lmd
from cytoarchive.formats.cells import read_table
from cytoarchive.formats.dataset import MAX_CHANNELS, DataSet, Keywords, number, whole_number
from cytoarchive.formats.decimal_commas import join_decimals
from cytoarchive.formats.fcs import FileBytes, is_fcs, parse_fcs
from cytoarchive.formats.keywords import STATE, channels_of
from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.methods.cytometry.compensation import Spillover
from cytoarchive.methods.cytometry.detectors import fold

MATRIX_KEYWORDS = ("$SPILLOVER", "SPILL", "$SPILL", "SPILLOVER")
SUBTRACTED = re.compile(r"\$?DFC(\d{1,2})TO(\d{1,2})")


def is_marked_compensated(data_set: DataSet, channels: list[Channel]) -> bool:
    """Whether the file says that its values are compensated, so that no matrix may be applied."""
    is_unmixed = any(fold(channel.stated_type) == "UNMIXEDFLUORESCENCE" for channel in channels)
    return (
        data_set.keywords.get(STATE) == "compensated"
        or (is_unmixed and not any(map(data_set.keywords.get, MATRIX_KEYWORDS)))
        or any(channel.detector.compensated for channel in channels)
        or (lmd.is_first_set(data_set) and any(map(SUBTRACTED.fullmatch, data_set.keywords)))
    )


def was_compensated_by_instrument(keywords: Keywords, channels: list[Channel]) -> bool:
    """Analogue instruments subtract before the log amplifier; a matrix only records how much."""
    if any(keywords.get(key) for key in MATRIX_KEYWORDS):
        return False
    size, *cells = keywords.get("$COMP", "").split(",")
    diagonal = cells[:: (whole_number(size) or 0) + 1]
    subtracted = bool(diagonal) and all(number(cell) == 0 for cell in diagonal)
    return subtracted or any(c.decades for c in channels if c.detector.kind == "fluorescence")


def spillover_in(keywords: Keywords, channels: list[Channel]) -> Spillover | None:
    """The file's own matrix, if it has one. InputError if that makes no sense."""
    if text := next((keywords[key] for key in MATRIX_KEYWORDS if keywords.get(key)), None):
        return _listed(text, channels)
    if subtracted := _subtracted(keywords, channels):
        return subtracted
    return _listed(text, channels, may_subtract=True) if (text := keywords.get("$COMP")) else None


def read_spillover(path: Path) -> Spillover:
    """A square table under its channels' names, or the matrix in an FCS file."""
    with reading(path):
        if is_fcs(FileBytes(path)):
            data_set = lmd.samples(parse_fcs(FileBytes(path)))[0]
            channels = channels_of(data_set, data_set.read(0, 0).T)
            if not (found := spillover_in(data_set.keywords, channels)):
                raise InputError("it holds no spillover matrix")
            at = zip(found.names, found.positions(channels), strict=True)
            return Spillover(tuple(n if i is None else channels[i].name for n, i in at), found.rows)
        return _square([row.cells for row in read_table(path).rows])


def _square(rows: list[list[str]]) -> Spillover:
    """Rows may carry names too, and may then be in another order than the columns."""
    rows = [[cell for cell in row if cell] for row in rows]
    first = next((i for i, row in enumerate(rows) if row and _share(row[-1]) is not None), 0)
    body = [row for row in rows[first:] if len(row) > 1]
    size = len(body)
    above = reversed(rows[:first])  # a row of units repeats itself
    header = next((row for row in above if len(set(row)) == len(row)), [])
    if not 1 < size <= MAX_CHANNELS or {len(header), *map(len, body)} - {size, size + 1}:
        raise InputError("not a spillover matrix: it needs channels' names, then a row for each")
    names = [name.lstrip("# ") for name in header[-size:]]
    labelled = {fold(row[0]): row for row in body if len(row) > size}
    if set(labelled) == set(map(fold, names)) and len(labelled) == size:
        body = [labelled[fold(name)] for name in names]
    matrix = np.array([[*map(_share, row[-size:])] for row in body], float)
    return Spillover.checked(names, matrix, may_subtract=True)


def _share(cell: str) -> float | None:
    value = number(cell.replace(",", ".").replace("−", "-").rstrip("% "))
    return value / 100 if value and cell.endswith("%") else value


def _listed(text: str, channels: list[Channel], may_subtract: bool = False) -> Spillover:
    """`n`, then n names or channel numbers (which `$COMP` leaves out), then n × n values."""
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


def _subtracted(keywords: Keywords, channels: list[Channel]) -> Spillover | None:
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
