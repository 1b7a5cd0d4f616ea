"""Hold out each patient in turn, and see whether a search finds the case's own label."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from cytoarchive.errors import InputError, one_of
from cytoarchive.index.batches import batch_of
from cytoarchive.methods.fine import scores
from cytoarchive.methods.numerics.threads import serial_blas
from cytoarchive.progress import Progress, tracked
from cytoarchive.results import DEFAULT_PATIENTS, Evaluation, HeldOut
from cytoarchive.search.comparison import Comparison
from cytoarchive.search.library import Coded, Library, library_of, retried
from cytoarchive.search.nearest import Options
from cytoarchive.search.probe import probe_sample
from cytoarchive.search.ranking import Ranking
from cytoarchive.search.verdict import Jury
from cytoarchive.store.query import columns, rows
from cytoarchive.store.sql import column, quoted
from cytoarchive.store.store import Store

MOST_CASES = 2000  # the first by key, which is a random choice
RANKED_EXACTLY = 25  # of each search; the rest are in the order of their estimates


@retried
def evaluate(store: Store, label: str, options: Options, progress: Progress) -> Evaluation:
    library = library_of(store, options.population)
    label, labels = labels_of(store, library, label)
    eligible = library.meeting(store, options.where) & (labels.codes >= 0)
    tubes: dict[tuple[int, int], list[int]] = {}  # a case's tubes, where they have one label
    for row in sorted(np.flatnonzero(eligible).tolist(), key=library.keys.__getitem__):
        tubes.setdefault((library.cases.codes[row], labels.codes[row]), []).append(row)
    if len({own for _, own in tubes}) < 2:
        raise InputError(f"{label} needs two or more values among the indexed samples")
    trial = Trial(library, Jury(library, labels, eligible, options.exact))
    with serial_blas():
        tried = tracked("Searching", trial.held_out, [*tubes.values()][:MOST_CASES], progress)
    cases = sorted(filter(None, tried), key=lambda case: case.case_id)
    if not cases:
        raise InputError("no case has another patient's to be compared with")
    with store.reading() as db:
        unknown = column(db, "SELECT count(*) FROM stored.cases WHERE patient_id IS NULL")[0]
    alone = sorted({case.label for case in cases if case.average_precision is None})
    notes = {
        DEFAULT_PATIENTS: unknown,
        f"{MOST_CASES:,} of the {len(tubes):,} cases were tried": len(tubes) > MOST_CASES,
        f"{tried.count(None):,} cases could be compared with no other patient": None in tried,
        f"{len(alone):,} labels belong to one patient only, and cannot be found": alone,
    }
    return _summary(label, cases, [note for note, applies in notes.items() if applies])


def labels_of(store: Store, library: Library, name: str) -> tuple[str, Coded]:
    """A column of `cohort` for each row. Diagnoses are as they vote, and dates go by month."""
    kinds = columns(store, "cohort")
    if (name := one_of("column", name, kinds)) == "diagnosis":
        return name, library.diagnoses
    value = batch_of(name, kinds[name])
    query = f"SELECT sample_id, {value} FROM cohort WHERE {quoted(name)} IS NOT NULL"
    with rows(store, query) as (_, found):
        values = {sample_id: own for sample_id, own in found}  # noqa: C416 - rows are not pairs
    return name, Coded.of([values.get(sample_id) for sample_id in library.sample_ids])


@dataclass(frozen=True)
class Trial:
    library: Library
    jury: Jury

    def held_out(self, rows: list[int]) -> HeldOut | None:
        library, labels, exact = self.library, self.jury.labels, self.jury.exact
        patient, own = library.patients.codes[rows[:1]], labels.codes[rows[0]]
        others = self.jury.eligible & (library.patients.codes != patient)
        tubes = [Comparison(library, probe_sample(library, row), others) for row in rows]
        ranking = Ranking(library, [tube for tube in tubes if tube.groups], len(rows) > 1)
        if not (n := len(ranking.rows)):
            return None
        first, near = ranking.nearest(n if exact else RANKED_EXACTLY, np.ones(n, bool), exact)
        rest = np.argsort(ranking.estimates, kind="stable")
        ranked = ranking.rows[np.r_[first, rest[~np.isin(rest, first)]]]
        precision = scores.average_precision(labels.codes[ranked] == own)
        verdict = self.jury.verdict(ranking, patient)
        best = int(verdict.probabilities.argmax())
        return HeldOut(
            library.cases[rows[0]] or "",
            labels.names[own],
            library.cases[ranked[0]] or "",
            labels[ranked[0]] or "",
            float(near[0]),
            labels.names[best],
            float(verdict.probabilities[best]),
            verdict.close is not False,
            None if np.isnan(precision) else precision,
        )


def _summary(label: str, cases: list[HeldOut], warnings: list[str]) -> Evaluation:
    truth = np.array([case.label for case in cases])
    found = truth == [case.nearest_label for case in cases]
    voted = truth == [case.probable_label for case in cases]
    stated = np.array([case.probability for case in cases])
    close = np.array([case.close_match for case in cases])
    bins = scores.reliability(stated[close], voted[close])
    precisions = [case.average_precision for case in cases if case.average_precision is not None]
    pairs = Counter((case.label, case.nearest_label) for case in cases)
    return Evaluation(
        label=label,
        n_cases=len(cases),
        accuracy=float(found.mean()),
        balanced_accuracy=scores.balanced_accuracy(truth, found),
        mean_average_precision=float(np.mean(precisions)) if precisions else None,
        vote_accuracy=float(voted.mean()),
        calibration_error=scores.calibration_error(bins) if bins else None,
        no_close_match=float(1 - close.mean()),
        confusion=[
            {"label": own, "nearest_label": other, "cases": n}
            for (own, other), n in sorted(pairs.items())
        ],
        calibration=bins,
        cases=cases,
        warnings=warnings,
    )
