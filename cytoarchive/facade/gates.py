"""`Archive.gates`: populations and trained gates."""

from collections.abc import Sequence
from pathlib import Path

from cytoarchive.facade.base import File, Part
from cytoarchive.results import GateEvaluation, Report
from cytoarchive.workflows.selection import Ids, Selection, as_list


class Gates(Part):
    def import_(
        self,
        *files: File,
        samples: Ids = None,
        where: str | None = None,
        prefix: str = "",
        name: str | None = None,
    ) -> Report:
        """Labels files, Gating-ML, FlowJo workspaces, or a trained gate's JSON under `name`."""
        from cytoarchive.workflows.gate.gates import import_files

        paths, which = [Path(file) for file in files], Selection(samples, where=where)
        return import_files(self._store(), paths, which, prefix, name, self._progress)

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
        from cytoarchive.workflows.gate.labels import define

        which = Selection(samples, where=where)
        return define(self._store(), name, condition, scaled, parent, which, self._progress)

    def draw(
        self,
        name: str,
        channels: tuple[str, str],
        polygon: Sequence[tuple[float, float]],
        *,
        parent: str | None = None,
        samples: Ids = None,
    ) -> Report:
        """A population by a polygon's corners, on the common scale of two channels."""
        from cytoarchive.workflows.gate.polygon import inside

        return self.define(
            name, inside(channels, polygon), scaled=True, parent=parent, samples=samples
        )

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
        from cytoarchive.workflows.gate.gates import Syllabus, train

        syllabus = Syllabus(labels, where, parent, as_list(channels), gammas, costs)
        return train(self._store(), name, syllabus, self._progress)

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
        from cytoarchive.workflows.gate.evaluation import Trial
        from cytoarchive.workflows.gate.gates import Syllabus

        syllabus = Syllabus(labels, where, parent, as_list(channels), gammas, costs)
        trial = Trial(test, splits, replicates, by_class, Path(plot) if plot else None)
        return trial.run(self._store(), syllabus, self._progress)

    def export(self, name: str, file: File) -> None:
        from cytoarchive.workflows.gate.gates import export

        export(self._store(), name, Path(file))

    def drop(self, name: str) -> Report:
        """Delete a trained gate, imported labels or a condition."""
        from cytoarchive.workflows.gate.labels import drop

        return drop(self._store(), name, self._progress)

    def set_limits(self, *, detection: int, quantification: int) -> None:
        """The least counts of events that are detected, and that are quantified."""
        from cytoarchive.workflows.gate.gates import set_limits

        set_limits(self._store(), detection, quantification)
