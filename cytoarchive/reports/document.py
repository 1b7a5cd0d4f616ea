"""A report and its sections, and how they are read from a SQL file."""

import re
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from cytoarchive import tabular
from cytoarchive.errors import InputError, one_of
from cytoarchive.result_rows import ModelVersionRow
from cytoarchive.store.query import statements

if TYPE_CHECKING:
    import pandas as pd

LEADING_COMMENTS = re.compile(r"(?:\s*--.*)*")
PARAMETER = re.compile(r"\$([A-Za-z_]\w*)")
PARAMETER_LINE = re.compile(PARAMETER.pattern + r"\s*(?:=\s*(.*))?")
CHART_LINE = re.compile(r"chart:\s*(.*)")
IF_EMPTY = "if empty"  # A query with this title explains why the one before it has no rows.
QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|--.*|(?s:/\*.*?\*/)""")


@dataclass(frozen=True, repr=False)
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
    why_empty
        Why the table has no rows. It is None if there are rows, or if the whole report is empty,
        in which case the report's warnings say why.
    why_empty_query
        The SQL that gives that reason, if the report's file has any.
    """

    title: str
    note: str
    query: str
    chart: str | None = None
    columns: list[str] = field(default_factory=list)
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    picture: str | None = None
    why_empty: str | None = None
    why_empty_query: str = ""

    @property
    def queries(self) -> list[str]:
        """All the SQL that this section may run."""
        return [query for query in (self.query, self.why_empty_query) if query]

    def records(self) -> list[dict[str, Any]]:
        """Return the rows as dictionaries.

        Returns
        -------
        list of dict
            Each row's values, by their columns' names.
        """
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def to_pandas(self) -> "pd.DataFrame":
        """Convert the table to a data frame.

        Returns
        -------
        pandas.DataFrame
            The section's columns and rows.

        Raises
        ------
        InputError
            If pandas is not installed.
        """
        return tabular.data_frame(self.columns, self.rows)

    def __repr__(self) -> str:
        return f"Section({self.title!r}, {tabular.row_count(self.rows)})"

    def _repr_html_(self) -> str:
        parts = [tabular.html_heading(self.title), tabular.html_paragraph(self.note)]
        if self.picture:
            parts.append(tabular.html_image(self.picture))
        if self.why_empty:
            parts.append(tabular.html_paragraph(self.why_empty))
        elif self.columns:
            parts.append(tabular.html_table(self.columns, self.rows))
        return tabular.html_block(parts)


@dataclass(frozen=True, repr=False)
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
    models: list[ModelVersionRow] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def to_pandas(self, table: str | None = None) -> "pd.DataFrame":
        """Convert one section's table to a data frame.

        Parameters
        ----------
        table : str, optional
            The section's title. By default it is the first section.

        Returns
        -------
        pandas.DataFrame
            The section's columns and rows.

        Raises
        ------
        InputError
            If no section has this title, or if pandas is not installed.
        """
        titles = [section.title for section in self.sections]
        position = 0 if table is None else titles.index(one_of("section", table, titles))
        return self.sections[position].to_pandas()

    def __repr__(self) -> str:
        return f"Document({self.title!r}, sections={self.sections}, warnings={self.warnings})"

    def _repr_html_(self) -> str:
        return tabular.html_block(
            [
                tabular.html_heading(self.title),
                tabular.html_paragraph(self.note),
                *tabular.html_warnings(self.warnings),
                *(section._repr_html_() for section in self.sections),
            ]
        )


@dataclass(frozen=True)
class CommentBlock:
    """What the SQL comments above a query, or at the top of a report, say."""

    title: str
    note: str
    chart: str | None
    defaults: dict[str, str | None]


def parse_report(name: str, script: str) -> Document:
    """Read a report's SQL without running it. `name` is the title if the script gives none."""
    opening, body = _split_opening_comment(script)
    heading = _parse_comments(opening)
    defaults = dict(heading.defaults)
    sections: list[Section] = []
    for statement in statements(body):
        query = LEADING_COMMENTS.sub("", statement, count=1)
        block = _parse_comments(statement.removesuffix(query))
        defaults |= block.defaults
        if block.title.lower() != IF_EMPTY:
            sections.append(Section(block.title, block.note, query.strip(), block.chart))
        elif sections:
            sections[-1] = replace(sections[-1], why_empty_query=query.strip())
        else:
            raise InputError(f"'-- {IF_EMPTY}' must come after the query that it explains")
    if not sections:
        raise InputError("it holds no query; a report needs at least one SELECT")
    queries = [query for section in sections for query in section.queries]
    used = sorted(name for query in queries for name in parameter_names(query))
    return Document(heading.title or name, heading.note, dict.fromkeys(used) | defaults, sections)


def parameter_names(query: str) -> set[str]:
    """Return the names of the parameters that a query uses, in lower case."""
    return {name.lower() for name in PARAMETER.findall(QUOTED_OR_COMMENT.sub(" ", query))}


def _split_opening_comment(script: str) -> tuple[str, str]:
    """Split off the first comment if a blank line follows it: it describes the whole report."""
    opening, *body = re.split(r"\n\s*\n", script.strip(), maxsplit=1)
    if body and LEADING_COMMENTS.fullmatch(opening):
        return opening, body[0]
    return "", script


def _parse_comments(comments: str) -> CommentBlock:
    """Read a title, a note, a chart and the defaults of parameters from SQL comments."""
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
    return CommentBlock(title, " ".join(note_lines), chart, defaults)
