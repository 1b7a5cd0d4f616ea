"""A classifier follows the cases that it learned from, and keeps nothing of an erased one."""

import shutil
from pathlib import Path

import duckdb
import numpy as np
import pytest

from cytoarchive import InputError

FORMAT_2 = Path(__file__).parents[1] / "fixtures" / "format-2.tar.xz"
NORMAL = {f"N{n}": 10 + n**1.1 for n in range(12)}
ILL = {f"A{n}": 100 + n**1.1 for n in range(6)}


@pytest.fixture
def trained(lab):
    rows = [f"{case},normal,{value}" for case, value in NORMAL.items()]
    rows += [f"{case},AML,{value}" for case, value in ILL.items()]
    lab.archive.annotate(lab.sheet("case_id,diagnosis,blasts", *rows))
    lab.archive.classif1.train("aml", label="diagnosis", reference="normal", percentiles=[10])
    return lab


def thresholds(lab, name):
    return {row["feature"]: [row["low"], row["high"]] for row in lab.archive.classif1.show(name)}


def test_trained_and_imported_thresholds_forget_an_erased_case(trained):
    trained.archive.classif1.export("aml", file := trained.root / "theirs.json")
    trained.archive.classif1.import_(file, label="diagnosis")
    trained.archive.remove(cases=["N11"])
    expected = np.percentile([*NORMAL.values()][:-1], [10, 90])
    for name in ("aml", "theirs"):
        assert thresholds(trained, name) == {"blasts": pytest.approx(expected)}

    trained.archive.remove(cases=["N0", "N1"])
    assert trained.rows("SELECT DISTINCT call FROM calls") == [(None,)]
    assert trained.rows("SELECT DISTINCT model FROM stored.classifiers") == [("{}",)]


def test_a_withdrawn_classifier_comes_back(trained):
    query = "SELECT case_id, call, reason FROM calls ORDER BY 1"
    before = trained.rows(query)
    report = trained.archive.annotate(
        trained.sheet("case_id,diagnosis", "N0,AML", "N1,AML", "N2,AML")
    )
    assert "aml is withdrawn" in report.warnings[-1]
    assert all(call is None and "too few reference" in why for _, call, why in trained.rows(query))
    with pytest.raises(InputError, match="is withdrawn"):
        trained.archive.classif1.show("aml")
    trained.archive.annotate(
        trained.sheet("case_id,diagnosis", "N0,normal", "N1,normal", "N2,normal")
    )
    assert trained.rows(query) == before


def test_a_case_that_was_not_learned_changes_only_its_own_call(trained):
    trained.archive.annotate(trained.sheet("case_id,diagnosis,blasts", "new,normal,500"))
    assert trained.one("SELECT aml FROM cohort WHERE case_id = 'new'") == "AML"
    trained.archive.remove(cases=["new"])
    assert trained.one("SELECT version FROM stored.classifiers") == 1


def test_a_corrected_spillover_does_not_make_normals_ill(lab):
    diagnoses = ["B-ALL"] * 8 + ["normal"] * 14
    for n, diagnosis in enumerate(diagnoses):
        values = lab.events(0.3)
        values[: (250 if diagnosis == "B-ALL" else 20) + n, 3] /= 30
        lab.tube(f"s{n}.fcs", values=values)
    rows = (f"s{n}.fcs,{diagnosis}" for n, diagnosis in enumerate(diagnoses))
    lab.archive.add(lab.drive, cases=lab.sheet("file,diagnosis", *rows))
    options = {"label": "diagnosis", "reference": "normal", "columns": "CD10+ %*"}
    lab.archive.classif1.train("pattern", **options)
    [(feature, (low, _))] = thresholds(lab, "pattern").items()

    lab.archive.correct(where="true", spillover=lab.file("m.csv", "FITC-A,PE-A\n1,0.3\n0,1\n"))
    # With the earlier thresholds, every case would now look like a B-ALL.
    assert lab.one("SELECT max(value) FROM features WHERE feature = ?", feature) < low
    lab.archive.classif1.train("afresh", **options)
    assert thresholds(lab, "pattern") == thresholds(lab, "afresh")
    assert lab.one("SELECT count_if(pattern <> diagnosis) FROM cohort") <= 2


@pytest.fixture
def older(lab):
    shutil.unpack_archive(FORMAT_2, lab.archive.path, filter="data")
    return lab


def assert_thresholds_are_current(lab):
    query = """SELECT list(value) FROM features JOIN cases USING (case_id)
        WHERE feature = ? AND diagnosis = 'Hematogones'"""
    for row in lab.archive.classif1.show("pattern"):
        levels = [*map(float, row["percentiles"].split("/"))]
        expected = np.percentile(lab.one(query, row["feature"]), levels)
        assert [row["low"], row["high"]] == pytest.approx(expected)


def test_a_classifier_of_format_2_is_trained_again_only_when_needed(older):
    before = thresholds(older, "pattern")
    older.archive.annotate(older.sheet("case_id,comment", "s0,seen"))
    assert older.one("SELECT version FROM stored.classifiers") == 1
    older.archive.correct(where="true", range=2**20)
    assert thresholds(older, "pattern") != before
    assert_thresholds_are_current(older)


@pytest.mark.parametrize("erased", [["s1"], [f"s{n}" for n in range(20)]])
def test_a_classifier_of_format_2_forgets_erased_cases(older, erased):
    older.archive.remove(cases=erased)
    assert older.one("SELECT model FROM stored.classifiers") == "{}"


def test_what_format_2_left_stale_is_trained_again_at_the_first_change(older):
    with duckdb.connect(older.archive.path / "catalog.duckdb") as db:
        db.execute("DELETE FROM stored.learned WHERE case_id = 's1'")  # as its `remove` did
    report = older.archive.annotate(older.sheet("case_id,comment", "s0,seen"))
    assert any("pattern is withdrawn" in warning for warning in report.warnings)
