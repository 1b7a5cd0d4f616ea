"""Write docs/python.md from the docstrings. Run it after you change the Python interface."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from docstring_parser import Docstring, DocstringStyle, parse

import cytoarchive
from cytoarchive import errors, result_rows, results
from cytoarchive.archive import Archive, BatchEffects, Classifiers, Gates
from cytoarchive.formats.dataset import DataSet
from cytoarchive.plots.dots import Axis, Dots, PopulationLayer
from cytoarchive.reports.document import Document, Section
from cytoarchive.tabular import RowList, TabularResult

PAGE = Path(__file__).parents[1] / "docs" / "python.md"
INTRODUCTION = """\
# Python reference

<!-- scripts/reference.py writes this page from the docstrings. -->

[Commands](commands.md#python) introduces the interface. The examples here use a simulated study:
`archive` is an `Archive` of the 54 tubes in `flow/` and the sheet `cases.csv`, `labels/` has the
blasts of four of them, and `new.fcs` is one more tube. A *path* is a string or a `pathlib.Path`.
"""


def classes_of(module: ModuleType) -> list[type]:
    return [
        value
        for name, value in vars(module).items()
        if inspect.isclass(value) and value.__module__ == module.__name__ and name[0] != "_"
    ]


def chapters() -> dict[str, list[Any]]:
    """Return every public class and function, under the heading of its part of the page."""
    result_classes = [kind for kind in classes_of(results) if dataclasses.is_dataclass(kind)]
    other_results = [Document, Section, Dots, Axis, PopulationLayer]
    return {
        "The archive": [Archive, Gates, Classifiers, BatchEffects, cytoarchive.Limits],
        "Events in memory": [cytoarchive.read_fcs, cytoarchive.from_array, DataSet],
        "Results": [TabularResult, RowList, *result_classes, *other_results],
        "Rows that are dictionaries": classes_of(result_rows),
        "Errors": [*classes_of(errors), cytoarchive.PartlyRefused],
        "Estimators for scikit-learn": [cytoarchive.Classif1, cytoarchive.SVMGate],
    }


def members(item: Any) -> Iterator[tuple[str, Any]]:
    """Yield a class or function with its name, and then a class's public methods and properties."""
    yield item.__name__, item
    if inspect.isclass(item):
        for name, member in vars(item).items():
            is_written_here = inspect.isfunction(member) and "cytoarchive" in member.__module__
            if name[0] != "_" and (
                is_written_here or isinstance(member, property | cached_property)
            ):
                yield f"{item.__name__}.{name}", member


def parsed(member: Any) -> Docstring:
    return parse(inspect.cleandoc(member.__doc__ or ""), DocstringStyle.NUMPYDOC)


def parameters(member: Any) -> list[inspect.Parameter] | None:
    """Return the parameters of a function, or of a class that users call. Otherwise None."""
    if inspect.isclass(member) and any(p.args[0] == "param" for p in parsed(member).params):
        member = member.__init__
    if not inspect.isfunction(member):
        return None
    return [p for p in inspect.signature(member).parameters.values() if p.name != "self"]


def example(member: Any) -> str:
    return inspect.cleandoc(member.__doc__ or "").partition("Examples\n--------\n")[2]


def page() -> str:
    blocks = [INTRODUCTION.strip(), *_contents()]
    for heading, items in chapters().items():
        blocks.append(f"## {heading}")
        for item in items:
            for name, member in members(item):
                blocks += _entry(name, member)
    return "\n\n".join(blocks) + "\n"


def _contents() -> list[str]:
    links = (f"- [{name}](#{name.lower().replace(' ', '-')})" for name in chapters())
    return ["\n".join(links)]


def _entry(name: str, member: Any) -> list[str]:
    docstring = parsed(member)
    blocks = [f"#### {name}" if "." in name else f"### {name}"]
    if (given := parameters(member)) is not None:
        blocks.append(f"`{name}{_signature(given)}`")
    blocks += filter(None, [docstring.short_description, docstring.long_description])
    for kind, heading in (("param", "Parameter"), ("attribute", "Attribute")):
        if rows := [_row(p) for p in docstring.params if p.args[0] == kind]:
            blocks.append("\n".join([f"| {heading} | Meaning |", "|---|---|", *rows]))
    if returned := docstring.returns:
        blocks.append(f"**Returns** {_linked(returned.type_name)}. {_line(returned.description)}")
    for error in docstring.raises:
        blocks.append(f"**Raises** {_linked(error.type_name)}. {_line(error.description)}")
    if code := example(member):
        blocks.append(f"```pycon\n{code}\n```")
    return blocks


def _signature(given: list[inspect.Parameter]) -> str:
    """Return the parameters with their defaults, but without types. A function has only a name."""
    plain = [parameter.replace(annotation=parameter.empty) for parameter in given]
    return re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(plain)))


def _row(parameter: Any) -> str:
    names = ", ".join(f"`{name}`" for name in parameter.arg_name.split(", "))
    # The signature above the table has the defaults.
    kind = re.sub(r"(, )?(optional|default .*)", "", parameter.type_name or "")
    return f"| {names} | {f'*{kind}.* ' if kind else ''}{_line(parameter.description)} |"


def _linked(type_name: str | None) -> str:
    """Link each class in a type's description to its entry."""
    known = {item.__name__ for items in chapters().values() for item in items}
    words = (type_name or "").split()
    return " ".join(f"[{word}](#{word.lower()})" if word in known else word for word in words)


def _line(text: str | None) -> str:
    return " ".join((text or "").split())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
