"""A diagnosis has one meaning everywhere, and a state of disease is never guessed."""

import csv
import json
import random

import pytest

from cytoarchive.errors import InputError
from tests.conftest import Lab

REMISSION, UNKNOWN = "B-ALL in remission", "B-ALL (state unknown)"
CASES = (  # the typed diagnosis, the status, the stains' level, and the number of cases
    ("B-ALL", "diagnosis", 1, 4),
    ("b all", "", 1, 1),
    ("BCP-ALL", "relapse", 1, 3),
    ("B-ALL", "CRh", 0.4, 3),
    ("B-ALL", "Vollremission", 0.4, 2),
    ("Normal", "Spender", 0, 10),
)
COUNTS = {"Normal": 10, "B-ALL": 8, REMISSION: 3, UNKNOWN: 2}


def votes(lab, *lines):
    lab.archive.annotate(lab.sheet(*lines))
    return [name for (name,) in lab.rows("SELECT counts_as FROM diagnoses ORDER BY case_id")]


def fill(lab):
    rows = []
    for typed, status, level, n_cases in CASES:
        for n in range(len(rows), len(rows) + n_cases):
            name = lab.tube(f"s{n:02}.fcs", level + n / 200).name
            rows.append(f"{name},P{n},{typed},{status},{level + n % 7 / 50}")
    lab.archive.add(lab.drive, cases=lab.sheet("file,patient_id,diagnosis,status,level", *rows))
    lab.archive.set_synonyms({"BCP-ALL": "B-ALL"})
    return lab


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return fill(Lab(tmp_path_factory.mktemp("mixed")))


def test_spellings_and_synonyms(lab):
    typed = ["B-ALL", "B-ALL", "b all", "BALL", "Ph+ ALL", "Ph- ALL", "BCP-ALL", "Haematogones"]
    rows = (f"{n},{name}" for n, name in enumerate([*typed, "hematogone", "pending"]))
    expected = ["B-ALL"] * 4 + ["Ph+ ALL", "Ph- ALL", "BCP-ALL"] + ["Haematogones"] * 2 + [None]
    assert votes(lab, "case_id,diagnosis", *rows) == expected
    lab.archive.set_synonyms({"bcp all": "B-ALL", "B-ALL": "B-lymphoblastic leukaemia"})
    assert lab.one("SELECT count(*) FROM diagnoses WHERE counts_as LIKE 'B-lympho%'") == 5
    assert "did you mean Haematogones" in lab.archive.set_synonyms({"Hamatogons": "Normal"})[0]


def test_ordinary_columns_leave_the_vote_alone(lab):
    header = "case_id,diagnosis,specimen,timepoint,outcome,relapse,treatment,MRD"
    rows = "1,AML,bone marrow (simulated),1,remission,Yes,A,0.01", "2,AML,PB,0,dead,No,B,"
    assert votes(lab, header, *rows) == ["AML", "AML"]


def test_every_count_of_a_diagnosis_is_the_same(mixed):
    archive = mixed.archive
    assert {row["diagnosis"]: row["n_cases"] for row in archive.info().diagnoses} == COUNTS
    assert {row[0]: row[1] for row in archive.report().sections[1].rows} == COUNTS
    assert dict(mixed.rows("SELECT diagnosis, count(*) FROM case_cohort GROUP BY 1")) == COUNTS
    [points] = archive.map_points()
    hits = archive.find("CD19>0").hits
    neighbors = archive.lookup(mixed.tube("../new"), k=30).neighbors
    for name, n_cases in COUNTS.items():
        assert [point["value"] for point in points].count(name) == n_cases
        assert [hit.diagnosis for hit in hits].count(name) == n_cases
        assert [neighbor.diagnosis for neighbor in neighbors].count(name) == n_cases
        [row] = archive.report(where=f"diagnosis = '{name}'").sections[1].rows
        assert row[:2] == (name, n_cases)


def test_filters_on_the_parts_of_a_diagnosis(mixed):
    expected = {
        "counts_as = 'B-ALL'": 8,
        "diagnosis_name = 'B-ALL'": 13,
        "diagnosis_state = 'in remission'": 3,
        "typed_diagnosis = 'B-ALL'": 9,
    }
    assert {w: mixed.one(f"SELECT count(*) FROM cohort WHERE {w}") for w in expected} == expected


def test_an_unknown_state_is_listed_and_does_not_vote(mixed):
    [row] = [row for row in mixed.archive.diagnoses().to_pylist() if row["problem"]]
    assert row["case_ids"] == ["s11", "s12"] and "status 'Vollremission'" in row["problem"]
    matches = mixed.archive.similar("s10")
    assert {d.diagnosis for d in matches.diagnoses} <= {"Normal", "B-ALL", REMISSION}
    assert any("2 of the nearest cases do not vote" in warning for warning in matches.warnings)
    evaluation = mixed.archive.evaluate()
    assert evaluation.n_cases == 21 and "2 of the cases do not vote" in evaluation.warnings[0]
    details = dict(mixed.archive.report(case="s11").sections[0].rows)
    assert details["diagnosis"] == UNKNOWN and details["diagnosis_problem"] == row["problem"]


@pytest.mark.parametrize("identified", [False, True])
def test_an_export_keeps_the_typed_text(mixed, tmp_path, identified):
    mixed.archive.export(tmp_path / "out", where="diagnosis = 'B-ALL'", identified=identified)
    with (tmp_path / "out" / "samples.csv").open(encoding="utf-8-sig") as file:
        typed = sorted(row["diagnosis"] for row in csv.DictReader(file))
    assert typed == ["B-ALL"] * 4 + ["BCP-ALL"] * 3 + ["b all"]


def test_the_vocabulary_is_extended_on_the_command_line(lab):
    header = "case_id,diagnosis,remission,Verlauf"
    rows = "1,AML,ja,", "2,AML,nein,", "3,AML,,Tag 15", "4,Spender,yes,", "5,offen,,"
    assert votes(lab, header, *rows) == [None, None, "AML", "Spender in remission", "offen"]
    assert "remission 'ja'" in lab.run("diagnoses", "archive").stdout
    rules = ["ja=yes", "--state", "nein=no", "--state", "Tag {n}=follow-up"]
    rules += ["--column", "verlauf=time", "--kind", "Spender=normal", "--kind", "offen=none"]
    assert lab.run("diagnoses", "archive", *rules).stderr == ""
    expected = ["AML in remission", "AML", "AML at follow-up", "Spender", None]
    assert votes(lab, "case_id,age", "1,50") == expected
    shown = json.loads(lab.run("diagnoses", "archive", "--vocabulary", "--format", "json").stdout)
    assert [term["source"] for term in shown].count("user") == 6
    assert "CRh" in [term["text"] for term in shown]
    lab.archive.set_synonyms(states={"ja": ""})
    assert lab.one("SELECT counts_as FROM cohort WHERE case_id = '1'") is None


@pytest.mark.parametrize(
    "rules, message",
    [
        ({"states": {"ja": "yes", "gut": "cured"}}, "'cured' is not a state"),
        ({"states": {"ja": "yes"}, "only_in": "status"}, "'yes' is not a state"),
        ({"states": {"ja": "active"}, "only_in": "age"}, "is not read for a state"),
        ({"states": {" ": "active"}}, "needs a value"),
        ({"columns": {"status": "maybe"}}, "no kind 'maybe'"),
        ({"columns": {"patient_id": "state"}}, "cannot be read for a state"),
        ({"kinds": {"AML": "bad"}}, "no kind of diagnosis"),
    ],
)
def test_a_wrong_rule_saves_nothing(mixed, rules, message):
    with pytest.raises(InputError, match=message):
        mixed.archive.set_synonyms(**rules)
    assert {term["source"] for term in mixed.archive.vocabulary()} == {"built in"}


def test_a_new_commonest_spelling_is_announced(lab):
    votes(lab, "case_id,diagnosis", "1,B-ALL")
    report = lab.archive.annotate(lab.sheet("case_id,diagnosis", "2,BALL", "3,BALL"))
    assert "the diagnosis B-ALL is now spelled BALL, also in filters" in report.warnings
    lab.archive.set_synonyms({"B-ALL": "B-ALL"})
    assert lab.one("SELECT count(*) FROM cohort WHERE diagnosis = 'B-ALL'") == 3


def test_a_classifier_learns_what_cases_count_as_and_follows_new_rules(lab):
    def learned():
        return dict(lab.rows("SELECT label, count(*) FROM calls WHERE learning GROUP BY 1"))

    archive = fill(lab).archive
    training = archive.classif1.train("all", label="diagnosis", reference="normal")
    assert learned() == {"Normal": 10, "B-ALL": 8, REMISSION: 3}
    assert any("state of disease is unknown: s11, s12" in w for w in training.warnings)

    assert "trained again" in archive.set_synonyms(states={"CRh": "follow-up"})[0]
    archive.set_synonyms({"normal": "Healthy", "B-ALL": "B-LL"})
    assert learned() == {"Healthy": 10, "B-LL": 8, "B-LL at follow-up": 3}
    agreeing = lab.one("SELECT count(DISTINCT call) FROM calls WHERE call = label")
    assert agreeing == 3


def test_an_imported_classifier_calls_diagnoses_by_their_names_here(lab):
    archive = fill(lab).archive
    archive.classif1.train("ours", label="diagnosis", reference="Normal")
    archive.classif1.export("ours", lab.root / "theirs.json")
    archive.set_synonyms({"Normal": "Healthy"})
    archive.classif1.import_(lab.root / "theirs.json")
    archive.set_synonyms({"B-ALL": "B-LL"})
    calls = lab.rows("SELECT DISTINCT call FROM calls WHERE classifier = 'theirs'")
    assert {"Healthy", "B-LL"} <= {call for (call,) in calls}


def test_a_case_report_explains_a_withheld_call(lab):
    archive = fill(lab).archive
    archive.classif1.train("all", label="diagnosis", reference="Normal", columns=["CD*"])
    archive.annotate(lab.sheet("case_id,diagnosis", "no tubes,B-ALL"))
    [calls] = [s for s in archive.report(case="no tubes").sections if "CLASSIF1" in s.title]
    row = dict(zip(calls.columns, calls.rows[0], strict=True))
    assert row["call"] is None and "features" in row["reason"]


def test_meanings_after_many_changes_equal_those_made_at_once(lab, tmp_path_factory):
    rng, header, final, rules = random.Random(0), "case_id,diagnosis,status,timepoint", {}, {}
    for _ in range(12):
        for case in rng.sample(range(8), 3):
            typed = rng.choice(["AML", "aml", "ANLL", "AML in remission", "normal"])
            status, day = rng.choice(["CR", "gut", "relapse", "alive"]), rng.choice(["D0", "D8"])
            final[case] = f"{case},{typed},{status},{day}"
        lab.archive.annotate(lab.sheet(header, *final.values()))
        rules = {
            "meanings": {"ANLL": rng.choice(["AML", ""])},
            "states": {"gut": rng.choice(["remission", ""])},
            "columns": {"timepoint": rng.choice(["ignored", ""])},
        }
        lab.archive.set_synonyms(**rules)
    fresh = Lab(tmp_path_factory.mktemp("fresh"))
    fresh.archive.annotate(fresh.sheet(header, *final.values()))
    fresh.archive.set_synonyms(**rules)
    for query in "FROM diagnoses ORDER BY 1", "FROM stored.meanings ORDER BY ALL":
        assert lab.rows(query) == fresh.rows(query) != []
