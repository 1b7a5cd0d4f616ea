"""Whole cases, other panels, and what the neighbours vote."""

import numpy as np
import pytest

from cytoarchive import InputError
from tests.conftest import PANEL

T_TUBE = ["FSC-A", "SSC-A", "PE-A=CD3"]


def likeliest(matches):
    return matches.diagnoses[0].diagnosis


def tube(lab, name, levels, names=PANEL):
    """Each stain at its own level."""
    values = lab.events(channels=len(names)) * 10 ** np.r_[0, 0, levels].astype("f4")
    return lab.tube(name, values=values, names=names)


def test_a_narrower_panel_is_not_nearer_for_lacking_markers(lab):
    rng, rows = np.random.default_rng(0), []
    for n in range(12):  # only CD45 tells the diagnoses apart
        new = tube(lab, f"new{n}", [*rng.normal(0, 0.1, 2), n % 2])
        old = tube(lab, f"old{n}", rng.normal(0, 0.03, 2), PANEL[:4])
        rows += [f"{new.name},{'AB'[n % 2]}", f"{old.name},C"]
    lab.archive.add(lab.drive, cases=lab.sheet("file,diagnosis", *rows))
    matches = lab.archive.lookup(tube(lab, "../q", [0, 0, 1]), k=24)
    order = "".join(n.diagnosis for n in matches.neighbors)
    assert order.startswith("BBBBB") and order.endswith("AAAAAA")
    [old] = matches.neighbors[order.index("C")].tubes
    assert old.markers == ["FSC", "SSC", "CD10", "CD19"] and 0 < old.added <= old.divergence
    assert any("12 samples of other panels" in warning for warning in matches.warnings)


def test_a_diagnosis_is_found_in_an_old_panel(lab):
    rows = [f"{tube(lab, f'new{n}', [0, n / 50, 0]).name},A" for n in range(8)]
    rows += [f"{tube(lab, f'old{n}', [1, n / 50], PANEL[:4]).name},B" for n in range(8)]
    lab.archive.add(lab.drive, cases=lab.sheet("file,diagnosis", *rows))
    matches = lab.archive.lookup(tube(lab, "../q", [1, 0.07, 0]))
    assert matches.neighbors[0].sample_id.startswith("old") and likeliest(matches) == "B"


def test_each_tube_counts_and_a_missing_one_is_no_advantage(lab):
    rows, rng = [], np.random.default_rng(0)
    for n in range(24):
        b, t = n % 2, n // 2 % 2
        tubes = [lab.tube(f"b{n}", b + rng.normal(0, 0.04))]
        if n < 20:
            tubes.append(lab.tube(f"t{n}", t + rng.normal(0, 0.04), names=T_TUBE))
        rows += [f"{path.name},c{n},{b}{t}x" for path in tubes]
    lab.archive.add(lab.drive, cases=lab.sheet("file,case_id,diagnosis", *rows))
    matches = lab.archive.lookup(lab.tube("../b", 1), lab.tube("../t", 0, names=T_TUBE), k=7)
    assert [len(n.tubes) for n in matches.neighbors] == [2] * 5 + [1] * 2
    assert {n.case_id for n in matches.neighbors[5:]} == {"c21", "c23"}
    assert likeliest(matches) == "10x" and "a tube is missing" in matches.warnings[-1]
    first = matches.neighbors[0]
    assert first.divergence == pytest.approx(np.mean([each.divergence for each in first.tubes]))
    whole = lab.archive.evaluate(where="case_id NOT LIKE 'c2_'")
    assert (whole.n_cases, whole.accuracy) == (20, 1)


def test_a_patient_does_not_vote_on_their_own_case(lab):
    rows = [f"{lab.tube(f'own{n}', 0.5).name},me,mine" for n in range(12)]
    rows += [f"{lab.tube(f's{n}', n / 10).name},p{n},{'AB'[n % 2]}" for n in range(10)]
    lab.archive.add(lab.drive, cases=lab.sheet("file,patient_id,diagnosis", *rows))
    matches = lab.archive.similar("own0")
    assert sum(n.same_patient for n in matches.neighbors) >= 9
    assert {d.diagnosis for d in matches.diagnoses} == {"A", "B"}


def test_no_close_match(cohort):
    matches = cohort.archive.lookup(tube(cohort, "../odd", [1.4, 0, 0.7]))
    assert matches.close_match is False and matches.diagnoses == []
    assert len(matches.neighbors) == 10 and "no close match" in matches.warnings[-1]
    assert cohort.archive.lookup(cohort.tube("../usual", 0.72)).close_match


def test_a_rare_diagnosis_can_win(lab):
    rows = [f"{lab.tube(f'c{n}', n / 100).name},common" for n in range(30)]
    rows += [f"{lab.tube(f'r{n}', 0.8 + n / 30).name},rare" for n in range(3)]
    lab.archive.add(lab.drive, cases=lab.sheet("file,diagnosis", *rows))
    first = lab.archive.lookup(lab.tube("../q", 0.82)).diagnoses[0]
    assert first.diagnosis == "rare" and first.probability > 0.8


def test_reasons_name_what_differs(lab):
    tube(lab, "a", [0, 0, 1]), tube(lab, "b", [0, 1, 1]), tube(lab, "c", [1, 1, 0])
    lab.archive.add(lab.drive)
    [why] = (
        each.reasons
        for each in lab.archive.similar("a", k=1, plot=lab.root / "p.png").neighbors[0].tubes
    )
    assert why.differ == {"CD10": "brighter"} and {"CD19", "CD45"} < set(why.agree)
    assert "CD10 is brighter" in why.text and why.differing_regions
    assert (lab.root / "p.png").read_bytes().startswith(b"\x89PNG")


def test_evaluate_agrees_with_the_stored_neighbours(cohort):
    right = cohort.one("""
        SELECT avg((a.diagnosis = b.diagnosis)::INT) FROM neighbors JOIN cohort a USING (sample_id)
        JOIN cohort b ON b.sample_id = neighbor_id WHERE rank = 1
    """)
    found = cohort.archive.evaluate("Diagnosis")
    assert found.accuracy == pytest.approx(right) and found.mean_average_precision > 0.85
    assert sum(row["cases"] for row in found.confusion) == 30
    assert cohort.archive.evaluate("age").accuracy == 0
    with pytest.raises(InputError, match="two or more values"):
        cohort.archive.evaluate("specimen")


def test_an_ordinary_tube_does_not_hide_an_odd_one(lab):
    rng, rows = np.random.default_rng(0), []
    for n in range(15):
        rows += [f"{lab.tube(f'b{n}', rng.normal(0, 0.05)).name},c{n},A"]
        rows += [f"{lab.tube(f't{n}', rng.normal(0, 0.5), names=T_TUBE).name},c{n},A"]
    lab.archive.add(lab.drive, cases=lab.sheet("file,case_id,diagnosis", *rows))
    usual = lab.tube("../t", 0, names=T_TUBE)
    assert lab.archive.lookup(lab.tube("../b", 0), usual).close_match
    assert lab.archive.lookup(tube(lab, "../odd", [0.3, -0.3, 0]), usual).close_match is False


def test_no_diagnosis_is_proposed_if_the_near_cases_have_none(lab):
    rows = [f"{lab.tube(f's{n}', n / 50 + (n > 9)).name},{'AML' * (n > 9)}" for n in range(13)]
    lab.archive.add(lab.drive, cases=lab.sheet("file,diagnosis", *rows))
    matches = lab.archive.lookup(lab.tube("../q", 0.1))
    assert matches.diagnoses == [] and "have no diagnosis" in matches.warnings[-1]


def test_a_sample_of_few_events_is_never_a_close_match(lab):
    for n in range(12):
        lab.tube(f"many{n}", n / 30), lab.tube(f"few{n}", n / 30, n=30)
    lab.archive.add(lab.drive)
    assert lab.one("SELECT min(divergence) FROM neighbors WHERE neighbor_id LIKE 'few%'") > 1
