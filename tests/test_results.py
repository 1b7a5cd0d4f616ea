"""Every kind of result has its declared types, and can be displayed, converted and pickled."""

import dataclasses
import pickle
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from pydantic import ConfigDict, TypeAdapter

import cytoarchive
from cytoarchive import Archive, InputError, PartlyRefused, result_rows
from cytoarchive.errors import CytoarchiveError
from cytoarchive.results import Info, Outcome, Report
from cytoarchive.simulation.study import write_study
from cytoarchive.store.locks import BusyError
from cytoarchive.tabular import MAX_SHOWN_ROWS, RowList

MARKUP = "<script>alert(1)</script> & <b>"


class ParsedPage(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(result._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """One result of each method, from a simulated study in which a diagnosis is HTML."""
    folder = tmp_path_factory.mktemp("results")
    study, archive = write_study(folder, n_events=600), Archive(folder / "lab")
    header, *rows = study.sheet.read_text().replace("B-ALL", MARKUP).splitlines()
    rows = [f"{row},pair {n // 2},diagnosis" for n, row in enumerate(rows)]
    study.sheet.write_text("\n".join([f"{header},pair,status", *rows]) + "\n")
    found = {"add": archive.add(study.tubes, cases=study.sheet)}
    archive.gates.import_(*study.labels[:6])
    archive.gates.define("precursors", "CD19 > 1000")
    found["train"] = archive.classif1.train(
        "c", label="diagnosis", reference=MARKUP, max_columns=3, percentiles=[10]
    )
    return found | {
        "lookup": archive.lookup(study.unseen, k=2, plot=True),
        "find": archive.find("CD19+ CD10+", min_percent=20),
        "evaluate": archive.evaluate(),
        "remove": archive.remove(samples=["sim01"], dry_run=True),
        "verify": archive.verify(),
        "backup": archive.backup(folder / "copy"),
        "info": archive.info(),
        "gate": archive.gates.evaluate(
            labels="blast", gammas=[0.1], costs=[1], splits=1, replicates="pair", plot=True
        ),
        "compare": archive.classif1.compare("c", "c"),
        "report": archive.report(charts=True),
        "thresholds": archive.thresholds(),
        "states": archive.states(),
        "vocabulary": archive.vocabulary(),
        "map_points": archive.map_points()[0],
        "reports": archive.reports(),
        "batch": archive.batch.show(),
        "dots": archive.dots("sim01"),
        "masks": archive.classif1.show("c", case="sim01"),
    }


def test_rows_have_exactly_their_declared_keys_and_types(results):
    tables = {
        "PopulationRow": results["lookup"].populations,
        "CallRow": results["lookup"].calls,
        "ConfusionRow": results["evaluate"].confusion,
        "CalibrationRow": results["evaluate"].calibration,
        "PanelCountRow": results["info"].panels,
        "DiagnosisCountRow": results["info"].diagnoses,
        "FlagCountRow": results["info"].flags,
        "GateScoreRow": results["gate"].samples,
        "GateSummaryRow": results["gate"].summary,
        "ReplicateRow": results["gate"].replicates,
        "FeatureComparisonRow": results["compare"].columns,
        "ModelVersionRow": results["report"].models,
        "ThresholdRow": results["thresholds"],
        "StateRow": results["states"],
        "VocabularyRow": results["vocabulary"],
        "MapPointRow": results["map_points"],
        "ReportListingRow": results["reports"],
        "BatchEffectRow": results["batch"],
    }
    classes = {name for name, value in vars(result_rows).items() if isinstance(value, type)}
    assert set(tables) == {name for name in classes if name.endswith("Row")}
    config = ConfigDict(strict=True, extra="forbid")
    for name, rows in tables.items():
        assert rows and isinstance(rows, list) and type(rows[0]) is dict, name
        TypeAdapter(list[getattr(result_rows, name)], config=config).validate_python(list(rows))


def test_results_are_tables_in_a_notebook_and_text_stays_text(results):
    for name, result in results.items():
        page = ParsedPage(result)
        assert "table" in page.tags and "script" not in page.tags, name
    for name in ("lookup", "find", "evaluate", "info", "train", "report", "map_points"):
        assert MARKUP in ParsedPage(results[name]).texts, name
    assert f"{MARKUP} mask" in ParsedPage(results["masks"]).texts
    assert "img" in ParsedPage(results["lookup"]).tags
    assert f" {MARKUP}" in ParsedPage(Report([], [MARKUP])).texts


def test_a_long_result_is_shown_in_part():
    report = Report([Outcome(f"{n}.fcs", "added") for n in range(1200)], ["look here"])
    assert repr(report).startswith("Report(outcomes=<1,200 rows>, warnings=['look here']")
    page = ParsedPage(report.outcomes)
    assert page.tags.count("tr") == 1 + MAX_SHOWN_ROWS
    assert "The first 50 of 1,200 rows are shown." in page.texts


def test_a_repr_is_short(results):
    for name, result in results.items():
        assert isinstance(result, list) or len(repr(result)) < 800, name


def test_results_convert_to_pandas(results):
    matches, report = results["lookup"], results["report"]
    frame = matches.to_pandas()
    assert frame["divergence"].tolist() == [neighbor.divergence for neighbor in matches.neighbors]
    assert frame["tubes"][0][0]["sample_id"] == matches.neighbors[0].sample_id
    assert matches.to_pandas("diagnoses")["probability"].sum() == pytest.approx(1)
    assert results["thresholds"].to_pandas().to_dict("records") == results["thresholds"]
    assert results["backup"].to_pandas().to_dict("records") == [vars(results["backup"])]
    section = report.sections[1]
    assert report.to_pandas(section.title).to_dict("records") == section.records()
    with pytest.raises(InputError, match="did you mean neighbors"):
        matches.to_pandas("neighbours")
    for name, result in results.items():
        assert len(result.to_pandas().columns), name


def test_an_empty_table_keeps_its_columns():
    assert list(Report([], []).to_pandas()) == ["source", "status", "sample_id", "detail"]
    assert list(Info(3, 0, 0, 0, 0, [], [], []).to_pandas("flags")) == ["flag", "n_samples"]


def test_pandas_is_optional(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    rows = RowList([{"a": 1}])
    assert ParsedPage(rows).texts == ["a", "1"]
    with pytest.raises(InputError, match="pip install pandas"):
        rows.to_pandas()


def test_results_survive_pickling(results):
    for name, result in results.items():
        copy = pickle.loads(pickle.dumps(result))
        assert copy._repr_html_().split("<img")[0] == result._repr_html_().split("<img")[0], name
        if getattr(result, "figure", None):
            assert len(copy.figure.axes) == len(result.figure.axes)
            copy = dataclasses.replace(copy, figure=result.figure)
        if name == "dots":
            np.testing.assert_array_equal(copy.values, result.values)
        else:
            assert copy == result, name


def test_events_survive_pickling_without_their_file(lab):
    values = lab.events()
    path = lab.tube("a.fcs", values=values)
    lab.archive.add(path)
    data_sets = [*cytoarchive.read_fcs(path), cytoarchive.from_array(values, list("abcde"))]
    pickled = pickle.dumps(data_sets)
    path.unlink()
    for data_set in pickle.loads(pickled):
        np.testing.assert_array_equal(data_set.read(3, 9), values[3:9])
    assert pickle.loads(pickle.dumps(lab.archive)).info().events == len(values)


def subclasses(base):
    return {base}.union(*map(subclasses, base.__subclasses__()))


def test_errors_survive_pickling():
    report = Report([Outcome("a.fcs", "refused", None, "it is empty")], ["a warning"])
    assert {BusyError, PartlyRefused} < subclasses(CytoarchiveError)
    for kind in subclasses(CytoarchiveError):
        error = kind(report) if kind is PartlyRefused else kind("a.fcs: it is empty")
        error.add_note("a note")
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (kind, "a.fcs: it is empty", vars(error))
