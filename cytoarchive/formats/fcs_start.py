"""Choose between two starts of DATA that both fit the file, by the values that each one gives.

From a wrong start, values land in the wrong channels: they leave their range, and time jumps back.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError
from cytoarchive.formats.dataset import Keywords, number
from cytoarchive.formats.fcs_data import decode
from cytoarchive.formats.fcs_offsets import DataLocation, StatedOffsets
from cytoarchive.methods.cytometry.detectors import parse_detector

CHECKED_EVENTS = 2_000  # At each end, because a start that is off by whole events shows only there.
FLOAT_OVERSHOOT = 4  # Compensation can take a float beyond its range, but not this many times.
# The right start may have a few faults too, as when the clock wraps around. So it is accepted only
# with faults in at most this share of its events, and if the other start has far more.
MAX_FAULT_SHARE = 0.01
MIN_FAULT_RATIO = 10
MIN_FAULT_MARGIN = 2


def choose_start(
    locations: list[DataLocation], offsets: StatedOffsets, keywords: Keywords
) -> DataLocation:
    """Return the only location whose values are plausible. Raise InputError if none stands out."""
    if len(locations) == 1:
        return locations[0]
    faults = {
        location: sum(_count_faults(events, keywords) for events in _ends(location, offsets))
        for location in locations
    }
    best, second, *_ = sorted(locations, key=faults.__getitem__)
    is_plausible = faults[best] <= MAX_FAULT_SHARE * min(best.n_events, 2 * CHECKED_EVENTS)
    if is_plausible and faults[second] >= MIN_FAULT_RATIO * faults[best] + MIN_FAULT_MARGIN:
        return best
    raise InputError(
        f"DATA could start at byte {locations[0].start:,} or {locations[1].start:,}: HEADER and "
        "TEXT disagree, and the values do not show which is right; export it again"
    )


def _ends(location: DataLocation, offsets: StatedOffsets) -> list[NDArray]:
    """Return the first and the last events, with integers not masked to their range."""
    fields = tuple(replace(field, value_bits=field.bits) for field in location.layout.fields)
    layout = replace(location.layout, fields=fields)
    n = location.n_events
    middle = min(n, CHECKED_EVENTS)
    ends = []
    for start, stop in ((0, middle), (max(middle, n - CHECKED_EVENTS), n)):
        first_byte, first_bit = divmod(start * layout.row_bits, 8)
        data = offsets.read(location.start + first_byte, location.start + layout.size(stop))
        ends.append(decode(data, layout, stop - start, first_bit))
    return ends


def _count_faults(events: NDArray, keywords: Keywords) -> int:
    """Count the values that are out of range, and the steps back in time."""
    overshoot = FLOAT_OVERSHOOT if events.dtype.kind == "f" else 1
    faults = 0
    with np.errstate(invalid="ignore"):
        for n, values in enumerate(events.T.astype(float), 1):
            if parse_detector(keywords.get(f"$P{n}N", "")).kind == "time":
                faults += int(np.sum(~(np.diff(values) >= 0)))
            elif top := number(keywords.get(f"$P{n}R")):
                faults += int(np.sum(~(np.abs(values) <= top * overshoot)))
    return faults
