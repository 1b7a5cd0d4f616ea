"""A gate that holds across patients and instruments: align the sample, call it, and check it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.numerics.alignment import Alignment, ReferenceMixture
from cytoarchive.methods.numerics.threads import parallel_map
from cytoarchive.methods.svm.machine import SupportVectorMachine
from cytoarchive.methods.svm.training import LabelledEvents, SvmOptions, train

TYPICAL_EVENTS = 3_000  # taken evenly from a sample, to align and check it by
REFERENCE_EVENTS = 12_000
LEAST_EVENTS = 100  # with fewer, a sample is neither aligned nor checked
MOVED = 1.5  # SDs; a larger correction is too large to trust
STRANGE = 4, 0.15  # this many SDs from every known population, for this share of the events
QUANTILES = 0.5, 10, 90, 99.5
FAINT = 0.5  # of a channel's usual range; with its top lower by that much, a stain has failed
SWAYED = 3, 0.02  # alignment changes a class this many times over, and by this share of the events


@dataclass(frozen=True)
class EventClassifier:
    unit: NDArray  # (d,): each channel's SD in the training samples
    reference: ReferenceMixture
    quantiles: NDArray  # (samples, QUANTILES, d): of each training sample's background
    machine: SupportVectorMachine
    calibration_f1: float | None

    def fitted_to(self, events: NDArray) -> "AlignedClassifier":
        """`events` is a fair subsample of one sample, on the common scale."""
        typical = _typical(events, self.unit)
        return AlignedClassifier(self, _alignment(self.reference, typical), typical)


@dataclass(frozen=True)
class AlignedClassifier:
    gate: EventClassifier
    alignment: Alignment
    typical: NDArray

    def call(self, events: NDArray) -> tuple[NDArray, NDArray]:
        """Each event's class and decision value; -1 and NaN where a value is not finite."""
        finite = np.isfinite(events).all(axis=1)
        classes, values = np.full(len(events), -1, np.int16), np.full(len(events), np.nan, "f4")
        usable = _in_sds(events if finite.all() else events[finite], self.gate.unit)
        classes[finite], values[finite] = self.gate.machine.call(self.alignment(usable))
        return classes, values

    def warning(self, channels: Sequence[str]) -> str | None:
        """How the sample is unlike the training samples, with the channels responsible."""
        if len(self.typical) < LEAST_EVENTS:
            return None
        gate, aligned = self.gate, self.alignment(self.typical)
        calls, unaligned = (gate.machine.call(events)[0] for events in (aligned, self.typical))
        ends = np.percentile(self.typical, [10, 90], axis=0)
        moved = np.abs(self.alignment(ends) - ends).max(axis=0)
        background = _background(gate.machine, aligned)
        strange = (gate.reference.deviations(background) > STRANGE[0]).sum(axis=0) / len(aligned)
        counts = [
            np.bincount(c, minlength=gate.machine.n_classes) / len(c) for c in (calls, unaligned)
        ]
        fewer, more = np.min(counts, axis=0), np.max(counts, axis=0)
        swayed = ((more > SWAYED[0] * fewer) & (more - fewer > SWAYED[1])).any()
        bottom, low, high, top = gate.quantiles.transpose(1, 0, 2)
        own_low, own_high, own_top = np.percentile(aligned, [10, 90, 99.9], axis=0)
        apart = (own_high < low.min(axis=0)) | (own_low > high.max(axis=0))
        found = {
            "far from the training samples in": (moved > MOVED) | apart,
            "many events are unlike any in training, in": strange > STRANGE[1],
            "too little signal in": own_top < (top - FAINT * (top - bottom)).min(axis=0),
            "the result rests on the alignment of": swayed & (moved >= moved.max() * 0.7),
        }
        names = np.array(channels)
        doubts = [f"{how} {', '.join(names[at])}" for how, at in found.items() if at.any()]
        if len(gate.quantiles) == 1:  # so nothing is known of how patients differ
            doubts.append("the gate was trained on one sample only")
        return "; ".join(doubts) or None


def train_gate(
    examples: Sequence[LabelledEvents], subsamples: Sequence[NDArray], search: SvmOptions
) -> EventClassifier:
    """Each sample gives labelled events and a fair subsample, both on the common scale."""
    rng = np.random.default_rng(search.seed)

    def pooled(samples: Sequence[NDArray]) -> NDArray:
        each = REFERENCE_EVENTS // len(samples) + 1
        return np.vstack([rng.permutation(events)[:each] for events in samples])

    together = pooled([events[np.isfinite(events).all(axis=1)] for events in subsamples]).astype(
        float
    )
    sd = together.clip(*np.percentile(together, [0.1, 99.9], axis=0)).std(axis=0)
    unit = np.where(sd > 1e-6 * np.abs(np.median(together, axis=0)), sd, 1)
    typical = [_typical(events, unit) for events in subsamples]
    first = ReferenceMixture.fit(pooled(typical), rng)
    reference = ReferenceMixture.fit(
        pooled(parallel_map(lambda t: _alignment(first, t)(t), typical)), rng
    )
    alignments = parallel_map(lambda events: _alignment(reference, events), typical)
    pairs = zip(examples, alignments, strict=True)
    machine, f1 = train(
        [replace(e, events=align(_in_sds(e.events, unit))) for e, align in pairs], search
    )
    aligned = [align(events) for events, align in zip(typical, alignments, strict=True)]
    quantiles = [
        np.percentile(_background(machine, events), QUANTILES, axis=0) for events in aligned
    ]
    return EventClassifier(unit, reference, np.array(quantiles), machine, f1)


def _background(machine: SupportVectorMachine, aligned: NDArray) -> NDArray:
    """Blasts differ between patients, so a sample is judged by what is outside a two-class gate."""
    outside = aligned[machine.call(aligned)[0] == 0] if machine.n_classes == 2 else aligned
    return outside if len(outside) >= LEAST_EVENTS else aligned


def _in_sds(events: NDArray, unit: NDArray) -> NDArray:
    return (events / unit.astype(np.float32)).clip(-1e4, 1e4).astype(np.float32, copy=False)


def _typical(events: NDArray, unit: NDArray) -> NDArray:
    events = events[np.isfinite(events).all(axis=1)]
    taken = np.linspace(0, len(events) - 1, min(len(events), TYPICAL_EVENTS)).astype(int)
    return _in_sds(events[taken], unit)


def _alignment(reference: ReferenceMixture, typical: NDArray) -> Alignment:
    if len(typical) < LEAST_EVENTS:
        return Alignment(np.ones(typical.shape[1]), np.zeros(typical.shape[1]))
    return reference.align(typical)
