"""A search says what it did not compare, and gives no probability or score without grounds."""

import numpy as np
import pytest

from cytoarchive import InputError
from tests.conftest import PANEL, Lab

T_TUBE = ["FSC-A", "SSC-A", "PE-A=CD3"]
MYELOID = ["FSC-A", "SSC-A", "FITC-A=CD13", "PE-A=CD33", "APC-A=CD45"]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Only the myeloid panel has two diagnoses. The case `b0` also has a T-cell tube."""
    lab = Lab(tmp_path_factory.mktemp("mixed"))
    rows = [f"{lab.tube(f'b{n}', n / 50).name},b{n},B-ALL" for n in range(8)]
    rows += [f"{lab.tube('b0t', names=T_TUBE).name},b0,B-ALL"]
    rows += [f"{lab.tube('t', names=['FSC-A', 'SSC-A', 'PE-A=CD4']).name},t,T-ALL"]
    for n in range(6):
        tube = lab.tube(f"m{n}", n % 2, names=MYELOID)
        rows.append(f"{tube.name},m{n},{['normal', 'AML'][n % 2]}")
    for n in range(3):
        tube = lab.tube(f"log{n}", values=np.log10(lab.events()))
        rows.append(f"{tube.name},log{n},CLL")
    lab.archive.add(lab.drive, cases=lab.sheet("file,case_id,diagnosis", *rows))
    return lab


def test_every_case_is_compared_or_listed_with_its_reason(mixed):
    matches = mixed.archive.lookup(mixed.tube("../new"), k=100)
    assert {n.case_id for n in matches.neighbors} == {f"b{n}" for n in range(8)}
    assert [(group.cause, group.n_cases, group.case_ids) for group in matches.not_compared] == [
        ("other scale", 3, ["log0", "log1", "log2"]),
        ("missing markers", 6, [f"m{n}" for n in range(6)]),
        ("missing markers", 1, ["t"]),
    ]
    assert matches.warnings[1:4] == [
        "3 cases were not compared (log0, log1, log2): their values are transformed already "
        "(scale 0-6), and "
        "the searched values are raw (arcsinh)",
        "6 cases were not compared (m0, m1, m2 and 3 more): they have too few of the compared "
        "stains (CD10, CD19, CD45)",
        "1 case was not compared (t): they have none of the searched stains (CD10, CD19, CD45)",
    ]


def test_a_case_that_another_tube_or_the_condition_covers_is_not_listed(mixed):
    tubes = mixed.tube("../new"), mixed.tube("../myeloid", names=MYELOID)
    matches = mixed.archive.lookup(*tubes, where="case_id NOT IN ('t', 'log1')")
    assert [group.case_ids for group in matches.not_compared] == [["log0", "log2"]]


def test_the_scale_is_named_where_it_leaves_no_neighbour(mixed):
    matches = mixed.archive.similar("b1", where="diagnosis = 'CLL'")
    assert matches.neighbors == [] and "has its markers on the same scale" in matches.warnings[0]


def test_transformed_values_of_another_size_are_not_compared(lab):
    small = lab.tube("small", values=np.log10(lab.events()))
    large = lab.tube("large", values=800 * np.log10(lab.events(channels=4)), names=PANEL[:4])
    lab.archive.add(small, large, transform="none")
    [group] = lab.archive.similar("small").not_compared
    assert (group.cause, group.case_ids) == ("other scale", ["large"])


def test_a_single_diagnosis_gets_no_probability(mixed):
    matches = mixed.archive.lookup(mixed.tube("../new", 0.07))
    assert matches.close_match and matches.diagnoses == []
    assert "only one diagnosis (B-ALL) can vote" in matches.withheld
    assert matches.withheld in matches.warnings
    assert mixed.archive.similar("m1").diagnoses[0].diagnosis == "AML"
    assert mixed.archive.similar("m1").withheld is None
    assert mixed.archive.similar("m1", where="diagnosis = 'AML'").diagnoses == []


def test_evaluate_scores_only_cases_that_could_be_wrong(mixed):
    result = mixed.archive.evaluate()
    assert [case.case_id for case in result.cases] == [f"m{n}" for n in range(6)]
    assert (result.n_cases, result.n_left_out) == (6, 8 + 3 + 1)
    assert any(note.startswith("11 cases are left out") for note in result.warnings)
    with pytest.raises(InputError, match="no case can be scored: 11 cases are left out"):
        mixed.archive.evaluate(where="diagnosis IN ('B-ALL', 'CLL')")


def test_a_case_that_cannot_be_right_still_counts_as_wrong(mixed):
    result = mixed.archive.evaluate(where="case_id IN ('m0', 'm1', 'm2', 'm4')")
    assert (result.n_cases, result.accuracy, result.balanced_accuracy) == (4, 0.75, 0.5)
    only_aml = result.cases[1]
    assert (only_aml.label, only_aml.probable_label, only_aml.probability) == ("AML", None, None)
    assert sum(row["cases"] for row in result.calibration) == 3
