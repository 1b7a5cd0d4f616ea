import json

import numpy as np
import pytest
from scipy.stats import binomtest

from cytoarchive import Archive, InputError, QueryError
from tests.conftest import PANEL

QUICK = {"gammas": [0.2], "costs": [4]}


def marrow(lab, name, n_blasts, n=1500, **options):
    """Three normal populations; the first events are CD19+ CD10+ blasts."""
    values = lab.events(-0.7, n)
    values[n // 2 :, 4] *= 60
    values[-n // 5 :, 2] *= 60
    values[:n_blasts, 2:4] *= 60
    blast = np.arange(n) < n_blasts
    kinds = np.where(blast, "blast", np.where(np.arange(n) >= n - n // 5, "B cell", "other"))
    rows = (f"{int(b)},{kind}" for b, kind in zip(blast, kinds, strict=True))
    labels = lab.file(f"labels/{name}.csv", "\n".join(["blast,kind", *rows]))
    return lab.tube(f"{name}.fcs", values=values, **options), labels


@pytest.fixture
def taught(lab):
    made = [marrow(lab, name, n) for name, n in (("a", 400), ("b", 30), ("c", 100))]
    lab.tube("t.fcs", names=["FSC-A", "SSC-A", "PE-A=CD3"])
    lab.archive.add(lab.drive)
    lab.archive.gates.import_(*(labels for _, labels in made))
    return lab


def test_labels_become_columns(taught):
    assert taught.one("SELECT count_if(blast), count(blast), count(DISTINCT kind) FROM events") == (
        530,
        4500,
        3,
    )
    assert taught.rows(
        'SELECT blast_pct, "kind_B cell_pct" FROM cohort '
        "WHERE sample_id IN ('b', 't') ORDER BY sample_id"
    ) == [(2, 20), (None, None)]
    status, low, high, lod = taught.one(
        "SELECT mrd_status, ci_low, ci_high, lod_pct FROM populations "
        "WHERE sample_id = 'b' AND population = 'blast'"
    )
    assert (status, lod) == ("detected, not quantifiable", pytest.approx(100 * 20 / 1500))
    assert (low / 100, high / 100) == pytest.approx(
        binomtest(30, 1500).proportion_ci(method="wilson"), rel=1e-3
    )
    taught.archive.gates.set_limits(detection=40, quantification=100)
    assert taught.rows(
        "SELECT mrd_status FROM populations WHERE population = 'blast' ORDER BY count"
    ) == [("below limit of detection",), ("quantified",), ("quantified",)]


def test_a_gate_is_applied_now_and_later_and_on_lookup(taught):
    taught.archive.gates.train("svm", labels="blast", **QUICK)
    new, labels = marrow(taught, "new", 60)
    found = taught.archive.lookup(new, population="svm")
    assert [(row["population"], row["count"], row["warning"]) for row in found.populations] == [
        ("svm", 60, None)
    ]
    assert {n.sample_id for n in found.neighbors} == {"a", "b", "c"}
    with pytest.raises(InputError, match="give its own with --gate"):
        taught.archive.lookup(new, population="blast")
    assert len(taught.archive.lookup(new, population="blast", gate=labels).neighbors) == 3
    taught.archive.add(new)
    assert taught.rows(
        "SELECT sample_id, svm_pct FROM cohort WHERE sample_id > 'c' ORDER BY 1"
    ) == [("new", 4), ("t", None)]
    assert taught.one(
        "SELECT count_if(svm <> blast), count_if(svm <> (svm_decision > 0)) FROM events"
    ) == (0, 0)
    assert taught.one("SELECT count(svm) FROM sample_events('t')") == 0


def test_several_classes_within_a_parent(taught):
    taught.archive.gates.define("b_lineage", "CD19 > 2000")
    taught.archive.gates.train(
        "svm", labels="kind", parent="b_lineage", channels=["cd10", "CD45"], **QUICK
    )
    assert taught.rows("SELECT DISTINCT kind, svm FROM sample_events('c') ORDER BY 1") == [
        ("B cell", "B cell"),
        ("blast", "blast"),
        ("other", None),
    ]
    assert taught.one(
        "SELECT denominator, percent FROM populations "
        "WHERE population = 'svm_blast' AND sample_id = 'c'"
    ) == ("b_lineage", 25)
    with pytest.raises(InputError, match="parent of svm"):
        taught.archive.gates.drop("b_lineage")
    taught.archive.gates.drop("svm")
    assert "svm" not in taught.archive.sql("FROM events LIMIT 0").column_names


def test_a_failed_stain_is_flagged_by_name(taught):
    taught.archive.gates.train("svm", labels="blast", **QUICK)
    values = taught.events(-0.7, 1500)
    values[750:, 4] *= 60
    report = taught.archive.add(taught.tube("dark.fcs", values=values))
    assert any("svm: too little signal in CD19" in warning for warning in report.warnings)
    assert taught.rows("SELECT sample_id FROM cohort WHERE svm_warning IS NOT NULL") == [("dark",)]


def test_what_a_gate_was_trained_on_changes_it(taught):
    gates = taught.archive.gates
    gates.train("svm", labels="blast", **QUICK)
    taught.archive.reindex()
    assert taught.one("SELECT version, n_samples FROM gates") == (1, 3)
    taught.archive.correct(samples=["a"], range=2**19)
    assert taught.one("SELECT version FROM gates") == 2
    taught.archive.remove(samples=["a"])
    assert taught.one("SELECT version, n_samples FROM gates") == (3, 2)
    assert sum(name.startswith("labels/") for name in taught.contents()) == 4
    assert "was dropped" in taught.archive.remove(samples=["b", "c"]).warnings[-1]
    assert taught.rows("FROM gates") == []


def test_a_change_to_another_sample_leaves_a_gate_alone(taught):
    taught.archive.gates.train("svm", labels="blast", where="sample_id <> 'c'", **QUICK)
    taught.archive.correct(samples=["c"], range=2**19)
    taught.archive.remove(samples=["t"])
    assert taught.one("SELECT version, n_samples FROM gates") == (1, 2)


def test_a_gate_moves_to_another_archive(taught):
    taught.archive.gates.train("svm", labels="blast", **QUICK)
    taught.archive.gates.export("svm", file := taught.root / "theirs.json")
    other = Archive(taught.root / "other")
    other.add(taught.drive)
    other.gates.import_(file)
    query = "SELECT {}_decision AS d FROM events ORDER BY sample_id, event"
    assert other.sql(query.format("theirs")) == taught.archive.sql(query.format("svm"))
    broken = json.loads(file.read_text())
    broken["channels"].pop()
    with pytest.raises(InputError, match="theirs.json: not a gate"):
        other.gates.import_(taught.file("theirs.json", json.dumps(broken)))


def test_refusals_leave_the_earlier_model(taught):
    gates = taught.archive.gates
    gates.train("svm", labels="blast", **QUICK)
    gates.define("nothing", "CD19 < -1e9")
    before = taught.contents()
    for attempt, cause in (
        (
            lambda: gates.import_(taught.file("a.csv", "blast\n1\n0\n")),
            "2 rows under its header, but the sample has 1,500",
        ),
        (
            lambda: gates.import_(taught.file("a.csv", "cd19\n" + "1\n" * 1500)),
            "confused with a marker",
        ),
        (lambda: gates.train("svm", labels="nothing"), "one class only"),
        (lambda: gates.train("svm", labels="blast", channels=["CD3"]), "no channel CD3"),
        (lambda: gates.train("svm", labels="svm"), "its own calls"),
        (lambda: gates.train("Blast", labels="blast"), "confused with the labels blast"),
        (lambda: gates.train("svm", labels="blasts"), "did you mean blast"),
    ):
        with pytest.raises(InputError, match=cause):
            attempt()
    with pytest.raises(QueryError, match="CD99"):
        gates.define("x", "CD99 > 1")
    with pytest.raises(InputError, match="name of a population"):
        taught.archive.add(taught.tube("x.fcs", names=[*PANEL, "BV421-A=Kind"]))
    assert taught.contents() == before


def test_evaluation_holds_out_patients(taught):
    taught.archive.annotate(
        taught.sheet("sample_id,case_id,patient_id", "a,x,P1", "b,y,P2", "c,y,P2")
    )
    found = taught.archive.gates.evaluate(labels="blast", plot=taught.root / "plot.png", **QUICK)
    assert [row["true_pct"] for row in found.samples] == pytest.approx([80 / 3, 2, 20 / 3])
    assert min(row["f1"] for row in found.samples) > 0.99
    assert found.replicates[0]["predicted_range"] == pytest.approx(100 / 15 - 2)
    assert (taught.root / "plot.png").stat().st_size > 10_000
    printed = taught.run(
        "gate",
        "evaluate",
        "archive",
        "--labels",
        "kind",
        "--cost",
        4,
        "--gamma",
        0.2,
        "--format",
        "json",
    )
    assert [row["f1"] > 0.99 for row in json.loads(printed.stdout)] == [True] * 3


def test_a_condition_cannot_take_others_away(taught):
    gates = taught.archive.gates
    gates.define("b19", "CD19 > 2000")
    gates.define("double", "b19 AND CD10 > 2000")
    for attempt, cause in (
        (lambda: gates.drop("b19"), "double would no longer apply"),
        (lambda: gates.define("double", "double AND CD45 < 5000"), "needs itself"),
        (lambda: gates.define("own", "blast", samples=["t"]), "not in t"),
        (lambda: gates.define("own", "CD19"), "true or false"),
    ):
        with pytest.raises(InputError, match=cause):
            attempt()
    assert (
        "b19, double: no longer applies" in taught.archive.set_markers({"CD19": "CD20"}).warnings[0]
    )


def test_blank_labels_are_not_counted_and_an_absent_class_is_zero(taught):
    rows = ["1,other"] * 15 + ["0,other"] * 735 + [",other"] * 749 + [",new"]
    taught.archive.gates.import_(taught.file("c.csv", "\n".join(["blast,kind", *rows])))
    query = "SELECT blast_pct, kind_blast_pct, kind_new_pct FROM cohort WHERE sample_id = ?"
    assert taught.one(query, "c")[:2] == (2, 0)
    assert taught.one(query, "b") == (2, 2, 0)


def test_a_gate_that_learns_from_another_follows_it(taught):
    gates = taught.archive.gates
    gates.train("first", labels="blast", where="sample_id = 'a'", **QUICK)
    gates.train("second", labels="blast", where="sample_id = 'b'", **QUICK)
    gates.train("first", labels="second", where="sample_id = 'c'", **QUICK)
    gates.import_(taught.file("b.csv", "blast\n" + "0\n" * 30 + "1\n" * 1470))
    assert taught.one("SELECT first_pct FROM cohort WHERE sample_id = 'c'") > 90
    assert "one sample only" in taught.one("SELECT max(first_warning) FROM cohort")
