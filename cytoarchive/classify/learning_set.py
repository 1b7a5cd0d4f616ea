"""Choose the cases and columns that a classifier learns from, and split the cases into folds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError, listed
from cytoarchive.methods.classif1.classifier import LEAST_REFERENCE, Classifier
from cytoarchive.store.cohort import case_labels
from cytoarchive.store.diagnoses import cases_without_label, current_names
from cytoarchive.store.query import selected
from cytoarchive.store.sql import Db
from cytoarchive.store.store import Store

FOLDS = 5  # as is usual, and the default in scikit-learn
LEAST_CASES = 3  # A class with fewer cases is left out.
MOST_CODES = 10  # A column with more distinct values than this, and than 2 a class, is no code.
CASES_PER_CODE = 3  # A code is shared by at least this many cases of its class, on average.


class LabelledCase(NamedTuple):
    case_id: str
    patient_id: str | None
    label: str


@dataclass(frozen=True)
class LearningSet:
    """Which cases a classifier learns from, and which of them are the reference."""

    label: str  # the column of `cases` that holds each case's class
    reference: str  # the reference's value in that column
    where: str | None  # a condition on all the cases
    reference_where: str | None  # a further condition on the reference cases

    def with_current_reference(self, store: Store) -> "LearningSet":
        """Replace a spelling or synonym of the reference's diagnosis by its name."""
        with store.reading() as db:
            [reference] = current_names(db, self.label, [self.reference])
        return replace(self, reference=reference)

    def cases(self, store: Store, warnings: list[str]) -> list[LabelledCase]:
        with store.reading() as db:
            cases, unknown = labelled_cases(db, self.label), cases_without_label(db, self.label)
        if self.where is not None:
            chosen = _cases_where(store, self.where)
            cases = [case for case in cases if case.case_id in chosen]
            unknown = [case_id for case_id in unknown if case_id in chosen]
        if unknown:
            warnings.append(
                "cases were left out because their state of disease is unknown: "
                f"{listed(unknown)}; `diagnoses` lists such values, and can give each a state"
            )
        if self.reference_where is not None:
            chosen, reference = _cases_where(store, self.reference_where), self.reference.casefold()
            cases = [c for c in cases if c.case_id in chosen or c.label.casefold() != reference]
        return cases


def labelled_cases(db: Db, label: str) -> list[LabelledCase]:
    """Return the cases that have a value in a column, in the order of their ids."""
    return [LabelledCase(*row) for row in case_labels(db, label)]


def number_classes(
    cases: Sequence[LabelledCase], label: str, reference: str, warnings: list[str]
) -> tuple[list[str], NDArray]:
    """Return the classes' names, and each case's class number, or -1 if its class is too small.

    The reference is class 0. Labels that differ only in capitals are one class, which is named by
    the commonest spelling.
    """
    spellings: dict[str, str] = {}
    for spelling, _ in Counter(case.label for case in cases).most_common():
        spellings.setdefault(spelling.casefold(), spelling)
    labels = [case.label.casefold() for case in cases]
    counts, first = Counter(labels), reference.casefold()
    if first not in counts:
        raise InputError(
            f"no case has {label} '{reference}'; "
            f"there are: {listed(sorted(spellings.values()), 30) or 'none'}"
        )
    if counts[first] < LEAST_REFERENCE:
        raise InputError(
            f"too few reference cases: {counts[first]}, where {LEAST_REFERENCE} are needed; add "
            "more cases of that class, or choose another reference"
        )
    if rare := sorted(spellings[name] for name, n in counts.items() if n < LEAST_CASES):
        warnings.append(f"classes of under {LEAST_CASES} cases were left out: {listed(rare)}")
    diseases = {name for name, n in counts.items() if n >= LEAST_CASES} - {first}
    numbers = {name: number for number, name in enumerate([first, *sorted(diseases)])}
    return [spellings[name] for name in numbers], np.array([numbers.get(n, -1) for n in labels])


def _cases_where(store: Store, condition: str) -> set[str]:
    return {case for _, case in selected(store, condition)}


def drop_unmeasured_classes(
    values: NDArray, classes: NDArray, names: list[str], warnings: list[str]
) -> tuple[list[str], NDArray, NDArray]:
    """Leave out each disease that lacks most of the features that the other diseases have.

    It was measured with another panel. Its mask would be 0 wherever it has no value, so it would
    tie with the reference. Returns the remaining names, the positions of their cases, and those
    cases' new class numbers.
    """
    present = ~np.isnan(values)
    present = present[:, present[classes == 0].sum(axis=0) >= LEAST_REFERENCE]
    measured = {number: present[classes == number].any(axis=0) for number in range(1, len(names))}
    while len(measured) > 1:
        fewest = min(measured, key=lambda number: measured[number].sum())
        n_measured, n_features = measured[fewest].sum(), np.any([*measured.values()], axis=0).sum()
        if 2 * n_measured >= n_features:
            break
        del measured[fewest]
        warnings.append(
            f"the class {names[fewest]} was left out, because the cases of that class have only "
            f"{n_measured:,} of the {n_features:,} features; train a separate classifier for each "
            "panel"
        )
    kept = [0, *measured]
    cases = np.flatnonzero(np.isin(classes, kept))
    return [names[number] for number in kept], cases, np.searchsorted(kept, classes[cases])


def usable_columns(
    values: NDArray, classes: NDArray, features: list[str], warnings: list[str]
) -> list[int]:
    """Return the positions of the columns that can be learned from, and warn of the others."""
    usable, dropped = [], dict[str, list[str]]()
    for position, column in enumerate(np.ascontiguousarray(values.T)):
        present = ~np.isnan(column)
        if reason := _reason_to_drop(column[present], classes[present]):
            dropped.setdefault(reason, []).append(features[position])
        else:
            usable.append(position)
    if not usable:
        reasons = "".join(f"; {listed(names)} {reason}" for reason, names in dropped.items())
        raise InputError(f"no feature is usable{reasons}; choose other columns")
    for reason, names in dropped.items():
        warnings.append(f"columns that {reason} were dropped: {listed(names)}")
    return usable


def _reason_to_drop(values: NDArray, classes: NDArray) -> str | None:
    """Return why a column is of no use, as words that follow "columns that"."""
    if np.count_nonzero(classes == 0) < LEAST_REFERENCE or not classes.any():
        return f"have no value in a disease, or in under {LEAST_REFERENCE} reference cases"
    distinct = np.unique(values)
    if len(distinct) == 1:
        return "are constant"
    if len(distinct) == len(values) and (np.diff(distinct) == 1).all():
        return "only number the cases"
    if _is_code_for_class(values, classes, len(distinct)):
        return "only restate the label"
    return None


def _is_code_for_class(values: NDArray, classes: NDArray, n_distinct: int) -> bool:
    """Tell whether a column is a code for the class: its few values each occur in one class."""
    if n_distinct > max(MOST_CODES, 2 * (classes.max() + 1)):
        return False
    by_class = [values[classes == number] for number in np.unique(classes)]
    recur = all(len(set(part)) <= max(1, len(part) / CASES_PER_CODE) for part in by_class)
    return recur and sum(len(set(part)) for part in by_class) == n_distinct


def unclassified_warnings(classifier: Classifier, values: NDArray, cases: list[str]) -> list[str]:
    """Say which cases of the learning set get no class, and why. `values` is cases by features."""
    calls = dict(zip(cases, classifier.calls(classifier.signs(values)), strict=True))
    withheld = [case for case, call in calls.items() if call.label is None]
    tied = [case for case, call in calls.items() if call.label and call.reason]
    causes = {
        "lack at least half of the kept features, as cases of another panel do": withheld,
        ("match two classes equally well"): tied,
    }
    return [
        f"{len(some):,} of {len(cases):,} cases are unclassified because they {cause}: "
        + listed(some)
        for cause, some in causes.items()
        if some
    ]


def patient_folds(classes: NDArray, patients: NDArray) -> list[NDArray]:
    """Return a mask of the cases that each fold holds out. A patient's cases stay together.

    The patients are shuffled within each class, and then given to the folds in turn.
    """
    _, first_cases, patient_of_case = np.unique(patients, return_index=True, return_inverse=True)
    shuffle = np.random.default_rng(0).random(len(first_cases))
    turn_of_patient = np.argsort(np.lexsort((shuffle, classes[first_cases])))
    fold_of_case = turn_of_patient[patient_of_case] % FOLDS
    folds = [fold_of_case == fold for fold in np.unique(fold_of_case)]
    if any(classes[~fold].all() or not classes[~fold].any() for fold in folds):
        raise InputError(
            "cross-validation needs at least two patients in the reference, and at least two in "
            "the other classes together"
        )
    return folds
