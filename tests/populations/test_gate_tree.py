"""Gates as data: their panels, adjustments, versions, import and export."""

import json

import numpy as np
import pytest

from cytoarchive import Archive, InputError
from tests.conftest import PANEL

AXES = ("CD19", "CD10")
OTHER_PANEL = [*PANEL[:2], "FITC-A=CD3 FITC", "PE-A=CD4 PE", PANEL[4]]


def box(right):
    return [(-1, -1), (right, -1), (right, 2), (-1, 2)]


def gating_ml(lab, *gates, compensation="FCS"):
    """Each gate is its id, its parent, its detector and its minimum."""
    parts = (
        f'<RectangleGate id="{name}" {f"parent_id={parent!r}" if parent else ""}>'
        f'<dimension min="{minimum}" compensation-ref="{compensation}">'
        f'<fcs-dimension name="{detector}"/></dimension></RectangleGate>'
        for name, parent, detector, minimum in gates
    )
    matrix = """<spectrumMatrix id="stated">
        <fluorochromes><fcs-dimension name="FITC-A"/><fcs-dimension name="PE-A"/></fluorochromes>
        <detectors><fcs-dimension name="FITC-A"/><fcs-dimension name="PE-A"/></detectors>
        <spectrum><coefficient value="1"/><coefficient value="0.01"/></spectrum>
        <spectrum><coefficient value="0"/><coefficient value="1"/></spectrum></spectrumMatrix>"""
    return lab.file("gates.xml", f"<Gating-ML>{matrix}{''.join(parts)}</Gating-ML>")


def workspace(lab, count, start="10:00:00"):
    return lab.file(
        "gates.wsp",
        f"""<Workspace version="20.0"><SampleList><Sample><Keywords>
        <Keyword name="$DATE" value="01-JAN-2024"/><Keyword name="$BTIM" value="{start}"/>
        </Keywords><SampleNode name="Tube_001.fcs" count="400"><Subpopulations>
        <Population name="high" count="{count}"><Gate><RectangleGate><dimension min="1000">
        <fcs-dimension name="PE-A"/></dimension></RectangleGate></Gate></Population>
        </Subpopulations></SampleNode></Sample></SampleList></Workspace>""",
    )


def acquired(start):
    return {"$DATE": "01-JAN-2024", "$BTIM": start}


def counts(lab, name):
    return dict(lab.rows("SELECT sample_id, count FROM populations WHERE population = ?", name))


def meeting(lab, condition, view="events"):
    return dict(lab.rows(f"SELECT sample_id, count_if({condition})::INT FROM {view} GROUP BY 1"))


@pytest.fixture
def two(lab):
    lab.archive.add([lab.tube("a.fcs"), lab.tube("b.fcs", 0.1)])
    return lab


@pytest.mark.parametrize("transform", ["arcsinh", "logicle", "none"])
def test_a_drawn_gate_is_a_polygon_that_is_given_back(lab, transform):
    values = lab.events()
    values = np.log10(values) / 6 if transform == "none" else values
    lab.archive.add(lab.tube("a.fcs", values=values), transform=transform)
    middle = lab.one("SELECT median(CD19)::DOUBLE FROM scaled_events")
    lab.archive.gates.draw("low", AXES, box(middle))
    assert lab.one(f"SELECT bool_and(low = (CD19 < {middle})) FROM scaled_events")
    shape = lab.archive.gates.show("low")["shape"]
    assert [tuple(vertex) for vertex in shape["vertices"]] == box(middle)
    assert tuple(dimension["channel"] for dimension in shape["dimensions"]) == AXES


@pytest.mark.parametrize("compensation", ["FCS", "stated"])
def test_an_imported_gate_follows_a_corrected_matrix(two, compensation):
    two.archive.gates.import_(gating_ml(two, ("pe", None, "PE-A", 500), compensation=compensation))
    before = counts(two, "pe")
    two.archive.correct(samples="a", spillover=two.file("m.csv", "FITC-A,PE-A\n1,1\n0,1\n"))
    assert counts(two, "pe") == {"a": meeting(two, "CD10 >= 500")["a"], "b": before["b"]}
    assert counts(two, "pe")["a"] < 80 < 380 < before["a"]


def test_gating_ml_holds_for_its_panel_now_and_later(two):
    gates = two.archive.gates
    gates.import_(gating_ml(two, ("large", None, "FSC-A", 6e4), ("CD19", "large", "FITC-A", 900)))
    two.archive.add([two.tube("c.fcs"), two.tube("t.fcs", names=OTHER_PANEL)])
    expected = meeting(two, '"FSC-A" >= 6e4 AND CD19 >= 900')
    assert counts(two, "CD19_gate") == {sample: expected[sample] for sample in "abc"}
    assert gates.missing("large") == [{"sample_id": "t", "reason": "it lacks CD19 on FITC-A"}]
    assert [(g["display_name"], g["name"], g["depth"], g["channels"]) for g in gates.tree()] == [
        ("large", "large", 0, ["FSC-A"]),
        ("CD19", "CD19_gate", 1, ["FITC-A"]),
    ]
    looked_up = two.run("lookup", two.archive.path, two.tube("new.fcs"))
    assert "CD19_gate" in looked_up.stdout + looked_up.stderr

    unclear = gating_ml(two, ("fitc", None, "FITC-A", 900))
    with pytest.raises(InputError, match="differ in the markers"):
        gates.import_(unclear)
    gates.import_(unclear, samples="t", panel=True)
    assert set(counts(two, "fitc")) == {"t"}


def test_an_imported_debris_gate_replaces_the_rule_for_its_readers(two):
    two.archive.gates.define("clean", "NOT debris")
    two.archive.gates.import_(gating_ml(two, ("debris", None, "FSC-A", 7e4)))
    assert counts(two, "clean") == meeting(two, '"FSC-A" < 7e4')
    two.archive.gates.drop("debris")
    assert counts(two, "clean") == meeting(two, "NOT debris") != meeting(two, '"FSC-A" < 7e4')


def test_a_workspace_finds_a_renamed_file_and_not_a_namesake(lab):
    gates = lab.archive.gates
    lab.archive.add(lab.tube("Tube_001.fcs", 0.2, keywords=acquired("11:00:00")))
    with pytest.raises(InputError, match="none of its samples"):
        gates.import_(workspace(lab, 1))
    lab.archive.add(lab.tube("renamed.fcs", keywords=acquired("10:00:00")))
    expected = meeting(lab, "CD10 >= 1000")
    gates.import_(path := workspace(lab, expected["renamed"]))
    assert counts(lab, "high") == {"renamed": expected["renamed"]}
    for option in ({"where": "true"}, {"panel": True}):
        gates.import_(path, **option)
        assert counts(lab, "high") == expected
        query = "SELECT sample_id FROM populations WHERE flowjo_count > 0 OR warning IS NOT NULL"
        assert lab.one(query) == "renamed"


def test_adjustments_children_and_versions(two):
    gates, as_ann = two.archive.gates, Archive(two.archive.path, actor="ann").gates
    gates.import_(gating_ml(two, ("top", None, "FITC-A", 900), ("low", "top", "PE-A", 900)))
    first, shape = counts(two, "low"), gates.show("top")["shape"]
    report = as_ann.edit("top", shape=shape | {"minimums": [1200]}, samples="a")
    assert [outcome.source for outcome in report.outcomes] == ["a"]
    report = gates.edit("top", shape=shape | {"minimums": [700]})
    assert report.warnings == ["a: the adjusted top is kept"]
    limit = "CASE sample_id WHEN 'a' THEN 1200 ELSE 700 END"
    assert counts(two, "low") == meeting(two, f"CD19 >= {limit} AND CD10 >= 900")
    second = gates.history("top")[1]
    assert (second["version"], second["author"], second["samples"]) == (2, "ann", ["a"])

    gates.drop("top", samples="a")
    assert counts(two, "top") == meeting(two, "CD19 >= 700")
    gates.rename("top", "B cells")
    gates.restore("B cells", 1)
    gates.restore("low", 1)
    assert counts(two, "low") == first
    assert two.one("SELECT DISTINCT parent FROM populations WHERE gate = 'low'") == "B cells"
    assert gates.drop("B cells").warnings == ["its children are dropped too: low"]
    assert gates.tree() == []
    gates.restore("B cells")
    assert counts(two, "low") == first
    actions = "create change change change rename change drop create"
    assert [row["action"] for row in gates.history("B cells")] == actions.split()
    with pytest.raises(InputError, match="needs itself"):
        gates.edit("B cells", parent="low")
    with pytest.raises(InputError, match="minimum and a maximum"):
        gates.edit("low", shape=shape | {"minimums": []})
    assert two.archive.verify().faults == []


def test_conditions_and_trained_gates_follow_a_new_name(two):
    gates = two.archive.gates
    gates.define("b", "CD19 > 900")
    gates.define("both", "b AND CD10 > 1.0e3 AND 'b' = 'b'")
    gates.train("svm", labels="both", parent="b", gammas=[0.2], costs=[4])
    gates.index("b")
    before = counts(two, "both"), counts(two, "svm")
    gates.rename("b", 'the "B" cells')
    gates.rename("svm", "model")
    assert (counts(two, "both"), counts(two, "model")) == before
    assert two.one("SELECT parent, version FROM gates") == ('the "B" cells', 3)
    assert [row["version"] for row in gates.history("model")] == [1, 2, 3]
    assert [row["channels"] for row in gates.tree()[:2]] == [["CD10"], ["CD19"]]
    assert {*two.rows("SELECT population FROM indexes")} == {("all",), ('the "B" cells',)}
    gates.train("model", labels="both", gammas=[0.2], costs=[4])
    gates.restore("model", 1)
    assert counts(two, "model") == before[1]


def test_taking_a_name_needs_the_users_say(two):
    gates = two.archive.gates
    gates.define("x", "CD19 > 900")
    gates.define("x", "CD19 > 900")
    for take in (
        lambda **say: gates.define("X", "CD19 > 800", **say),
        lambda **say: gates.draw("x", AXES, box(0.4), samples="a", **say),
        lambda **say: gates.import_(gating_ml(two, ("x", None, "PE-A", 1)), **say),
        lambda **say: gates.import_(two.file("b.csv", "x\n" + "1\n0\n" * 200), **say),
    ):
        with pytest.raises(InputError, match="--replace"):
            take()
        take(replace=True)
    assert counts(two, "x") == {"a": 400, "b": 200}
    assert len(gates.history("x")) == 5


def test_removal_erases_adjustments_and_their_versions(two):
    gates = two.archive.gates
    gates.draw("low", AXES, box(0.4))
    for right in (0.41234567, 0.42345678):
        gates.draw("low", AXES, box(right), samples="a", replace=True)
    gates.draw("of Smith", AXES, box(0.5), samples="a")
    two.archive.remove(cases="a")
    assert [(row["name"], row["version"]) for row in gates.history()] == [("low", 1)]
    everything = b"".join(two.contents().values())
    assert not any(text in everything for text in (b"41234567", b"42345678", b"Smith"))
    assert two.archive.verify().faults == []


def test_an_export_selects_the_same_events_and_names_what_it_leaves_out(two):
    gates = two.archive.gates
    gates.draw("drawn", AXES, [(0.1, 0.1), (0.9, 0.1), (0.1, 0.6)])
    gates.import_(gating_ml(two, ("top", None, "FITC-A", 900)))
    gates.edit("top", parent="drawn")
    gates.define("sql", "CD19 > 900")
    gates.draw("under", AXES, box(0.5), parent="sql")
    run = two.run("gate", "export", two.archive.path, "-o", "out.xml")
    assert "'sql' is left out" in run.stderr and "'under' is left out" in run.stderr
    gates.import_(two.root / "out.xml", prefix="again ")
    assert two.one('SELECT bool_and(top = "again top"), bool_or(top) FROM events') == (True, True)


def test_editing_on_the_command_line(two):
    two.archive.gates.draw("low", AXES, box(0.2))
    shown = json.loads(two.run("gate", "show", two.archive.path, "low").stdout)
    shown["shape"]["vertices"] = box(2)
    two.run("gate", "edit", two.archive.path, "low", "--shape", two.file("s", json.dumps(shown)))
    assert counts(two, "low") == {"a": 400, "b": 400}
    assert "polygon" in two.run("gate", "list", two.archive.path).stdout


def test_a_gates_name_is_only_a_name(lab):
    names = [*PANEL[:3], "PE-A=Kappa PE", "PerCP-A=Lambda PerCP", PANEL[4]]
    values = lab.events(1, 600, 6)
    values[:200, 3] /= 300
    values[200:, 4] /= 300
    lab.archive.add(lab.tube("a.fcs", names=names, values=values))

    def light_chains():
        [table] = [s for s in lab.archive.report(case="a").sections if "kappa" in s.columns]
        return {row[2]: tuple(row[3:6]) for row in table.rows}

    lineage = light_chains()["CD19+"]
    odd = ["CD19+ B cells", "CD45 dim", "Kappa+ Lambda-", "CD3+/-", "CD19-pos"]
    for name in odd:
        lab.archive.gates.define(name, "event BETWEEN 150 AND 249")
    assert light_chains() == {"CD19+": lineage} | dict.fromkeys(odd, (100, 50, 50))
    for name in odd:
        assert lab.archive.find(f"{name}+").hits[0].count == 100
        assert lab.archive.find("Kappa+", of=name).hits[0].denominator_count == 100
