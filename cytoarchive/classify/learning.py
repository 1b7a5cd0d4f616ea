"""Learn a classifier from cases' features. Training and retraining both use this."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from cytoarchive.classify.learning_set import (
    LEAST_CASES,
    LabelledCase,
    drop_unmeasured_classes,
    number_classes,
    usable_columns,
)
from cytoarchive.errors import InputError, listed
from cytoarchive.methods.classif1.classifier import TIED, Classifier, Position
from cytoarchive.methods.classif1.sieve import sieve
from cytoarchive.methods.classif1.triple_matrix import PERCENTILES
from cytoarchive.store.classifiers import ClassifierSpec
from cytoarchive.store.features import feature_matrix
from cytoarchive.store.sql import Db

MOST_CLASSES = 30
SIEVE_SEED = 0


@dataclass(frozen=True)
class CaseValues:
    """Labelled cases with their values of a classifier's candidate features."""

    cases: Sequence[LabelledCase]
    values: NDArray  # cases by features

    @classmethod
    def load(cls, db: Db, cases: Sequence[LabelledCase], spec: ClassifierSpec) -> "CaseValues":
        return cls(cases, feature_matrix(db, [case.case_id for case in cases], spec.features))

    @property
    def patients(self) -> NDArray:
        """Return each case's patient. A case without a patient_id counts as a separate patient."""
        return np.array([case.patient_id or f"{case.case_id} (case)" for case in self.cases], str)

    def only(self, kept: Sequence[bool]) -> "CaseValues":
        return CaseValues([*compress(self.cases, kept)], self.values[np.array(kept, bool)])

    def digest(self) -> str:
        """Return a digest that changes when anything that is learned from does."""
        labels = [case.label.casefold() for case in self.cases]
        patients = np.unique(self.patients, return_inverse=True)[1].tolist()
        with np.errstate(over="ignore"):  # The last digits of a mean depend on the order of adding.
            values = np.nan_to_num(self.values.astype(np.float32), nan=-np.inf).tobytes()
        return hashlib.sha256(repr((labels, patients)).encode() + values).hexdigest()[:32]


@dataclass(frozen=True)
class LearningData:
    """The cases and features that remain when the unusable ones are left out."""

    class_names: list[str]  # The reference is the first.
    case_ids: list[str]
    classes: NDArray
    patients: NDArray
    features: list[str]
    values: NDArray

    @classmethod
    def prepare(
        cls, given: CaseValues, label: str, spec: ClassifierSpec, warnings: list[str]
    ) -> "LearningData":
        names, classes = number_classes(given.cases, label, spec.reference, warnings)
        _check_classes(names, label)
        rows = np.flatnonzero(classes >= 0)
        names, measured, classes = drop_unmeasured_classes(
            given.values[rows], classes[rows], names, warnings
        )
        rows = rows[measured]
        usable = usable_columns(given.values[rows], classes, list(spec.features), warnings)
        return cls(
            class_names=names,
            case_ids=[given.cases[row].case_id for row in rows],
            classes=classes,
            patients=given.patients[rows],
            features=[spec.features[position] for position in usable],
            values=given.values[rows][:, usable],
        )

    def learn(self, spec: ClassifierSpec, rows: NDArray | slice = slice(None)) -> Classifier:
        """Sieve the features of some cases, and set the thresholds by their reference cases."""
        values, percentiles = self.values[rows], sorted(spec.percentiles) or PERCENTILES
        present, classes = np.unique(self.classes[rows], return_inverse=True)
        kept = sieve(
            values, classes, self.patients[rows], percentiles, spec.max_columns, SIEVE_SEED
        )
        chosen = zip(kept.columns, kept.levels.tolist(), kept.masks.T.tolist(), strict=True)
        positions = (Position(self.features[j], level, tuple(mask)) for j, level, mask in chosen)
        classifier = Classifier(tuple(self.class_names[c] for c in present), tuple(positions))
        return classifier.fitted_to(values[classes == 0][:, kept.columns], least=1)

    def values_of(self, classifier: Classifier) -> NDArray:
        return self.values[:, [self.features.index(name) for name in classifier.features]]


def fit_imported(given: CaseValues, label: str, spec: ClassifierSpec) -> Classifier:
    """Keep another laboratory's masks, and set the thresholds by this archive's reference cases."""
    assert spec.imported
    _, classes = number_classes(given.cases, label, spec.reference, [])
    return Classifier.from_json(spec.imported).fitted_to(given.values[classes == 0])


def _check_classes(names: list[str], label: str) -> None:
    if len(names) < 2:
        raise InputError(
            f"{label} has only one class of {LEAST_CASES} cases or more ({listed(names)}), and a "
            "classifier needs two; add cases of another class"
        )
    if len(names) > MOST_CLASSES:
        raise InputError(
            f"{label} has {len(names)} classes, and a classifier can have at most {MOST_CLASSES}; "
            "select the cases of fewer classes"
        )
    if TIED in names:
        raise InputError(
            f"{label} has a class called '{TIED}', which is the result for a case that fits no "
            "single class; rename that class, or leave its cases out"
        )
