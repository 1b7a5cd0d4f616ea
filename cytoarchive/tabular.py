"""Show results as tables in a notebook, and convert them to pandas."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, is_dataclass
from functools import cache
from html import escape
from typing import TYPE_CHECKING, Any, TypeVar, get_args, get_origin

from typing_extensions import is_typeddict

from cytoarchive.errors import InputError, one_of

if TYPE_CHECKING:
    import pandas as pd

MAX_SHOWN_ROWS = 50  # in one table of a notebook
MAX_SHOWN_ITEMS = 30  # of a list in one cell
MAX_REPR_ITEMS = 5  # of a list in a `repr`
# Notebooks would show the text between two dollar signs as a formula, except within these classes.
NO_FORMULAS = "tex2jax_ignore mathjax_ignore"

RowType = TypeVar("RowType")


class RowList(list[RowType]):
    """A list of rows, which a notebook shows as a table. In all else it is a plain list.

    Parameters
    ----------
    rows : iterable
        The rows: dictionaries, or dataclasses.
    row_type : type, optional
        The class of a row. It names the columns when there are no rows.
    """

    def __init__(self, rows: Iterable[RowType] = (), row_type: Any = None) -> None:
        super().__init__(rows)
        self._row_type = row_type

    def to_pandas(self) -> "pd.DataFrame":
        """Convert the rows to a data frame.

        Returns
        -------
        pandas.DataFrame
            A row for each item of the list, and a column for each of its fields.

        Raises
        ------
        InputError
            If pandas is not installed.
        """
        rows: list[Any] = self
        records = [row if isinstance(row, Mapping) else asdict(row) for row in rows]
        names = self._column_names()
        return data_frame(names, [[record.get(name) for name in names] for record in records])

    def _column_names(self) -> list[str]:
        if self:
            return list(dict.fromkeys(name for row in self for name in _values_by_name(row)))
        if is_dataclass(self._row_type):
            return [field.name for field in fields(self._row_type)]
        return list(getattr(self._row_type, "__annotations__", ()))

    def _repr_html_(self) -> str:
        names = self._column_names()
        shown = map(_values_by_name, self[:MAX_SHOWN_ROWS])
        rows = [[values.get(name) for name in names] for values in shown]
        return html_block([html_table(names, rows, n_rows=len(self))])


@dataclass(frozen=True, repr=False)
class TabularResult:
    """The base of the results that a notebook shows as tables.

    Each field that is a list of rows is one of the result's tables, and is held as a `RowList`.
    """

    @classmethod
    @cache
    def _table_fields(cls) -> dict[str, Any]:
        """Return the class of a row, for each field that is declared as a list of rows."""
        lists = {f.name: get_args(f.type)[0] for f in fields(cls) if get_origin(f.type) is list}
        return {
            name: item
            for name, item in lists.items()
            if is_dataclass(item) or is_typeddict(item) or get_origin(item) is dict
        }

    def __post_init__(self) -> None:
        for name, row_type in self._table_fields().items():
            object.__setattr__(self, name, RowList(getattr(self, name), row_type))

    def to_pandas(self, table: str | None = None) -> "pd.DataFrame":
        """Convert one of the result's tables to a data frame.

        Parameters
        ----------
        table : str, optional
            The name of a field that is a list of rows. By default it is the first such field.

        Returns
        -------
        pandas.DataFrame
            The table. A result that has no table gives one row, with a column for each field.

        Raises
        ------
        InputError
            If the result has no such table, or if pandas is not installed.
        """
        names = list(self._table_fields())
        if table is None and not names:
            return RowList([self]).to_pandas()
        return getattr(self, one_of("table", table or names[0], names)).to_pandas()

    def __repr__(self) -> str:
        values = _values_by_name(self).items()
        shown = ", ".join(f"{name}={_short_repr(value)}" for name, value in values)
        return f"{type(self).__name__}({shown})"

    def _repr_html_(self) -> str:
        values = _values_by_name(self)
        parts = [html_heading(type(self).__name__), *html_warnings(values.pop("warnings", []))]
        figure = values.pop("figure", None)
        values.pop("dots", None)  # These are encoded events, which a reader cannot use.
        tables = {name: values.pop(name) for name in self._table_fields()}
        texts = {name: _cell_text(value) for name, value in values.items()}
        if stated := [(name, text) for name, text in texts.items() if text]:
            parts.append(html_table([], stated))
        for position, (name, rows) in enumerate(tables.items()):
            if rows or position == 0:
                parts += [html_heading(name), rows._repr_html_()]
        if figure is not None:
            parts.append(figure._repr_html_())
        return html_block(parts)


def data_frame(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> "pd.DataFrame":
    try:
        import pandas as pd
    except ImportError:
        raise InputError("`to_pandas` needs pandas; install it with `pip install pandas`") from None
    return pd.DataFrame(list(rows), columns=list(names))


def row_count(rows: Sequence[Any]) -> str:
    """Return what stands for a table in a `repr`."""
    return "<1 row>" if len(rows) == 1 else f"<{len(rows):,} rows>"


def html_block(parts: Iterable[str]) -> str:
    return f'<div class="{NO_FORMULAS}">{"".join(parts)}</div>'


def html_heading(text: str) -> str:
    return f'<p style="margin: 1em 0 0.3em"><b>{escape(text)}</b></p>'


def html_paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def html_warnings(warnings: Iterable[str]) -> list[str]:
    return [f"<p><b>Warning:</b> {escape(warning)}</p>" for warning in warnings]


def html_image(data_url: str) -> str:
    return f'<img src="{escape(data_url)}" alt="A plot" style="max-width: 100%">'


def html_table(
    names: Sequence[str], rows: Sequence[Sequence[Any]], n_rows: int | None = None
) -> str:
    """Return the first rows as HTML. `n_rows` is the whole table's length, if `rows` is a part."""
    if not rows:
        return html_paragraph("No rows.")
    head = "".join(f'<th style="text-align: left">{escape(name)}</th>' for name in names)
    body = "".join(f"<tr>{''.join(map(_html_cell, row))}</tr>" for row in rows[:MAX_SHOWN_ROWS])
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    if (n_rows := n_rows or len(rows)) > MAX_SHOWN_ROWS:
        table += html_paragraph(f"The first {MAX_SHOWN_ROWS} of {n_rows:,} rows are shown.")
    return table


def _html_cell(value: Any) -> str:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    side = "right" if is_number else "left"
    return f'<td style="text-align: {side}">{escape(_cell_text(value))}</td>'


def _cell_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    if isinstance(value, Mapping):
        return _cell_text([f"{key}: {_cell_text(item)}" for key, item in value.items()])
    if isinstance(value, list):
        separator = "; " if any(isinstance(item, list) for item in value) else ", "
        text = separator.join(map(_cell_text, value[:MAX_SHOWN_ITEMS]))
        n_hidden = len(value) - MAX_SHOWN_ITEMS
        return f"{text} and {n_hidden:,} more" if n_hidden > 0 else text
    return str(value)


def _short_repr(value: Any) -> str:
    if isinstance(value, RowList):
        return row_count(value)
    if isinstance(value, dict) and value:
        return "{...}"
    if isinstance(value, list) and len(value) > MAX_REPR_ITEMS:
        first = ", ".join(map(repr, value[:MAX_REPR_ITEMS]))
        return f"[{first}, <{len(value) - MAX_REPR_ITEMS:,} more>]"
    return repr(value)


def _values_by_name(row: Any) -> dict[str, Any]:
    if isinstance(row, Mapping):
        return dict(row)
    return {field.name: getattr(row, field.name) for field in fields(row)}
