"""One tube's divergences from the archived samples.

A divergence on fewer markers is smaller, by what the other markers would have added (the chain rule
of the KL divergence). So that a narrow panel has no advantage, an amount is added to its
divergences. That amount is measured on samples which do have all the markers.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.fine.density import Density
from cytoarchive.methods.fine.divergence import divergences
from cytoarchive.methods.numerics.threads import parallel_map
from cytoarchive.search.matching import MarkerSet, SkippedPanel, match_panels
from cytoarchive.search.samples import IndexedPanel, IndexedSamples
from cytoarchive.search.spaces import space_for
from cytoarchive.search.tubes import SearchedTube

N_SUBSTITUTES = 10  # the nearest samples, whose values replace those that another sample lacks
SAMPLES_PER_TASK = 8  # that one thread compares
FEW_CANDIDATES = 0.1  # Below this share of a panel, copying their signatures saves time.


class MarkerDistances:
    """A tube's divergences from the candidates of some panels, on one set of markers."""

    def __init__(
        self,
        samples: IndexedSamples,
        tube: SearchedTube,
        marker_set: MarkerSet,
        candidates: NDArray,
    ) -> None:
        self.markers, self.panels = marker_set.markers, marker_set.panels
        self.space = space_for(samples, self.markers, self.panels)
        sketch = tube.corrected_sketch(self.markers, self.space.reference.index)
        self.density = Density(sketch, self.space.space)
        rows_by_panel = [panel.rows[candidates[panel.rows]] for panel in self.panels]
        self.rows = np.concatenate(rows_by_panel)
        self.estimates = np.full(len(samples), np.inf)  # by row
        for panel, rows in zip(self.panels, rows_by_panel, strict=True):
            self.estimates[rows] = self._estimate(panel, rows - panel.rows[0])
        self._exact = np.full(len(samples), np.nan)

    def exact(self, rows: NDArray) -> NDArray:
        """Return the exact divergences of these rows. Each is computed only once."""

        def compute(task: NDArray) -> None:
            others = [self.space.density(row) for row in task.tolist()]
            self._exact[task] = divergences(self.density, others)

        new = rows[np.isnan(self._exact[rows])]
        starts = range(0, len(new), SAMPLES_PER_TASK)
        parallel_map(compute, (new[start : start + SAMPLES_PER_TASK] for start in starts))
        return self._exact[rows]

    def _estimate(self, panel: IndexedPanel, positions: NDArray) -> NDArray:
        signature = self.space.signature_of(self.density, panel)
        archived = self.space.signatures(panel)
        if len(positions) < FEW_CANDIDATES * len(archived):
            return signature.estimates(archived[positions])[0]
        return signature.estimates(archived)[0, positions]


@dataclass(frozen=True)
class TubeDistances:
    """A tube's divergences from the candidates of all panels, made comparable with each other."""

    tube: SearchedTube
    parts: list[MarkerDistances]  # the one with the most markers first
    added: list[float]  # to each part's divergences, for the markers that it lacks
    part_of: NDArray  # by row; -1 for a sample that is not compared
    estimates: NDArray  # by row
    skipped: list[SkippedPanel]

    @property
    def rows(self) -> NDArray:
        """The rows of the samples that are compared."""
        return np.flatnonzero(self.part_of >= 0)

    def exact(self, rows: NDArray) -> NDArray:
        values = np.empty(len(rows))
        for number, (part, added) in enumerate(zip(self.parts, self.added, strict=True)):
            in_part = self.part_of[rows] == number
            values[in_part] = part.exact(rows[in_part]) + added
        return values


def compare(samples: IndexedSamples, tube: SearchedTube, candidates: NDArray) -> TubeDistances:
    """Compare a tube with the candidates. Of each case, only the best-matching panel counts."""
    marker_sets, skipped = match_panels(samples, tube, candidates)
    parts: list[MarkerDistances] = []
    added: list[float] = []
    part_of = np.full(len(samples), -1)
    estimates = np.full(len(samples), np.inf)
    remaining = candidates
    for marker_set in marker_sets:
        rows = np.concatenate([panel.rows[remaining[panel.rows]] for panel in marker_set.panels])
        if not len(rows):
            continue
        if parts:
            fewer_markers = MarkerSet(marker_set.markers, parts[0].panels)
            narrowed = MarkerDistances(samples, tube, fewer_markers, candidates)
            added.append(_lost_divergence(parts[0], narrowed))
        else:
            added.append(0.0)
        part = MarkerDistances(samples, tube, marker_set, candidates)
        part_of[rows] = len(parts)
        estimates[rows] = part.estimates[rows] + added[-1]
        parts.append(part)
        remaining = remaining & ~samples.cases.occurring_in(rows)[samples.cases.codes]
    return TubeDistances(tube, parts, added, part_of, estimates, skipped)


def _lost_divergence(full: MarkerDistances, narrowed: MarkerDistances) -> float:
    """Return how much divergence is lost with fewer markers, in the samples then nearest."""
    nearest = full.rows[np.argsort(narrowed.estimates[full.rows], kind="stable")[:N_SUBSTITUTES]]
    return max(float(np.mean(full.exact(nearest) - narrowed.exact(nearest))), 0.0)
