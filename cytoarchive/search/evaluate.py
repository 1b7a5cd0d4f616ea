"""Hold out each patient in turn, and see whether a search finds the right label for their cases."""

from collections import Counter
from enum import Enum, auto
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError, one_of
from cytoarchive.methods.fine import scores
from cytoarchive.methods.numerics.threads import serial_blas
from cytoarchive.progress import Progress, tracked
from cytoarchive.results import DEFAULT_PATIENTS, Evaluation, HeldOut
from cytoarchive.search.nearest import SearchOptions
from cytoarchive.search.notes import counted, unknown_state_notes
from cytoarchive.search.ranking import rank
from cytoarchive.search.samples import Categories, IndexedSamples, load_samples, retry_after_change
from cytoarchive.search.tubes import archived_tube
from cytoarchive.search.voting import vote
from cytoarchive.store import query
from cytoarchive.store.batches import batch_of
from cytoarchive.store.search import count_cases_without_patient
from cytoarchive.store.sql import quoted
from cytoarchive.store.store import Store

MAX_CASES = 2000  # the first by key, which is a random choice
N_RANKED_EXACTLY = 25  # in each search; the rest are in the order of their estimates


class LeftOut(Enum):
    """Why a case is not scored."""

    NO_OTHER_PATIENT = auto()
    CANNOT_BE_WRONG = auto()  # Every case that it can be compared with has its label.


@retry_after_change
def evaluate(store: Store, label: str, options: SearchOptions, progress: Progress) -> Evaluation:
    samples = load_samples(store, options.population)
    label, labels = _read_labels(store, samples, label)
    chosen = samples.where(store, options.where)
    selected = chosen & (labels.codes >= 0)
    warnings = []
    if label == "diagnosis":
        warnings = unknown_state_notes(samples, np.flatnonzero(chosen), "of the cases")
    if len(np.unique(labels.codes[selected])) < 2:
        cause = f"{label} needs two or more values among the indexed samples"
        raise InputError("; ".join([cause, *warnings]))
    cases = _rows_by_case(samples, labels, selected)
    hold_out = partial(_hold_out, samples, labels, selected=selected, exact=options.exact)
    with serial_blas():
        results = tracked("Searching", hold_out, cases[:MAX_CASES], progress)
    scored = [result for result in results if isinstance(result, HeldOut)]
    scored.sort(key=lambda case: case.case_id)
    left_out = Counter(result for result in results if isinstance(result, LeftOut))
    left_out_notes = _left_out_notes(left_out, label)
    if not scored:
        raise InputError(f"no case can be scored: {'; '.join(left_out_notes)}")

    with store.reading() as db:
        if count_cases_without_patient(db):
            warnings.append(DEFAULT_PATIENTS)
    if len(cases) > MAX_CASES:
        warnings.append(f"{MAX_CASES:,} of the {len(cases):,} cases were tried")
    warnings += left_out_notes
    if unique_labels := {case.label for case in scored if case.average_precision is None}:
        how_many = counted(len(unique_labels), "label belongs", "labels belong")
        warnings.append(
            f"{how_many} to one patient only, so no search can find another patient with the same "
            "label"
        )
    return _summarise(label, scored, left_out.total(), warnings)


def _read_labels(store: Store, samples: IndexedSamples, name: str) -> tuple[str, Categories]:
    """Return the name of a column of `cohort`, as it is spelled there, and each row's value.

    A diagnosis is replaced by what it votes as, and a date by its month.
    """
    types = query.columns(store, "cohort")
    name = one_of("column", name, types)
    if name == "diagnosis":
        return name, samples.diagnoses
    value = batch_of(name, types[name])
    sql = f"SELECT sample_id, {value} FROM cohort WHERE {quoted(name)} IS NOT NULL"
    with query.rows(store, sql) as (_, rows):
        values = {row[0]: row[1] for row in rows}
    return name, Categories.of([values.get(sample_id) for sample_id in samples.sample_ids])


def _rows_by_case(
    samples: IndexedSamples, labels: Categories, selected: NDArray
) -> list[list[int]]:
    """Return each case's rows. A case whose tubes have different labels is split by label."""
    cases: dict[tuple[int, int], list[int]] = {}
    for row in sorted(np.flatnonzero(selected).tolist(), key=lambda row: samples.keys[row]):
        cases.setdefault((samples.cases.codes[row], labels.codes[row]), []).append(row)
    return list(cases.values())


def _hold_out(
    samples: IndexedSamples, labels: Categories, rows: list[int], *, selected: NDArray, exact: bool
) -> HeldOut | LeftOut:
    """Search with one case's rows among the cases of the other patients."""
    patients, true_code = samples.patients.codes[rows[:1]], labels.codes[rows[0]]
    candidates = selected & (samples.patients.codes != patients)
    ranking = rank(samples, [archived_tube(samples, row) for row in rows], candidates)
    if not len(ranking.rows):
        return LeftOut.NO_OTHER_PATIENT
    if (labels.codes[ranking.rows] == true_code).all():
        return LeftOut.CANNOT_BE_WRONG

    k = len(ranking.rows) if exact else N_RANKED_EXACTLY
    nearest, divergences = ranking.nearest(k, exact=exact)
    by_estimate = ranking.rows[np.argsort(ranking.estimates, kind="stable")]
    ranked = np.concatenate([nearest, by_estimate[~np.isin(by_estimate, nearest)]])
    precision = scores.average_precision(labels.codes[ranked] == true_code)
    result = vote(ranking, labels, selected=selected, patients=patients, exact=exact)
    winner = int(result.probabilities.argmax())
    had_choice = result.n_labels > 1
    return HeldOut(
        case_id=samples.case_id(rows[0]),
        label=labels.names[true_code],
        nearest_case=samples.case_id(nearest[0]),
        nearest_label=labels.names[labels.codes[nearest[0]]],
        divergence=float(divergences[0]),
        probable_label=labels.names[winner] if had_choice else None,
        probability=float(result.probabilities[winner]) if had_choice else None,
        close_match=result.close is not False,
        average_precision=None if np.isnan(precision) else precision,
    )


def _left_out_notes(left_out: Counter[LeftOut], label: str) -> list[str]:
    causes = {
        LeftOut.NO_OTHER_PATIENT: "no other patient has the same markers on the same scale",
        LeftOut.CANNOT_BE_WRONG: (
            f"all comparable cases have the same {label}, so the search could not be wrong"
        ),
    }
    return [
        f"{counted(left_out[kind], 'case is', 'cases are')} left out, because {cause}"
        for kind, cause in causes.items()
        if left_out[kind]
    ]


def _summarise(
    label: str, cases: list[HeldOut], n_left_out: int, warnings: list[str]
) -> Evaluation:
    nearest_is_right = np.array([case.nearest_label == case.label for case in cases])
    vote_is_right = np.array([case.probable_label == case.label for case in cases])
    close = np.array([case.close_match for case in cases])
    probabilities = np.array([case.probability for case in cases], float)
    stated = close & np.isfinite(probabilities)  # A search shows only these probabilities.
    bins = scores.reliability(probabilities[stated], vote_is_right[stated])
    precisions = [case.average_precision for case in cases if case.average_precision is not None]
    confusion = Counter((case.label, case.nearest_label) for case in cases)
    true_labels = np.array([case.label for case in cases])
    return Evaluation(
        label=label,
        n_cases=len(cases),
        n_left_out=n_left_out,
        accuracy=float(nearest_is_right.mean()),
        balanced_accuracy=scores.balanced_accuracy(true_labels, nearest_is_right),
        mean_average_precision=float(np.mean(precisions)) if precisions else None,
        vote_accuracy=float(vote_is_right.mean()),
        calibration_error=scores.calibration_error(bins) if bins else None,
        no_close_match=float(1 - close.mean()),
        confusion=[
            {"label": true_label, "nearest_label": nearest_label, "cases": n_cases}
            for (true_label, nearest_label), n_cases in sorted(confusion.items())
        ],
        calibration=bins,
        cases=cases,
        warnings=warnings,
    )
