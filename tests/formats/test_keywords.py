import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytoarchive.errors import InputError
from cytoarchive.formats.fcs import parse_fcs
from cytoarchive.formats.keywords import channels_of
from cytoarchive.formats.spillover import is_marked_compensated, spillover_in
from cytoarchive.methods.cytometry.markers import name_channels
from tests.fcs_bytes import floats


def read(names, keywords):
    [data_set] = parse_fcs(floats(np.full((2, len(names)), 100), names, keywords, version="3.2"))
    return data_set, channels_of(data_set, data_set.values.T)


def test_fcs_32_says_what_a_channel_measures():
    types = ["Forward Scatter", "Forward Scatter", "Side_Scatter", "Time", "Index"]
    keywords = {f"$P{n}TYPE": text for n, text in enumerate(types, 1)}
    keywords |= {"$P1FEATURE": "Height", "$P2FEATURE": "Area", "$TIMESTEP": "0.01"}
    keywords |= {"$P6ANALYTE": "CD3", "$P6S": "T cells", "$P6TYPE": "Unmixed Fluorescence"}
    keywords |= {"$P7ANALYTE": "CD3", "$P7FEATURE": "Eccentricity"}
    data_set, channels = read([f"D{n}" for n in range(1, 8)], keywords)
    naming = name_channels(channels, {})
    assert naming.compared == {"FSC": 1, "SSC": 2, "CD3": 5}
    assert [n.column for n in naming.names] == ["FSC-H", "FSC-A", "SSC", "Time", "D5", "CD3", "D7"]
    assert channels[3].gain == 100
    assert is_marked_compensated(data_set, channels)


def test_decimal_commas_in_keywords():
    keywords = {"$P1G": "2,5", "$P1R": "1024,0", "$P2E": "4,5,0,1", "$TIMESTEP": "0,001"}
    _, (linear, log, time) = read(["FSC", "FL1", "Time"], keywords)
    assert (linear.gain, linear.range) == (2.5, 1024)
    assert (log.decades, log.at_zero, time.gain) == (4.5, 0.1, 1000)


def spillover_with_commas(matrix, spelling):
    values = (format(value, spelling).replace(".", ",") for value in np.ravel(matrix))
    text = ",".join([str(len(matrix)), *(f"FL{n}" for n in range(len(matrix))), *values])
    return spillover_in({"SPILL": text}, []).rows


@pytest.mark.parametrize("spelling", ["g", ".6f"])
def test_decimal_commas_in_a_matrix(spelling):
    matrix = ((1, 0.25, 0), (0.05, 1, 0.1), (-0.002, 0.000015, 1))
    assert spillover_with_commas(matrix, spelling) == matrix


@given(
    st.lists(st.sampled_from([0, 0, 0.1, 0.01, 0.2, 0.25, 1.1, 0.123]), min_size=16, max_size=16)
)
def test_a_matrix_with_decimal_commas_is_right_or_refused(values):
    matrix = np.reshape(values, (4, 4)).astype(float)
    np.fill_diagonal(matrix, 1)
    try:
        np.testing.assert_array_equal(spillover_with_commas(matrix, "g"), matrix)
    except InputError as error:
        assert "two ways" in str(error) or "singular" in str(error)
