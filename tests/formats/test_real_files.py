import flowio
import numpy as np
import pytest

from cytoarchive.errors import InputError
from cytoarchive.formats.fcs import read_fcs
from cytoarchive.formats.keywords import channels_of
from cytoarchive.formats.sources import open_samples
from cytoarchive.methods.cytometry.markers import name_channels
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


def markers(name):
    [data_set] = open_samples(DATA / name)
    return list(name_channels(channels_of(data_set, data_set.values.T), {}).compared)


@pytest.mark.parametrize("rest", [b"", b"FCS", bytes(100_000)], ids=["cut", "in header", "zeros"])
def test_an_lmd_without_its_second_data_set_is_refused(lab, rest):
    first = (DATA / "mrd" / "navios_1.lmd").read_bytes()[:1_131_110]
    with pytest.raises(InputError, match="copy it again"):
        open_samples(lab.file("cut.lmd", first + rest))


def test_exported_channel_names():
    assert markers(min((DATA / "lst").glob("*.fcs"))) == [
        *("FSC", "SSC", "CD3", "CD5", "CD8+Lambda", "CD19+TCRgd", "CD20+CD4", "CD38", "CD45"),
        "CD56+Kappa",
    ]


@pytest.mark.parametrize("name", ["spill_decimal_comma", "stext_no_delimiter"])
def test_the_matrix_is_found_and_applied(lab, name):
    lab.archive.add(DATA / "faults" / f"{name}.fcs")
    assert round(lab.one("SELECT median(CD19) FROM events")) == 109


def test_constructed_files():
    assert read_fcs(DATA / "faults" / "latin1.fcs")[0].keywords["$CYT"] == "Zytometer Süd"
    assert markers("faults/v32_types.fcs") == ["FSC", "SSC", "CD3", "CD19"]
    assert markers("faults/s8_unlabelled.fcs") == ["FSC", "SSC", "FITC", "PE", "V1420"]
    assert read_fcs(DATA / "faults" / "two_starts.fcs")[0].values[:, 0].sum() == 310_314
