"""Put archived samples of several panels on common markers and one scale."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from cytoarchive.methods.fine.density import Density
from cytoarchive.methods.fine.signature import Signatures, approximate_signatures, signature
from cytoarchive.methods.numerics.kernel import nearest
from cytoarchive.preprocess.panels import marker_positions
from cytoarchive.search.samples import IndexedPanel, IndexedSamples

CACHED_DENSITIES = 2048
MIN_TRUSTED_SAMPLES = 20  # An index of this size has a reliable scale.


class MarkerSpace:
    """Some markers, with the units, bandwidth and weights of one panel's index.

    It holds nothing about a searched tube, so later searches use its densities again.
    """

    def __init__(
        self, samples: IndexedSamples, markers: tuple[str, ...], reference: IndexedPanel
    ) -> None:
        self.samples, self.markers, self.reference = samples, markers, reference
        self.space = reference.index.space.marginal(self._channels(reference))
        self.density = lru_cache(CACHED_DENSITIES)(self._load_density)
        self._converted_signatures: dict[IndexedPanel, Signatures] = {}

    def signatures(self, panel: IndexedPanel) -> Signatures:
        """Return the signatures of a panel's samples in this space."""
        if self._is_space_of(panel):
            return panel.signatures
        if panel not in self._converted_signatures:
            index = panel.index
            codebook = index.codebook[:, self._channels(panel)]
            weights = self.space.weights_at(codebook) / index.space.weights_at(index.codebook)
            shares = panel.signatures.shares * weights
            self._converted_signatures[panel] = approximate_signatures(shares, codebook, self.space)
        return self._converted_signatures[panel]

    def signature_of(self, density: Density, panel: IndexedPanel) -> Signatures:
        """Return a density's signature, which can be compared with `signatures(panel)`."""
        codebook = panel.index.codebook[:, self._channels(panel)]
        if self._is_space_of(panel):
            return signature(density, codebook, self.space)[0]
        centres = nearest(density.held_out.points, codebook, self.space.unit)[0]
        shares = np.bincount(centres, density.held_out.weights, len(codebook))
        return approximate_signatures(np.array([shares], np.float32), codebook, self.space)

    def _load_density(self, row: int) -> Density:
        panel = self.samples.panel_of(row)
        sketch = panel.index.batches.corrected(self.samples.sketch(row), self.samples.batches[row])
        return Density(sketch.marginal(self._channels(panel)), self.space)

    def _channels(self, panel: IndexedPanel) -> list[int]:
        return marker_positions(self.markers, panel.markers)

    def _is_space_of(self, panel: IndexedPanel) -> bool:
        """Tell whether the panel's stored signatures were made in this very space."""
        return panel is self.reference and len(self.markers) == len(panel.markers)


def space_for(
    samples: IndexedSamples, markers: tuple[str, ...], panels: Sequence[IndexedPanel]
) -> MarkerSpace:
    """Return the space in which some panels are compared on these markers.

    Its reference is a panel of enough samples that has no other markers, or else the largest panel.
    """

    def preference(panel: IndexedPanel) -> tuple[bool, int]:
        n_samples = len(panel.rows)
        return len(panel.markers) == len(markers) and n_samples >= MIN_TRUSTED_SAMPLES, n_samples

    reference = max(panels, key=preference)
    return samples.cached(
        ("space", markers, reference), lambda: MarkerSpace(samples, markers, reference)
    )
