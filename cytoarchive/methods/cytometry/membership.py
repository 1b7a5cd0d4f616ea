"""Which events are in a population, and a random draw of them from a stream of events."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

UNKNOWN = -1


@dataclass(frozen=True)
class Membership:
    codes: NDArray  # for each event: 0 or 1, or the position of its class; or UNKNOWN
    classes: tuple[str, ...] | None = None  # None if each event is only in or out

    def masks(self, name: str) -> dict[str, NDArray]:
        """Return whether each event is in each population that this defines, by its name."""
        if self.classes is None:
            return {name: self.codes == 1}
        names = population_names(name, self.classes)
        return {population: self.codes == i for i, population in enumerate(names)}


def population_names(name: str, classes: tuple[str, ...] | None) -> list[str]:
    return [name] if classes is None else [f"{name}_{class_name}" for class_name in classes]


class Reservoir:
    """Keeps the events with the lowest random priorities, so its memory stays bounded."""

    def __init__(self, size: int, channels: int) -> None:
        self.size, self.count = size, 0
        self.events, self._priorities = np.empty((channels, 0), np.float32), np.empty(0)

    def offer(self, events: NDArray, inside: NDArray, priorities: NDArray) -> None:
        """Consider those of `events` (channels by events) that `inside` marks."""
        rows = np.flatnonzero(inside)
        self.count += len(rows)
        rows = rows[np.argsort(priorities[rows])[: self.size]]
        priorities = np.r_[self._priorities, priorities[rows]]
        kept = np.argsort(priorities, kind="stable")[: self.size]
        self.events = np.hstack([self.events, events[:, rows]])[:, kept]
        self._priorities = priorities[kept]
