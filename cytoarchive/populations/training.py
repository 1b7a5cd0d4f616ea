"""Gather labelled events from archived samples, and train a gate on them."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError, listed, reading
from cytoarchive.methods.cytometry.membership import UNKNOWN, Membership
from cytoarchive.methods.svm.gate import train_gate
from cytoarchive.methods.svm.model import Model
from cytoarchive.methods.svm.training import EVENTS_A_SAMPLE, LabelledEvents, SvmOptions, subsample
from cytoarchive.populations.apply import Drawn, Frame, Populations
from cytoarchive.preprocess.archived import ArchivedSample
from cytoarchive.preprocess.sample import preprocess
from cytoarchive.progress import Progress, tracked
from cytoarchive.store.definitions import Definitions, TrainingSpec

MOST_EVENTS = 400_000  # drawn from all the samples together


@dataclass(frozen=True)
class LabelledSample:
    """One sample's events, on the common scale."""

    sample: ArchivedSample
    transform: str
    channels: list[str]
    by_class: dict[str | bool, tuple[NDArray, int]]  # some of each class, and how many there are
    subsample: NDArray


@dataclass(frozen=True)
class GateTrainer:
    folder: Path
    locate: Callable[[str], Path]
    definitions: Definitions
    course: TrainingSpec

    def populations(self, sample: ArchivedSample) -> Populations:
        tube = preprocess(sample.scan(self.folder), sample.options, self.definitions.rules)
        populations = Populations(tube, self.definitions, self.locate)
        if self.course.parent and self.course.parent.lower() not in populations.subsample.masks:
            raise InputError(f"it has no population {self.course.parent}")
        if missing := [name for name in self.course.channels or () if not tube.has([name])]:
            raise InputError(f"it has no channel {listed(missing)}")
        return populations

    def truth(self, frame: Frame) -> Membership:
        """The labels, unknown outside the parent. One class can stand against the rest."""
        wanted = self.course.labels.lower()
        members = next((m for name, m in frame.columns.items() if name.lower() == wanted), None)
        if not isinstance(members, Membership):
            if wanted not in frame.masks:
                raise InputError(f"it has no labels {self.course.labels}")
            members = Membership(frame.masks[wanted].view(np.int8))
        codes = np.where(frame.within(self.course.parent), members.codes, UNKNOWN)
        return Membership(codes, members.classes)

    def lessons(
        self, samples: Sequence[ArchivedSample], progress: Progress
    ) -> list[LabelledSample]:
        size = max(500, min(EVENTS_A_SAMPLE, MOST_EVENTS // max(len(samples), 1)))
        in_order = sorted(samples, key=lambda sample: sample.key)
        return tracked("Reading labels", lambda s: self._lesson(s, size), in_order, progress)

    def train(
        self, lessons: Sequence[LabelledSample], tested: Sequence[LabelledSample] = ()
    ) -> Model:
        """On channels that the samples to be `tested` have too."""
        transforms = {lesson.transform for lesson in (*lessons, *tested)}
        if len(transforms) != 1:
            found = f"differ in transform ({listed(sorted(transforms))})" if lessons else "are gone"
            raise InputError(f"the samples with the labels {found}")
        channels = self.course.channels or _shared([*lessons, *tested])
        names = sorted(
            {name for one in lessons for name, (_, n) in one.by_class.items() if n}, key=str
        )
        if len(names) < 2:
            raise InputError(f"{self.course.labels} has one class only; an SVM needs events of two")
        examples, subsamples = [], []
        for lesson in lessons:
            at = [[c.lower() for c in lesson.channels].index(name.lower()) for name in channels]
            if example := _example(lesson, at, names):
                examples.append(example)
                subsamples.append(np.vstack([lesson.subsample[:, at], example.events[:1]]))
        search = SvmOptions(self.course.gammas, self.course.costs or SvmOptions.costs)
        classes = None if names == [False, True] else tuple(map(str, names))
        gate = train_gate(examples, subsamples, search)
        return Model(transforms.pop(), tuple(channels), classes, self.course.parent, gate)

    def _lesson(self, sample: ArchivedSample, size: int) -> LabelledSample:
        with reading(f"sample {sample.sample_id}"):
            populations = self.populations(sample)
            tube, fair = populations.tube, populations.subsample
            names: Sequence[str | bool] = self.truth(fair).classes or (False, True)
            drawn = Drawn(tube, map(str, range(len(names))), size)
            for frame in populations.frames():
                codes = self.truth(frame).codes
                drawn.offer(frame, {str(i): codes == i for i in range(len(names))})
        channels = list(self.course.channels or tube.markers)
        pairs = zip(names, drawn.reservoirs.values(), strict=True)
        by_class = {name: (tube.scaled(own.events, channels), own.count) for name, own in pairs}
        within = tube.scaled(fair.linear[:, fair.within(self.course.parent)], channels)
        return LabelledSample(sample, tube.transform, channels, by_class, within)


def digest(lessons: Sequence[LabelledSample]) -> str:
    """It changes when anything that a gate would learn from does."""
    state = hashlib.sha256()
    for lesson in lessons:
        state.update(repr((lesson.transform, lesson.channels)).encode())
        for name, (events, count) in lesson.by_class.items():
            state.update(repr((name, count)).encode() + events.tobytes())
    return state.hexdigest()[:32]


def _shared(lessons: Sequence[LabelledSample]) -> list[str]:
    """Markers and scatter only: width and time are scaled differently by each instrument."""
    everywhere = set.intersection(*({c.lower() for c in lesson.channels} for lesson in lessons))
    shared = [name for name in lessons[0].channels if name.lower() in everywhere]
    if not set(shared) - {"FSC", "SSC"} and any(len(one.channels) > len(shared) for one in lessons):
        raise InputError("the samples with the labels share no marker; select some with --where")
    return shared


def _example(
    lesson: LabelledSample, at: list[int], names: Sequence[str | bool]
) -> LabelledEvents | None:
    parts = []
    for name, (events, count) in lesson.by_class.items():
        events = events[:, at][np.isfinite(events[:, at]).all(axis=1)]
        if n := len(events):
            parts.append((events, np.full(n, names.index(name)), np.full(n, count / n)))
    if not parts:
        return None
    events, classes, weights = map(np.concatenate, zip(*parts, strict=True))
    whole = LabelledEvents(events, classes, weights, lesson.sample.patient)
    return subsample(whole, EVENTS_A_SAMPLE, np.random.default_rng(0))
