"""The paper's procedure: subsample, add noise, search (γ, C), pool support vectors, refit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cytoarchive.errors import InputError
from cytoarchive.methods.numerics.threads import parallel_map
from cytoarchive.methods.svm.machine import SupportVectorMachine
from cytoarchive.methods.svm.scores import confusion, steady_f1

EVENTS_A_SAMPLE = 10_000
SUBSET = 2_500  # events that are fitted at a time
SEARCH_EVENTS = 6_000  # fitted for each point of the grid
FOLDS = 3
TIE = 0.005  # of F1; among settings this close to the best, the smoothest is taken


@dataclass(frozen=True)
class LabelledEvents:
    """Labelled events drawn from one sample."""

    events: NDArray  # (n, d), in SDs
    classes: NDArray  # (n,), counting from 0
    weights: NDArray  # (n,): how many of the sample's events each stands for
    patient: str

    def take(self, rows: NDArray) -> "LabelledEvents":
        classes = self.classes[rows]
        totals = np.bincount(self.classes, self.weights)
        weights = totals[classes] / np.bincount(classes)[classes]
        return LabelledEvents(self.events[rows], classes, weights, self.patient)


@dataclass(frozen=True)
class SvmOptions:
    gammas: Sequence[float] | None = None  # None: by the number of channels
    costs: Sequence[float] = (1, 4, 32)
    noise: float = 0.1  # SDs
    most_events: int = 15_000  # in the final fit
    seed: int = 0

    def grid(self, channels: int) -> list[tuple[float, float]]:
        """Smoothest first. At six channels it holds the paper's γ = 0.5 and C = 4."""
        gammas = self.gammas or [reach / channels for reach in (0.1, 0.3, 1, 3)]
        return list(product(sorted(gammas), sorted(self.costs)))


def subsample(example: LabelledEvents, size: int, rng: Generator) -> LabelledEvents:
    """Each class by the root of its count, so that a rare one is learned but not over-called."""
    roots = np.sqrt(np.bincount(example.classes, example.weights))
    quotas = np.ceil(size * roots / roots.sum()).astype(int)
    rows = [rng.permutation(np.flatnonzero(example.classes == c))[:n] for c, n in enumerate(quotas)]
    return example.take(np.concatenate(rows))


def with_noise(example: LabelledEvents, noise: float, rng: Generator) -> LabelledEvents:
    noisy = example.events + rng.normal(0, noise, example.events.shape)
    return replace(example, events=noisy.round(4))  # which keeps a saved model short


def fit_pooled(
    examples: Sequence[LabelledEvents], gamma: float, cost: float
) -> SupportVectorMachine:
    """Fit on subsets, keep only their support vectors, and fit again on those."""
    from sklearn.svm import SVC

    events = np.vstack([example.events for example in examples])
    classes = np.concatenate([example.classes for example in examples])
    n_subsets = round(len(events) / SUBSET)

    def support_vectors(rows: NDArray) -> NDArray:
        if len(np.unique(classes[rows])) < 2:
            return rows[:0]
        return rows[SVC(C=cost, gamma=gamma).fit(events[rows], classes[rows]).support_]

    if n_subsets > 1:
        dealt = np.argsort(
            classes, kind="stable"
        )  # so that each subset has its share of each class
        pool = np.concatenate(
            parallel_map(support_vectors, (dealt[i::n_subsets] for i in range(n_subsets)))
        )
        events, classes = events[pool], classes[pool]
    return SupportVectorMachine.from_svc(SVC(C=cost, gamma=gamma).fit(events, classes))


def calibrate(
    examples: Sequence[LabelledEvents], search: SvmOptions, rng: Generator
) -> tuple[float, float, float | None]:
    """The (γ, C) that does best on patients who were left out, and its mean F1 on them."""
    grid = search.grid(examples[0].events.shape[1])
    n_classes = 1 + max(int(example.classes.max()) for example in examples)
    splits = []
    for fitted, held_out in _splits(examples, rng) if len(grid) > 1 else ():
        drawn = [with_noise(e, search.noise, rng) for e in _drawn(fitted, SEARCH_EVENTS, rng)]
        if len(np.unique(np.concatenate([example.classes for example in drawn]))) > 1:
            splits.append((drawn, _drawn(held_out, max(SEARCH_EVENTS, 2000 * len(held_out)), rng)))
    if not splits:
        return *grid[len(grid) // 2], None

    def score(point: tuple[float, float]) -> float:
        matrices = []
        for fitted, held_out in splits:
            machine = fit_pooled(fitted, *point)
            for e in held_out:
                matrix = confusion(e.classes, machine.call(e.events)[0], n_classes, e.weights)
                matrices.append(matrix / matrix.sum())
        # By sample, small populations count; pooled, so does the number of false calls in normals.
        return float(np.mean([*map(steady_f1, matrices)]) + steady_f1(np.sum(matrices, axis=0))) / 2

    scores = np.array(parallel_map(score, grid))
    chosen = int(np.argmax(scores >= scores.max() - TIE))
    return *grid[chosen], float(scores[chosen])


def train(
    examples: Sequence[LabelledEvents], search: SvmOptions
) -> tuple[SupportVectorMachine, float | None]:
    """The machine, and the F1 that its setting reached in calibration."""
    if len(np.unique(np.concatenate([example.classes for example in examples]))) < 2:
        raise InputError("the labels hold one class only; an SVM needs events of two")
    rng = np.random.default_rng(search.seed)
    gamma, cost, f1 = calibrate(examples, search, rng)
    noisy = [with_noise(e, search.noise, rng) for e in _drawn(examples, search.most_events, rng)]
    # C is a cost for each event, so with more events it falls to keep the calibrated smoothness.
    cost *= min(1, SEARCH_EVENTS / sum(len(example.classes) for example in noisy))
    return fit_pooled(noisy, gamma, cost), f1


def _drawn(examples: Sequence[LabelledEvents], total: int, rng: Generator) -> list[LabelledEvents]:
    return [subsample(e, min(EVENTS_A_SAMPLE, total // len(examples) + 1), rng) for e in examples]


def _splits(
    examples: Sequence[LabelledEvents], rng: Generator
) -> list[tuple[list[LabelledEvents], list[LabelledEvents]]]:
    """By patient. One patient alone can only be split by event."""
    patients = sorted({example.patient for example in examples})
    if len(patients) == 1:
        orders = [rng.permutation(len(example.classes)) for example in examples]
        halves = [
            (e.take(o[::2]), e.take(o[1::2]))
            for e, o in zip(examples, orders, strict=True)
            if len(o) > 1
        ]
        return [([first for first, _ in halves], [second for _, second in halves])]
    folds = [set(patients[i::FOLDS]) for i in range(min(FOLDS, len(patients)))]
    return [
        ([e for e in examples if e.patient not in fold], [e for e in examples if e.patient in fold])
        for fold in folds
    ]
