"""How well a gate would do on patients that it was not trained on. Nothing is stored."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from math import comb
from statistics import stdev
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError, one_of, reading
from cytoarchive.methods.cytometry.membership import UNKNOWN
from cytoarchive.methods.numerics.threads import parallel_map, serial_blas
from cytoarchive.methods.svm.model import Model
from cytoarchive.methods.svm.scores import confusion, scores_of, weighted_scores
from cytoarchive.populations.gates import TrainingRequest, patient_warnings
from cytoarchive.populations.training import GateTrainer, LabelledSample
from cytoarchive.preprocess.archived import ArchivedSample
from cytoarchive.progress import Progress
from cytoarchive.results import Figure, GateEvaluation
from cytoarchive.store.definitions import load_definitions
from cytoarchive.store.selection import Selection
from cytoarchive.store.sql import quoted, sql_list, types
from cytoarchive.store.store import Store

PLOTTED = 15_000  # events of each sample, and as many again of those that are called wrongly
MEASURES = ("sensitivity", "specificity", "precision", "f1")


@dataclass(frozen=True)
class Verdict:
    """A model's calls on all the labelled events of one sample."""

    sample: ArchivedSample
    classes: tuple[str, ...] | None
    matrix: NDArray  # true by called classes
    warning: str | None
    channels: tuple[str, ...]
    shown: NDArray  # some events, each followed by its true and its called class

    def rows(self, by_class: bool) -> list[dict[str, Any]]:
        who = {"sample_id": self.sample.sample_id, "patient_id": self.sample.patient}
        if self.classes and not by_class:
            return [who | asdict(weighted_scores(self.matrix)) | {"warning": self.warning}]
        true, called = (100 * self.matrix.sum(axis) / max(self.matrix.sum(), 1) for axis in (1, 0))
        return [
            who
            | ({"class": self.classes[c]} if self.classes else {})
            | asdict(scores_of(self.matrix, c))
            | {
                "true_pct": float(true[c]),
                "predicted_pct": float(called[c]),
                "warning": self.warning,
            }
            for c in (range(len(self.classes)) if self.classes else [1])
        ]


@dataclass(frozen=True)
class GateEvaluator:
    test: str | None  # the samples to test on; None: each patient in turn
    splits: int
    replicates: str
    by_class: bool
    plot: bool

    def run(self, store: Store, request: TrainingRequest, progress: Progress) -> GateEvaluation:
        course, samples = request.course(store)
        with store.reading() as db:
            trainer = GateTrainer(store.folder, store.folder.joinpath, load_definitions(db), course)
        groups, warnings = self._replicate_groups(store, samples), patient_warnings(samples)
        held_out, halves = self._held_out(store, samples, warnings), self._halves(samples)
        with serial_blas():
            lessons, results = trainer.lessons(samples, progress), []
            for n, keys in enumerate([*held_out, *halves]):
                progress("Training and testing", n, len(held_out) + len(halves))
                try:
                    results.append(_tested(trainer, lessons, keys))
                except InputError:
                    if n < len(held_out):  # a half of the patients may well lack a class
                        raise
            progress("Training and testing", 1, 1)
        verdicts = [verdict for result in results[: len(held_out)] for verdict in result]
        verdicts.sort(key=lambda verdict: verdict.sample.sample_id)
        figure = _disagreement_figure(verdicts, warnings) if self.plot else None
        rows = [row for verdict in verdicts for row in verdict.rows(self.by_class)]
        summary = _summary(verdicts, results[len(held_out) :])
        return GateEvaluation(rows, summary, _precision(verdicts, groups), warnings, figure)

    def _held_out(
        self, store: Store, samples: list[ArchivedSample], warnings: list[str]
    ) -> list[set[str]]:
        if self.test is None:
            patients = sorted({sample.patient for sample in samples})
            if len(patients) < 2:
                raise InputError("the labels are of one patient, so nobody can be held out")
            return [{s.key for s in samples if s.patient == patient} for patient in patients]
        tested = set(Selection(where=self.test).keys(store)) & {sample.key for sample in samples}
        if not 0 < len(tested) < len(samples):
            raise InputError("--test has to select some of the labelled samples, but not all")
        sides = [
            {s.patient for s in samples if (s.key in tested) == side} for side in (True, False)
        ]
        warnings += ["some patients are both trained and tested on"] if sides[0] & sides[1] else []
        return [tested]

    def _halves(self, samples: list[ArchivedSample]) -> list[set[str]]:
        """Distinct random halves of the patients, as in the paper."""
        patients, rng = sorted({sample.patient for sample in samples}), np.random.default_rng(0)
        size, wanted = len(patients) // 2, 0 if self.test or len(patients) < 3 else self.splits
        halves = set(combinations(patients, size)) if comb(len(patients), size) <= wanted else set()
        while len(halves) < min(wanted, comb(len(patients), size)):
            halves.add(tuple(sorted(rng.permutation(patients)[:size].tolist())))
        return [{s.key for s in samples if s.patient in half} for half in sorted(halves)]

    def _replicate_groups(self, store: Store, samples: list[ArchivedSample]) -> dict[str, Any]:
        with store.reading() as db:
            one_of("column", self.replicates, types(db, "cohort"))
            ids = sql_list([sample.sample_id for sample in samples])
            query = f"""SELECT sample_id, {quoted(self.replicates)}::VARCHAR
                FROM cohort WHERE sample_id IN {ids}"""
            return dict(db.execute(query).fetchall())


def _disagreement_figure(verdicts: list[Verdict], warnings: list[str]) -> Figure:
    from cytoarchive.plots import disagreement

    samples = [
        disagreement.CalledEvents(
            sample_id=verdict.sample.sample_id,
            f1=verdict.rows(by_class=False)[0]["f1"],
            channels=verdict.channels,
            events=verdict.shown[:, :-2],
            labelled=verdict.shown[:, -2],
            called=verdict.shown[:, -1],
            has_classes=bool(verdict.classes),
        )
        for verdict in verdicts
    ]
    warnings += disagreement.disagreement_warnings(samples)
    return disagreement.disagreement_figure(samples)


def _tested(
    trainer: GateTrainer, lessons: Sequence[LabelledSample], keys: set[str]
) -> list[Verdict]:
    model = trainer.train([one for one in lessons if one.sample.key not in keys], lessons)
    return parallel_map(
        lambda s: _verdict(trainer, model, s), [x.sample for x in lessons if x.sample.key in keys]
    )


def _verdict(trainer: GateTrainer, model: Model, sample: ArchivedSample) -> Verdict:
    with reading(f"sample {sample.sample_id}"):
        populations = trainer.populations(sample)
    tube, fair, rng = populations.tube, populations.subsample, np.random.default_rng(0)
    fitted = model.gate.fitted_to(
        tube.scaled(fair.linear[:, fair.within(model.parent)], model.channels)
    )
    own = trainer.truth(fair).classes
    classes = model.classes and tuple(dict.fromkeys(model.classes + (own or ())))
    position = np.array([classes.index(name) for name in own] if classes and own else [0, 1])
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
    return Verdict(
        sample, classes, matrix, fitted.warning(model.channels), model.channels, np.vstack(shown)
    )


def _summary(verdicts: list[Verdict], splits: list[list[Verdict]]) -> list[dict[str, Any]]:
    """Over the samples held out; and over the splits, each with its events pooled."""
    pooled = [_pooled(split) for split in splits]
    summary = []
    for measure in MEASURES:
        each = [value for v in verdicts if (value := v.rows(False)[0][measure]) is not None]
        over = [value for row in pooled if (value := row[measure]) is not None]
        low, high = np.percentile(over, [2.5, 97.5]).tolist() if over else (None, None)
        summary.append(
            {"measure": measure, "median": float(np.median(each)) if each else None}
            | {"lowest": min(each, default=None), "all_events": _pooled(verdicts)[measure]}
            | {"splits": len(over), "split_mean": float(np.mean(over)) if over else None}
            | {"split_low": low, "split_high": high}
        )
    return summary


def _pooled(verdicts: list[Verdict]) -> dict[str, Any]:
    if not verdicts[0].classes:
        return replace(verdicts[0], matrix=np.sum([v.matrix for v in verdicts], axis=0)).rows(
            False
        )[0]
    sizes, rows = (
        [verdict.matrix.sum() + 1e-9 for verdict in verdicts],
        [v.rows(False)[0] for v in verdicts],
    )
    return {m: float(np.average([row[m] for row in rows], weights=sizes)) for m in MEASURES}


def _precision(verdicts: list[Verdict], groups: dict[str, Any]) -> list[dict[str, Any]]:
    """The spread of the percentages among samples that are replicates of each other."""
    together: dict[tuple[str, str | None], list[dict[str, Any]]] = {}
    for verdict in verdicts:
        for row in verdict.rows(by_class=True) if groups[verdict.sample.sample_id] else ():
            together.setdefault((groups[row["sample_id"]], row.get("class")), []).append(row)
    return [
        {"replicates_of": group, **({"class": own} if own else {}), "n": len(rows)}
        | {
            f"{side}_{name}": float(statistic([row[f"{side}_pct"] for row in rows]))
            for side in ("true", "predicted")
            for name, statistic in (("mean", np.mean), ("sd", stdev), ("range", np.ptp))
        }
        for (group, own), rows in together.items()
        if len(rows) > 1
    ]
