"""Measure how well a gate does on patients that it was not trained on. Nothing is stored."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass
from itertools import combinations
from math import comb
from statistics import stdev
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError, reading
from cytoarchive.methods.cytometry.membership import UNKNOWN
from cytoarchive.methods.numerics.threads import parallel_map, serial_blas
from cytoarchive.methods.svm.model import Model
from cytoarchive.methods.svm.scores import confusion, scores_of, weighted_scores
from cytoarchive.populations.training import (
    GateTrainer,
    LabelledSample,
    TrainingRequest,
    patient_warnings,
)
from cytoarchive.preprocess.archived import ArchivedSample
from cytoarchive.progress import Progress
from cytoarchive.result_rows import GateScoreRow, GateSummaryRow, ReplicateRow
from cytoarchive.results import Figure, GateEvaluation
from cytoarchive.store.cohort import sample_values
from cytoarchive.store.definitions import load_definitions
from cytoarchive.store.selection import Selection
from cytoarchive.store.store import Store

PLOTTED = 15_000  # events of each sample, and as many again of those that are called wrongly
MEASURES = ("sensitivity", "specificity", "precision", "f1")
INTERVAL = 2.5, 97.5  # percentiles of a measure over the random splits
LEAST_PATIENTS_TO_SPLIT = 3  # With two, a split would only repeat holding out each patient.


@dataclass(frozen=True)
class HeldOutSample:
    """A gate's calls on all the labelled events of one held-out sample."""

    sample: ArchivedSample
    classes: tuple[str, ...] | None  # None for a gate that only says in or out
    matrix: NDArray  # the counts of true by called classes
    warning: str | None
    channels: tuple[str, ...]
    shown: NDArray  # some events to plot, each followed by its true and its called class

    def scores(self) -> dict[str, float | None]:
        """Return each of MEASURES. Several classes are averaged by their sizes."""
        return asdict(weighted_scores(self.matrix) if self.classes else scores_of(self.matrix, 1))

    def rows(self, by_class: bool) -> list[dict[str, Any]]:
        """Return the sample's row of the result, or a row for each class."""
        ids = {"sample_id": self.sample.sample_id, "patient_id": self.sample.patient}
        if not self.classes:
            return [ids | self._class_row(1)]
        if not by_class:
            return [ids | self.scores() | {"warning": self.warning}]
        return [ids | {"class": name} | self._class_row(n) for n, name in enumerate(self.classes)]

    def _class_row(self, number: int) -> dict[str, Any]:
        total = max(self.matrix.sum(), 1)
        return asdict(scores_of(self.matrix, number)) | {
            "true_pct": float(100 * self.matrix[number].sum() / total),
            "predicted_pct": float(100 * self.matrix[:, number].sum() / total),
            "warning": self.warning,
        }


@dataclass(frozen=True)
class GateEvaluator:
    test: str | None  # a condition that selects the test samples; None tests each patient in turn
    splits: int  # how many random halves of the patients are also tested
    replicates: str  # the column of `cohort` in which replicates have the same value
    by_class: bool
    plot: bool

    def run(self, store: Store, request: TrainingRequest, progress: Progress) -> GateEvaluation:
        spec, samples = request.resolve(store)
        with store.reading() as db:
            trainer = GateTrainer(store.folder, store.folder.joinpath, load_definitions(db), spec)
            groups = sample_values(db, self.replicates, [sample.sample_id for sample in samples])
        warnings = patient_warnings(samples)
        held_out, halves = self._held_out(store, samples, warnings), self._random_halves(samples)
        with serial_blas():
            labelled_samples, results = trainer.read_samples(samples, progress), []
            for n, keys in enumerate([*held_out, *halves]):
                progress("Training and testing", n, len(held_out) + len(halves))
                try:
                    results.append(_train_and_test(trainer, labelled_samples, keys))
                except InputError:
                    if n < len(held_out):  # A random half may lack a class, and is then skipped.
                        raise
            progress("Training and testing", 1, 1)
        tested = [sample for result in results[: len(held_out)] for sample in result]
        tested.sort(key=lambda result: result.sample.sample_id)
        figure = _disagreement_figure(tested, warnings) if self.plot else None
        rows = [row for sample in tested for row in sample.rows(self.by_class)]
        summary = _summary(tested, results[len(held_out) :])
        return GateEvaluation(
            samples=cast(list[GateScoreRow], rows),
            summary=summary,
            replicates=cast(list[ReplicateRow], _replicate_precision(tested, groups)),
            warnings=warnings,
            figure=figure,
        )

    def _held_out(
        self, store: Store, samples: list[ArchivedSample], warnings: list[str]
    ) -> list[set[str]]:
        """Return the keys of the samples that each round of training holds out."""
        if self.test is None:
            patients = sorted({sample.patient for sample in samples})
            if len(patients) < 2:
                raise InputError(
                    "all the labelled samples are from one patient, so no patient can be held out; "
                    "import the labels of another patient"
                )
            return [{s.key for s in samples if s.patient == patient} for patient in patients]
        tested = set(Selection(where=self.test).keys(store)) & {sample.key for sample in samples}
        if not 0 < len(tested) < len(samples):
            raise InputError("--test has to select some of the labelled samples, but not all")
        test_patients = {sample.patient for sample in samples if sample.key in tested}
        if any(sample.patient in test_patients for sample in samples if sample.key not in tested):
            warnings.append("some patients are both trained and tested on")
        return [tested]

    def _random_halves(self, samples: list[ArchivedSample]) -> list[set[str]]:
        """Return the keys of distinct random halves of the patients, as in Toedling et al."""
        patients, rng = sorted({sample.patient for sample in samples}), np.random.default_rng(0)
        if self.test or len(patients) < LEAST_PATIENTS_TO_SPLIT:
            return []
        size = len(patients) // 2
        if comb(len(patients), size) <= self.splits:
            halves = set(combinations(patients, size))
        else:
            halves = set()
            while len(halves) < self.splits:
                halves.add(tuple(sorted(rng.permutation(patients)[:size].tolist())))
        return [{s.key for s in samples if s.patient in half} for half in sorted(halves)]


def _train_and_test(
    trainer: GateTrainer, labelled_samples: Sequence[LabelledSample], keys: set[str]
) -> list[HeldOutSample]:
    model = trainer.train(
        [one for one in labelled_samples if one.sample.key not in keys], labelled_samples
    )
    return parallel_map(
        lambda s: _test_sample(trainer, model, s),
        [x.sample for x in labelled_samples if x.sample.key in keys],
    )


def _test_sample(trainer: GateTrainer, model: Model, sample: ArchivedSample) -> HeldOutSample:
    with reading(f"sample {sample.sample_id}"):
        populations = trainer.populations(sample)
    tube, subsample, rng = populations.sample, populations.subsample, np.random.default_rng(0)
    fitted = model.gate.fitted_to(
        tube.scaled(subsample.linear[:, subsample.within(model.parent)], model.channels)
    )
    labelled = trainer.truth(subsample).classes
    classes = model.classes and tuple(dict.fromkeys(model.classes + (labelled or ())))
    position = np.array(
        [classes.index(name) for name in labelled] if classes and labelled else [0, 1]
    )
    matrix, shown = np.zeros((len(classes or position),) * 2, int), []
    for frame in populations.frames():
        codes = trainer.truth(frame).codes
        events = tube.scaled(frame.linear[:, codes != UNKNOWN], model.channels)
        true, called = position[codes[codes != UNKNOWN]], fitted.call(events)[0]
        table = np.column_stack([events, true, called])[called != UNKNOWN]
        true, called = table[:, -2:].T.astype(int)
        matrix += confusion(true, called, len(matrix))
        inside = (true == 1) & (not classes)
        for layer in ((true == called) & ~inside, (true == called) & inside, true != called):
            rows = table[layer]
            shown.append(rng.permutation(rows)[: PLOTTED * len(frame.event) // sample.n_events + 1])
    return HeldOutSample(
        sample, classes, matrix, fitted.warning(model.channels), model.channels, np.vstack(shown)
    )


def _disagreement_figure(tested: list[HeldOutSample], warnings: list[str]) -> Figure:
    from cytoarchive.plots import disagreement

    samples = [
        disagreement.CalledEvents(
            sample_id=result.sample.sample_id,
            f1=result.scores()["f1"],
            channels=result.channels,
            events=result.shown[:, :-2],
            labelled=result.shown[:, -2],
            called=result.shown[:, -1],
            has_classes=bool(result.classes),
        )
        for result in tested
    ]
    warnings += disagreement.disagreement_warnings(samples)
    return disagreement.disagreement_figure(samples)


def _summary(
    tested: list[HeldOutSample], splits: list[list[HeldOutSample]]
) -> list[GateSummaryRow]:
    """Summarise each measure over the held-out samples, and over the random splits."""
    by_sample, by_split = [sample.scores() for sample in tested], [*map(_pooled_scores, splits)]
    summary: list[GateSummaryRow] = []
    for measure in MEASURES:
        of_samples = [value for scores in by_sample if (value := scores[measure]) is not None]
        of_splits = [value for scores in by_split if (value := scores[measure]) is not None]
        low, high = np.percentile(of_splits, INTERVAL).tolist() if of_splits else (None, None)
        summary.append(
            {
                "measure": measure,
                "median": float(np.median(of_samples)) if of_samples else None,
                "lowest": min(of_samples, default=None),
                "all_events": _pooled_scores(tested)[measure],
                "splits": len(of_splits),
                "split_mean": float(np.mean(of_splits)) if of_splits else None,
                "split_low": low,
                "split_high": high,
            }
        )
    return summary


def _pooled_scores(tested: list[HeldOutSample]) -> dict[str, float | None]:
    """Return each measure over the events of all the samples together."""
    if not tested[0].classes:
        return asdict(scores_of(np.sum([sample.matrix for sample in tested], axis=0), 1))
    # The samples may have different classes, so their matrices cannot be added.
    sizes = [sample.matrix.sum() + 1e-9 for sample in tested]
    scores = [astuple(weighted_scores(sample.matrix)) for sample in tested]
    return dict(zip(MEASURES, np.average(scores, axis=0, weights=sizes).tolist(), strict=True))


def _replicate_precision(
    tested: list[HeldOutSample], groups: dict[str, str | None]
) -> list[dict[str, Any]]:
    """Return the mean, SD and range of the percentages in each group of replicates."""
    replicates: dict[tuple[str, str | None], list[dict[str, Any]]] = {}
    for sample in tested:
        if group := groups[sample.sample.sample_id]:
            for row in sample.rows(by_class=True):
                replicates.setdefault((group, row.get("class")), []).append(row)
    return [
        {"replicates_of": group, **({"class": class_name} if class_name else {}), "n": len(rows)}
        | {
            f"{side}_{name}": float(statistic([row[f"{side}_pct"] for row in rows]))
            for side in ("true", "predicted")
            for name, statistic in (("mean", np.mean), ("sd", stdev), ("range", np.ptp))
        }
        for (group, class_name), rows in replicates.items()
        if len(rows) > 1
    ]
