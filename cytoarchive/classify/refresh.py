"""Keep the classifiers and their calls current, within the transaction of each edit.

Each case records a hash of what its calls were made from, and each classifier a digest of the
values that it learned. A classifier whose cases have changed or gone is trained again. If that
fails, it is withdrawn: it gives no calls until a later change lets it be trained.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from cytoarchive.classify.learning import CaseValues, LearningData, fit_imported
from cytoarchive.classify.learning_set import LabelledCase, labelled_cases
from cytoarchive.errors import InputError
from cytoarchive.methods.classif1.classifier import Classifier
from cytoarchive.methods.classif1.triple_matrix import SYMBOLS
from cytoarchive.store import classifiers as catalog
from cytoarchive.store.change import Change
from cytoarchive.store.classifiers import ClassifierSpec, StoredClassifier
from cytoarchive.store.diagnoses import current_names, is_diagnosis
from cytoarchive.store.features import feature_matrix
from cytoarchive.store.sql import Db


def refresh_classifiers(change: Change, db: Db, new: Collection[str] = ()) -> list[str]:
    """Return a warning for each classifier that was trained again or withdrawn.

    The `new` classifiers have just been saved, and have no calls yet.
    """
    if not (classifiers := catalog.stored_classifiers(db)):
        catalog.forget_classified_cases(db)
        return []
    changed, gone = catalog.take_changed_cases(db)
    warnings = []
    for name, old in classifiers.items():
        current, learned = old, catalog.learned_cases(db, name)
        if name not in new and (gone or not learned or learned.intersection(changed)):
            current = _trained_again(db, old)
        if current != old:
            catalog.save_classifier(db, current)
            change.log("classifier", field=name, old=old.version, new=current.version)
            if current.withdrawn:
                warnings.append(f"the classifier {name} is withdrawn: {current.withdrawn}")
            else:
                warnings.append(
                    f"the classifier {name} was trained again, as version {current.version}, "
                    "because the cases that it learned from have changed"
                )
        if (renamed := _with_current_class_names(db, current)) != current:
            catalog.save_classifier(db, renamed)
        _classify(db, renamed, catalog.all_cases(db) if name in new or renamed != old else changed)
    return warnings


def record_missing_inputs(db: Db) -> None:
    """Before an edit, record what each classifier of an earlier format has learned from."""
    for stored in catalog.stored_classifiers(db).values():
        if stored.spec is None and stored.model:
            # It learned the diagnoses as they were typed.
            label = "typed_diagnosis" if is_diagnosis(stored.label) else stored.label
            cases, model = _learned_cases(db, replace(stored, label=label)), stored.model
            labels = Counter(case.label.casefold() for case in cases)
            if len(labels) > 1:
                percentiles = sorted({position.percentile for position in model.positions})
                spec = ClassifierSpec(
                    model.classes[0], model.features, percentiles, len(model.features)
                )
            else:  # An imported classifier has learned only from reference cases.
                reference = next(iter(labels), model.classes[0])
                spec = ClassifierSpec(reference, model.features, imported=model.to_json())
            given = CaseValues.load(db, cases, spec)
            inputs = given.digest() if _has_current_thresholds(model, given, spec) else None
            catalog.save_classifier(db, replace(stored, spec=spec, inputs=inputs))


def _has_current_thresholds(model: Classifier, given: CaseValues, spec: ClassifierSpec) -> bool:
    """Tell whether the model's thresholds are those that its reference cases give now.

    Older releases kept a classifier as it was when its cases were corrected or erased.
    """
    is_reference = [case.label.casefold() == spec.reference.casefold() for case in given.cases]
    try:
        current = model.fitted_to(given.only(is_reference).values, least=1)
    except InputError:
        return False
    old, new = ([(p.n, p.mean, p.low, p.high) for p in m.positions] for m in (model, current))
    return np.allclose(old, new)


def _learned_cases(db: Db, stored: StoredClassifier) -> list[LabelledCase]:
    learned = catalog.learned_cases(db, stored.name)
    return [case for case in labelled_cases(db, stored.label) if case.case_id in learned]


def _trained_again(db: Db, stored: StoredClassifier) -> StoredClassifier:
    """Return the classifier's next version, or `stored` if its cases have not changed."""
    assert stored.spec
    given = CaseValues.load(db, _learned_cases(db, stored), stored.spec)
    if (inputs := given.digest()) == stored.inputs:
        return stored
    new = replace(stored, version=stored.version + 1, inputs=inputs, withdrawn=None)
    [reference] = current_names(db, stored.label, [stored.spec.reference])
    spec = replace(stored.spec, reference=reference)
    try:
        if spec.imported:
            return replace(new, model=fit_imported(given, stored.label, spec))
        data = LearningData.prepare(given, stored.label, spec, warnings=[])
        return replace(new, model=data.learn(spec))
    except InputError as error:
        cause = f"the cases that it learned from have changed, and it cannot be trained ({error})"
        return replace(new, model=None, withdrawn=cause)


def _with_current_class_names(db: Db, stored: StoredClassifier) -> StoredClassifier:
    """Name the classes as the archive names those diagnoses, unless two would become one."""
    if not stored.model or not stored.spec:
        return stored
    original = Classifier.from_json(stored.spec.imported) if stored.spec.imported else stored.model
    names = tuple(current_names(db, stored.label, original.classes))
    if len(set(names)) < len(names):
        return stored
    return replace(stored, model=replace(stored.model, classes=names))


def _classify(db: Db, stored: StoredClassifier, cases: list[str]) -> None:
    if not cases:
        return
    rows = [{"name": stored.name, "case_id": case} for case in cases]
    if model := stored.model:
        values = feature_matrix(db, cases, model.features)
        signs = model.signs(values)
        results = zip(model.calls(signs), signs.tolist(), values, strict=True)
        details = [
            {
                "call": call.label,
                "coincidence": call.coincidence,
                "votes": call.votes,
                "reason": call.reason,
                "signs": [SYMBOLS[sign] for sign in pattern],
                "levels": levels,
            }
            for call, pattern, levels in results
        ]
    else:
        reason = f"the classifier is withdrawn: {stored.withdrawn}"
        details = [{"votes": 0, "reason": reason}] * len(cases)
    rows = [row | more for row, more in zip(rows, details, strict=True)]
    catalog.replace_calls(db, stored.name, cases, rows)
