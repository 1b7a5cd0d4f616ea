import numpy as np
import pandas as pd
import pytest

from cytoarchive.errors import InputError
from cytoarchive.formats.labels import read_labels


@pytest.mark.parametrize(
    "content",
    [
        "blast,kind\n1,B cell\n0,T cell\n0,T cell\n",
        "Gated 2024\nblast;kind\n1.000e+00;B\u00a0cell\n0,0;T cell\n0;t cell.\n",
        "event,blast,kind,CD3\n3,FALSE,T cell,0.5\n1,TRUE,B cell,1.5\n2,FALSE,T cell,2.5\n",
    ],
)
def test_any_way_of_saving_reads_the_same(lab, content):
    found = read_labels(lab.file("a.csv", content), 3)
    assert [
        (label.name, label.members.codes.tolist(), label.members.classes) for label in found
    ] == [
        ("blast", [1, 0, 0], None),
        ("kind", [0, 1, 1], ("B cell", "T cell")),
    ]


BLAST = np.random.default_rng(0).integers(2, size=300)


def codes(path, n_events):
    return {label.name: label.members.codes.tolist() for label in read_labels(path, n_events)}


@pytest.mark.parametrize("times_saved", [1, 2, 3])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_data_frame_is_read_by_its_index(tmp_path, is_sorted, times_saved):
    frame, path = pd.DataFrame({"blast": BLAST}), tmp_path / "a.csv"
    (frame.sort_values("blast") if is_sorted else frame).to_csv(path)
    for _ in range(times_saved - 1):
        pd.read_csv(path).to_csv(path)
    assert codes(path, 300) == {"blast": BLAST.tolist()}


@pytest.mark.parametrize(
    "content",
    [
        "event,blast\n2.0,0\n0.0,1\n3.0,0\n1.0,1\n",
        '"","blast"\n"3",0\n"1",1\n"4",0\n"2",1\n',
        '"blast"\n"3",0\n"1",1\n"4",0\n"2",1\n',
        "blast,Event #\n0,3\n1,1\n0,4\n1,2\n",
        ",blast\n5,1\n8,1\n9,0\n20,0\n",
        "event,blast\n0,1\n1,1\n2,\n3,\n",
        ",blast\n0,1.0\n1,1.0\n2,\n3,\n",
        "blast\n1\n1\n\n\n",
        'blast\n1.0\n1.0\n""\n""\n',
        "Gated in 2024\n\nblast\n1\n1\n0\n0\n",
        "blast\nx\nx\n\n\n",
    ],
)
def test_the_right_events_are_labelled(lab, content):
    assert codes(lab.file("a.csv", content), 4) == {"blast": [1, 1, 0, 0]}


@pytest.mark.parametrize(
    "content, cause",
    [
        (",blast\n9,0\n20,0\n5,1\n8,1\n", "index that is out of order"),
        ("event,blast\n0,1\n1,1\n1,0\n3,0\n", "does not number each event once"),
        ("blast\n1\n0\n1\n", "it has 3 rows"),
        ("blast\n1\n0\n1\n\n", "it has 3 rows"),
    ],
)
def test_labels_that_may_be_out_of_step_are_refused(lab, content, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(lab.file("a.csv", content), 4)
