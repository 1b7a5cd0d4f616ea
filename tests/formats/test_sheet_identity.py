"""No way of laying out a sheet or writing an id may join two people or split one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytoarchive.errors import InputError
from cytoarchive.formats.sheet import read_sheet

HEADER = "file,case_id,patient_id,diagnosis"
ROWS = ["a.fcs,C1,P1,AML", "b.fcs,C2,P2,normal"]
RECORDS = [tuple(row.split(",")) for row in ROWS]


def records(path):
    sheet = read_sheet(path)
    ids = (sheet.ids[name] for name in ("file", "case_id", "patient_id"))
    return list(zip(*ids, sheet.columns["diagnosis"].values, strict=True))


@pytest.mark.parametrize(
    "written, expected",
    [
        ("123.0", "123"),
        ("000123", "000123"),
        ('="000123"', "000123"),
        ("'000123", "000123"),
        ("Ｐ００１", "P001"),
        ("P001\u200b", "P001"),
        ("2E10", "2E10"),
        ("1234567890123456", "1234567890123456"),
        ("pending", None),
    ],
)
def test_spellings_of_an_id(lab, written, expected):
    assert read_sheet(lab.sheet("case_id,patient_id", f"C1,{written}")).ids["patient_id"] == [
        expected
    ]


def test_a_final_zero_is_kept_beside_other_fractions(lab):
    assert read_sheet(lab.sheet("case_id", "12.0", "12.1")).ids["case_id"] == ["12.0", "12.1"]


@pytest.mark.parametrize("column", ["sample_id", "case_id", "patient_id"])
@pytest.mark.parametrize(
    "ids, cause",
    [
        (["1.23457E+11", "1.23457E+11"], "into a rounded number"),
        (["1,23457E+11", "P2"], "into a rounded number"),
        (["123457000000", "123458000000"], "into a rounded number"),
        (["12345678901234500", "12345678901235600"], "into a rounded number"),
        (["12-Mar", "13-45"], "into a date"),
        (["P001", "p001"], "'P001' in row 2 and 'p001' in row 3"),
        (["000123", "123"], "are they the same"),
        (["P-1", "P–1"], "are they the same"),
    ],
)
def test_damaged_and_ambiguous_ids_are_refused(lab, column, ids, cause):
    with pytest.raises(InputError, match=cause):
        read_sheet(lab.sheet(f"file;{column}", f"a.fcs;{ids[0]}", f"b.fcs;{ids[1]}"))


@pytest.mark.parametrize(
    "lines",
    [
        [HEADER, ROWS[0], "a2.fcs,,,", ROWS[1]],
        [HEADER, ROWS[0], "a2.fcs,,,AML", ROWS[1]],
        [HEADER, ROWS[0], "a2.fcs,,P1,", ROWS[1]],
        ["file,patient_id", "a.fcs,P1", "a2.fcs,"],
        ["file,patient_id,diagnosis", "a,P1,AML", "b,,AML", "c,P2,CLL", "d,,CLL"],
    ],
)
def test_a_blank_that_may_mean_the_same_as_above_is_refused(lab, lines):
    with pytest.raises(
        InputError, match=r"rows? 3.*could mean the same as above \('[CP]1' in row 2"
    ):
        read_sheet(lab.sheet(*lines))


@pytest.mark.parametrize(
    "line, expected",
    [
        ("x.fcs,C1,,", ("C1", "P1", None)),
        ("x.fcs,ditto,ditto,ditto", ("C1", "P1", "AML")),
        ('x.fcs,"""","""",', ("C1", "P1", None)),
        ("x.fcs,-,-,", (None, None, None)),
        ("x.fcs,C9,,", ("C9", None, None)),
        ("x.fcs,,P9,", (None, "P9", None)),
        ("x.fcs,,,CLL", (None, None, "CLL")),
    ],
)
def test_a_blank_with_one_meaning_is_read(lab, line, expected):
    assert records(lab.sheet(HEADER, ROWS[0], line))[1] == ("x.fcs", *expected)


@given(st.permutations(range(4)), st.sampled_from([[], [""], ["", "Second batch of tubes"]]))
def test_a_second_table_is_read_by_its_header(tmp_path_factory, order, between):
    second = [",".join(line.split(",")[i] for i in order) for line in (HEADER.upper(), ROWS[1])]
    path = tmp_path_factory.getbasetemp() / "two.csv"
    path.write_text("\n".join([HEADER, ROWS[0], *between, *second]))
    assert records(path) == RECORDS


@pytest.mark.parametrize("gap", [[], [""]])
@pytest.mark.parametrize(
    "footer",
    [
        "*provisional",
        "* provisional,see report",
        "†deceased",
        "Notes:",
        "Reviewed by,JS",
        "Signed: J. Smith,2024-01-31",
        "Page 1 of 2",
        "n=2",
        "draft",
        "diagnosis,count\nAML,1",
    ],
)
@pytest.mark.parametrize("header", ["case_id,patient_id,diagnosis", "patient_id,case_id,diagnosis"])
def test_a_footer_is_no_case(lab, header, gap, footer):
    sheet = read_sheet(lab.sheet(header, "A1,A1,AML", "A2,A2,CLL", *gap, footer))
    assert sheet.ids["case_id"] == sheet.ids["patient_id"] == ["A1", "A2"]
    assert "passed over" in sheet.warnings[0]


@pytest.mark.parametrize("last", ["C3", "C3,CLL", "*C3,CLL", "\nC3,CLL", "control,normal"])
def test_a_short_or_unusual_last_row_is_a_case(lab, last):
    sheet = read_sheet(lab.sheet("case_id,diagnosis", "C1,AML", "C2,AML", last))
    assert len(sheet.rows) == 3


def test_a_legend_that_could_be_cases_is_refused(lab):
    with pytest.raises(InputError, match="row 5 stands apart"):
        read_sheet(lab.sheet("case_id,diagnosis", "C1,AML", "C2,AML", "", "AML,acute leukaemia"))
