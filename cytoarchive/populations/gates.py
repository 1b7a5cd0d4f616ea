"""Train, import and index gates, and set the limits that results are reported by."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cytoarchive.errors import InputError, one_of, reading, spelled
from cytoarchive.formats.cells import read_whole
from cytoarchive.methods.cytometry.membership import population_names
from cytoarchive.methods.svm.model import Model
from cytoarchive.populations.defining import name_taken
from cytoarchive.populations.dependencies import check_others_still_apply
from cytoarchive.populations.importing import Importer, ImportRequest
from cytoarchive.populations.training import (
    GateTrainer,
    TrainingRequest,
    patient_warnings,
)
from cytoarchive.progress import Progress
from cytoarchive.store.change import Change
from cytoarchive.store.definitions import (
    Definitions,
    GateKind,
    TrainedGate,
    load_definitions,
)
from cytoarchive.store.derived import load_states
from cytoarchive.store.edit import Edit
from cytoarchive.store.gate_versions import next_version
from cytoarchive.store.namespace import check_populations
from cytoarchive.store.populations import total_count
from cytoarchive.store.sql import Db
from cytoarchive.store.store import Store

MOST_EVENTS = 10**9  # in a limit of detection or quantification


def train(
    store: Store, change: Change, name: str, request: TrainingRequest, progress: Progress
) -> Edit:
    with store.reading() as db:
        definitions = load_definitions(db)
    spec, samples = request.resolve(store)
    _check_gate(store, definitions, name, None, [spec.labels, spec.parent])
    trainer = GateTrainer(store.folder, change.path, definitions, spec)
    gate, warnings = trainer.trained_gate(name, samples, progress), patient_warnings(samples)
    if trainer.learns_parent and not gate.model.learned_parent:
        warnings.append(
            f"every event is in {spec.parent}, so it cannot be learned, and {name} applies only "
            "to samples that have it; train without a parent to gate new samples"
        )
    return Edit(_with_next_version(store, definitions, gate), warnings=warnings)


def import_files(
    store: Store,
    change: Change,
    paths: Sequence[Path],
    request: ImportRequest,
    name: str | None,
) -> Edit:
    """Import labels files, gate files, and trained gates, which are JSON."""
    paths = [file for path in paths for file in (_files_in(path) if path.is_dir() else [path])]
    models = {
        path: name or request.prefix + path.stem for path in paths if path.suffix.lower() == ".json"
    }
    with store.reading() as db:
        before = load_definitions(db)
    importer = Importer(store, change, before, request)
    for path in paths:
        if path not in models:
            importer.import_file(path)
    definitions = importer.definitions
    for path, gate_name in models.items():
        with reading(path):
            gate = TrainedGate(gate_name, 1, Model.from_json(read_whole(path)), None)
            old = definitions.gates.get(spelled(gate_name, definitions.gates))
            if old and not request.may_replace:
                if old.training:
                    raise InputError(
                        f"the gate {old.name} was trained here; give another --name, or --replace"
                    )
                if old.model.to_json() != gate.model.to_json():
                    raise name_taken(old.name)
            definitions = _with_next_version(store, definitions, gate)

    if request.may_replace:
        with store.reading() as db:
            states = load_states(db)
        check_others_still_apply(before, definitions, states, *importer.names, *definitions.gates)

    def warn_of_unused(db: Db) -> list[str]:
        names = (spelled(gate_name, definitions.gates) for gate_name in models.values())
        return [
            f"{gate_name}: no sample has its markers, scale and parent yet"
            for gate_name in names
            if total_count(db, gate_name) is None
        ]

    return Edit(definitions, write=warn_of_unused, warnings=importer.warnings)


def index(store: Store, change: Change, names: Sequence[str]) -> Edit:
    """Give populations a FINE index, which is kept current from then on."""
    with store.reading() as db:
        before = load_definitions(db)
    known = [
        population
        for gate, kind in before.kinds.items()
        for population in population_names(gate, kind.classes)
    ]
    populations = {one_of("population of a gate", name, known) for name in names}
    for population in sorted(populations):
        if population.lower() not in before.indexed:
            change.log("index", field=population)
    return Edit(replace(before, indexed=before.indexed | set(map(str.lower, populations))))


def set_limits(store: Store, detection: int, quantification: int) -> None:
    if not 1 <= detection <= quantification <= MOST_EVENTS:
        raise InputError(
            "the limits are counts of events, and the limit of detection cannot be above the "
            "limit of quantification"
        )
    with store.writing() as change, change.commit() as db:
        change.set(db, "detection", int(detection))
        change.set(db, "quantification", int(quantification))


def _files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.is_file())


def _check_gate(
    store: Store,
    definitions: Definitions,
    name: str,
    classes: tuple[str, ...] | None,
    inputs: list[str | None],
) -> None:
    """Refuse a name that another column has, and a gate that would depend on itself."""
    with store.reading() as db:
        check_populations(db, definitions.kinds, name, GateKind("gate", classes))
    while inputs:
        made_by = definitions.gate_of.get((inputs.pop() or "").lower())
        if gate := definitions.gates.get(made_by or ""):
            if gate.name.lower() == name.lower():
                raise InputError(f"{name} cannot depend on its own calls")
            inputs += [gate.parent, gate.training.labels if gate.training else None]


def _with_next_version(store: Store, definitions: Definitions, gate: TrainedGate) -> Definitions:
    """Add the gate, as the next version of the one with its name if there is one."""
    _check_gate(store, definitions, gate.name, gate.model.classes, [gate.parent])
    name = spelled(gate.name, definitions.gates)
    with store.reading() as db:
        version = next_version(db, definitions, name)
    return definitions.with_gate(name, replace(gate, name=name, version=version))
