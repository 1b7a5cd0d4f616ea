"""Choose the scale of samples whose files do not state it, from all the samples of their panel.

A scale has a form and a top. The form says whether the values are raw, or were transformed before
the file was written. The top is the upper end: the instrument's range, or the end of the
transformed axis. A sample's shape is how raw or transformed its distribution looks, and its size
is how high its brightest stain reaches.

The result depends only on which samples there are, and not on the order in which they came.

- Raw samples of one instrument that state no range get one range. It is the one that most of the
  panel's samples state or, without one, the smallest usual range that holds all their values.
- Transformed samples are sorted by the size of their values. A gap starts another scale.
- A tube whose shape says little, such as an unstained one, follows the transformed tubes near it.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cytoarchive.methods.cytometry.shape import Form
from cytoarchive.methods.cytometry.transforms import assumed_range, transformed_top
from cytoarchive.store.scales import ScaleFacts

OVERSHOOT = 4  # If values exceed a range by more than this ratio, the range is wrong.
SCALE_GAP = 1.8  # Neighbouring samples whose sizes differ by more are on different scales.
DIMMEST = 3.5  # An unstained tube's values are at most this many times smaller than stained ones.

Samples = Mapping[ScaleFacts, int]  # of one panel, each with the number of samples that have it


@dataclass(frozen=True)
class ChosenScale:
    """How a sample's values are read: as raw or as transformed, and up to which value."""

    form: Form
    top: float | None  # None if it is not known until the sample is read again in this form


def choose_scales(samples: Samples) -> dict[ScaleFacts, ChosenScale]:
    """Return the scale that each of one panel's samples should have."""
    stained = [one for one in samples if one.shape == "transformed" and one.form == "transformed"]
    transformed = {one: n for one, n in samples.items() if _form(one, stained) == "transformed"}
    raw = {one: n for one, n in samples.items() if one not in transformed}
    tops = _transformed_tops(transformed, stained) | _ranges(raw)
    return {
        one: ChosenScale("transformed" if one in transformed else "raw", tops.get(one))
        for one in samples
    }


def is_near(size: float | None, archived_size: float | None) -> bool:
    """Tell whether a tube, which may be unstained, can be on the scale of a stained one."""
    if size is None or archived_size is None:
        return False
    return archived_size / DIMMEST <= size <= archived_size * SCALE_GAP


def _form(one: ScaleFacts, stained: list[ScaleFacts]) -> Form:
    """Return whether to read a sample as raw or as transformed.

    A sample that is only probably raw is read as transformed if its values are about as large as
    those of a `stained` transformed sample from the same instrument.
    """
    if one.is_form_stated or one.shape != "probably raw":
        return one.form
    alike = (other for other in stained if other.instrument == one.instrument)
    return "transformed" if any(is_near(one.size, other.size) for other in alike) else "raw"


def _transformed_tops(samples: Samples, stained: list[ScaleFacts]) -> dict[ScaleFacts, float]:
    """Group transformed samples by the size of their values, and give each its group's top."""
    sizes = {one: _size_if_stained(one, stained) for one in samples if one.size is not None}
    groups: list[list[ScaleFacts]] = []
    for one in sorted(sizes, key=sizes.__getitem__):
        if not groups or sizes[one] > SCALE_GAP * sizes[groups[-1][-1]]:
            groups.append([])
        groups[-1].append(one)
    tops: dict[ScaleFacts, float] = {}
    for group in groups:
        median = np.median(
            np.repeat([sizes[one] for one in group], [samples[one] for one in group])
        )
        stated = {one: one.stated_top for one in group if one.form == "transformed"}
        top = max(filter(None, stated.values()), default=transformed_top(float(median)))
        tops |= {one: stated.get(one) or top for one in group}
    return tops


def _size_if_stained(one: ScaleFacts, stained: list[ScaleFacts]) -> float:
    """Return a sample's size or, if it may be unstained, that of the next brighter stained one."""
    size = one.size or 0
    if one.shape == "transformed":
        return size
    near = (other.size or 0 for other in stained if is_near(size, other.size))
    return min((other for other in near if other >= size), default=size)


def _ranges(samples: Samples) -> dict[ScaleFacts, float]:
    """Choose one range for each instrument's raw samples whose files state no range."""
    ranges: dict[ScaleFacts, float] = {}
    for instrument in {one.instrument for one in samples if one.reach is not None}:
        unstated = [
            one for one in samples if one.reach is not None and one.instrument == instrument
        ]
        reach = max(one.reach or 0 for one in unstated)
        stated = Counter[float]()
        for one, n in samples.items():
            # A table names no instrument, so it may come from any.
            fits = instrument in (None, one.instrument) and one.form == "raw"
            if fits and one.stated_top and reach <= OVERSHOOT * one.stated_top:
                stated[one.stated_top] += n
        top = max(stated, key=lambda top: (stated[top], top), default=assumed_range(reach))
        ranges |= dict.fromkeys(unstated, top)
    return ranges
