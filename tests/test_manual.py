"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from cytoarchive.cli.app import app
from cytoarchive.simulation.study import write_study
from tests.conftest import Lab

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


def blocks(language, page="*"):
    texts = (text for path, text in PAGES.items() if path.match(page))
    return [
        block for text in texts for block in re.findall(rf"```{language}\n(.*?)```", text, re.S)
    ]


def test_the_examples(tmp_path, monkeypatch, capsys):
    study = write_study(tmp_path, n_events=1000)
    study.tubes.rename(tmp_path / "flow"), study.unseen.rename(tmp_path / "new.fcs")
    monkeypatch.chdir(tmp_path)
    for line in "".join(blocks("sh", "tutorial.md")).splitlines():
        assert not app(shlex.split(line)[1:], standalone_mode=False), line
    assert "54 added" in capsys.readouterr().out
    lab = Lab(tmp_path)
    names = {"values": np.random.default_rng(0).lognormal(8, 1, (500, 4))}
    for code in blocks("python", "commands.md"):
        exec(code, names)
    for query in blocks("sql"):
        assert names["archive"].report(lab.file("example.sql", query)).sections[0].columns


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda path: path.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (page.parent / target).resolve() if target else page
        headings = re.findall(r"^#+ (.*)", PAGES.get(path, ""), re.M)
        assert path.exists() and anchor in ["", *(h.lower().replace(" ", "-") for h in headings)]
