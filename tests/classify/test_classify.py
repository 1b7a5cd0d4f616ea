import json

import numpy as np
import pandas as pd
import pytest

from cytoarchive import Archive, InputError
from cytoarchive.classify.learning_set import patient_folds
from tests.real import DATA, needs_data


def table(seed, n=120):
    rng = np.random.default_rng(seed)
    ill = np.arange(n) % 3 == 0
    values = rng.lognormal(2, 0.2, (n, 8)) * np.where(ill[:, None], [2, 2, 0.5, 1, 1, 1, 1, 1], 1)
    rows = pd.DataFrame(values).add_prefix("m").assign(flat=1, code=ill * 7, row=range(n))
    return rows.assign(
        case_id=[f"Zeb{seed}-{i}" for i in range(n)], diagnosis=np.where(ill, "AML", "normal")
    )


def annotate(lab, rows, archive=None):
    (archive or lab.archive).annotate(lab.file("table.csv", rows.to_csv(index=False)))


def train(lab, name="aml", **options):
    return lab.archive.classif1.train(
        name, **{"label": "diagnosis", "reference": "Normal"} | options
    )


def test_a_table_alone(lab):
    annotate(lab, first := table(0))
    trained = train(lab)
    assert trained.balanced_accuracy > 0.95 and set(trained.columns) >= {"m0", "m1", "m2"}
    for dropped in (
        "constant were dropped: flat",
        "the label were dropped: code",
        "the cases were dropped: row",
    ):
        assert any(dropped in warning for warning in trained.warnings)
    annotate(lab, table(1))
    query = "SELECT aml_learning, count(*), avg((aml = diagnosis)::INT) > 0.95 FROM case_cohort"
    query += " GROUP BY 1 ORDER BY 1"
    assert lab.rows(query) == [(False, 120, True), (True, 120, True)]
    shown = {
        row["feature"]: row
        for row in lab.archive.classif1.show("aml", case="Zeb0-0", picture=lab.root / "a.png")
    }
    masks = lab.archive.classif1.plot("aml").axes[0]
    assert [label.get_text() for label in masks.get_yticklabels()] == list(shown)
    level = float(shown["m2"]["percentiles"].split("/")[0])
    assert shown["m2"]["low"] == pytest.approx(
        np.percentile(first.m2[first.diagnosis == "normal"], level)
    )
    assert (shown["m2"]["AML mask"], shown["m2"]["sign"], shown["m2"]["agrees_with"]) == (
        "-",
        "-",
        "AML",
    )
    annotate(lab, pd.DataFrame({"case_id": ["Zeb0-0", "new1"], "m2": [100, None]}))
    assert (
        lab.one("SELECT sign FROM triple_matrix WHERE case_id = 'Zeb0-0' AND feature = 'm2'") == "+"
    )
    assert lab.one("SELECT aml FROM cohort WHERE case_id = 'new1'") is None
    lab.archive.remove(cases=["Zeb0-119"])
    assert not any(b"Zeb0-119" in data for data in lab.contents().values())


def test_cross_validation_keeps_a_patient_on_one_side(lab):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.normal(size=(40, 300))).add_prefix("m")
    people = people.assign(patient_id=range(40), diagnosis=["AML", "normal"] * 20)
    annotate(lab, pd.concat([people] * 5).assign(case_id=range(200)))
    trained = train(lab)
    assert trained.learning_accuracy > 0.8 and trained.balanced_accuracy < 0.7


@pytest.mark.parametrize("seed", range(20))
def test_folds_hold_out_each_case_once_and_keep_both_sides_for_training(seed):
    rng = np.random.default_rng(seed)
    n_normal, n_ill = rng.integers(2, 9, size=2)
    patients = np.repeat(np.arange(n_normal + n_ill), rng.integers(5, 12, n_normal + n_ill))
    classes = (patients >= n_normal).astype(int)
    folds = patient_folds(classes, patients)
    assert (np.sum(folds, axis=0) == 1).all()
    for fold in folds:
        assert not set(patients[fold]) & set(patients[~fold]) and set(classes[~fold]) == {0, 1}
    with pytest.raises(InputError, match="at least two patients"):
        patient_folds(classes, np.where(classes, -1, patients))


def test_another_laboratory_needs_only_reference_cases(lab):
    annotate(lab, table(0))
    train(lab)
    lab.archive.classif1.export("aml", file := lab.root / "theirs.json")
    assert "Zeb" not in file.read_text()
    other, rows = Archive(lab.root / "other"), table(1)
    rows[["m0", "m1", "m2"]] *= [10, 0.1, 3]
    annotate(
        lab, rows.assign(truth=rows.diagnosis, diagnosis=rows.diagnosis.replace("AML", "")), other
    )
    assert other.classif1.import_(file) == []
    assert other.sql("SELECT avg((theirs = truth)::INT) AS a FROM cohort")["a"][0].as_py() > 0.95
    same = other.classif1.compare("theirs", file)
    assert (same.mask_agreement, same.references_differ) == (1, False)
    assert {row["feature"]: row["gain"] for row in same.columns}["m0"] == pytest.approx(
        0.1, rel=0.1
    )
    annotate(lab, rows[["case_id", "m0"]].assign(m0=rows.m0**5), other)
    assert "differ in m0 by more than a gain" in other.classif1.import_(file)[0]


def test_events_and_lookup(lab):
    for n in range(24):
        lab.tube(f"s{n}.fcs", 0.3 * (n < 10) + n % 5 / 100)
    lab.archive.add(
        lab.drive,
        cases=lab.sheet(
            "file,diagnosis", *(f"s{n}.fcs,{'AML' if n < 10 else 'normal'}" for n in range(24))
        ),
    )
    cut = 2**18 * np.sinh(np.arcsinh(1750) / 3) / 1750
    expected = lab.one(
        "SELECT 100 * avg((CD10 > $1 AND CD19 <= $1)::INT) FROM sample_events('s20')", cut
    )
    assert lab.one(
        "SELECT value FROM features WHERE case_id = 's20' AND feature = 'CD10+CD19- % (events)'"
    ) == pytest.approx(expected)
    train(lab, columns="*%*")
    new = lab.tube("new.fcs", 0.3)
    [call] = lab.archive.lookup(new).calls
    lab.archive.add(new)
    assert lab.one("SELECT aml, aml_coincidence FROM cohort WHERE case_id = 'new'") == (
        "AML",
        call["coincidence"],
    )
    shown = lab.run("classif1", "show", "archive", "aml", "--format", "json")
    assert all(row["feature"].endswith("% (events)") for row in json.loads(shown.stdout))


def test_cases_of_another_panel_get_no_call_and_are_explained(lab):
    other_panel = table(1, 9)[["case_id", "m0"]].assign(diagnosis=["B-ALL"] * 6 + ["normal"] * 3)
    annotate(lab, pd.concat([table(0), other_panel]).drop(columns=["flat", "code", "row"]))
    trained = train(lab)
    assert trained.balanced_accuracy > 0.9
    warnings = "\n".join(trained.warnings)
    assert (
        "B-ALL was left out, because the cases of that class have only 1 of the 8 features"
        in warnings
    )
    assert "3 of 123 cases are unclassified because they lack at least half" in warnings
    assert lab.rows("SELECT DISTINCT aml FROM cohort WHERE case_id LIKE 'Zeb1-%'") == [(None,)]


@needs_data
def test_a_real_sample_of_another_panel_gets_no_call(lab):
    lab.archive.add(sorted((DATA / "aml").glob("*.fcs")), cases=DATA / "aml" / "cases.csv")
    assert train(lab).balanced_accuracy >= 0.9
    assert lab.one("SELECT count(*) FROM cohort WHERE aml = diagnosis") == 20
    [call] = lab.archive.lookup(DATA / "mrd" / "bd_3.fcs").calls
    assert (call["call"], call["coincidence"]) == (None, None)
    assert call["reason"].startswith(f"the case has {call['votes']} of the classifier's")


def test_refusals(lab):
    annotate(lab, table(0))
    train(lab)
    lab.archive.classif1.export("aml", file := lab.root / "a.json")
    import_ = lab.archive.classif1.import_
    for attempt, cause in (
        (lambda: train(lab, label="diagnose"), "did you mean diagnosis"),
        (lambda: train(lab, reference="healthy"), "there are: AML, normal"),
        (lambda: train(lab, reference_where="row < 9"), "too few reference cases: 6"),
        (lambda: train(lab, columns=["x*"]), "no feature 'x"),
        (lambda: train(lab, "M1"), "has a column 'M1' already"),
        (lambda: lab.archive.annotate(lab.sheet("case_id,AML", "a,1")), "built-in column 'aml'"),
        (
            lambda: import_(lab.file("b.json", file.read_text().replace("m0", "m99"))),
            "does not have: m99",
        ),
        (
            lambda: import_(lab.file("b.json", file.read_text().replace('"+"', '"x"'))),
            "b.json: not a classifier",
        ),
        (lambda: import_(lab.file("b.json", "[]")), "b.json: not a classifier"),
    ):
        with pytest.raises(InputError, match=cause):
            attempt()


def test_a_measurement_that_separates_the_classes_is_kept_and_its_loss_is_told(lab):
    rows = table(0)[["case_id", "diagnosis"]]
    annotate(lab, rows.assign(blasts=np.where(rows.diagnosis == "AML", rows.index + 20, 0)))
    assert train(lab).columns == ["blasts"]
    report = lab.archive.annotate(lab.sheet("case_id,blasts", "Zeb0-1,<0.1"))
    assert "aml is withdrawn" in report.warnings[-1]


def test_folds_are_as_balanced_as_those_of_scikit_learn():
    from sklearn.model_selection import StratifiedGroupKFold

    def counts(folds):
        return np.sort([np.bincount(classes[fold], minlength=3) for fold in folds], axis=0).tolist()

    rng = np.random.default_rng(0)
    for _ in range(10):
        class_of_patient = rng.permutation(np.repeat([0, 1, 2], rng.integers(5, 20, 3)))
        patients = np.repeat(np.arange(len(class_of_patient)), 2)
        classes = class_of_patient[patients]
        splits = StratifiedGroupKFold(5).split(classes, classes, patients)
        assert counts(patient_folds(classes, patients)) == counts(test for _, test in splits)


def test_a_column_that_narrows_the_reference_is_not_learned(lab):
    rows = table(0)
    annotate(lab, rows.assign(age=np.random.default_rng(0).uniform(1, 90, len(rows)).round(1)))
    narrowed = {"reference_where": "age < 30"}
    assert "age" not in train(lab, **narrowed).columns
    assert train(lab, columns=["age"], **narrowed).columns == ["age"]


def test_a_classifier_does_not_keep_the_features_of_a_renamed_gate(lab):
    lab.archive.add([lab.tube(f"s{i}.fcs", level=0.3 * (i % 2)) for i in range(24)])
    lab.archive.gates.define("bright", "CD19 > 1500")
    cases = [f"s{i}" for i in range(24)]
    annotate(lab, pd.DataFrame({"case_id": cases, "diagnosis": ["normal", "AML"] * 12}))
    assert list(train(lab, columns=["bright*"]).columns) == ["bright_pct"]

    report = lab.archive.gates.rename("bright", "first")
    assert any("the classifier aml is withdrawn" in warning for warning in report.warnings)
    assert lab.one("SELECT count(*) FROM case_cohort WHERE aml IN ('AML', 'normal')") == 0
    lab.archive.gates.rename("first", "bright")
    assert lab.one("SELECT count(*) FROM case_cohort WHERE aml = diagnosis") >= 22
