"""A tube that is searched with, whether it comes from a file or from the archive."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from numpy.typing import NDArray

from cytoarchive.methods.fine.sketch import Sketch
from cytoarchive.preprocess.panels import marker_positions, shared_markers
from cytoarchive.search.samples import IndexedSamples
from cytoarchive.store.indexes import Index

if TYPE_CHECKING:
    from cytoarchive.preprocess.sample import PreprocessedSample


@dataclass(frozen=True)
class FileEvents:
    """The events of a file that is looked up, which are kept for plots."""

    sample: "PreprocessedSample"
    linear: NDArray  # those that were sketched, as channels by events


@dataclass(frozen=True)
class SearchedTube:
    name: str  # the file's name or the sample's id; no other tube of the search has it
    key: str
    scale: str
    markers: tuple[str, ...]
    sketch: Sketch
    batch: str | None = None
    events: FileEvents | None = None  # None for a tube from the archive

    def corrected_sketch(self, markers: Sequence[str], index: Index) -> Sketch:
        """Return the sketch on some markers, with the index's correction for the tube's batch."""
        shared = shared_markers(self.markers, index.scope.markers)
        sketch = self.sketch.marginal(marker_positions(shared, self.markers))
        if correction := index.batches.corrections.get(self.batch or ""):
            sketch = correction.marginal(marker_positions(shared, index.scope.markers))(sketch)
        return sketch.marginal(marker_positions(markers, shared))


def archived_tube(samples: IndexedSamples, row: int) -> SearchedTube:
    panel = samples.panel_of(row)
    return SearchedTube(
        name=samples.sample_ids[row],
        key=samples.keys[row],
        scale=panel.scale,
        markers=panel.markers,
        sketch=samples.sketch(row),
        batch=samples.batches[row],
    )
