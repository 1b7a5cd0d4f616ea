"""A gate that works across patients and instruments.

A sample is aligned to the training samples, its events are classified, and it is checked for
differences that make the result doubtful.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.numerics.alignment import Alignment, ReferenceMixture
from cytoarchive.methods.numerics.threads import parallel_map
from cytoarchive.methods.svm.machine import SupportVectorMachine
from cytoarchive.methods.svm.training import LabelledEvents, SvmOptions, train

ALIGNMENT_EVENTS = 3_000  # taken evenly from a sample, to align and check it
REFERENCE_EVENTS = 12_000  # from all the training samples, to fit the reference mixture
LEAST_EVENTS = 100  # With fewer, a sample is neither aligned nor checked.
LARGEST_VALUE = 1e4  # SDs; values are clipped to it, so that their squares fit float32
QUANTILES = 0.5, 10, 90, 99.5  # the bottom, low end, high end and top of a channel

# A sample gets a warning if any of these holds for a channel.
MOST_MOVED = 1.5  # SDs; alignment has moved the channel farther than this
UNFAMILIAR_SDS, MOST_UNFAMILIAR = 4, 0.15  # this share of events is this far from all populations
WEAK_STAIN = 0.5  # the channel's top is lower than in training by this share of its usual range
# Alignment changes a class's size by this factor, and by this share of the events.
CHANGE_FACTOR, CHANGE_SHARE = 3, 0.02
MAINLY_MOVED = 0.7  # That last warning names the channels that moved this share of the most.


@dataclass(frozen=True)
class EventClassifier:
    """A trained SVM, with what is needed to align a new sample to its training samples."""

    unit: NDArray  # (d,): each channel's SD in the training samples
    reference: ReferenceMixture
    quantiles: NDArray  # (samples, QUANTILES, d): of each training sample's background
    machine: SupportVectorMachine
    calibration_f1: float | None

    def fitted_to(self, events: NDArray) -> "AlignedClassifier":
        """Align to one sample. `events` is a random subsample of it, on the common scale."""
        subsample = _alignment_events(events, self.unit)
        return AlignedClassifier(self, _alignment(self.reference, subsample), subsample)


@dataclass(frozen=True)
class AlignedClassifier:
    """A classifier that has been aligned to one sample."""

    gate: EventClassifier
    alignment: Alignment
    subsample: NDArray  # some of the sample's events, in SDs and not aligned

    def call(self, events: NDArray) -> tuple[NDArray, NDArray]:
        """Return each event's class and decision value; -1 and NaN if it is not finite."""
        finite = np.isfinite(events).all(axis=1)
        classes, values = np.full(len(events), -1, np.int16), np.full(len(events), np.nan, "f4")
        usable = _in_sds(events if finite.all() else events[finite], self.gate.unit)
        classes[finite], values[finite] = self.gate.machine.call(self.alignment(usable))
        return classes, values

    def warning(self, channels: Sequence[str]) -> str | None:
        """Say how the sample is unlike the training samples, and in which channels."""
        if len(self.subsample) < LEAST_EVENTS:
            return None
        gate, aligned = self.gate, self.alignment(self.subsample)
        ends = np.percentile(self.subsample, [10, 90], axis=0)
        moved = np.abs(self.alignment(ends) - ends).max(axis=0)
        deviations = gate.reference.deviations(_background(gate.machine, aligned))
        unfamiliar = (deviations > UNFAMILIAR_SDS).sum(axis=0) / len(aligned)
        bottoms, lows, highs, tops = gate.quantiles.transpose(1, 0, 2)
        low, high, top = np.percentile(aligned, [10, 90, 99.9], axis=0)
        no_overlap = (high < lows.min(axis=0)) | (low > highs.max(axis=0))
        mainly_moved = moved >= moved.max() * MAINLY_MOVED
        checks = {
            "far from the training samples in": (moved > MOST_MOVED) | no_overlap,
            "many events are unlike any in training, in": unfamiliar > MOST_UNFAMILIAR,
            "too little signal in": top < (tops - WEAK_STAIN * (tops - bottoms)).min(axis=0),
            "the result rests on the alignment of": mainly_moved & self._changes_calls(aligned),
        }
        names = np.array(channels)
        warnings = [f"{text} {', '.join(names[bad])}" for text, bad in checks.items() if bad.any()]
        if len(gate.quantiles) == 1:  # Nothing is known of how patients differ.
            warnings.append("the gate was trained on one sample only")
        return "; ".join(warnings) or None

    def _changes_calls(self, aligned: NDArray) -> bool:
        """Return whether alignment makes some class much larger or smaller."""
        svm = self.gate.machine
        shares = [
            np.bincount(svm.call(events)[0], minlength=svm.n_classes) / len(events)
            for events in (aligned, self.subsample)
        ]
        fewer, more = np.min(shares, axis=0), np.max(shares, axis=0)
        return bool(((more > CHANGE_FACTOR * fewer) & (more - fewer > CHANGE_SHARE)).any())


def train_gate(
    labelled: Sequence[LabelledEvents], subsamples: Sequence[NDArray], options: SvmOptions
) -> EventClassifier:
    """Align the samples to each other, and train an SVM on them.

    Each sample gives labelled events and a random subsample, both on the common scale.
    """
    rng = np.random.default_rng(options.seed)
    unit = _channel_sds(_pooled([e[np.isfinite(e).all(axis=1)] for e in subsamples], rng))
    samples = [_alignment_events(events, unit) for events in subsamples]
    # The first reference is blurred by the differences between samples, so it is fitted again.
    first = ReferenceMixture.fit(_pooled(samples, rng), rng)
    roughly_aligned = parallel_map(lambda events: _alignment(first, events)(events), samples)
    reference = ReferenceMixture.fit(_pooled(roughly_aligned, rng), rng)
    alignments = parallel_map(lambda events: _alignment(reference, events), samples)
    aligned = [
        replace(sample, events=align(_in_sds(sample.events, unit)))
        for sample, align in zip(labelled, alignments, strict=True)
    ]
    svm, f1 = train(aligned, options)
    quantiles = [
        np.percentile(_background(svm, align(events)), QUANTILES, axis=0)
        for events, align in zip(samples, alignments, strict=True)
    ]
    return EventClassifier(unit, reference, np.array(quantiles), machine=svm, calibration_f1=f1)


def _pooled(samples: Sequence[NDArray], rng: np.random.Generator) -> NDArray:
    size = REFERENCE_EVENTS // len(samples) + 1
    return np.vstack([rng.permutation(events)[:size] for events in samples])


def _channel_sds(events: NDArray) -> NDArray:
    """Return each channel's SD without its extreme values, or 1 if the channel is constant."""
    events = events.astype(float)
    sd = events.clip(*np.percentile(events, [0.1, 99.9], axis=0)).std(axis=0)
    return np.where(sd > 1e-6 * np.abs(np.median(events, axis=0)), sd, 1)


def _background(svm: SupportVectorMachine, aligned: NDArray) -> NDArray:
    """Return the events outside a two-class gate, or else all of them.

    Blasts differ between patients, so a sample is checked by its other events.
    """
    outside = aligned[svm.call(aligned)[0] == 0] if svm.n_classes == 2 else aligned
    return outside if len(outside) >= LEAST_EVENTS else aligned


def _in_sds(events: NDArray, unit: NDArray) -> NDArray:
    scaled = events / unit.astype(np.float32)
    return scaled.clip(-LARGEST_VALUE, LARGEST_VALUE).astype(np.float32, copy=False)


def _alignment_events(events: NDArray, unit: NDArray) -> NDArray:
    events = events[np.isfinite(events).all(axis=1)]
    rows = np.linspace(0, len(events) - 1, min(len(events), ALIGNMENT_EVENTS)).astype(int)
    return _in_sds(events[rows], unit)


def _alignment(reference: ReferenceMixture, events: NDArray) -> Alignment:
    if len(events) < LEAST_EVENTS:
        return Alignment(stretch=np.ones(events.shape[1]), shift=np.zeros(events.shape[1]))
    return reference.align(events)
