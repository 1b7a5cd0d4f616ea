"""Everything public is documented, the examples run, and the reference page is current."""

import ast
import dataclasses
import doctest
import inspect
import shutil
from collections import Counter
from pathlib import Path

import pytest

import cytoarchive
from cytoarchive.simulation.study import write_study
from scripts import reference

ITEMS = [item for items in reference.chapters().values() for item in items]
PUBLIC = dict(pair for item in ITEMS for pair in reference.members(item))


def described(docstring, kind):
    entries = [entry for entry in docstring.params if entry.args[0] == kind and entry.description]
    return sorted(name.lstrip("*") for entry in entries for name in entry.arg_name.split(", "))


def test_every_exported_name_is_in_the_reference():
    assert {"Archive", "read_fcs"} <= set(cytoarchive.__all__) <= set(PUBLIC)


@pytest.mark.parametrize("name", PUBLIC)
def test_it_is_documented(name):
    member = PUBLIC[name]
    docstring = reference.parsed(member)
    assert docstring.short_description.endswith(".")
    parameters = reference.parameters(member) or []
    assert described(docstring, "param") == sorted(parameter.name for parameter in parameters)
    if inspect.isfunction(member):
        returns_something = member.__annotations__["return"] not in (None, "None")
        assert bool(docstring.returns and docstring.returns.description) == returns_something
    elif dataclasses.is_dataclass(member):
        assert described(docstring, "attribute") == sorted(member.__dataclass_fields__)
    elif hasattr(member, "__required_keys__"):
        assert described(docstring, "attribute") == sorted(member.__annotations__)
    assert all(error.type_name in [*PUBLIC, "ValueError"] for error in docstring.raises)


def test_the_page_is_current():
    written = reference.PAGE.read_text(encoding="utf-8")
    assert written == reference.page(), "run `python scripts/reference.py`"


@pytest.fixture(scope="module")
def study_folder(tmp_path_factory):
    """The files that the introduction of the reference page describes."""
    folder = tmp_path_factory.mktemp("examples")
    study = write_study(folder, n_events=1000)
    for labels in study.labels[4:]:
        labels.unlink()
    study.unseen.rename(folder / "new.fcs")
    cytoarchive.Archive(folder / "lab").add(study.tubes.rename(folder / "flow"), cases=study.sheet)
    return folder


@pytest.mark.parametrize("name", [name for name in PUBLIC if reference.example(PUBLIC[name])])
def test_the_example_runs(name, study_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(study_folder, tmp_path / "study"))
    names = {"cytoarchive": cytoarchive, "archive": cytoarchive.Archive("lab")}
    test = doctest.DocTestParser().get_doctest(
        reference.example(PUBLIC[name]), names, name, None, 0
    )
    outcome = doctest.DocTestRunner(verbose=False).run(test)
    assert outcome.attempted and not outcome.failed


def test_no_two_classes_have_the_same_name():
    files = Path(cytoarchive.__file__).parent.rglob("*.py")
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
    counts = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []
