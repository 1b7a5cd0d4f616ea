"""One tube against the samples that share the same markers with it, all on one scale."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.fine.density import Density, Space
from cytoarchive.methods.fine.divergence import divergence_matrix, divergences
from cytoarchive.methods.fine.signature import Signatures, approximate_signatures, signature
from cytoarchive.methods.fine.sketch import Sketch
from cytoarchive.methods.numerics.kernel import nearest
from cytoarchive.methods.numerics.threads import parallel_map
from cytoarchive.search.library import Library, Shelf
from cytoarchive.search.probe import Probe, positions
from cytoarchive.store.indexes import load_sketch

AT_A_TIME = 8  # samples that a thread compares
CACHED_DENSITIES = 2048
SETTLED = 20  # samples; an index of so many has a scale of its own that can be trusted


@dataclass(frozen=True, eq=False)
class Ruler:
    """Measures a library's samples on some markers, in the space of the leading shelf."""

    library: Library
    markers: tuple[str, ...]
    lead: Shelf
    _signatures: dict[Shelf, Signatures] = field(default_factory=dict)

    @cached_property
    def space(self) -> Space:
        return self.lead.index.space.marginal(self.channels(self.lead))

    @cached_property
    def density(self) -> Callable[[int], Density]:
        return lru_cache(CACHED_DENSITIES)(lambda row: Density(self.sketch(row), self.space))

    def channels(self, shelf: Shelf) -> list[int]:
        return positions(self.markers, shelf.index.scope.markers)

    def is_native(self, shelf: Shelf) -> bool:
        """Whether the stored signatures hold."""
        return shelf is self.lead and len(self.markers) == len(shelf.index.scope.markers)

    def sketch(self, row: int) -> Sketch:
        library, shelf = self.library, self.library.shelf_of(row)
        sketch = load_sketch(library.folder / library.sketch_files[row])
        sketch = shelf.index.batches.corrected(sketch, library.batches[row])
        return sketch.marginal(self.channels(shelf))

    def signatures(self, shelf: Shelf) -> Signatures:
        if self.is_native(shelf):
            return shelf.signatures
        if shelf not in self._signatures:
            index, codebook = shelf.index, shelf.index.codebook[:, self.channels(shelf)]
            weights = self.space.weights_at(codebook) / index.space.weights_at(index.codebook)
            shares = shelf.signatures.shares * weights
            self._signatures[shelf] = approximate_signatures(shares, codebook, self.space)
        return self._signatures[shelf]

    def signature(self, density: Density, shelf: Shelf) -> Signatures:
        codebook = shelf.index.codebook[:, self.channels(shelf)]
        if self.is_native(shelf):
            return signature(density, codebook, self.space)[0]
        centre = nearest(density.held_out.points, codebook, self.space.unit)[0]
        shares = np.bincount(centre, density.held_out.weights, len(codebook))
        return approximate_signatures(np.array([shares], np.float32), codebook, self.space)


class Group:
    """Its arrays have a value for each of `rows`, and `exact` takes positions among them."""

    def __init__(
        self, library: Library, probe: Probe, markers: Sequence[str], shelves: list[Shelf]
    ) -> None:
        def settled_own(shelf: Shelf) -> bool:
            return len(shelf.index.scope.markers) == len(markers) and len(shelf.rows) >= SETTLED

        lead = max(shelves, key=lambda shelf: (settled_own(shelf), len(shelf.rows)))
        self.markers, self.shelves = tuple(markers), shelves
        self.name: Hashable = self.markers, lead
        self.ruler = library.kept(self.name, lambda: Ruler(library, self.markers, lead))
        self.rows = np.concatenate([shelf.rows for shelf in shelves])
        self.density = Density(probe.on(self.markers, lead.index), self.ruler.space)
        self._found = np.full(len(self.rows), np.nan)

    @cached_property
    def estimates(self) -> NDArray:
        ruler = self.ruler
        own = (
            ruler.signature(self.density, s).estimates(ruler.signatures(s)) for s in self.shelves
        )
        return np.concatenate([row for (row,) in own])

    def exact(self, at: NDArray) -> NDArray:
        def compare(part: NDArray) -> None:
            others = [self.ruler.density(row) for row in self.rows[part].tolist()]
            self._found[part] = divergences(self.density, others)

        new = at[np.isnan(self._found[at])]
        parallel_map(compare, (new[i : i + AT_A_TIME] for i in range(0, len(new), AT_A_TIME)))
        return self._found[at]

    def divergences_between(self, rows: NDArray, first: int) -> NDArray:
        """Exactly, from each of the first of some of the library's rows to each of them."""
        return divergence_matrix([self.ruler.density(row) for row in rows.tolist()], first)
