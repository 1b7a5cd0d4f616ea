import numpy as np
import pytest

from cytoarchive.errors import InputError
from cytoarchive.formats.event_table import looks_like_events, read_event_table

CLEAN = "FSC-A,CD45,CD19\n1000.5,-2.25,30\n2000,4.5,60\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "Listmode export\nGated events: 2\n\n" + CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",\r\n").encode("utf-16"),
        CLEAN.replace("1000.5", '"1,000.5"') + ",,\n",
        '"","FSC-A","CD45","CD19"\n"1",1000.5,-2.25,30\n"2",2000,4.5,60\n',
        CLEAN.replace("CD19\n", "CD19\n-,-,-\n").replace("-2", "−2"),
        "FSC-A,CD45,CD19,tube\n1000.5,-2.25,30,first\n2000,4.5,60,first\n",
    ],
    ids=range(8),
)
def test_any_way_of_saving_reads_the_same(lab, content):
    path = lab.file("a.txt", content)
    assert looks_like_events(path)
    table = read_event_table(path)
    assert table.channels == ["FSC-A", "CD45", "CD19"]
    np.testing.assert_array_equal(table.values, [[1000.5, -2.25, 30], [2000, 4.5, 60]])


@pytest.mark.parametrize(
    "content, cause",
    [
        (CLEAN + "1,x,3\n", "row 4: CD45 'x' is not a plain number"),
        (CLEAN + "1,2", "row 4 has 2 cells, not 3"),
        ("1,2\n3,4\n", "no header"),
        ("case_id,CD4,CD8\na,1,2\n", "case sheet"),
        ("FSC-A,CD45\n", "no events"),
        ("Dear colleague", "not an FCS file"),
    ],
)
def test_refusals(lab, content, cause):
    with pytest.raises(InputError, match=cause):
        read_event_table(lab.file("a.csv", content))


def test_a_missing_first_value_does_not_hide_events(lab):
    assert looks_like_events(lab.file("a.csv", CLEAN.replace("1000.5", "n/a")))


@pytest.mark.parametrize(
    "content",
    [
        "tube,CD4,CD8\na,30,20\nb,40,25\n",
        "CD4,CD8\n0,1\n1,0\n",
        "case_id,CD4,CD8\n1,30,20\n",
        "CD4,CD8\n1,0.1\n0.2,1\n",
    ],
)
def test_labels_sheets_and_matrices_are_not_events(lab, content):
    assert not looks_like_events(lab.file("a.csv", content))
