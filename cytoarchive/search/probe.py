"""What is searched with: the sketch of a file or of an archived sample."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.fine.sketch import Sketch
from cytoarchive.search.library import Library
from cytoarchive.store.indexes import Index, Scope, load_sketch

if TYPE_CHECKING:
    from cytoarchive.preprocess.sample import PreprocessedSample

RESCALED = 3  # times the usual size and spread together: another scale, not another disease
SPREAD_OUT = 10


@dataclass(frozen=True)
class Probe:
    name: str  # the file's, or the sample's id
    key: str
    transform: str
    markers: tuple[str, ...]
    sketch: Sketch
    batch: str | None = None
    # Of a file only:
    populations: list[dict[str, Any]] = field(default_factory=list)
    tube: "PreprocessedSample | None" = None
    linear: NDArray | None = None  # the events that were sketched, as channels by events

    def is_of(self, scope: Scope) -> bool:
        return len(shared(self.markers, scope)) == len(self.markers) == len(scope.markers)

    def on(self, markers: Sequence[str], index: Index) -> Sketch:
        """On some of the markers that it shares with an index, corrected for its batch there."""
        common = shared(self.markers, index.scope)
        sketch = self.sketch.marginal(positions(common, self.markers))
        if correction := index.batches.corrections.get(self.batch or ""):
            sketch = correction.marginal(positions(common, index.scope.markers))(sketch)
        return sketch.marginal(positions(markers, common))

    def features(self) -> dict[str, float]:
        counted = [row for row in self.populations if row["percent"] is not None]
        own = self.tube.features() if self.tube else {}
        return own | {f"{row['population']}_pct": row["percent"] for row in counted}


def probe_sample(library: Library, row: int) -> Probe:
    scope, name = library.shelf_of(row).index.scope, library.sample_ids[row]
    sketch = load_sketch(library.folder / library.sketch_files[row])
    return Probe(
        name, library.keys[row], scope.transform, scope.markers, sketch, library.batches[row]
    )


def shared(markers: Sequence[str], scope: Scope) -> tuple[str, ...]:
    theirs = {marker.lower() for marker in scope.markers}
    return tuple(marker for marker in markers if marker.lower() in theirs)


def positions(markers: Sequence[str], among: Sequence[str]) -> list[int]:
    lowered = [marker.lower() for marker in among]
    return [lowered.index(marker.lower()) for marker in markers]


def other_scale(probe: Probe, index: Index) -> str | None:
    if index.scope.transform != "none":
        return None
    common = shared(probe.markers, index.scope)
    at, sketch = (
        positions(common, index.scope.markers),
        probe.sketch.marginal(positions(common, probe.markers)),
    )
    events = sketch.centres
    size = np.median(events.magnitude() / np.abs(index.codebook[:, at]).mean(axis=0).clip(1e-12))
    spread = np.median(np.sqrt(events.variance() + sketch.residual) / index.space.unit[at])
    if min(size, spread) > RESCALED or max(size, spread) < 1 / RESCALED or spread > SPREAD_OUT:
        return (
            f"its values are about {size:.2g} times those of the samples with its markers, which "
            "were added on their final scale; transform it as they were"
        )
    return None
