"""`Archive.batch`: batch effects. Each method imports its workflow when called."""

from pathlib import Path
from typing import Any

from cytoarchive.progress import Progress
from cytoarchive.results import Report
from cytoarchive.store.store import Store
from cytoarchive.workflows.selection import Ids, as_list


class Batch:
    def __init__(self, path: Path, progress: Progress) -> None:
        self._path, self._progress = path, progress

    def show(self, columns: Ids = None, *, population: str = "all") -> list[dict[str, Any]]:
        """How often the nearest neighbour shares a column's value, beside chance."""
        from cytoarchive.workflows.search.effects import batch_effects

        return batch_effects(Store(self._path), as_list(columns), population)

    def correct(self, column: str, *, reference: str | None = None) -> Report:
        """Correct the search for a column, now and later; fitted on the `reference` samples."""
        from cytoarchive.workflows.indexing.batches import correct_for

        return correct_for(Store(self._path), column, reference, self._progress)

    def drop(self) -> Report:
        from cytoarchive.workflows.indexing.batches import correct_for

        return correct_for(Store(self._path), None, None, self._progress)
