import pytest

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
    assert [(own.name, own.members.codes.tolist(), own.members.classes) for own in found] == [
        ("blast", [1, 0, 0], None),
        ("kind", [0, 1, 1], ("B cell", "T cell")),
    ]
