"""Decide whether a file's values are raw, or were transformed before the file was written."""

import numpy as np
from numpy.typing import NDArray

from cytoarchive.formats.keywords import STATE, acquisition
from cytoarchive.methods.cytometry.markers import Naming
from cytoarchive.methods.cytometry.shape import MIN_EVENTS, Form, Shape, shape_of
from cytoarchive.methods.cytometry.transforms import bulk_maximum, size_of
from cytoarchive.preprocess.options import SampleOptions
from cytoarchive.preprocess.raw import RawSample

TOO_SMALL_FOR_RAW = 32  # No stained raw sample stays under this, unless its range is short.
TOO_LARGE_FOR_TRANSFORMED = 330_000  # No program writes a scale of more than 262,144 channels.
CHANNEL_NUMBERS = 1024
USUAL_AXIS = 12_000  # Few programs write transformed values that reach higher.
N_EVENTS = 2000  # About this many are measured.
LEAST_USED = 1 / 16  # Raw values, with their scatter, reach this share of the stated range.
SEVERAL_STAINS = 4
SAME_AXIS_RATIO = 2
SCATTER_RATIO = 10  # Scatter with this many times the stains' values is not on one axis with them.


def stain_positions(naming: Naming) -> list[int]:
    """Return the positions of the panel's channels that are not scatter."""
    return [i for i in naming.compared.values() if naming.names[i].kind != "scatter"]


def stain_size(raw: RawSample, naming: Naming) -> float:
    return size_of(raw.subsample[stain_positions(naming), :: _step(raw)])


def stated_form(raw: RawSample, options: SampleOptions) -> Form | None:
    """Return the form that the user gave, or that a file exported from an archive states."""
    state = raw.data_set.keywords.get(STATE)
    if options.transform == "none" or state == "final":
        return "transformed"
    return "raw" if state or options.transform != "auto" or options.range else None


def likeliest_form(shape: Shape) -> Form:
    return "transformed" if shape in ("transformed", "probably transformed") else "raw"


def stain_shape(raw: RawSample, naming: Naming) -> Shape:
    """Tell how raw or transformed the stained channels look, by their size and distribution.

    The file's keywords count only where the values do not decide it.
    """
    positions = tuple(stain_positions(naming)), tuple(naming.compared.values())
    if positions not in raw.shapes:
        raw.shapes[positions] = _find_stain_shape(raw, naming)
    return raw.shapes[positions]


def _find_stain_shape(raw: RawSample, naming: Naming) -> Shape:
    positions = stain_positions(naming)
    stains, channels = raw.subsample[positions, :: _step(raw)], [raw.channels[i] for i in positions]
    highest = max(map(bulk_maximum, stains), default=0)
    if any(channel.decades for channel in channels) or highest > TOO_LARGE_FOR_TRANSFORMED:
        return "raw"
    shape = shape_of(stains)
    if shape == "transformed" or not np.isfinite(stains).any():
        return shape
    stated_range = max((channel.range for channel in channels if channel.range), default=None)
    if _are_whole_numbers(stains):  # A table of channel numbers, as WinMDI writes it, has no range.
        is_small = not stated_range and np.nanmin(stains) >= 0 and highest <= CHANNEL_NUMBERS
        is_small &= shape != "raw"
    else:
        has_short_range = TOO_SMALL_FOR_RAW < (stated_range or 0) <= CHANNEL_NUMBERS
        is_small = highest < TOO_SMALL_FOR_RAW and not has_short_range
    if is_small:
        return "probably transformed"
    if shape == "raw":
        return shape
    if _has_signs_of_raw(raw, naming, highest):
        return "probably raw"
    if shape == "probably raw" and _scatter_shares_axis(raw, naming, highest):
        return "unclear"
    return shape


def _step(raw: RawSample) -> int:
    return max(raw.subsample.shape[1] // N_EVENTS, 1)


def _are_whole_numbers(values: NDArray) -> bool:
    return np.array_equal(values, values.round(), equal_nan=True)


def _highest_scatter(raw: RawSample, naming: Naming) -> list[float]:
    scatter = set(naming.compared.values()) - set(stain_positions(naming))
    return [bulk_maximum(raw.subsample[i, :: _step(raw)]) for i in scatter]


def _scatter_shares_axis(raw: RawSample, naming: Naming, highest_stain: float) -> bool:
    """Tell whether scatter and several stains end at about the same, small number."""
    if raw.subsample.shape[1] < MIN_EVENTS or len(stain_positions(naming)) < SEVERAL_STAINS:
        return False
    scatter = max(_highest_scatter(raw, naming), default=0)
    low, high = sorted((scatter, highest_stain))
    return high <= min(SAME_AXIS_RATIO * low, USUAL_AXIS)


def _has_signs_of_raw(raw: RawSample, naming: Naming, highest_stain: float) -> bool:
    """Tell whether the values are too large for a transformed axis, or use an instrument's range.

    The instrument's name alone proves nothing, since programs copy it into the files they write.
    """
    highest = max([highest_stain, *_highest_scatter(raw, naming)])
    if highest > SCATTER_RATIO * highest_stain:
        return True
    ranges = [top for i in naming.compared.values() if (top := raw.channels[i].range)]
    if not ranges:
        return False
    names_instrument = acquisition(raw.data_set.keywords).instrument is not None
    return highest > USUAL_AXIS or (names_instrument and highest > LEAST_USED * min(ranges))
