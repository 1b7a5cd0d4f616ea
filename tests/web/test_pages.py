"""Each page's main task, in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.serving import Served
from tests.web.conftest import MARKUP

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on the PATH")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)


@pytest.fixture
def open_page(browser, served):
    page, faults = browser.new_page(viewport={"width": 1360, "height": 1400}), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on(
        "request", lambda r: r.url.startswith(("http://127.0.0.1", "blob:")) or faults.append(r.url)
    )

    def go_to(path, service=served):
        page.goto(service.address)
        page.goto(f"{service.url}/#/{path}")
        return page

    yield go_to
    page.close()
    assert faults == []


def card(page, title):
    return page.locator("section.card", has=page.get_by_role("heading", name=title, exact=True))


def test_dropping_a_sample(open_page, study):
    page = open_page("")
    page.set_input_files("input[type=file]", study.files.unseen)
    expect(card(page, "Probable diagnoses").locator("strong").first).to_have_text("B-ALL")
    expect(card(page, "Gates")).to_contain_text("precursors")
    expect(card(page, "CLASSIF1")).to_contain_text("B-ALL")
    second = study.archive.lookup(study.files.unseen).neighbors[1].case_id
    card(page, "Nearest cases").locator("tbody tr").nth(1).locator("td").first.click()
    expect(page.get_by_role("heading", name=f"There: {second}")).to_be_visible()
    expect(page.locator("canvas")).to_have_count(3)
    page.set_input_files("input[type=file]", study.file("letter.fcs", "Dear colleague"))
    expect(page.get_by_role("alert")).to_contain_text("letter.fcs: not an FCS file")


def test_from_the_list_to_a_case(open_page):
    page = open_page("cases")
    page.get_by_label("Search").fill("p001 ONERROR")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="sim02").click()
    expect(card(page, "Details")).to_contain_text(MARKUP)
    for title in ("Populations", "Triple matrix", "MRD over time", "Nearest cases"):
        expect(card(page, title).locator("tbody tr").first).to_be_visible()
    card(page, "MRD over time").get_by_role("link", name="sim01").click()
    expect(card(page, "Kappa and lambda").locator("td").last).to_have_text("3")


def test_a_case_page_searches_once(open_page):
    page = open_page("cases")
    with page.expect_response("**/api/report") as report:
        page.get_by_role("link", name="sim03").click()
    assert "Nearest cases" not in [section["title"] for section in report.value.json()["sections"]]
    expect(card(page, "Nearest cases").locator("tbody tr")).to_have_count(10)


def test_drawing_a_gate_and_searching_by_it(open_page, lab):
    for n in range(4):
        lab.tube(f"s{n}.fcs", n / 2)
    lab.archive.add(lab.drive)
    with Served(lab.archive.path) as service:
        page = open_page("case?id=s3", service)
        page.get_by_role("button", name="Draw a gate").click()
        plot = page.locator("figure.drawing canvas").first  # CD45 against side scatter
        size = plot.bounding_box()["width"]
        for x, y in ((0.6, 0.05), (0.96, 0.05), (0.96, 0.86), (0.6, 0.86)):
            plot.click(position={"x": x * size, "y": y * size})
        page.get_by_label("Name").fill("bright cells")
        page.get_by_role("button", name="Save as population").click()
        expect(page.get_by_label("Search in population")).to_have_value("bright cells")
        expect(card(page, "Nearest cases").locator("tbody a").first).to_have_text("s2")
        assert lab.one('SELECT "bright cells_pct" FROM cohort WHERE sample_id = ?', "s0") == 0
        drawn = lab.archive.gates.show("bright cells")["shape"]
        page.get_by_role("button", name="Draw a gate").click()
        page.get_by_label("Show").select_option("bright cells")
        expect(page.get_by_label("Replace")).to_be_checked()
        page.get_by_role("button", name="Undo corner").click()
        page.get_by_role("button", name="Save as population").click()
        expect(page.get_by_role("button", name="Draw a gate")).to_be_visible()
        adjusted = lab.archive.gates.show("bright cells", sample="s3")["shape"]
        assert adjusted["vertices"] == drawn["vertices"][:3]
        lab.archive.gates.restore("bright cells")
        page.get_by_role("link", name="Samples that have bright cells").click()
        expect(page.locator("tbody tr", has_text="s3").first).to_contain_text("100")


def test_searching_by_phenotype(open_page, study):
    page = open_page("find")
    page.get_by_label("Phenotype").fill("CD19+ CD10+ CD45dim")
    page.keyboard.press("Enter")
    expect(page.locator("tbody a").first).to_have_text(
        study.archive.find("CD19+ CD10+ CD45dim").hits[0].case_id
    )
    expect(page.get_by_text("Not measured: 1 sample")).to_be_visible()


def test_the_map(open_page):
    page = open_page("map?color=age")
    alone = page.locator(".map canvas").last  # the tube of light chains, in the middle
    alone.hover()
    expect(page.locator(".tip").last).to_contain_text("chains")
    alone.click()
    expect(page.get_by_role("heading", name="Case sim01")).to_be_visible()


def test_sql_and_its_download(open_page):
    page = open_page("sql")
    page.get_by_label("Query").fill("select count(*) as n from cases where diagnosis = 'B-ALL'")
    page.get_by_role("button", name="Run").click()
    expect(page.locator("tbody td")).to_have_text("31")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert download.value.path().read_text() == "n\n31\n"


def test_a_report(open_page):
    page = open_page("reports")
    page.get_by_label("Report").select_option(label="Classifier agreement")
    expect(card(page, "Agreement")).to_contain_text("pattern")
    with page.expect_download() as download:
        page.get_by_role("button", name="HTML").click()
    assert "Classifier agreement" in download.value.path().read_text()


def test_an_empty_archive_gets_its_first_files(open_page, lab):
    with Served(lab.archive.path) as service:
        page = open_page("", service)
        page.get_by_role("link", name="Add the first files").click()
        page.set_input_files(
            "input[type=file]", [lab.tube("a.fcs"), lab.sheet("file,diagnosis", "a.fcs,AML")]
        )
        expect(card(page, "Result")).to_contain_text("added")
    assert lab.one("SELECT diagnosis FROM cohort") == "AML"
