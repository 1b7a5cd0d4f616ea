"""`Archive.gates`: populations and trained gates. Each method imports its workflow when called."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from cytoarchive.progress import Progress
from cytoarchive.results import GateEvaluation, Report
from cytoarchive.store.store import Store
from cytoarchive.workflows.selection import Ids, Selection, as_list

File = str | PathLike[str]


class Gates:
    def __init__(self, path: Path, progress: Progress) -> None:
        self._path, self._progress = path, progress

    def import_(
        self,
        *files: File,
        samples: Ids = None,
        where: str | None = None,
        prefix: str = "",
        name: str | None = None,
    ) -> Report:
        """Labels files, Gating-ML, FlowJo workspaces, or a trained gate's JSON under `name`."""
        from cytoarchive.workflows.gates import import_files

        paths, which = [Path(file) for file in files], Selection(samples, where=where)
        return import_files(Store(self._path), paths, which, prefix, name, self._progress)

    def define(
        self,
        name: str,
        condition: str,
        *,
        scaled: bool = False,
        parent: str | None = None,
        samples: Ids = None,
        where: str | None = None,
    ) -> Report:
        """A population by a SQL condition on `events`, or with `scaled` on `scaled_events`."""
        from cytoarchive.workflows.labels import define

        which = Selection(samples, where=where)
        return define(Store(self._path), name, condition, scaled, parent, which, self._progress)

    def train(
        self,
        name: str,
        *,
        labels: str,
        where: str | None = None,
        parent: str | None = None,
        channels: Ids = None,
        gammas: Sequence[float] = (),
        costs: Sequence[float] = (),
    ) -> Report:
        """Learn the labels, and gate every sample that has the channels, now and later."""
        from cytoarchive.workflows.gates import Syllabus, train

        syllabus = Syllabus(labels, where, parent, as_list(channels), gammas, costs)
        return train(Store(self._path), name, syllabus, self._progress)

    def evaluate(
        self,
        *,
        labels: str,
        where: str | None = None,
        parent: str | None = None,
        channels: Ids = None,
        gammas: Sequence[float] = (),
        costs: Sequence[float] = (),
        test: str | None = None,
        splits: int = 10,
        replicates: str = "case_id",
        by_class: bool = False,
        plot: File | None = None,
    ) -> GateEvaluation:
        """Hold out each patient in turn, or else the samples that `test` selects."""
        from cytoarchive.workflows.gate_evaluation import Trial
        from cytoarchive.workflows.gates import Syllabus

        syllabus = Syllabus(labels, where, parent, as_list(channels), gammas, costs)
        trial = Trial(test, splits, replicates, by_class, Path(plot) if plot else None)
        return trial.run(Store(self._path), syllabus, self._progress)

    def export(self, name: str, file: File) -> None:
        from cytoarchive.workflows.gates import export

        export(Store(self._path), name, Path(file))

    def drop(self, name: str) -> Report:
        """Delete a trained gate, imported labels or a condition."""
        from cytoarchive.workflows.labels import drop

        return drop(Store(self._path), name, self._progress)

    def set_limits(self, *, detection: int, quantification: int) -> None:
        """The least counts of events that are detected, and that are quantified."""
        from cytoarchive.workflows.gates import set_limits

        set_limits(Store(self._path), detection, quantification)
