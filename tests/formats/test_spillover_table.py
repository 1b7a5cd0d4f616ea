import pytest

from cytoarchive.errors import InputError
from cytoarchive.formats.spillover import read_spillover
from tests.workbooks import Formatted, write_workbook

EXPECTED = (("FITC-A", "PE-A"), ((1, 0.25), (0.05, 1)))


@pytest.mark.parametrize(
    "content",
    [
        "FITC-A,PE-A\n1,0.25\n0.05,1\n",
        "Matrix of May\n# FITC-A;PE-A\n100;25,0\n5;100\n",
        ",FITC-A,PE-A\n0,1,0.25\n1,0.05,1\n",
        "Dye,FITC-A,PE-A\n,%,%\nPE-A,5%,100%\nFITC-A,100%,25%\n",
        "FITC-A,PE-A\nFITC-A,1,0.25\nPE-A,0.05,1\n",
        "FITC-A,PE-A,\n0.05,1,PE-A\n1,0.25,FITC-A\n",
        ",FITC-A,PE-A,Remarks\nFITC-A,1,0.25,checked\nPE-A,0.05,1,checked\nTotal,1.05,1.25\n",
        ",FITC-A,PE-A,Remarks\nFITC-A,1,0.25,\nPE-A,0.05,1,checked\n",
    ],
)
def test_any_way_of_saving_reads_the_same(lab, content):
    matrix = read_spillover(lab.file("a.csv", content))
    assert (matrix.names, matrix.rows) == EXPECTED


def test_a_workbook_of_percentages(tmp_path):
    rows = [[Formatted(share, "0%", "") for share in row] for row in EXPECTED[1]]
    matrix = read_spillover(write_workbook(tmp_path / "a.xlsx", [EXPECTED[0], *rows]))
    assert (matrix.names, matrix.rows) == EXPECTED


@pytest.mark.parametrize(
    "content, cause",
    [
        ("A,B,C\n1,0,0\n0,1,n/a\n0,0,1\n", "row 3: C 'n/a' is not a number"),
        ("A,B,C\n1,0,0\n0,1,0\n", "not a spillover matrix"),
        ("1,0.25\n0.05,1\n", "not a spillover matrix"),
        ("", "not a spillover matrix"),
    ],
)
def test_refusals(lab, content, cause):
    with pytest.raises(InputError, match=cause):
        read_spillover(lab.file("a.csv", content))
