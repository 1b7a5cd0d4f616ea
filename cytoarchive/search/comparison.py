"""One tube against every panel that shares enough markers with it.

A divergence on fewer markers is smaller by what the others would have added (the chain rule of
KL). So a narrower panel's divergences get the gap that those markers open for the samples of the
widest panel which are nearest without them.
"""

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.cytometry.markers import SCATTER
from cytoarchive.search.group import Group
from cytoarchive.search.library import Library, Shelf
from cytoarchive.search.probe import Probe, other_scale, shared

LEAST_SHARED = 0.5  # of the stains that the widest panel shares
STAND_INS = 10  # the nearest samples, whose values stand for those that another lacks
KNOWN_FROM = 3  # samples of a diagnosis in a panel


class Comparison:
    """Its arrays have a value for each of `rows`, and `exact` takes positions among them."""

    def __init__(self, library: Library, probe: Probe, eligible: NDArray) -> None:
        self.probe, self.groups, self.gaps = probe, list[Group](), list[float]()
        taken, seen = list[NDArray](), np.zeros(len(library.cases.names), bool)
        for markers, shelves in _by_markers(library, probe, eligible):
            group = Group(library, probe, markers, shelves)
            cases = library.cases.codes[group.rows]
            at = np.flatnonzero(eligible[group.rows] & ~seen[cases])  # a case's best tubes only
            if len(at):
                seen[cases[at]] = True
                self.gaps.append(self._gap(library, markers, taken[0]) if taken else 0)
                self.groups.append(group)
                taken.append(at)
        self._at = np.concatenate([np.empty(0, int), *taken])
        self.group_at = np.repeat(np.arange(len(taken)), [*map(len, taken)])
        self.rows, self.estimates = self._at.copy(), np.empty(len(self._at))
        for n, (group, at) in enumerate(zip(self.groups, taken, strict=True)):
            self.rows[self.group_at == n] = group.rows[at]
            self.estimates[self.group_at == n] = group.estimates[at] + self.gaps[n]

    def exact(self, positions: NDArray) -> NDArray:
        values = np.empty(len(positions))
        for n, (group, gap) in enumerate(zip(self.groups, self.gaps, strict=True)):
            own = self.group_at[positions] == n
            values[own] = group.exact(self._at[positions[own]]) + gap
        return values

    def group_knowing(self, alike: NDArray) -> Group:
        """The widest that has several of the rows marked `alike`; else the one with most."""
        counts = np.bincount(self.group_at, alike[self.rows]).clip(max=KNOWN_FROM)
        if counts.max() < KNOWN_FROM:
            counts += np.bincount(self.group_at) / (len(self.rows) + 1)
        return self.groups[int(counts.argmax())]

    def _gap(self, library: Library, markers: tuple[str, ...], at: NDArray) -> float:
        widest = self.groups[0]
        at = at[library.keys[widest.rows[at]] != self.probe.key]
        narrowed = Group(library, self.probe, markers, widest.shelves)
        near = at[np.argsort(narrowed.estimates[at], kind="stable")[:STAND_INS]]
        return max(float(np.mean(widest.exact(near) - narrowed.exact(near))), 0) if len(at) else 0


def _by_markers(
    library: Library, probe: Probe, eligible: NDArray
) -> list[tuple[tuple[str, ...], list[Shelf]]]:
    """Widest first. Each set of markers is part of the first."""

    def stains(markers: tuple[str, ...]) -> int:
        return len(set(markers) - set(SCATTER))

    sharing = {
        shelf: markers
        for shelf in library.shelves
        if shelf.index.scope.transform == probe.transform
        and eligible[shelf.rows].any()
        and (markers := shared(probe.markers, shelf.index.scope))
        and (probe.is_of(shelf.index.scope) or stains(markers))
        and (probe.is_of(shelf.index.scope) or not other_scale(probe, shelf.index))
    }
    if not sharing:
        return []
    others = eligible & (library.keys != probe.key)  # a file's own copy says nothing of any gap

    def width(shelf: Shelf) -> tuple[int, ...]:
        markers = sharing[shelf]
        return bool(others[shelf.rows].any()), stains(markers), len(markers), len(shelf.rows)

    widest = sharing[max(sharing, key=width)]
    groups: dict[tuple[str, ...], list[Shelf]] = {}
    for shelf in sharing:
        markers = shared(widest, shelf.index.scope)
        if markers and stains(markers) >= LEAST_SHARED * stains(widest):
            groups.setdefault(markers, []).append(shelf)
    return sorted(groups.items(), key=lambda item: (-stains(item[0]), -len(item[0])))
