"""Train gates, move them between archives, and set the limits that results are reported by."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cytoarchive.derived.rebuild import Rebuild, rebuilding
from cytoarchive.errors import InputError, one_of, reading, spelled, unknown
from cytoarchive.formats.cells import read_whole
from cytoarchive.methods.cytometry.markers import canonical
from cytoarchive.methods.cytometry.membership import population_names
from cytoarchive.methods.svm.model import Model
from cytoarchive.populations.labels import existing, import_labels
from cytoarchive.populations.training import GateTrainer, digest
from cytoarchive.preprocess.archived import ArchivedSample, load_archived
from cytoarchive.progress import Progress
from cytoarchive.results import DEFAULT_PATIENTS, Report
from cytoarchive.store.definitions import Definitions, TrainedGate, TrainingSpec, load_definitions
from cytoarchive.store.namespace import check_populations
from cytoarchive.store.selection import Selection
from cytoarchive.store.sql import column, literal
from cytoarchive.store.store import Store


@dataclass(frozen=True)
class TrainingRequest:
    """What the user asks a gate to learn."""

    labels: str
    where: str | None
    parent: str | None
    channels: Sequence[str]
    gammas: Sequence[float]
    costs: Sequence[float]

    def course(self, store: Store) -> tuple[TrainingSpec, list[ArchivedSample]]:
        """With the selected samples that have the labels."""
        if not all(math.isfinite(value) and value > 0 for value in (*self.gammas, *self.costs)):
            raise InputError("gamma and cost must be positive numbers")
        selected, named = set(Selection(where=self.where).keys(store)), literal(self.labels.lower())
        with store.reading() as db:
            having = f"""SELECT key FROM stored.populations
                WHERE {named} IN (lower(name), lower(population))"""
            if not (labelled := set(column(db, having))):
                raise unknown(
                    "labels",
                    self.labels,
                    column(db, "SELECT DISTINCT name FROM stored.populations ORDER BY 1"),
                )
            if not (samples := load_archived(db, selected & labelled)):
                raise InputError(f"no selected sample has the labels {self.labels}")
            parent = self.parent and existing(db, self.parent)
        channels = tuple(dict.fromkeys(map(canonical, self.channels))) or None
        keys = tuple(sorted(sample.key for sample in samples))
        return TrainingSpec(
            self.labels,
            parent,
            channels,
            tuple(self.gammas) or None,
            tuple(self.costs) or None,
            keys,
        ), samples


def train(store: Store, name: str, request: TrainingRequest, progress: Progress) -> Report:
    with rebuilding(store, progress) as rebuild:
        course, samples = request.course(store)
        _check(store, rebuild.definitions, name, None, [course.labels, course.parent])
        trainer = GateTrainer(store.folder, rebuild.change.path, rebuild.definitions, course)
        lessons = trainer.lessons(samples, progress)
        _install(rebuild, store, name, trainer.train(lessons), course, digest(lessons))
        rebuild.warnings += patient_warnings(samples)
        return rebuild.commit()


def _files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.is_file())


def patient_warnings(samples: Sequence[ArchivedSample]) -> list[str]:
    if len({sample.patient for sample in samples}) == 1:
        return ["the labels are of one patient, so the gate may miss another's cells"]
    if any(sample.patient_id is None for sample in samples):
        return [DEFAULT_PATIENTS]
    return []


def import_files(
    store: Store,
    paths: Sequence[Path],
    which: Selection,
    prefix: str,
    name: str | None,
    progress: Progress,
) -> Report:
    """Labels and gate files, and trained gates, which are JSON."""
    paths = [own for path in paths for own in (_files_in(path) if path.is_dir() else [path])]
    models = [path for path in paths if path.suffix.lower() == ".json"]
    with rebuilding(store, progress) as rebuild:
        import_labels(rebuild, store, [path for path in paths if path not in models], which, prefix)
        for path in models:
            with reading(path):
                model = Model.from_json(read_whole(path))
                _install(rebuild, store, name or prefix + path.stem, model, None, None)
        report = rebuild.commit()
    idle = (
        ["no sample has its markers, transform and parent yet"]
        if models and not report.outcomes
        else []
    )
    return replace(report, warnings=report.warnings + idle)


def export(store: Store, name: str, path: Path) -> None:
    with store.writing() as change:
        with store.reading() as db:
            gates = load_definitions(db).gates
        gate = gates[one_of("gate", name, gates)]
        with reading(path):
            if path.suffix.lower() != ".json":
                raise InputError("a gate is written as .json")
            path.write_text(gate.model.to_json(), encoding="utf-8")
        with change.commit():
            change.log("export gate", field=gate.name, new=gate.version)


def set_limits(store: Store, detection: int, quantification: int) -> None:
    if not 1 <= detection <= quantification <= 10**9:
        raise InputError("the limits are counts of events, and detection's cannot be the higher")
    with store.writing() as change, change.commit() as db:
        change.set(db, "detection", int(detection))
        change.set(db, "quantification", int(quantification))


def _check(
    store: Store,
    definitions: Definitions,
    name: str,
    classes: tuple[str, ...] | None,
    inputs: list[str | None],
) -> None:
    with store.reading() as db:
        check_populations(db, definitions, name, "gate", classes)
    made_by = {
        own.lower(): gate
        for gate in definitions.gates.values()
        for own in (gate.name, *population_names(gate.name, gate.model.classes))
    }
    while inputs:
        if gate := made_by.get((inputs.pop() or "").lower()):
            if gate.name.lower() == name.lower():
                raise InputError(f"{name} cannot depend on its own calls")
            inputs += [gate.model.parent, gate.course.labels if gate.course else None]


def _install(
    rebuild: Rebuild,
    store: Store,
    name: str,
    model: Model,
    course: TrainingSpec | None,
    inputs: str | None,
) -> None:
    _check(store, rebuild.definitions, name, model.classes, [model.parent])
    old = rebuild.definitions.gates.get(spelled(name, rebuild.definitions.gates))
    if old and old.course and not course:
        raise InputError(f"the gate {old.name} was trained here; give another --name, or drop it")
    name, version = (old.name, old.version + 1) if old else (name, 1)
    rebuild.set_gate(name, TrainedGate(name, version, model, course, inputs))
