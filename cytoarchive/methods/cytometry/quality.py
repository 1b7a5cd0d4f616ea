"""Checks on an acquisition, and what kind of tube it is."""

import re
from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.cytometry.channels import Channel

# These limits are our choices.
FEW_EVENTS = 1000
# A channel is flagged above this share of saturated events. Large cells often saturate scatter.
SATURATED_SHARE = {"scatter": 0.2, "fluorescence": 0.05}
FLOW_BINS, LEAST_FLOW_BINS = 50, 5  # of time
EVENTS_PER_BIN = 100  # Counting noise is then a tenth, which is far less than FLOW_FACTOR.
FLOW_FACTOR = 2  # A bin is unstable if its count differs this many times from the median.
UNSTABLE_SHARE = 0.04  # of the bins
BEAD_CV = 0.04  # forward scatter's SD over its median; lymphocytes have 0.08 and more

Role = Literal["specimen", "beads", "compensation", "unstained"]
ROLE_WORDS: dict[Role, str] = {
    "unstained": r"un ?stain(ed)?|no ?stain|non ?stained|autofluorescence",
    "compensation": r"(comp|compensation) ?(controls?|ctrl|beads?|tubes?)|^compensation"
    r"|stained control|single ?(stain(ed)?|colou?r)|reference group",
    "beads": r"(?<!with )(?<!counting )(?<!trucount )beads?"
    r"|rainbow|flow ?(check|set)|cs ?t setup|calibrite|[68] ?peaks?",
}


def saturated_share(stored: NDArray, channel: Channel) -> float | None:
    """Return the share of events that are at the top of the range, if the range is known."""
    if not channel.range or not len(stored):
        return None
    near_top = min(channel.range * 0.999, max(channel.range - 1, 0.99 * channel.range))
    return float(np.mean((stored >= near_top) & (stored <= channel.range * 1.001)))


def unstable_flow(times: NDArray) -> bool | None:
    """Return whether the event rate halves or doubles for part of the run; None if unknown."""
    ticks = np.sort(times[np.isfinite(times)]).astype(float)
    steps = np.diff(ticks)
    if not (steps > 0).any():
        return None
    # Old instruments count time coarsely, so each bin holds a whole number of ticks.
    tick, duration = steps[steps > 0].min(), ticks[-1] - ticks[0]
    wanted = max(min(FLOW_BINS, len(ticks) // EVENTS_PER_BIN), 1)
    width = tick * np.ceil(duration / wanted / tick)
    counts = np.bincount(((ticks - ticks[0] + tick / 2) / width).astype(int))[1:-1]
    if len(counts) < LEAST_FLOW_BINS:
        return None
    usual = max(np.median(counts), 1)
    unstable = (counts > usual * FLOW_FACTOR) | (counts < usual / FLOW_FACTOR)
    return bool(unstable.mean() >= UNSTABLE_SHARE)


def role_named(names: Iterable[str]) -> Role | None:
    """Return the kind of control that a tube's or file's name says it is, if any."""
    words = [
        " ".join(re.findall(r"[a-z]+|\d+", name.lower().replace("+", " with "))) for name in names
    ]
    for role, pattern in ROLE_WORDS.items():
        if any(re.search(rf"\b(?:{pattern})\b", text) for text in words):
            return role
    return None


def looks_like_beads(forward_scatter: NDArray) -> bool:
    """Return whether the events are more alike in size than any cells are."""
    sizes = forward_scatter[np.isfinite(forward_scatter)]
    if len(sizes) < FEW_EVENTS:
        return False
    low, middle, high = np.percentile(sizes, [16, 50, 84])
    return bool(0 < (high - low) / 2 < BEAD_CV * middle)
