"""Read, export and compare CLASSIF1 classifiers, and apply them to tubes that are looked up."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError, reading, unknown
from cytoarchive.methods.classif1.classifier import Classifier, compare_classifiers
from cytoarchive.methods.classif1.triple_matrix import MISSING, SYMBOLS, matches
from cytoarchive.results import Comparison, Figure
from cytoarchive.store.calls import feature_matrix, named, read_classifier
from cytoarchive.store.sql import column, literal, quoted
from cytoarchive.store.store import Store


def _with_cases(
    store: Store, name: str, case: str | None
) -> tuple[str, Classifier, dict[str, str | None], NDArray]:
    """Return a classifier's name, the classifier, each case's label, and each case's features."""
    with store.reading() as db:
        name, classifier = named(db, name)
        [label] = column(db, f"SELECT label FROM stored.classifiers WHERE name = {literal(name)}")
        cases = dict(
            db.execute(
                f"SELECT case_id, {quoted(label)}::VARCHAR FROM stored.cases ORDER BY 1"
            ).fetchall()
        )
        if case is not None and case not in cases:
            raise unknown("case", case, cases)
        return name, classifier, cases, feature_matrix(db, list(cases), classifier.features)


def show(store: Store, name: str, case: str | None) -> list[dict[str, Any]]:
    """A row for each position; for a case, with its value, sign and the masks that it matches."""
    _, classifier, cases, values = _with_cases(store, name, case)
    signs = classifier.signs(values)
    rows: list[dict[str, Any]] = [
        {"feature": p.feature, "percentiles": f"{p.percentile:g}/{100 - p.percentile:g}"}
        | {"low": p.low * p.mean, "high": p.high * p.mean}
        | {
            f"{own} mask": SYMBOLS[sign]
            for own, sign in zip(classifier.classes, p.mask, strict=True)
        }
        for p in classifier.positions
    ]
    at = None if case is None else list(cases).index(case)
    if at is not None:
        agreeing = matches(signs[[at]], classifier.masks)[0].T
        for row, value, sign, own in zip(
            rows, values[at].tolist(), signs[at].tolist(), agreeing, strict=True
        ):
            row |= {"value": None if sign == MISSING else value, "sign": SYMBOLS[sign]}
            row["agrees_with"] = ", ".join(np.array(classifier.classes)[own]) or None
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
    with store.writing() as change, change.commit() as db, reading(path):
        name, classifier = named(db, name)
        if path.suffix.lower() != ".json":
            raise InputError("a classifier is written as .json")
        path.write_text(classifier.to_json() + "\n", encoding="utf-8")
        change.log("export classifier", field=name)


def compare(store: Store, first: str, second: str) -> Comparison:
    """Each is a classifier's name or its file. Calls are compared where both are in the archive."""
    with store.reading() as db:
        pair = [
            (None, read_classifier(Path(own))) if own.lower().endswith(".json") else named(db, own)
            for own in (first, second)
        ]
        (a, ours), (b, theirs) = pair
        agreement, n_cases = db.execute(
            """SELECT avg((lower(a.call) = lower(b.call))::INT), count(*)
            FROM stored.calls a JOIN stored.calls b USING (case_id)
            WHERE a.name = ? AND b.name = ?""",
            [a, b],
        ).fetchall()[0]
    rows = compare_classifiers(ours, theirs)
    either = len(ours.positions) + len(theirs.positions) - len(rows)
    masks = sum(bool(row["masks_agree"]) for row in rows) / either
    differ = any(row["references_differ"] for row in rows) if rows else None
    return Comparison(len(rows), masks, agreement, n_cases, differ, rows)


def classified(
    classifiers: Mapping[str, Classifier], tubes: Iterable[Mapping[str, float]]
) -> list[dict[str, Any]]:
    """The calls for a new case, from each tube's features. Sheets' columns cannot vote."""
    lowered = (
        [{name.lower(): value for name, value in tube.items()} for tube in tubes]
        if classifiers
        else []
    )
    rows = []
    for name, classifier in classifiers.items():
        found = [
            [own[f] for own in lowered if f in own] for f in map(str.lower, classifier.features)
        ]
        signs = classifier.signs(np.array([[np.mean(own or np.nan) for own in found]]))
        [call] = classifier.calls(signs)
        pattern = "".join(SYMBOLS[sign] or "." for sign in signs[0].tolist())
        rows.append(
            {
                "classifier": name,
                "call": call.label,
                "coincidence": call.coincidence,
                "votes": call.votes,
                "pattern": pattern,
                "reason": call.reason,
            }
        )
    return rows
