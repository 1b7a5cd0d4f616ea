import flowio
import numpy as np
import pytest

from cytoarchive.errors import InputError
from cytoarchive.formats.fcs import read_fcs
from tests.real import DATA, needs_data, rows

pytestmark = needs_data


@pytest.mark.parametrize("row", rows("fcs/expected.csv"), ids=lambda row: row["file"])
def test_instrument_files(row):
    path = DATA / "fcs" / row["file"]
    if not row["events"] or "truncated" in row["file"]:
        with pytest.raises(InputError, match=r"truncated_header_only.fcs: DATA ends [\d,]+ bytes"):
            read_fcs(path)
        return
    data_set = read_fcs(path)[int(row["data_set"]) - 1]
    assert data_set.values.shape == (int(row["events"]), int(row["channels"]))
    assert data_set.channels[0] == row["first_channel"]
    assert data_set.channels[-1] == row["last_channel"]
    sums = data_set.values[:, [0, -1]].sum(axis=0, dtype=float)
    np.testing.assert_allclose(sums, [float(row["sum_first"]), float(row["sum_last"])], rtol=1e-9)


@pytest.mark.parametrize(
    "name", ["bd_facscanto2_diva613.fcs", "bd_facscan_fcs20_cellquest.fcs", "cytek_dxp10.fcs"]
)
def test_every_value_equals_flowio(name):
    theirs = flowio.FlowData(str(DATA / "fcs" / name)).as_array(preprocess=False)
    np.testing.assert_array_equal(read_fcs(DATA / "fcs" / name)[0].values, theirs)
