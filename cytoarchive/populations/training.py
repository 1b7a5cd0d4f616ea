"""Read labelled events from archived samples, and train a gate on them."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError, listed, reading, unknown
from cytoarchive.methods.cytometry.markers import canonical
from cytoarchive.methods.cytometry.membership import UNKNOWN, Membership
from cytoarchive.methods.svm.gate import train_gate
from cytoarchive.methods.svm.model import Model
from cytoarchive.methods.svm.training import EVENTS_A_SAMPLE, LabelledEvents, SvmOptions, subsample
from cytoarchive.populations.apply import Drawn, Frame, Populations, SampleGates
from cytoarchive.populations.dependencies import is_made_for_new_samples
from cytoarchive.preprocess.archived import ArchivedSample, load_archived
from cytoarchive.preprocess.sample import preprocess
from cytoarchive.progress import Progress, tracked
from cytoarchive.results import DEFAULT_PATIENTS
from cytoarchive.store.definitions import Definitions, TrainedGate, TrainingSpec
from cytoarchive.store.populations import counted_gates, existing_population, keys_having
from cytoarchive.store.selection import Selection
from cytoarchive.store.store import Store

MOST_EVENTS = 400_000  # of each class, drawn from all the samples together
LEAST_EVENTS_A_SAMPLE = 500  # of each class, however many samples there are


@dataclass(frozen=True)
class TrainingRequest:
    """What the user asks a gate to learn."""

    labels: str
    where: str | None
    parent: str | None
    channels: Sequence[str]
    gammas: Sequence[float]
    costs: Sequence[float]

    def resolve(self, store: Store) -> tuple[TrainingSpec, list[ArchivedSample]]:
        """Check the request, and find the selected samples that have the labels."""
        if not all(math.isfinite(value) and value > 0 for value in (*self.gammas, *self.costs)):
            raise InputError("gamma and cost must be positive numbers")
        selected = set(Selection(where=self.where).keys(store))
        with store.reading() as db:
            if not (labelled := keys_having(db, self.labels)):
                raise unknown("labels", self.labels, counted_gates(db))
            if not (samples := load_archived(db, selected & labelled)):
                raise InputError(f"no selected sample has the labels {self.labels}")
            parent = self.parent and existing_population(db, self.parent)
        spec = TrainingSpec(
            labels=self.labels,
            parent=parent,
            channels=tuple(dict.fromkeys(map(canonical, self.channels))) or None,
            gammas=tuple(self.gammas) or None,
            costs=tuple(self.costs) or None,
            keys=tuple(sorted(sample.key for sample in samples)),
        )
        return spec, samples


@dataclass(frozen=True)
class LabelledSample:
    """One sample's events, on the common scale."""

    sample: ArchivedSample
    scale: str
    channels: list[str]
    by_class: dict[str | bool, tuple[NDArray, int]]  # some events of each class, and its count
    subsample: NDArray  # of the events within the parent, whatever their class


@dataclass(frozen=True)
class GateTrainer:
    folder: Path
    locate: Callable[[str], Path]  # finds a labels file, which may not be committed yet
    definitions: Definitions
    spec: TrainingSpec

    @property
    def learns_parent(self) -> bool:
        """A new sample would lack the parent, so the gate has to find that too."""
        parent = self.spec.parent
        return parent is not None and not is_made_for_new_samples(self.definitions, parent)

    def trained_gate(
        self,
        name: str,
        samples: Sequence[ArchivedSample],
        progress: Progress,
        previous: TrainedGate | None = None,
    ) -> TrainedGate:
        """Train a gate. The `previous` one is returned if it has learned from the same events."""
        labelled, parent_labelled = self.read_samples(samples, progress), []
        # The parent is learned from all events, so it stands for its own parents as well.
        parent_spec = replace(self.spec, labels=self.spec.parent or "", parent=None, channels=None)
        parent_trainer = replace(self, spec=parent_spec)
        if self.learns_parent:
            parent_labelled = parent_trainer.read_samples(samples, progress)
        inputs = training_digest(labelled + parent_labelled)
        if previous and previous.inputs == inputs:
            return previous
        model = self.train(labelled)
        if len(_present_classes(parent_labelled)) > 1:
            model = replace(model, learned_parent=parent_trainer.train(parent_labelled))
        version = previous.version + 1 if previous else 1
        return TrainedGate(name, version, model, self.spec, inputs)

    def populations(self, archived: ArchivedSample) -> Populations:
        """Fit the labels and the parent to a sample."""
        sample = preprocess(archived.scan(self.folder), archived.options, self.definitions.rules)
        names = filter(None, (self.spec.labels, self.spec.parent))
        wanted = [self.definitions.gate_of.get(name.lower(), name) for name in names]
        populations = Populations(SampleGates(sample, self.definitions), self.locate, wanted)
        if self.spec.parent and self.spec.parent.lower() not in populations.subsample.masks:
            raise InputError(f"it has no population {self.spec.parent}")
        if missing := [name for name in self.spec.channels or () if not sample.has([name])]:
            raise InputError(f"it has no channel {listed(missing)}")
        return populations

    def truth(self, frame: Frame) -> Membership:
        """Return the labels, unknown outside the parent. One class can stand against the rest."""
        members = frame.members(self.spec.labels)
        if members is None:
            if (mask := frame.masks.get(self.spec.labels.lower())) is None:
                raise InputError(f"it has no labels {self.spec.labels}")
            members = Membership(mask.view(np.int8))
        codes = np.where(frame.within(self.spec.parent), members.codes, UNKNOWN)
        return Membership(codes, members.classes)

    def read_samples(
        self, samples: Sequence[ArchivedSample], progress: Progress
    ) -> list[LabelledSample]:
        size = max(LEAST_EVENTS_A_SAMPLE, min(EVENTS_A_SAMPLE, MOST_EVENTS // max(len(samples), 1)))
        in_order = sorted(samples, key=lambda sample: sample.key)
        return tracked("Reading labels", lambda s: self._read(s, size), in_order, progress)

    def train(
        self, samples: Sequence[LabelledSample], tested: Sequence[LabelledSample] = ()
    ) -> Model:
        """Train on channels that the samples to be `tested` have too."""
        if not samples:
            raise InputError("the samples with the labels are gone")
        scales = {sample.scale for sample in (*samples, *tested)}
        if len(scales) > 1:
            raise InputError(
                f"the samples with the labels are on different scales ({listed(sorted(scales))})"
            )
        channels = self.spec.channels or _shared_channels([*samples, *tested])
        if len(names := _present_classes(samples)) < 2:
            raise InputError(f"{self.spec.labels} has one class only; an SVM needs events of two")
        labelled, subsamples = [], []
        for sample in samples:
            lower = [name.lower() for name in sample.channels]
            positions = [lower.index(name.lower()) for name in channels]
            if events := _labelled_events(sample, positions, names):
                labelled.append(events)
                subsamples.append(np.vstack([sample.subsample[:, positions], events.events[:1]]))
        options = SvmOptions(self.spec.gammas, self.spec.costs or SvmOptions.costs)
        classes = None if names == [False, True] else tuple(map(str, names))
        gate = train_gate(labelled, subsamples, options)
        return Model(scales.pop(), tuple(channels), classes, self.spec.parent, gate)

    def _read(self, archived: ArchivedSample, size: int) -> LabelledSample:
        with reading(f"sample {archived.sample_id}"):
            populations = self.populations(archived)
            sample, some = populations.sample, populations.subsample
            names: Sequence[str | bool] = self.truth(some).classes or (False, True)
            drawn = Drawn(sample, map(str, range(len(names))), size)
            for frame in populations.frames():
                codes = self.truth(frame).codes
                drawn.offer(frame, {str(code): codes == code for code in range(len(names))})
        channels = list(self.spec.channels or sample.markers)
        by_class = {
            name: (sample.scaled(reservoir.events, channels), reservoir.count)
            for name, reservoir in zip(names, drawn.reservoirs.values(), strict=True)
        }
        within_parent = sample.scaled(some.linear[:, some.within(self.spec.parent)], channels)
        return LabelledSample(archived, sample.scale, channels, by_class, within_parent)


def training_digest(samples: Sequence[LabelledSample]) -> str:
    """Return a digest that changes when anything that a gate would learn from does."""
    digest = hashlib.sha256()
    for sample in samples:
        digest.update(repr((sample.scale, sample.channels)).encode())
        for name, (events, count) in sample.by_class.items():
            digest.update(repr((name, count)).encode() + events.tobytes())
    return digest.hexdigest()[:32]


def patient_warnings(samples: Sequence[ArchivedSample]) -> list[str]:
    if len({sample.patient for sample in samples}) == 1:
        return ["the labels are of one patient, so the gate may miss another patient's cells"]
    if any(sample.patient_id is None for sample in samples):
        return [DEFAULT_PATIENTS]
    return []


def _present_classes(samples: Sequence[LabelledSample]) -> list[str | bool]:
    present = {name for s in samples for name, (_, count) in s.by_class.items() if count}
    return sorted(present, key=str)


def _shared_channels(samples: Sequence[LabelledSample]) -> list[str]:
    """Return the markers and scatter that all have. Width and time differ between instruments."""
    in_all = set.intersection(*({name.lower() for name in s.channels} for s in samples))
    shared = [name for name in samples[0].channels if name.lower() in in_all]
    if set(shared) <= {"FSC", "SSC"} and any(len(s.channels) > len(shared) for s in samples):
        raise InputError("the samples with the labels share no marker; select some with --where")
    return shared


def _labelled_events(
    sample: LabelledSample, channels: list[int], names: Sequence[str | bool]
) -> LabelledEvents | None:
    """Return the finite events, each weighted by the number of events that it stands for."""
    parts = []
    for name, (events, count) in sample.by_class.items():
        events = events[:, channels][np.isfinite(events[:, channels]).all(axis=1)]
        if n := len(events):
            parts.append((events, np.full(n, names.index(name)), np.full(n, count / n)))
    if not parts:
        return None
    events, classes, weights = map(np.concatenate, zip(*parts, strict=True))
    whole = LabelledEvents(events, classes, weights, sample.sample.patient)
    return subsample(whole, EVENTS_A_SAMPLE, np.random.default_rng(0))
