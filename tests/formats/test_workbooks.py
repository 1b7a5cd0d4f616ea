from datetime import date

import pytest

from cytoarchive.errors import InputError
from cytoarchive.formats.sheet import read_sheet
from tests.workbooks import SUFFIXES, Formatted, write_workbook


@pytest.fixture(params=SUFFIXES)
def read(request, tmp_path):
    return lambda *rows, merged=(): read_sheet(
        write_workbook(tmp_path / f"a.{request.param}", rows, merged)
    )


@pytest.mark.parametrize(
    "cell, expected",
    [
        (Formatted(123, "000000", "000123"), "000123"),
        (Formatted(12, '"P"0000', "P0012"), "P0012"),
        (Formatted(240012, r"00\-0000", "24-0012"), "24-0012"),
        (Formatted(1234567, "0000", "1234567"), "1234567"),
        (Formatted(24.001, "00.0000", "24.0010"), "24.0010"),
        (Formatted(12.1, "0.00", "12.10"), "12.10"),
        (Formatted(123, "0.00", "123.00"), "123"),
        (Formatted(12345, "#,##0", "12,345"), "12345"),
        (123.0, "123"),
        # The display hides digits, but the workbook still has them.
        (Formatted(123456789012, "0.00E+00", "1.23E+11"), "123456789012"),
        (Formatted(12.25, "0.0", "12.3"), "12.25"),
        (Formatted(12.25, "000", "012"), "12.25"),
        ("1234567890123400", "1234567890123400"),
    ],
)
def test_ids_are_read_as_shown(read, cell, expected):
    assert read(["case_id", "patient_id"], ["C1", cell]).ids["patient_id"] == [expected]


def test_a_workbook_equals_its_csv(read, lab):
    header = ["case_id", "lab no", "blasts", "wbc"]
    cells = [
        Formatted(7, "000", "007"),
        Formatted(0.45, "0%", "45%"),
        Formatted(0.5, "0.00", "0.50"),
    ]
    hidden_digits = [Formatted(120, "000", "120"), Formatted(0.0712, "0%", "7%"), 1234.567]
    workbook = read(header, ["C1", *cells], ["C2", *hidden_digits])
    text = read_sheet(lab.sheet(",".join(header), "C1,007,45%,0.50", "C2,120,7.12%,1234.567"))
    for sheet in (workbook, text):
        assert {name: column.values for name, column in sheet.columns.items()} == {
            "lab no": ["007", "120"],
            "blasts": [45, 7.12],
            "wbc": [0.5, 1234.567],
        }


def test_a_merged_cell_counts_for_all_that_it_covers(read):
    sheet = read(
        ["file", "case_id", "patient_id", "diagnosis"],
        ["a.fcs", "C1", Formatted(5, "000", "005"), "AML"],
        ["b.fcs", None, None, None],
        ["c.fcs", "X2", None, "normal"],
        ["Second day", None, None, None],
        ["d.fcs", "C3", "P3", "CLL"],
        merged=[(1, 2, 1, 1), (1, 2, 2, 2), (1, 2, 3, 3), (3, 3, 1, 2), (4, 4, 0, 3)],
    )
    assert sheet.ids["file"] == ["a.fcs", "b.fcs", "c.fcs", "d.fcs"]
    assert sheet.ids["case_id"] == ["C1", "C1", "X2", "C3"]
    assert sheet.ids["patient_id"] == ["005", "005", "X2", "P3"]
    assert sheet.columns["diagnosis"].values == ["AML", "AML", "normal", "CLL"]


@pytest.mark.parametrize(
    "cell, cause",
    [
        (1234567890123456789.0, "a rounded number"),
        (Formatted(123457000000, "0.00E+00", "1.23E+11"), "a rounded number"),
        (Formatted(date(2024, 3, 12), "d-mmm", "12-Mar"), "a date"),
    ],
)
def test_ids_that_the_spreadsheet_changed_are_refused(read, cell, cause):
    with pytest.raises(InputError, match=f"row 2: .* turned the patient_id into {cause}"):
        read(["case_id", "patient_id"], ["C1", cell])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_truncated_workbook_is_refused(tmp_path, suffix):
    path = write_workbook(tmp_path / f"a.{suffix}", [["case_id"], ["C1"]])
    path.write_bytes(path.read_bytes()[:600])
    with pytest.raises(InputError, match="cannot be read"):
        read_sheet(path)


def test_an_xls_file_with_a_damaged_record_is_refused(tmp_path):
    path = write_workbook(tmp_path / "a.xls", [["case_id"], ["C1"]], merged=[(1, 2, 0, 0)])
    record = b"\xe5\x00\x0a\x00"  # the type and length of the record of merged cells
    path.write_bytes(path.read_bytes().replace(record + b"\x01", record + b"\x09"))
    with pytest.raises(InputError, match="cannot be read"):
        read_sheet(path)
