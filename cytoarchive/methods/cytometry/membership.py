"""Which events are in a population, and a fair draw of them from a stream."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

UNKNOWN = -1


@dataclass(frozen=True)
class Membership:
    codes: NDArray  # for each event: 0 or 1, or the position of its class; or UNKNOWN
    classes: tuple[str, ...] | None = None  # None: in or out

    def masks(self, name: str) -> dict[str, NDArray]:
        """Each population that it defines."""
        names = population_names(name, self.classes)
        return {own: self.codes == i for i, own in enumerate(names, self.classes is None)}


def population_names(name: str, classes: tuple[str, ...] | None) -> list[str]:
    return [name] if classes is None else [f"{name}_{own}" for own in classes]


class Reservoir:
    """Keeps the events with the lowest random priorities, so its memory stays bounded."""

    def __init__(self, size: int, channels: int) -> None:
        self.size, self.count = size, 0
        self.events, self._priorities = np.empty((channels, 0), np.float32), np.empty(0)

    def offer(self, events: NDArray, inside: NDArray, priorities: NDArray) -> None:
        """`events` is channels by events."""
        at = np.flatnonzero(inside)
        self.count += len(at)
        at = at[np.argsort(priorities[at])[: self.size]]
        priorities = np.r_[self._priorities, priorities[at]]
        kept = np.argsort(priorities, kind="stable")[: self.size]
        self.events = np.hstack([self.events, events[:, at]])[:, kept]
        self._priorities = priorities[kept]
