"""Train an SVM as the paper does: add noise, pool support vectors, and calibrate γ and C."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cytoarchive.errors import InputError
from cytoarchive.methods.numerics.threads import parallel_map
from cytoarchive.methods.svm.machine import SupportVectorMachine
from cytoarchive.methods.svm.scores import confusion, smoothed_f1

EVENTS_A_SAMPLE = 10_000  # the most that are drawn from one sample
SUBSET = 2_500  # events that are fitted at a time
SEARCH_EVENTS = 6_000  # that are fitted for each pair of γ and C
CALIBRATION_EVENTS = 2_000  # the least that are drawn from a held-out sample, if it has them
FOLDS = 3
TIE = 0.005  # of F1; among the settings this close to the best, the smoothest is taken
# The default values of γ are these over the number of channels. At six channels the last is 0.5,
# which the paper chose together with C = 4.
GAMMA_FACTORS = 0.1, 0.3, 1, 3
DECIMALS = 4  # Training events are rounded, which keeps a saved model short.


@dataclass(frozen=True)
class LabelledEvents:
    """Labelled events that were drawn from one sample."""

    events: NDArray  # (n, d), in SDs
    classes: NDArray  # (n,), numbered from 0
    weights: NDArray  # (n,): how many of the sample's events each one represents
    patient: str

    def take(self, rows: NDArray) -> "LabelledEvents":
        """Return some of the events, with weights that keep each class's total."""
        classes = self.classes[rows]
        totals = np.bincount(self.classes, self.weights)
        weights = totals[classes] / np.bincount(classes)[classes]
        return LabelledEvents(self.events[rows], classes, weights, self.patient)


Samples = Sequence[LabelledEvents]


@dataclass(frozen=True)
class SvmOptions:
    gammas: Sequence[float] | None = None  # None chooses them by the number of channels.
    costs: Sequence[float] = (1, 4, 32)
    noise: float = 0.1  # SDs
    most_events: int = 15_000  # in the final fit
    seed: int = 0

    def grid(self, n_channels: int) -> list[tuple[float, float]]:
        """Return each pair of γ and C to try, with the smoothest first."""
        gammas = self.gammas or [factor / n_channels for factor in GAMMA_FACTORS]
        return list(product(sorted(gammas), sorted(self.costs)))


def train(samples: Samples, options: SvmOptions) -> tuple[SupportVectorMachine, float | None]:
    """Return the trained SVM, and the F1 that its γ and C reached in calibration."""
    if not _has_two_classes(samples):
        raise InputError("the labels hold one class only; an SVM needs events of two")
    rng = np.random.default_rng(options.seed)
    gamma, cost, f1 = calibrate(samples, options, rng)
    drawn = _subsample_each(samples, options.most_events, rng)
    noisy = [with_noise(sample, options.noise, rng) for sample in drawn]
    # C is a cost for each event. With more events it must fall, to keep the calibrated smoothness.
    cost *= min(1, SEARCH_EVENTS / sum(len(sample.classes) for sample in noisy))
    return fit_pooled(noisy, gamma, cost), f1


def calibration_splits(samples: Samples, rng: Generator) -> list[tuple[Samples, Samples]]:
    """Return the training and the held-out samples of each fold, split by patient.

    If there is only one patient, each sample's events are split in half.
    """
    from sklearn.model_selection import GroupKFold

    patients = np.unique([sample.patient for sample in samples])
    if len(patients) == 1:
        training, held_out = [], []
        for sample in samples:
            if len(order := rng.permutation(len(sample.classes))) > 1:
                training.append(sample.take(order[::2]))
                held_out.append(sample.take(order[1::2]))
        return [(training, held_out)]
    splitter = GroupKFold(min(FOLDS, len(patients)))
    folds = sorted(patients[test].tolist() for _, test in splitter.split(patients, groups=patients))
    return [
        ([s for s in samples if s.patient not in fold], [s for s in samples if s.patient in fold])
        for fold in folds
    ]


def subsample(sample: LabelledEvents, size: int, rng: Generator) -> LabelledEvents:
    """Draw about `size` events, from each class in proportion to the square root of its count.

    A rare class then has enough events to be learned, but not so many that it is called too often.
    """
    roots = np.sqrt(np.bincount(sample.classes, sample.weights))
    quotas = np.ceil(size * roots / roots.sum()).astype(int)
    rows = [rng.permutation(np.flatnonzero(sample.classes == c))[:n] for c, n in enumerate(quotas)]
    return sample.take(np.concatenate(rows))


def with_noise(sample: LabelledEvents, noise: float, rng: Generator) -> LabelledEvents:
    """Add normal noise with an SD of `noise`, so that small shifts do not change the calls."""
    noisy = sample.events + rng.normal(0, noise, sample.events.shape)
    return replace(sample, events=noisy.round(DECIMALS))


def fit_pooled(samples: Samples, gamma: float, cost: float) -> SupportVectorMachine:
    """Fit on subsets, keep only their support vectors, and fit again on those."""
    from sklearn.svm import SVC

    events = np.vstack([sample.events for sample in samples])
    classes = np.concatenate([sample.classes for sample in samples])
    n_subsets = round(len(events) / SUBSET)

    def support_vectors(rows: NDArray) -> NDArray:
        if len(np.unique(classes[rows])) < 2:
            return rows[:0]
        return rows[SVC(C=cost, gamma=gamma).fit(events[rows], classes[rows]).support_]

    if n_subsets > 1:
        by_class = np.argsort(classes, kind="stable")  # Each subset gets its share of each class.
        subsets = [by_class[i::n_subsets] for i in range(n_subsets)]
        pool = np.concatenate(parallel_map(support_vectors, subsets))
        events, classes = events[pool], classes[pool]
    return SupportVectorMachine.from_svc(SVC(C=cost, gamma=gamma).fit(events, classes))


def calibrate(
    samples: Samples, options: SvmOptions, rng: Generator
) -> tuple[float, float, float | None]:
    """Return the γ and C that do best on held-out patients, and their F1 on those patients.

    If there is nothing to compare, return the middle of the grid, and None for the F1.
    """
    grid = options.grid(samples[0].events.shape[1])
    n_classes = 1 + max(int(sample.classes.max()) for sample in samples)
    splits = []
    for training, held_out in calibration_splits(samples, rng) if len(grid) > 1 else ():
        drawn = _subsample_each(training, SEARCH_EVENTS, rng)
        noisy = [with_noise(sample, options.noise, rng) for sample in drawn]
        if _has_two_classes(noisy):
            n_events = max(SEARCH_EVENTS, CALIBRATION_EVENTS * len(held_out))
            splits.append((noisy, _subsample_each(held_out, n_events, rng)))
    if not splits:
        return *grid[len(grid) // 2], None

    def score(setting: tuple[float, float]) -> float:
        matrices = []
        for training, held_out in splits:
            svm = fit_pooled(training, *setting)
            for sample in held_out:
                called, _ = svm.call(sample.events)
                matrix = confusion(sample.classes, called, n_classes, sample.weights)
                matrices.append(matrix / matrix.sum())
        # The mean over samples rewards finding small populations. The pooled score is lowered by
        # each false call in a normal sample.
        by_sample = np.mean([smoothed_f1(matrix) for matrix in matrices])
        return float(by_sample + smoothed_f1(np.sum(matrices, axis=0))) / 2

    scores = np.array(parallel_map(score, grid))
    chosen = int(np.argmax(scores >= scores.max() - TIE))
    return *grid[chosen], float(scores[chosen])


def _subsample_each(samples: Samples, total: int, rng: Generator) -> list[LabelledEvents]:
    size = min(EVENTS_A_SAMPLE, total // len(samples) + 1)
    return [subsample(sample, size, rng) for sample in samples]


def _has_two_classes(samples: Samples) -> bool:
    return len(np.unique(np.concatenate([sample.classes for sample in samples]))) > 1
