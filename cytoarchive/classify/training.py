"""Train CLASSIF1 classifiers, and fit another laboratory's to this archive's reference cases."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cytoarchive.classify.learning import CaseValues, LearningData, fit_imported
from cytoarchive.classify.learning_set import (
    LearningSet,
    patient_folds,
    unclassified_warnings,
)
from cytoarchive.classify.patterns import read_classifier
from cytoarchive.classify.refresh import record_missing_inputs, refresh_classifiers
from cytoarchive.errors import InputError, listed, one_of, reading, unknown
from cytoarchive.methods.classif1.classifier import TIED, Classifier, compare_classifiers
from cytoarchive.methods.classif1.triple_matrix import classify, confusion_matrix
from cytoarchive.methods.numerics.threads import serial_blas
from cytoarchive.populations.dependencies import columns_in
from cytoarchive.progress import Progress, tracked
from cytoarchive.result_rows import ClassPercentRow
from cytoarchive.results import DEFAULT_PATIENTS, Training
from cytoarchive.store.change import Change
from cytoarchive.store.classifiers import (
    ClassifierSpec,
    StoredClassifier,
    delete_classifier,
    save_classifier,
    save_learned_cases,
    stored_classifiers,
)
from cytoarchive.store.features import feature_names
from cytoarchive.store.namespace import check_classifier
from cytoarchive.store.sql import Db
from cytoarchive.store.store import Store


def train(
    store: Store,
    name: str,
    learning_set: LearningSet,
    *,
    columns: Sequence[str],
    percentiles: Sequence[float],
    max_columns: int,
    progress: Progress,
) -> Training:
    """Train on all the cases, and cross-validate by patient. `columns` may hold patterns."""
    if max_columns < 1:
        raise InputError(f"the number of columns to keep must be at least 1, not {max_columns}")
    if wrong := [f"{percentile:g}" for percentile in percentiles if not 0 < percentile < 50]:
        raise InputError(f"a percentile must be above 0 and below 50, not {listed(wrong)}")
    label, warnings = learning_set.label, list[str]()
    with store.writing() as change, serial_blas():
        learning_set = learning_set.with_current_reference(store)
        cases = learning_set.cases(store, warnings)
        with store.reading() as db:
            check_classifier(db, name)
            features = _matching_features(db, columns, label)
            features = _without_narrowing(features, learning_set, columns, warnings)
            spec = ClassifierSpec(learning_set.reference, features, [*percentiles], max_columns)
            given = CaseValues.load(db, cases, spec)
        data = LearningData.prepare(given, label, spec, warnings)
        everyone = np.ones(len(data.case_ids), bool)
        splits = [(~fold, fold) for fold in patient_folds(data.classes, data.patients)]
        (classifier, learning), *held_out = tracked(
            "Sieving",
            lambda split: _learn_and_test(data, spec, *split),
            [(everyone, everyone), *splits],
            progress,
        )
        learned = set(data.case_ids)
        used = given.only([case.case_id in learned for case in cases])
        _save(change, StoredClassifier(name, 1, label, classifier, spec, used.digest()), used)
    if not all(case.patient_id for case in used.cases):
        warnings.append(DEFAULT_PATIENTS)
    warnings += unclassified_warnings(classifier, data.values_of(classifier), data.case_ids)
    cross_validated = np.sum([matrix for _, matrix in held_out], axis=0)
    return Training(
        balanced_accuracy=_balanced_accuracy(cross_validated),
        learning_accuracy=_balanced_accuracy(learning),
        cross_validated=_confusion_table(cross_validated, data.class_names),
        learning=_confusion_table(learning, data.class_names),
        columns=classifier.features,
        warnings=warnings,
    )


def import_classifier(
    store: Store, path: Path, name: str | None, learning_set: LearningSet
) -> list[str]:
    """Fit another laboratory's classifier to this archive, store it, and return warnings.

    Only the reference cases are used, so the archive needs no case of the disease.
    """
    theirs, name, label = read_classifier(path), name or path.stem, learning_set.label
    learning_set = replace(learning_set, reference=learning_set.reference or theirs.classes[0])
    with store.writing() as change:
        learning_set = learning_set.with_current_reference(store)
        reference, cases = learning_set.reference, learning_set.cases(store, warnings=[])
        spec = ClassifierSpec(reference, theirs.features, imported=theirs.to_json())
        with store.reading() as db, reading(path):
            check_classifier(db, name)
            known = set(map(str.lower, feature_names(db)))
            if missing := [feature for feature in theirs.features if feature.lower() not in known]:
                raise InputError(
                    "the classifier uses columns that the archive does not have: "
                    f"{listed(missing)}; add the gates or the sheet that give these columns, then "
                    "import it again"
                )
            given = CaseValues.load(db, cases, spec)
            ours = fit_imported(given, label, spec)
        used = given.only([case.label.casefold() == reference.casefold() for case in cases])
        _save(change, StoredClassifier(name, 1, label, ours, spec, used.digest()), used)
    rows = compare_classifiers(theirs, ours)
    if differing := [row["feature"] for row in rows if row["references_differ"]]:
        return [
            f"the classifier's reference group and the archive's differ in {listed(differing)} by "
            "more than a gain (one factor for all values); check that these columns measure the "
            "same thing"
        ]
    return []


def drop(store: Store, name: str) -> None:
    with store.writing() as change, change.commit() as db:
        name = one_of("classifier", name, stored_classifiers(db))
        change.log("classifier", field=name, old=delete_classifier(db, name))


def _matching_features(db: Db, patterns: Sequence[str], label: str) -> list[str]:
    """Return the features that match any of the patterns.

    A pattern is also tried as a plain name, since names may hold brackets.
    """
    known, chosen = [name for name in feature_names(db) if name.lower() != label.lower()], set()
    for pattern in map(str.lower, patterns or ["*"]):
        matching = {n for n in known if n.lower() == pattern or fnmatchcase(n.lower(), pattern)}
        if not matching:
            raise unknown("feature", pattern, known)
        chosen |= matching
    return [name for name in known if name in chosen]


def _without_narrowing(
    features: list[str], learning_set: LearningSet, asked_for: Sequence[str], warnings: list[str]
) -> list[str]:
    """Leave out the columns that narrow the reference. They would only tell what was narrowed."""
    if not learning_set.reference_where:
        return features
    narrowing = columns_in(learning_set.reference_where) - set(map(str.lower, asked_for))
    if dropped := [name for name in features if name.lower() in narrowing]:
        warnings.append(f"columns that narrow the reference were dropped: {listed(dropped)}")
    return [name for name in features if name not in dropped]


def _learn_and_test(
    data: LearningData, spec: ClassifierSpec, learned: NDArray, tested: NDArray
) -> tuple[Classifier, NDArray]:
    """Train a classifier on some cases, and return it with its confusion matrix on other cases."""
    classifier = data.learn(spec, learned)
    called, _ = classify(classifier.signs(data.values_of(classifier)[tested]), classifier.masks)
    numbers = np.r_[np.unique(data.classes[learned]), -1]  # A class may be absent from a fold.
    matrix = confusion_matrix(data.classes[tested], numbers[called], len(data.class_names))
    return classifier, matrix


def _save(change: Change, stored: StoredClassifier, learned: CaseValues) -> None:
    """Save the classifier as the next version of its name, and classify every case."""
    with change.commit() as db:
        record_missing_inputs(db)
        earlier = delete_classifier(db, stored.name)
        save_classifier(db, replace(stored, version=earlier + 1))
        save_learned_cases(db, stored.name, [case.case_id for case in learned.cases])
        change.log("classifier", field=stored.name, old=earlier or None, new=earlier + 1)
        refresh_classifiers(change, db, new=[stored.name])


def _balanced_accuracy(matrix: NDArray) -> float:
    return float(np.mean(matrix.diagonal() / matrix.sum(axis=1)))


def _confusion_table(matrix: NDArray, names: list[str]) -> list[ClassPercentRow]:
    """Return percentages of each true class, as CLASSIF1 prints them."""
    return [
        {"true class": name, "cases": int(row.sum())}
        | {
            f"{called} %": float(100 * n / row.sum())
            for called, n in zip([*names, TIED], row, strict=True)
        }
        for name, row in zip(names, matrix, strict=True)
    ]
