import numpy as np
import pytest

from cytoarchive import InputError
from tests.real import DATA, needs_data, rows

pytestmark = needs_data
GATES = DATA / "gates"
COUNTS = rows("gates/expected_counts.csv")


def test_gating_ml_truth_for_every_event(lab):
    suite = GATES / "gatingml2_compliance"
    lab.archive.add(suite / "data1.fcs")
    more = "all_gates", "parent_quadrant_rect_gate", "ellipsoid3d_gate"
    lab.archive.gates.import_(*(suite / "gml" / f"gml_{name}.xml" for name in more))
    events = lab.archive.sql("FROM events ORDER BY event")
    for truth in sorted(suite.glob("truth/Results_*.txt")):
        name = truth.stem.removeprefix("Results_")
        name = {"ParQuadRect": "ParRectangle1"}.get(name, name)
        np.testing.assert_array_equal(events[name].to_numpy(), np.loadtxt(truth), name)


@pytest.mark.parametrize("workspace", sorted({row["workspace"] for row in COUNTS}))
def test_flowjo_counts_are_met_or_flagged(lab, workspace):
    lab.archive.add(sorted((GATES / workspace).parent.glob("*.fcs")))
    lab.archive.gates.import_(GATES / workspace)
    for row in (row for row in COUNTS if row["workspace"] == workspace):
        *ancestors, name = row["population"].split(" > ")
        query = (
            "SELECT count, parent, warning FROM populations WHERE sample_id = ? AND population = ?"
        )
        count, parent, warning = lab.one(query, row["sample"].removesuffix(".fcs"), name)
        assert [parent] == (ancestors[-1:] or [None])
        stated = int(row["flowjo_count"])
        assert stated < 0 or (abs(count - stated) > 0.005 * stated) == (warning is not None)
        assert not row["flowkit_count"] or count == float(row["flowkit_count"])
        assert "omip" not in workspace or abs(count - stated) < 0.03 * stated


def test_a_gate_on_a_missing_channel_is_refused(lab):
    lab.archive.add(lab.tube("a.fcs"))
    with pytest.raises(InputError, match="gate.xml: sample a: a gate or matrix is on FSC-H"):
        lab.archive.gates.import_(GATES / "gatingml2_compliance" / "gml" / "gml_range_gate.xml")
