import csv
import shutil

import duckdb
import numpy as np
import openpyxl
import pytest
from matplotlib.path import Path as Outline

from cytoarchive import InputError, QueryError
from tests.web.conftest import MARKUP

SHIPPED = ["summary", "populations", "mrd", "quality", "agreement", "discordant"]


@pytest.mark.parametrize("name", SHIPPED)
def test_each_report_is_whole_even_of_nothing(study, lab, name):
    document = study.archive.report(name, output=(path := lab.root / "report.html"))
    page = path.read_text(encoding="utf-8")
    assert "classifier pattern" in page and "SELECT" in page and "://" not in page
    assert document.state["samples"] == 55
    lab.archive.annotate(lab.sheet("case_id,diagnosis", "a,AML"))
    assert lab.archive.report(name, output=path).state["cases"] == 1


def test_the_figures_are_right(study):
    totals, diagnoses, _ = study.archive.report().sections
    assert totals.rows[0][:3] == (53, 54, 55)
    assert [row[:2] for row in diagnoses.rows] == [("B-ALL", 31), ("Hematogones", 23)]
    [section] = study.archive.report("populations", where="age < 30").sections
    percents = study.rows(
        "SELECT precursors_pct FROM case_cohort WHERE diagnosis = 'B-ALL' AND age < 30"
    )
    assert section.records()[0]["median"] == pytest.approx(np.median(percents))


def test_a_mistyped_diagnosis_is_discordant(lab):
    rows = [f"{lab.tube(f's{n}', n // 7).name},{'AB'[n // 7 or n == 3]}" for n in range(14)]
    lab.archive.add(lab.drive, cases=lab.sheet("file,diagnosis", *rows))
    assert [row[:3] for row in lab.archive.report("discordant").sections[0].rows] == [
        ("s3", "B", "A")
    ]


def test_a_filter_chooses_what_is_listed_and_keeps_the_neighbours(lab):
    rows = [f"{lab.tube(f's{n}', n // 7).name},{'AB'[n // 7 or n == 3]}" for n in range(14)]
    lab.archive.add(lab.drive, cases=lab.sheet("file,diagnosis", *rows))
    [unfiltered] = lab.archive.report("discordant").sections[0].rows
    for where in ("diagnosis = 'B'", "case_id = 's3'"):
        assert lab.archive.report("discordant", where=where).sections[0].rows == [unfiltered]
    of_a = lab.archive.report("discordant", where="diagnosis = 'A'")
    assert not of_a.sections[0].rows
    assert of_a.warnings[0].startswith("No case is discordant. Cases checked: 6 of 6.")

    query = "SELECT sample_id, neighbor_id, rank FROM neighbors {} ORDER BY ALL"
    script = lab.file("n.sql", query.format("") + "; SELECT count(*) FROM unfiltered.cohort")
    neighbors, count = lab.archive.report(script, where="case_id = 's3'").sections
    assert neighbors.rows == lab.rows(query.format("WHERE sample_id = 's3'"))
    assert len(neighbors.rows) > 1 and count.rows == [(14,)]


def test_a_filter_does_not_change_the_spelling_of_a_diagnosis(lab):
    lab.archive.annotate(lab.sheet("case_id,diagnosis", "a,B-ALL", "b,B-ALL", "c,b all"))
    assert lab.archive.report(where="case_id = 'c'").sections[1].rows[0][:2] == ("B-ALL", 1)


def test_a_filter_keeps_the_other_cases_of_the_reported_patient(study):
    report = study.archive.report(case="sim01", where="patient_id <> 'P001'")
    tables = {section.title: section.records() for section in report.sections}
    assert {row["case_id"] for row in tables["MRD over time"]} == {"sim01", "sim02"}
    assert "sim02" not in {row["case_id"] for row in tables["Nearest cases"]}


@pytest.mark.parametrize(
    "name, options, reason",
    [
        ("summary", {"where": "case_id = 'b'"}, "No case meets the condition case_id = 'b'"),
        ("discordant", {}, "none has a diagnosis"),
        ("agreement", {}, "Train or import a classifier first"),
        ("mrd", {}, "Import, define or train a gate first"),
    ],
)
def test_an_empty_report_says_why(lab, name, options, reason):
    lab.archive.add(lab.tube("a.fcs"))
    warning, *_ = lab.archive.report(name, output=lab.root / "r.csv", **options).warnings
    assert reason in warning and reason in (lab.root / "r.about.csv").read_text()


def test_an_empty_table_says_why(study, lab):
    [warning] = study.archive.report("mrd", parameters={"population": "blsts"}).warnings
    assert warning == 'No sample has the population "blsts". There are: precursors.'
    script = lab.file(
        "two.sql",
        "-- All\nFROM cases;\n-- Old\nFROM cases WHERE age > $age::INT;\n"
        "-- if empty\nSELECT 'Nobody is over ' || $age || '.';\n",
    )
    report = study.archive.report(script, parameters={"age": "200"}, output=lab.root / "r.html")
    assert [section.why_empty for section in report.sections] == [None, "Nobody is over 200."]
    assert "Nobody is over 200." in (lab.root / "r.html").read_text(encoding="utf-8")


def test_text_stays_text(study, lab):
    study.archive.report(case="sim02", output=(page := lab.root / "case.html"))
    assert MARKUP not in page.read_text() and "&lt;img src=x" in page.read_text()
    script = lab.file(
        "own.sql", "-- Mine\n-- $what = x\n\n-- First\nSELECT $what AS a; -- it's $not\n"
    )
    for text in ("=1+1", "{=1+1}", "'; DROP TABLE cases"):
        study.archive.report(script, parameters={"what": text}, output=lab.root / "own.xlsx")
        cell = openpyxl.load_workbook(lab.root / "own.xlsx").active["A2"]
        assert (cell.value, cell.data_type) == (text, "s")
    assert (
        study.run(
            "report", "archive", script, "--param", "what=@a=b", "-o", lab.root / "own.csv"
        ).returncode
        == 0
    )
    assert (lab.root / "own.csv").read_text() == "a\n'@a=b\n"
    assert ["$what", "'@a=b"] in csv.reader((lab.root / "own.about.csv").read_text().splitlines())


def test_what_a_report_refuses(study, lab):
    with pytest.raises(InputError, match="did you mean summary"):
        study.archive.report("sumary")
    with pytest.raises(InputError, match="needs a value for age"):
        study.archive.report(lab.file("a.sql", "FROM cases WHERE age > $age"))
    with pytest.raises(QueryError, match="can only read"):
        study.archive.report(lab.file("b.sql", "SELECT 1; DELETE FROM stored.cases"))


@pytest.mark.parametrize("seed", range(3))
def test_a_drawn_polygon_holds_what_matplotlib_says(lab, seed):
    lab.archive.add(lab.tube("a.fcs"))
    events = lab.values("a", "CD19", "CD10", view="scaled_events")
    corners = np.random.default_rng(seed).uniform(events.min(), events.max(), (7, 2))
    lab.archive.gates.draw("drawn", ("CD19", "CD10"), corners)
    assert (lab.values("a", "drawn")[:, 0] == Outline(corners).contains_points(events)).all()


def test_each_view_gets_all_the_tables_that_it_needs(study, tmp_path):
    copy = shutil.copy(study.archive.path / "catalog.duckdb", tmp_path)
    with duckdb.connect(copy, read_only=True) as db:
        db.execute(f"SET VARIABLE event_files = event_files('{study.archive.path}')")
        for view in study.archive.schema():
            query = f"SELECT count(*), count(COLUMNS(*)) FROM {view}"
            assert study.rows(query) == db.execute(query).fetchall(), view
