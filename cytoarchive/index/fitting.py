"""Fit an index afresh, or extend it by some samples.

The scale, codebook and map are fitted to some of the samples, the landmarks. In a small index every
sample is a landmark, and it is fitted again at each change, so the order of arrival has no effect.

In a larger index, a new sample gets a row and enters the lists of the samples near it. The index is
fitted again when it or one of its batches has doubled, when many samples fall outside the codebook,
or when a landmark leaves.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cytoarchive.index.rows import IndexUpdate, member_rows, neighbor_rows
from cytoarchive.methods.fine.batch import Correction
from cytoarchive.methods.fine.density import Density, Space, pooled_sd, usual_bandwidth
from cytoarchive.methods.fine.rarity import Rarity
from cytoarchive.methods.fine.signature import Signatures, fit_codebook, signature
from cytoarchive.methods.fine.sketch import Sketch
from cytoarchive.methods.numerics.threads import parallel_map
from cytoarchive.progress import Progress, tracked
from cytoarchive.store.batches import SampleBatches
from cytoarchive.store.indexes import (
    AUTO,
    Batches,
    Index,
    IndexScope,
    Members,
    Method,
    load_sketch,
    parse_bandwidth,
)

# The landmarks are the first samples by key, which is a random choice. Fitting an index of this
# size takes less time than starting a command does (the benchmark `changes`).
LANDMARKS = 256
SAMPLES_PER_BATCH = 64  # A batch's correction is fitted on this many.
# A sample is outside the codebook if its error is this many times that of the worst at the fit.
OUTLIER_FACTOR = 2
MOST_OUTLIERS = 0.1  # An index with this share outside the codebook is fitted again.
CACHED_DENSITIES = 8192


@dataclass(frozen=True)
class Fitter:
    """Fits and extends indexes. `locate` gives the path of a sketch from its name."""

    method: Method
    batched: SampleBatches
    locate: Callable[[str], Path]
    progress: Progress

    def fit(self, scope: IndexScope, sketch_files: dict[str, str]) -> IndexUpdate:
        """Fit a new index to the samples, whose keys map to their sketches' names."""
        keys = sorted(sketch_files)
        if not keys:
            return IndexUpdate(scope, None)
        names, batches = [sketch_files[key] for key in keys], self._batches(sketch_files)
        sketches = [self._sketch(key, sketch_files[key], batches) for key in keys[:LANDMARKS]]
        unit = pooled_sd(sketches)
        codebook = fit_codebook(sketches, unit)
        weighed = self.method.weighting == "rare" and self.method.bandwidth != "maximal"
        rarity = Rarity.fit(sketches, codebook, unit) if weighed else None
        chosen = self.method.bandwidth
        space = Space(
            unit, usual_bandwidth(sketches) if chosen == AUTO else parse_bandwidth(chosen), rarity
        )
        density, everyone = self._densities(keys, names, space, batches), range(len(keys))
        signatures, errors = self._signatures(everyone, density, codebook, space)
        # The second term is a floor, since a codebook fits the samples it was made from too well.
        outlier_limit = OUTLIER_FACTOR * max(float(np.percentile(errors, 95)), len(unit) / 8)
        index = Index(scope, space, codebook, len(keys), outlier_limit, batches)
        landmark = np.arange(len(keys)) < LANDMARKS
        members = Members(keys, names, Signatures.stacked(signatures), landmark, np.array(errors))
        lists = neighbor_rows(members, [*everyone], np.zeros(len(keys)), density, self.progress)
        return IndexUpdate(scope, None, index, member_rows(scope, members, [*everyone]), lists)

    def extend(
        self,
        index: Index,
        old: Members,
        reach: dict[str, float | None],
        new: dict[str, str],
        leaving: set[str],
    ) -> IndexUpdate | None:
        """Return the changes, or None if the index has to be fitted again.

        `reach` has the divergence of each sample's last neighbour, or None if a neighbour leaves.
        """
        stays = np.array([key not in leaving for key in old.keys])
        kept = np.flatnonzero(stays)
        keys = [old.keys[i] for i in kept] + list(new)
        grown = (n >= 2 * index.batches.sizes.get(b, 0) for b, n in self._sizes(keys).items())
        is_small, has_doubled = len(keys) <= LANDMARKS, len(keys) >= 2 * index.n_fitted
        if is_small or has_doubled or any(grown) or old.landmark[~stays].any():
            return None
        names = [old.sketch_files[i] for i in kept] + list(new.values())
        density = self._densities(keys, names, index.space, index.batches)
        arrived = range(len(kept), len(keys))
        signatures, new_errors = self._signatures(arrived, density, index.codebook, index.space)
        errors = np.r_[old.codebook_error[kept], new_errors]
        landmark = np.r_[old.landmark[kept], np.zeros(len(new), bool)]
        n_outliers = np.count_nonzero(errors[~landmark] > index.outlier_limit)
        if new and n_outliers >= MOST_OUTLIERS * len(keys):
            return None
        signatures = [old.signatures if stays.all() else old.signatures[kept], *signatures]
        members = Members(keys, names, Signatures.stacked(signatures), landmark, errors)
        reaches = [reach.get(key, np.inf) for key in keys[: len(kept)]] + [None] * len(new)
        todo = [i for i, value in enumerate(reaches) if value is None]
        bounds = np.array([value or 0 for value in reaches])
        lists = neighbor_rows(members, todo, bounds, density, self.progress)
        rows = member_rows(index.scope, members, [*arrived])
        return IndexUpdate(index.scope, leaving, None, rows, lists)

    def _signatures(
        self, some: range, density: Callable[[int], Density], codebook: NDArray, space: Space
    ) -> tuple[list[Signatures], list[float]]:
        """Return each sample's signature, and its mean squared distance from the codebook."""
        results = tracked(
            "Indexing", lambda i: signature(density(i), codebook, space), some, self.progress
        )
        return [found for found, _ in results], [error for _, error in results]

    def _densities(
        self, keys: list[str], names: list[str], space: Space, batches: Batches
    ) -> Callable[[int], Density]:
        @lru_cache(CACHED_DENSITIES)
        def density(i: int) -> Density:
            return Density(self._sketch(keys[i], names[i], batches), space)

        return density

    def _sketch(self, key: str, name: str, batches: Batches) -> Sketch:
        batch = self.batched[key].batch if key in self.batched else None
        return batches.corrected(load_sketch(self.locate(name)), batch)

    def _sizes(self, keys: Iterable[str]) -> Counter[str]:
        """Count the reference samples of each batch."""
        known = (self.batched[key] for key in keys if key in self.batched)
        return Counter(batch for batch, is_reference in known if is_reference)

    def _batches(self, sketch_files: dict[str, str]) -> Batches:
        """Fit the corrections. All panels move their batches onto the archive's largest one."""
        sizes, overall = self._sizes(sketch_files), self._sizes(self.batched)
        sketches: dict[str, list[Sketch]] = {batch: [] for batch in sorted(sizes)}
        for key in sorted(sketch_files.keys() & self.batched.keys()):
            batch, is_reference = self.batched[key]
            if is_reference and len(sketches[batch]) < SAMPLES_PER_BATCH:
                sketches[batch].append(load_sketch(self.locate(sketch_files[key])))
        if not sketches:
            return Batches()
        target = sketches.pop(max(sketches, key=overall.__getitem__))
        unit = pooled_sd(target)
        fitted = parallel_map(lambda some: Correction.fit(some, target, unit), sketches.values())
        return Batches(dict(sizes), dict(zip(sketches, fitted, strict=True)))
