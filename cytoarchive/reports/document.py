"""A report: as it is written in SQL, and as it comes out."""

import re
from dataclasses import dataclass, field
from typing import Any

from cytoarchive.errors import InputError
from cytoarchive.store.query import statements

LEADING_COMMENTS = re.compile(r"(?:\s*--.*)*")
PARAMETER = re.compile(r"\$([A-Za-z_]\w*)\s*(?:=\s*(.*))?")
CHART = re.compile(r"chart:\s*(.*)")
NOT_CODE = re.compile(r"""'[^']*'|"[^"]*"|--.*|(?s:/\*.*?\*/)""")


@dataclass(frozen=True)
class Section:
    title: str
    note: str
    query: str
    chart: str | None = None  # such as `line x=day y=percent by=patient_id log`
    columns: list[str] = field(default_factory=list)
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    picture: str | None = None  # a data URL

    @property
    def parameters(self) -> set[str]:
        return {
            name.lower() for name in re.findall(r"\$([A-Za-z_]\w*)", NOT_CODE.sub(" ", self.query))
        }

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


@dataclass(frozen=True)
class Document:
    title: str
    note: str
    parameters: dict[str, Any]  # None where there is no default
    sections: list[Section]
    state: dict[str, Any] = field(default_factory=dict)  # of the archive, when it was made
    models: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def parse_report(name: str, script: str) -> Document:
    """A first comment that a blank line follows is about the whole; others, about their query."""
    head, *rest = re.split(r"\n\s*\n", script.strip(), maxsplit=1)
    if not rest or not LEADING_COMMENTS.fullmatch(head):
        head, rest = "", [script]
    defaults, sections = dict[str, Any](), []

    def words(comments: str) -> tuple[str, str, str | None]:
        lines, chart = [], None
        for line in (line.strip().removeprefix("--").strip() for line in comments.splitlines()):
            if declared := PARAMETER.fullmatch(line):
                defaults[declared[1].lower()] = declared[2]
            elif drawn := CHART.fullmatch(line):
                chart = drawn[1]
            elif line:
                lines.append(line)
        return next(iter(lines), ""), " ".join(lines[1:]), chart

    title, note, _ = words(head)
    for statement in statements(rest[0]):
        query = LEADING_COMMENTS.sub("", statement, count=1)
        caption, remark, chart = words(statement.removesuffix(query))
        sections.append(Section(caption, remark, query.strip(), chart))
    if not sections:
        raise InputError("it holds no query")
    used = dict.fromkeys(sorted(name for section in sections for name in section.parameters))
    return Document(title or name, note, used | defaults, sections)
