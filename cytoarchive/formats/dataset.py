"""A data set: what every reader of events returns."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from numpy.typing import NDArray

from cytoarchive.errors import InputError

MAX_EVENTS = 1_000_000_000
MAX_CHANNELS = 2_000
DECIMAL_COMMA = re.compile(r"(?![1-9]\d{0,2},\d{3}$)[^,.]+,[^,.]+")  # `1,024` may be thousands.

Keywords = dict[str, str]


@dataclass(frozen=True)
class DataSet:
    """The events of one acquisition, and the FCS keywords that describe them.

    Attributes
    ----------
    keywords
        Each keyword's value. The names are in upper case, such as `$P1N`.
    n_events
        The number of events.
    read
        A function of `start` and `stop` that returns those rows of `values`.
    version
        The version of FCS, or None for a table of events.
    notes
        The faults in the file that were mended or ignored.
    repaired
        Whether the offsets of the DATA segment had to be corrected.
    offset
        Where the data set's HEADER is in the file, in bytes.
    """

    keywords: Keywords = field(repr=False)
    n_events: int
    read: Callable[[int, int], NDArray] = field(repr=False)
    version: str | None = None
    notes: tuple[str, ...] = ()
    repaired: bool = False
    offset: int = 0

    @cached_property
    def channels(self) -> list[str]:
        """The channels' names, from `$PnN`."""
        count = whole_number(self.keywords["$PAR"]) or 0
        return [self.keywords.get(f"$P{n}N") or f"P{n}" for n in range(1, count + 1)]

    @cached_property
    def values(self) -> NDArray:
        """Events by channels, as stored, with integers masked to their range."""
        return self.read(0, self.n_events)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the events themselves, since `read` may depend on a file."""
        return vars(self) | {"read": partial(_rows, self.values)}


def _rows(values: NDArray, start: int, stop: int) -> NDArray:
    return values[start:stop]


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
        raise InputError(
            f"{n_events:,} events are over the limit of {MAX_EVENTS:,}; export fewer events in "
            "each file"
        )
    if n_channels > MAX_CHANNELS:
        raise InputError(
            f"{n_channels:,} channels are over the limit of {MAX_CHANNELS:,}; export fewer channels"
        )
