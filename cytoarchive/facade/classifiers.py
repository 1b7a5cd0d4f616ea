"""`Archive.classif1`: triple-matrix classifiers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cytoarchive.facade.base import File, Part
from cytoarchive.results import Comparison, Training
from cytoarchive.workflows.selection import Ids, as_list


class Classifiers(Part):
    def train(
        self,
        name: str,
        *,
        label: str,
        reference: object,
        where: str | None = None,
        reference_where: str | None = None,
        columns: Ids = None,
        percentiles: Sequence[float] = (),
        max_columns: int = 25,
    ) -> Training:
        """Learn a column of `cases`, and classify every case, now and later."""
        from cytoarchive.workflows.classify.learning_set import Group
        from cytoarchive.workflows.classify.training import Learner

        group = Group(label, str(reference), where, reference_where)
        return Learner(as_list(columns), percentiles, max_columns).train(
            self._store(), name, group, self._progress
        )

    def show(
        self, name: str, *, case: str | None = None, picture: File | None = None
    ) -> list[dict[str, Any]]:
        """The kept columns, thresholds and masks; for a case, which positions agree."""
        from cytoarchive.workflows.classify.patterns import show

        return show(self._store(), name, case, Path(picture) if picture else None)

    def export(self, name: str, file: File) -> None:
        from cytoarchive.workflows.classify.patterns import export

        export(self._store(), name, Path(file))

    def import_(
        self,
        file: File,
        *,
        name: str | None = None,
        label: str = "diagnosis",
        reference: object = "",
        where: str | None = None,
    ) -> list[str]:
        """Fit a classifier's file to this archive's reference cases. Returns any warnings."""
        from cytoarchive.workflows.classify.learning_set import Group
        from cytoarchive.workflows.classify.training import import_classifier

        return import_classifier(
            self._store(), Path(file), name, Group(label, str(reference), where, None)
        )

    def compare(self, first: File, second: File) -> Comparison:
        """Each is a classifier's name or its .json file."""
        from cytoarchive.workflows.classify.patterns import compare

        return compare(self._store(), str(first), str(second))

    def drop(self, name: str) -> None:
        from cytoarchive.workflows.classify.training import drop

        drop(self._store(), name)
