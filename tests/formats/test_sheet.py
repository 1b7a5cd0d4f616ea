from datetime import date

import dbf
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytoarchive.errors import InputError
from cytoarchive.formats.rows import spreadsheet_safe
from cytoarchive.formats.sheet import read_sheet

CLEAN = "case_id,diagnosis,collected,wbc\n007,Leucémie,2024-01-31,1234.5\n008,AML,2024-02-03,7\n"
EXPECTED = {
    "case_id": ["007", "008"],
    "diagnosis": ["Leucémie", "AML"],
    "collected": [date(2024, 1, 31), date(2024, 2, 3)],
    "wbc": [1234.5, 7],
}


def read(path, **options):
    sheet = read_sheet(path, **options)
    return {"case_id": sheet.ids["case_id"]} | {n: c.values for n, c in sheet.columns.items()}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", "\t"),
        "sep=,\nFlow cases, 2024\n\n" + CLEAN.replace("\n0", "\n,,,\n0") + "Total,,,1241.5\n",
        "Case No.;Diagnosis ;COLLECTED;wbc\n007;Leucémie;31.01.24;1.234,5\n008;AML;3.2.24;7\n",
        'Case ID,diagnosis,collected,wbc\n007,Leucémie,1/31/2024,"1,234.5"\n008,AML,2/3/2024,7\n',
        CLEAN.replace("2024-01-31", "45322").replace("2024-02-03", '"Feb 3, 2024"'),
    ],
    ids=range(9),
)
def test_any_way_of_saving_reads_the_same(lab, content):
    assert read(lab.file("a.csv", content)) == EXPECTED


def test_xlsx(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes only"])
    page = book.create_sheet("Cases")
    for row in (["A title"], [], list(EXPECTED), *zip(*EXPECTED.values(), strict=True)):
        page.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == EXPECTED
    book.copy_worksheet(page)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="several worksheets"):
        read(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx", worksheet="cases") == EXPECTED


def test_dbase(tmp_path):
    fields = "case_id C(5); diagnosis C(20); collected D; wbc N(8,1)"
    with dbf.Table(str(tmp_path / "a.dbf"), fields, codepage="cp1252") as table:
        for row in zip(*EXPECTED.values(), strict=True):
            table.append(row)
    assert {name.lower(): values for name, values in read(tmp_path / "a.dbf").items()} == EXPECTED


def test_dbase_without_its_memo_file(tmp_path):
    with dbf.Table(str(tmp_path / "a.dbf"), "case_id C(5); remarks M; diagnosis C(9)") as table:
        table.append(("C1", "A long text", "AML"))
    (tmp_path / "a.dbt").unlink()
    sheet = read_sheet(tmp_path / "a.dbf")
    assert (sheet.ids["case_id"], sheet.columns["diagnosis"].values) == (["C1"], ["AML"])
    assert "memo file" in sheet.warnings[0] and "REMARKS" in sheet.warnings[0]


def test_types(lab):
    sheet = read_sheet(
        lab.sheet("file,CD34+,CD34-,relapse,lab no,n", "a,1.5,NA,Yes,01,3", "b,2,4,No,2,")
    )
    assert {name: (c.type, c.values) for name, c in sheet.columns.items()} == {
        "CD34+": ("DOUBLE", [1.5, 2]),
        "CD34-": ("BIGINT", [None, 4]),
        "relapse": ("VARCHAR", ["Yes", "No"]),
        "lab no": ("VARCHAR", ["01", "2"]),
        "n": ("BIGINT", [3, None]),
    }


@pytest.mark.parametrize(
    "lines, cause",
    [
        (["case_id,collected", "a,01/02/2024"], "row 2: collected '01/02/2024' is ambiguous"),
        (["case_id;wbc", "a;1,234"], "row 2: wbc '1,234' is ambiguous"),
        (["case_id,collected", "a,soon"], "'soon' is not a date"),
        (["case_id,Age,age", "a,1,2"], "same name"),
        (["case_id,diagnosis", "a,AML, M3"], "row 2 has a value past the last named column"),
        (["case_id,diagnosis", 'a,"AML', "b,ALL"], "quotation marks"),
        (["name,age", "a,1"], "no column is named file"),
    ],
)
def test_refusals(lab, lines, cause):
    with pytest.raises(InputError, match=f"sheet.csv: .*{cause}"):
        read_sheet(lab.sheet(*lines))


def test_options_settle_what_is_ambiguous(lab):
    path = lab.sheet("case_id;collected;wbc", "a;01/02/2024;1,234")
    assert read(path, date_order="mdy", decimal=",") == {
        "case_id": ["a"],
        "collected": [date(2024, 1, 2)],
        "wbc": [1.234],
    }


@given(
    st.dates(date(1990, 1, 1), date(2026, 12, 31)),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d-%b-%y", "%B %d %Y", "%d.%m.%Y"]),
)
def test_a_date_is_right_or_refused(tmp_path_factory, day, spelling):
    path = tmp_path_factory.getbasetemp() / "date.csv"
    path.write_text(f"case_id,collected\na,{day:{spelling}}\n")
    try:
        assert read(path)["collected"] == [day]
    except InputError as error:
        assert "ambiguous" in str(error) and day.day <= 12


def test_formulas_stay_text():
    cells = ["=1+1", "@SUM(A1)", "-2+3", "+", "-1.5", -3, "CD34-"]
    assert [*map(spreadsheet_safe, cells)] == [
        "'=1+1",
        "'@SUM(A1)",
        "'-2+3",
        "+",
        "-1.5",
        -3,
        "CD34-",
    ]
