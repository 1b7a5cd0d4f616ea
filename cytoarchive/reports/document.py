"""A report and its sections, and how they are read from a SQL file."""

import re
from dataclasses import dataclass, field
from typing import Any

from cytoarchive.errors import InputError
from cytoarchive.store.query import statements

LEADING_COMMENTS = re.compile(r"(?:\s*--.*)*")
PARAMETER = re.compile(r"\$([A-Za-z_]\w*)")
PARAMETER_LINE = re.compile(PARAMETER.pattern + r"\s*(?:=\s*(.*))?")
CHART_LINE = re.compile(r"chart:\s*(.*)")
QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|--.*|(?s:/\*.*?\*/)""")


@dataclass(frozen=True)
class Section:
    """One table of a report.

    Attributes
    ----------
    title, note
        The first line of the comment before the query, and its other lines.
    query
        The SQL. It is empty if the section does not come from a query.
    chart
        How to draw the table, such as ``line x=day y=percent by=patient_id log``.
    columns, rows
        The table.
    picture
        The chart or plot as a data URL, if it was drawn.
    """

    title: str
    note: str
    query: str
    chart: str | None = None
    columns: list[str] = field(default_factory=list)
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    picture: str | None = None

    @property
    def parameters(self) -> set[str]:
        """The names of the parameters that the query uses, in lower case."""
        code = QUOTED_OR_COMMENT.sub(" ", self.query)
        return {name.lower() for name in PARAMETER.findall(code)}

    def records(self) -> list[dict[str, Any]]:
        """Return each row as a dictionary from column names to values."""
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


@dataclass(frozen=True)
class Document:
    """A report.

    Attributes
    ----------
    title, note
        The first line of the file's opening comment, and its other lines.
    parameters
        Each parameter's value. Before the report is run, this is its default or None.
    sections
        The tables, in order.
    state
        When the report was made, what the archive held then, and the `where` condition.
    models
        The kind, name and version of each trained gate, classifier and index.
    warnings
        What the reader should know about the results.
    """

    title: str
    note: str
    parameters: dict[str, Any]
    sections: list[Section]
    state: dict[str, Any] = field(default_factory=dict)
    models: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Caption:
    """What a block of comments says about a report or about one query."""

    title: str
    note: str
    chart: str | None
    defaults: dict[str, str | None]


def parse_report(name: str, script: str) -> Document:
    """Read a report's SQL without running it. `name` is the title if the script gives none."""
    opening, body = _split_opening_comment(script)
    heading = _parse_comments(opening)
    defaults, sections = dict(heading.defaults), []
    for statement in statements(body):
        query = LEADING_COMMENTS.sub("", statement, count=1)
        caption = _parse_comments(statement.removesuffix(query))
        defaults |= caption.defaults
        sections.append(Section(caption.title, caption.note, query.strip(), caption.chart))
    if not sections:
        raise InputError("it holds no query; a report needs at least one SELECT")
    used = sorted(parameter for section in sections for parameter in section.parameters)
    return Document(heading.title or name, heading.note, dict.fromkeys(used) | defaults, sections)


def _split_opening_comment(script: str) -> tuple[str, str]:
    """Split off the first comment if a blank line follows it: it describes the whole report."""
    opening, *body = re.split(r"\n\s*\n", script.strip(), maxsplit=1)
    if body and LEADING_COMMENTS.fullmatch(opening):
        return opening, body[0]
    return "", script


def _parse_comments(comments: str) -> Caption:
    text_lines, chart, defaults = [], None, {}
    for comment in comments.splitlines():
        line = comment.strip().removeprefix("--").strip()
        if parameter := PARAMETER_LINE.fullmatch(line):
            defaults[parameter[1].lower()] = parameter[2]
        elif chart_line := CHART_LINE.fullmatch(line):
            chart = chart_line[1]
        elif line:
            text_lines.append(line)
    title, *note_lines = text_lines or [""]
    return Caption(title, " ".join(note_lines), chart, defaults)
