"""A data set: what every reader of events returns."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from numpy.typing import NDArray

from cytoarchive.errors import InputError

MAX_EVENTS = 1_000_000_000
MAX_CHANNELS = 2_000
DECIMAL_COMMA = re.compile(r"(?![1-9]\d{0,2},\d{3}$)[^,.]+,[^,.]+")  # `1,024` may be thousands.

Keywords = dict[str, str]


@dataclass(frozen=True)
class DataSet:
    """The events of one acquisition, read on demand, and the FCS keywords that describe them."""

    keywords: Keywords = field(repr=False)  # upper-case names, such as `$P1N`
    n_events: int
    read: Callable[[int, int], NDArray] = field(repr=False)  # events [start, stop) by channels
    version: str | None = None  # of FCS; None for a table of events
    notes: tuple[str, ...] = ()  # faults that were mended or passed over
    repaired: bool = False  # whether the offsets of DATA had to be corrected
    offset: int = 0  # of its HEADER in the file

    @cached_property
    def channels(self) -> list[str]:
        """The channels' names, from `$PnN`."""
        count = whole_number(self.keywords["$PAR"]) or 0
        return [self.keywords.get(f"$P{n}N") or f"P{n}" for n in range(1, count + 1)]

    @cached_property
    def values(self) -> NDArray:
        """Events by channels, as stored, with integers masked to their range."""
        return self.read(0, self.n_events)


def number(text: str | None) -> float | None:
    """Return the finite number that the text spells, or None if it spells none."""
    if text and "," in text and DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    try:
        value = float(text or "")
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def whole_number(text: str | None) -> int | None:
    value = number(text)
    return int(value) if value is not None and value >= 0 and value.is_integer() else None


def check_size(n_events: int, n_channels: int) -> None:
    if n_events > MAX_EVENTS:
        raise InputError(f"{n_events:,} events are over the limit of {MAX_EVENTS:,}")
    if n_channels > MAX_CHANNELS:
        raise InputError(f"{n_channels:,} channels are over the limit of {MAX_CHANNELS:,}")
