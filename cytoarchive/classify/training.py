"""Train CLASSIF1 classifiers, and fit another laboratory's to this archive's reference cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytoarchive.classify.learning_set import (
    LEAST_CASES,
    LearningSet,
    drop_unmeasured_classes,
    patient_folds,
    unclassified_warnings,
    usable_columns,
)
from cytoarchive.errors import InputError, listed, reading, unknown
from cytoarchive.methods.classif1.classifier import TIED, Classifier, Position, compare_classifiers
from cytoarchive.methods.classif1.sieve import sieve
from cytoarchive.methods.classif1.triple_matrix import PERCENTILES, classify, confusion_matrix
from cytoarchive.methods.numerics.threads import serial_blas
from cytoarchive.progress import Progress, tracked
from cytoarchive.results import DEFAULT_PATIENTS, Training
from cytoarchive.store.calls import feature_matrix, feature_names, named, read_classifier
from cytoarchive.store.change import Change
from cytoarchive.store.namespace import check_classifier
from cytoarchive.store.sql import Db, column, insert, literal
from cytoarchive.store.store import Store

MOST_CLASSES = 30


@dataclass(frozen=True)
class Learner:
    globs: Sequence[str]
    levels: Sequence[float]
    most: int

    def train(self, store: Store, name: str, group: LearningSet, progress: Progress) -> Training:
        if self.most < 1 or not all(0 < level < 50 for level in self.levels):
            raise InputError("a percentile lies between 0 and 50, and at least one column is kept")
        with store.writing() as change, serial_blas():
            warnings: list[str] = []
            names, cases = group.cases(store, warnings)
            if not 2 <= len(names) <= MOST_CLASSES or TIED in names:
                raise InputError(
                    f"{group.label} needs 2 to {MOST_CLASSES} classes of {LEAST_CASES} cases "
                    f"or more, and none called {TIED}"
                )
            ids, classes = [case for case, _, _ in cases], np.array([own for _, _, own in cases])
            patients = np.array([patient or case for case, patient, _ in cases])
            if not all(patient for _, patient, _ in cases):
                warnings.append(DEFAULT_PATIENTS)
            with store.reading() as db:
                check_classifier(db, name)
                features = self._features(db, group.label)
                values = feature_matrix(db, ids, features)
            names, kept_cases, classes = drop_unmeasured_classes(values, classes, names, warnings)
            ids, patients = [ids[i] for i in kept_cases], patients[kept_cases]
            values = values[kept_cases]
            usable = usable_columns(values, classes, features, warnings)
            values, features = values[:, usable], [features[i] for i in usable]

            def learn(tested: NDArray) -> tuple[Classifier, NDArray]:
                """Without the cases that are to be tested; or, if that is all, with them."""
                rows = tested if tested.all() else ~tested
                present, own = np.unique(classes[rows], return_inverse=True)
                kept = sieve(
                    values[rows],
                    own,
                    patients[rows],
                    sorted(self.levels) or PERCENTILES,
                    self.most,
                    0,
                )
                chosen = zip(kept.columns, kept.levels.tolist(), kept.masks.T.tolist(), strict=True)
                positions = tuple(
                    Position(features[j], level, tuple(mask)) for j, level, mask in chosen
                )
                table = values[:, kept.columns]
                found = Classifier(tuple(names[c] for c in present), positions).fitted_to(
                    table[rows & (classes == 0)], 1
                )
                called = np.r_[present, -1][classify(found.signs(table[tested]), found.masks)[0]]
                return found, confusion_matrix(classes[tested], called, len(names))

            folds = [np.ones(len(ids), bool), *patient_folds(classes, patients)]
            (classifier, learning), *held_out = tracked("Sieving", learn, folds, progress)
            _save(change, name, classifier, group, ids)
        kept_values = values[:, [features.index(feature) for feature in classifier.features]]
        warnings += unclassified_warnings(classifier, kept_values, ids)
        crossed = np.sum([matrix for _, matrix in held_out], axis=0)
        honest, own = (float(np.mean(m.diagonal() / m.sum(axis=1))) for m in (crossed, learning))
        return Training(
            honest,
            own,
            _table(crossed, names),
            _table(learning, names),
            classifier.features,
            warnings,
        )

    def _features(self, db: Db, label: str) -> list[str]:
        """A pattern is also tried as a plain name, since names may hold brackets."""
        known, found = [name for name in feature_names(db) if name.lower() != label.lower()], set()
        for glob in map(str.lower, self.globs or ["*"]):
            if not (
                matching := {n for n in known if n.lower() == glob or fnmatchcase(n.lower(), glob)}
            ):
                raise unknown("feature", glob, known)
            found |= matching
        return [name for name in known if name in found]


def import_classifier(store: Store, path: Path, name: str | None, group: LearningSet) -> list[str]:
    """Only the reference cases are used, so the archive needs no case of the disease."""
    theirs = read_classifier(path)
    with store.writing() as change:
        reference = LearningSet(
            group.label, group.reference or theirs.classes[0], group.where, group.reference_where
        )
        ids = [case for case, _, own in reference.cases(store, [])[1] if own == 0]
        with store.reading() as db, reading(path):
            check_classifier(db, name := name or path.stem)
            known = set(map(str.lower, feature_names(db)))
            if missing := [feature for feature in theirs.features if feature.lower() not in known]:
                raise InputError(f"the archive lacks its columns {listed(missing)}")
            ours = theirs.fitted_to(feature_matrix(db, ids, theirs.features))
        _save(change, name, ours, reference, ids)
    differing = [
        row["feature"] for row in compare_classifiers(theirs, ours) if row["references_differ"]
    ]
    return (
        [f"the reference groups differ, beyond a gain, in {listed(differing)}"] if differing else []
    )


def drop(store: Store, name: str) -> None:
    with store.writing() as change, change.commit() as db:
        change.log("classifier", field=name, old=_delete(db, named(db, name)[0]))


def _delete(db: Db, name: str) -> int:
    """Returns the version that it had, or 0."""
    mine = f"lower(name) = lower({literal(name)})"
    db.execute(f"DELETE FROM stored.learned WHERE {mine}")
    return max(
        column(db, f"DELETE FROM stored.classifiers WHERE {mine} RETURNING version"), default=0
    )


def _save(
    change: Change, name: str, classifier: Classifier, group: LearningSet, cases: list[str]
) -> None:
    with change.commit() as db:
        version = _delete(db, name) + 1
        row = {
            "name": name,
            "version": version,
            "label": group.label,
            "model": classifier.to_json(),
        }
        insert(db, "stored.classifiers", [row])
        insert(db, "stored.learned", [{"name": name, "case_id": case} for case in cases])
        change.log("classifier", field=name, old=version - 1 or None, new=version)


def _table(matrix: NDArray, names: list[str]) -> list[dict[str, Any]]:
    """Percentages of each true class, as CLASSIF1 prints them."""
    return [
        {"true class": name, "cases": int(row.sum())}
        | {
            f"{called} %": float(100 * n / row.sum())
            for called, n in zip([*names, TIED], row, strict=True)
        }
        for name, row in zip(names, matrix, strict=True)
    ]
