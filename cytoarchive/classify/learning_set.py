"""The cases and columns that a classifier may learn from, and their folds."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError, listed, one_of
from cytoarchive.methods.classif1.classifier import LEAST_REFERENCE
from cytoarchive.store.query import selected
from cytoarchive.store.sql import quoted, types
from cytoarchive.store.store import Store

FOLDS = 5
LEAST_CASES = 3  # of a class


@dataclass(frozen=True)
class LearningSet:
    """Which cases are learned from, and which of them are the reference."""

    label: str
    reference: str
    where: str | None
    reference_where: str | None

    def cases(
        self, store: Store, warnings: list[str]
    ) -> tuple[list[str], list[tuple[str, str | None, int]]]:
        """The classes, reference first; and each case's id, patient and class."""
        kept, narrowed = (
            None if where is None else {case for _, case in selected(store, where)}
            for where in (self.where, self.reference_where)
        )
        with store.reading() as db:
            label = quoted(one_of("column of cases", self.label, types(db, "stored.cases")))
            text = rf"regexp_replace({label}::VARCHAR, '^(-?\d+)\.0$', '\1')"
            query = f"""SELECT case_id, patient_id, {text} FROM stored.cases
                WHERE {label} IS NOT NULL ORDER BY 1"""
            rows = [row for row in db.execute(query).fetchall() if kept is None or row[0] in kept]
        spellings = Counter(value for _, _, value in rows).most_common()
        spelled, reference = (
            {v.casefold(): v for v, _ in reversed(spellings)},
            self.reference.casefold(),
        )
        if reference not in spelled:
            raise InputError(
                f"no case has {self.label} '{self.reference}'; "
                f"there are: {listed(sorted(spelled.values()), 30) or 'none'}"
            )
        rows = [
            r for r in rows if narrowed is None or r[0] in narrowed or r[2].casefold() != reference
        ]
        counts = Counter(value.casefold() for _, _, value in rows)
        if counts[reference] < LEAST_REFERENCE:
            raise InputError(
                f"too few reference cases: {counts[reference]}, where {LEAST_REFERENCE} are needed"
            )
        if rare := sorted(spelled[key] for key, n in counts.items() if n < LEAST_CASES):
            warnings.append(f"classes of under {LEAST_CASES} cases were left out: {listed(rare)}")
        keys = [
            reference,
            *sorted(key for key, n in counts.items() if n >= LEAST_CASES and key != reference),
        ]
        place = {key: i for i, key in enumerate(keys)}
        cases = [
            (case, patient, place[v.casefold()])
            for case, patient, v in rows
            if v.casefold() in place
        ]
        return [spelled[key] for key in keys], cases


def usable_columns(
    values: NDArray, classes: NDArray, features: list[str], warnings: list[str]
) -> list[int]:
    usable, dropped = [], dict[str, list[str]]()
    for j, own in enumerate(np.ascontiguousarray(values.T)):
        if fault := _fault(own[~np.isnan(own)], classes[~np.isnan(own)]):
            dropped.setdefault(fault, []).append(features[j])
        else:
            usable.append(j)
    warnings += [
        f"columns that {fault} were dropped: {listed(own)}" for fault, own in dropped.items()
    ]
    if not usable:
        raise InputError(
            "no feature is usable" + "".join(f"; {listed(n)} {f}" for f, n in dropped.items())
        )
    return usable


def _fault(values: NDArray, classes: NDArray) -> str | None:
    if np.count_nonzero(classes == 0) < LEAST_REFERENCE or not classes.any():
        return f"have no value in a disease, or in under {LEAST_REFERENCE} reference cases"
    distinct = np.unique(values)
    if len(distinct) == 1:
        return "are constant"
    if len(distinct) == len(values) and (np.diff(distinct) == 1).all():
        return "only number the cases"
    if len(distinct) > max(10, 2 * classes.max() + 2):
        return None
    # Codes recur, and none is in two classes.
    own = [values[classes == c] for c in np.unique(classes)]
    codes = [len(set(some)) for some in own]
    if sum(codes) == len(distinct) and all(
        n <= max(1, len(x) / 3) for n, x in zip(codes, own, strict=True)
    ):
        return "only restate the label"
    return None


def patient_folds(classes: NDArray, patients: NDArray) -> list[NDArray]:
    """Patients are dealt out at random, class by class."""
    _, first, patient = np.unique(patients, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(0).random(len(first)), classes[first]))
    fold = (np.argsort(order) % FOLDS)[patient]
    folds = [fold == n for n in np.unique(fold)]
    if any(classes[~own].all() or not classes[~own].any() for own in folds):
        raise InputError(
            "the reference, and the other classes together, each need two patients or more"
        )
    return folds
