"""A gate whose parent was imported learns that too, and says why it has no result elsewhere."""

import json

import numpy as np
import pytest

from cytoarchive import Archive, InputError

QUICK = {"gammas": [0.2], "costs": [4]}
RESULT = "SELECT count, denominator, denominator_count FROM populations WHERE population = 'svm'"


def marrow(lab, name, n_blasts):
    """Of 1,500 events the last 300 are fragments, which stain as the blasts do."""
    values, event = lab.events(-0.7, 1500), np.arange(1500)
    values = values.clip(*np.percentile(values, [5, 95], axis=0))  # So the SVM makes no error.
    values[(event < n_blasts) | (event >= 1200), 2:4] *= 60
    values[1200:, 4] *= 200
    rows = (f"{int(n < 1200)},{int(n < n_blasts)}" for n in event)
    lab.file(f"labels/{name}.csv", "\n".join(["intact,blast", *rows]))
    return lab.tube(f"{name}.fcs", values=values.astype("f4"))


@pytest.fixture
def labelled(lab):
    lab.archive.add(marrow(lab, "a", 400), marrow(lab, "b", 100))
    lab.archive.gates.import_(lab.root / "labels")
    return lab


def train(lab, parent="intact"):
    options = {"parent": parent, "channels": ["CD19", "CD10"], **QUICK}
    return lab.archive.gates.train("svm", labels="blast", **options)


def test_a_new_sample_is_gated_within_the_learned_parent(labelled):
    train(labelled)
    new = marrow(labelled, "new", 60)
    [row] = labelled.archive.lookup(new, population="svm").populations
    assert (row["count"], row["denominator"], row["denominator_count"]) == (60, "intact", 1200)
    labelled.archive.add(new)
    assert labelled.one(f"{RESULT} AND sample_id = 'new'") == (60, "intact", 1200)
    query = "SELECT count(intact), count(svm_decision) FROM sample_events('new')"
    assert labelled.one(query) == (0, 1200)

    # An expert's parent is used as soon as the sample has one.
    labelled.archive.gates.import_(labelled.file("new.csv", "intact\n" + "0\n1\n" * 750))
    assert labelled.one(f"{RESULT} AND sample_id = 'new'") == (30 + 150, "intact", 750)


def test_a_chain_of_parents_moves_to_another_archive(labelled):
    labelled.archive.gates.define("cells", "event >= 0", parent="intact")
    train(labelled, parent="cells")
    labelled.archive.gates.export("svm", file := labelled.root / "svm.json")
    other = Archive(labelled.root / "other")
    other.add(marrow(labelled, "new", 60))
    other.gates.import_(file)
    assert [*other.sql(RESULT).to_pylist()[0].values()] == [60, "cells", 1200]

    saved = json.loads(file.read_text())
    saved["learned_parent"]["channels"].pop()
    with pytest.raises(InputError, match="not a gate"):
        other.gates.import_(labelled.file("svm.json", json.dumps(saved)))


def test_a_parent_that_new_samples_have_is_not_learned(labelled):
    labelled.archive.gates.define("cells", "CD45 < 5000")
    train(labelled, parent="cells")
    labelled.archive.gates.export("svm", file := labelled.root / "svm.json")
    assert json.loads(file.read_text())["learned_parent"] is None


def test_each_missing_result_has_a_reason(labelled):
    gates = labelled.archive.gates
    gates.define("everything", "true", samples=["a", "b"])
    gates.define("dim", "blast AND CD45 < 5000")
    assert any("cannot be learned" in text for text in train(labelled, "everything").warnings)
    report = labelled.archive.add(marrow(labelled, "new", 60), marrow(labelled, "control", 0))
    assert any("svm needs everything" in warning for warning in report.warnings)
    labelled.archive.add(labelled.tube("t.fcs", names=["FSC-A", "SSC-A", "PE-A=CD10"]))
    labelled.archive.correct(samples=["control"], role="unstained")

    def reasons(name):
        return {row["sample_id"]: row["reason"] for row in gates.missing(name)}

    assert reasons("SVM") == {
        "control": "it is a control, and trained gates apply to specimens only",
        "new": "svm needs everything, which the sample lacks",
        "t": "it lacks CD19, everything",
    }
    assert reasons("dim")["t"] == "it lacks CD45, blast"
    assert reasons("blast")["new"] == "no labels for blast were imported for it"
    assert reasons("everything")["new"] == "everything was defined for other samples only"
