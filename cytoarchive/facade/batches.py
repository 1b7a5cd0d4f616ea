"""`Archive.batch`: batch effects."""

from typing import Any

from cytoarchive.facade.base import Part
from cytoarchive.results import Report
from cytoarchive.workflows.selection import Ids, as_list


class Batch(Part):
    def show(self, columns: Ids = None, *, population: str = "all") -> list[dict[str, Any]]:
        """How often the nearest neighbour shares a column's value, beside chance."""
        from cytoarchive.workflows.search.effects import batch_effects

        return batch_effects(self._store(), as_list(columns), population)

    def correct(self, column: str, *, reference: str | None = None) -> Report:
        """Correct the search for a column, now and later; fitted on the `reference` samples."""
        from cytoarchive.workflows.indexing.batches import correct_for

        return correct_for(self._store(), column, reference, self._progress)

    def drop(self) -> Report:
        from cytoarchive.workflows.indexing.batches import correct_for

        return correct_for(self._store(), None, None, self._progress)
