"""Settle what single files leave open about their scale, from all the samples of their panel.

The result depends only on which samples there are, and not on the order in which they came.

- Raw samples of one instrument that state no range get one range. It is the one that most of the
  panel's samples state or, without one, the least usual range that holds the values of them all.
- Transformed samples are sorted by the size of their values. A gap starts another scale.
- A tube whose shape says little, such as an unstained one, follows the transformed tubes near it.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cytoarchive.methods.cytometry.shape import Form
from cytoarchive.methods.cytometry.transforms import assumed_range, transformed_top
from cytoarchive.store.scales import ScaleEvidence

OVERSHOOT = 4  # If values exceed a range by more than this ratio, the range is wrong.
SCALE_GAP = 1.8  # Neighbouring samples whose sizes differ by more are on different scales.
DIMMEST = 3.5  # An unstained tube's values are at most this many times smaller than stained ones.

Samples = Mapping[ScaleEvidence, int]  # of one panel, each with the number of samples that have it


@dataclass(frozen=True)
class Settled:
    form: Form
    top: float | None  # None if the sample's evidence is not enough until it is built in that form


def settle(samples: Samples) -> dict[ScaleEvidence, Settled]:
    """Return the form and the top that each of one panel's samples should have."""
    stained = [one for one in samples if one.shape == "transformed" and one.form == "transformed"]
    transformed = {one: n for one, n in samples.items() if _form(one, stained) == "transformed"}
    raw = {one: n for one, n in samples.items() if one not in transformed}
    tops = _transformed_tops(transformed, stained) | _ranges(raw)
    return {
        one: Settled("transformed" if one in transformed else "raw", tops.get(one))
        for one in samples
    }


def is_near(size: float | None, archived_size: float | None) -> bool:
    """Tell whether a tube, which may be unstained, can be on the scale of a stained one."""
    if size is None or archived_size is None:
        return False
    return archived_size / DIMMEST <= size <= archived_size * SCALE_GAP


def _form(one: ScaleEvidence, stained: list[ScaleEvidence]) -> Form:
    if one.is_form_stated or one.shape != "probably raw":
        return one.form
    alike = (other for other in stained if other.instrument == one.instrument)
    return "transformed" if any(is_near(one.size, other.size) for other in alike) else "raw"


def _transformed_tops(samples: Samples, stained: list[ScaleEvidence]) -> dict[ScaleEvidence, float]:
    sizes = {one: _size_if_stained(one, stained) for one in samples if one.size is not None}
    groups: list[list[ScaleEvidence]] = []
    for one in sorted(sizes, key=sizes.__getitem__):
        if not groups or sizes[one] > SCALE_GAP * sizes[groups[-1][-1]]:
            groups.append([])
        groups[-1].append(one)
    tops: dict[ScaleEvidence, float] = {}
    for group in groups:
        median = np.median(
            np.repeat([sizes[one] for one in group], [samples[one] for one in group])
        )
        stated = {one: one.stated_top for one in group if one.form == "transformed"}
        top = max(filter(None, stated.values()), default=transformed_top(float(median)))
        tops |= {one: stated.get(one) or top for one in group}
    return tops


def _size_if_stained(one: ScaleEvidence, stained: list[ScaleEvidence]) -> float:
    """A tube that may be unstained counts with the size of the next brighter stained one."""
    size = one.size or 0
    if one.shape == "transformed":
        return size
    near = (other.size or 0 for other in stained if is_near(size, other.size))
    return min((other for other in near if other >= size), default=size)


def _ranges(samples: Samples) -> dict[ScaleEvidence, float]:
    ranges: dict[ScaleEvidence, float] = {}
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
