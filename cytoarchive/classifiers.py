"""`Archive.classif1`: triple-matrix classifiers. Each method imports its workflow when called."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cytoarchive.gates import File
from cytoarchive.progress import Progress
from cytoarchive.results import Comparison, Training
from cytoarchive.store.store import Store
from cytoarchive.workflows.selection import Ids, as_list


class Classifiers:
    def __init__(self, path: Path, progress: Progress) -> None:
        self._path, self._progress = path, progress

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
        from cytoarchive.workflows.classify import Learner
        from cytoarchive.workflows.learning_set import Group

        group = Group(label, str(reference), where, reference_where)
        return Learner(as_list(columns), percentiles, max_columns).train(
            Store(self._path), name, group, self._progress
        )

    def show(
        self, name: str, *, case: str | None = None, picture: File | None = None
    ) -> list[dict[str, Any]]:
        """The kept columns, thresholds and masks; for a case, which positions agree."""
        from cytoarchive.workflows.patterns import show

        return show(Store(self._path), name, case, Path(picture) if picture else None)

    def export(self, name: str, file: File) -> None:
        from cytoarchive.workflows.patterns import export

        export(Store(self._path), name, Path(file))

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
        from cytoarchive.workflows.classify import import_classifier
        from cytoarchive.workflows.learning_set import Group

        return import_classifier(
            Store(self._path), Path(file), name, Group(label, str(reference), where, None)
        )

    def compare(self, first: File, second: File) -> Comparison:
        """Each is a classifier's name or its .json file."""
        from cytoarchive.workflows.patterns import compare

        return compare(Store(self._path), str(first), str(second))

    def drop(self, name: str) -> None:
        from cytoarchive.workflows.classify import drop

        drop(Store(self._path), name)
