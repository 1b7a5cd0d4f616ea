"""Read, export and compare CLASSIF1 classifiers, and apply them to tubes that are looked up."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cytoarchive.classify.learning_set import labelled_cases
from cytoarchive.errors import InputError, reading, unknown
from cytoarchive.formats.cells import read_whole
from cytoarchive.methods.classif1.classifier import Classifier, compare_classifiers
from cytoarchive.methods.classif1.triple_matrix import MISSING, SYMBOLS, matches
from cytoarchive.result_rows import CallRow, MaskRow
from cytoarchive.results import Comparison, Figure
from cytoarchive.store.classifiers import all_cases, call_agreement, named_classifier
from cytoarchive.store.features import feature_matrix
from cytoarchive.store.sql import Db
from cytoarchive.store.store import Store


def read_classifier(path: Path) -> Classifier:
    with reading(path):
        return Classifier.from_json(read_whole(path))


def _with_cases(
    store: Store, name: str, case: str | None
) -> tuple[str, Classifier, dict[str, str | None], NDArray]:
    """Return a classifier's name, the classifier, each case's label, and each case's features."""
    with store.reading() as db:
        stored, classifier = named_classifier(db, name)
        labels: dict[str, str | None] = dict.fromkeys(all_cases(db))
        labels |= {row.case_id: row.label for row in labelled_cases(db, stored.label)}
        if case is not None and case not in labels:
            raise unknown("case", case, labels)
        values = feature_matrix(db, list(labels), classifier.features)
    return stored.name, classifier, labels, values


def show(store: Store, name: str, case: str | None) -> list[MaskRow]:
    """Return a row for each position. For a case, add its value, sign and the matching masks."""
    _, classifier, cases, values = _with_cases(store, name, case)
    rows: list[MaskRow] = [
        {
            "feature": position.feature,
            "percentiles": f"{position.percentile:g}/{100 - position.percentile:g}",
            "low": position.low * position.mean,
            "high": position.high * position.mean,
        }
        | {
            f"{class_name} mask": SYMBOLS[sign]
            for class_name, sign in zip(classifier.classes, position.mask, strict=True)
        }
        for position in classifier.positions
    ]
    if case is not None:
        of_case = values[[list(cases).index(case)]]
        signs = classifier.signs(of_case)
        agreeing = matches(signs, classifier.masks)[0].T
        details = zip(of_case[0].tolist(), signs[0].tolist(), agreeing, strict=True)
        for row, (value, sign, agrees) in zip(rows, details, strict=True):
            row |= {"value": None if sign == MISSING else value, "sign": SYMBOLS[sign]}
            row["agrees_with"] = ", ".join(np.array(classifier.classes)[agrees]) or None
    return rows


def figure(store: Store, name: str, case: str | None) -> Figure:
    """Plot a classifier's masks beside the signs of the archive's cases, and of `case`."""
    from cytoarchive.plots.triple_matrix import triple_matrix_figure

    name, classifier, cases, values = _with_cases(store, name, case)
    signs = classifier.signs(values)
    marked = None if case is None else (f"case {case}", signs[list(cases).index(case)])
    return triple_matrix_figure(
        name, classifier, signs=signs, labels=list(cases.values()), case=marked
    )


def export(store: Store, name: str, path: Path) -> None:
    with store.reading() as db:
        stored, classifier = named_classifier(db, name)
    with reading(path):
        if path.suffix.lower() != ".json":
            raise InputError("the name of a classifier's file must end in .json")
        path.write_text(classifier.to_json() + "\n", encoding="utf-8")
    store.record("export classifier", stored.name, str(stored.version))


def compare(store: Store, first: str, second: str) -> Comparison:
    """Compare two classifiers, each given by its name or its file.

    The classes that they give to the cases are compared too, if both are in the archive.
    """
    with store.reading() as db:
        (first_name, ours), (second_name, theirs) = (_find(db, text) for text in (first, second))
        agreement, n_cases = call_agreement(db, first_name, second_name)
    rows = compare_classifiers(ours, theirs)
    n_in_either = len(ours.positions) + len(theirs.positions) - len(rows)
    return Comparison(
        shared_columns=len(rows),
        mask_agreement=sum(bool(row["masks_agree"]) for row in rows) / n_in_either,
        call_agreement=agreement,
        cases=n_cases,
        references_differ=any(row["references_differ"] for row in rows) if rows else None,
        columns=rows,
    )


def _find(db: Db, name_or_file: str) -> tuple[str | None, Classifier]:
    if name_or_file.lower().endswith(".json"):
        return None, read_classifier(Path(name_or_file))
    stored, classifier = named_classifier(db, name_or_file)
    return stored.name, classifier


def classified(
    classifiers: Mapping[str, Classifier], tubes: Iterable[Mapping[str, float]]
) -> list[CallRow]:
    """Return the calls for a new case, from each tube's features. It has no sheet's columns."""
    if not classifiers:
        return []
    values: dict[str, list[float]] = {}
    for features in tubes:
        for feature, value in features.items():
            values.setdefault(feature.lower(), []).append(value)
    rows: list[CallRow] = []
    for name, classifier in classifiers.items():
        means = [np.mean(values.get(feature.lower(), np.nan)) for feature in classifier.features]
        signs = classifier.signs(np.array([means]))
        [call] = classifier.calls(signs)
        rows.append(
            {
                "classifier": name,
                "call": call.label,
                "coincidence": call.coincidence,
                "votes": call.votes,
                "reason": call.reason,
                "pattern": "".join(SYMBOLS[sign] or "." for sign in signs[0].tolist()),
            }
        )
    return rows
