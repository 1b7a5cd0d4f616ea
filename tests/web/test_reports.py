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


def test_text_stays_text(study, lab):
    study.archive.report(case="sim02", output=(page := lab.root / "case.html"))
    assert MARKUP not in page.read_text() and "&lt;img src=x" in page.read_text()
    own = lab.file(
        "own.sql", "-- Mine\n-- $what = x\n\n-- First\nSELECT $what AS a; -- it's $not\n"
    )
    for text in ("=1+1", "{=1+1}", "'; DROP TABLE cases"):
        study.archive.report(own, parameters={"what": text}, output=lab.root / "own.xlsx")
        cell = openpyxl.load_workbook(lab.root / "own.xlsx").active["A2"]
        assert (cell.value, cell.data_type) == (text, "s")
    assert (
        study.run(
            "report", "archive", own, "--param", "what=@a=b", "-o", lab.root / "own.csv"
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
