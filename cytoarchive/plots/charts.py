"""Draw a table as a bar chart or a line chart, for a report."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from cytoarchive.errors import InputError, one_of
from cytoarchive.plots.colors import BLUE, group_symbol
from cytoarchive.plots.figures import new_figure, remove_frame, shortened

MAX_SERIES = 14
MAX_BARS = 30
MAX_PANELS = 12
MAX_LABEL_LENGTH = 36


@dataclass(frozen=True)
class Chart:
    """Which columns of a table are drawn, and how."""

    kind: str  # This is `bar` or `line`.
    x: str
    y: str
    by: str | None = None  # Each value of this column gets a line.
    each: str | None = None  # Each value of this column gets a panel.
    log: bool = False


@dataclass(frozen=True)
class ChartPoint:
    x: Any
    y: float
    series: str


def parse_chart(text: str, columns: Sequence[str]) -> Chart:
    """Read a description such as `line x=day y=percent by=patient_id log`."""
    kind, *words = text.split() or [""]
    kind = one_of("chart", kind, ("bar", "line"))
    assignments = (word.split("=", 1) for word in words if "=" in word)
    named = {role: one_of("column", name, columns) for role, name in assignments}
    if "x" not in named or "y" not in named:
        raise InputError(f"the chart '{text}' must name two columns, as x=COLUMN y=COLUMN")
    return Chart(
        kind, named["x"], named["y"], by=named.get("by"), each=named.get("each"), log="log" in words
    )


def chart_figure(chart: Chart, rows: Iterable[Mapping[str, Any]]) -> Figure | None:
    """Draw the rows that have both an x and a finite y. Return None if there are none."""
    panels = _points_by_panel(chart, rows)
    if not panels:
        return None
    shown = dict(list(panels.items())[:MAX_PANELS])
    n_columns = min(len(shown), 2)
    n_rows = math.ceil(len(shown) / n_columns)
    counts = Counter(point.series for points in shown.values() for point in points)
    series = sorted(name for name, _ in counts.most_common(MAX_SERIES))
    n_bars = min(max(len({point.x for point in points}) for points in shown.values()), MAX_BARS)
    panel_height = 1 + 0.26 * n_bars if chart.kind == "bar" else 2.5
    with new_figure(9, n_rows * panel_height + 0.4) as figure:
        for n, (title, points) in enumerate(shown.items(), 1):
            axes = figure.add_subplot(n_rows, n_columns, n)
            if chart.kind == "bar":
                _plot_bars(axes, chart, points)
            else:
                _plot_lines(axes, chart, points, series)
            axes.set_title(_short(title), loc="left", fontsize=10)
            remove_frame(axes)
        if chart.kind == "line" and any(series):
            _add_legend(figure, series, n_series=len(counts))
        if len(panels) > len(shown):
            figure.suptitle(f"The first {len(shown)} of {len(panels)}", fontsize=9)
    return figure


def _points_by_panel(
    chart: Chart, rows: Iterable[Mapping[str, Any]]
) -> dict[str, list[ChartPoint]]:
    panels: dict[str, list[ChartPoint]] = {}
    for row in rows:
        x, y = row[chart.x], row[chart.y]
        if not isinstance(y, int | float | Decimal | None):
            raise InputError(f"the chart's y column, {chart.y}, must hold numbers")
        if x is not None and y is not None and math.isfinite(y):
            point = ChartPoint(x, float(y), series=_text(row, chart.by))
            panels.setdefault(_text(row, chart.each), []).append(point)
    return panels


def _plot_bars(axes: Axes, chart: Chart, points: Sequence[ChartPoint]) -> None:
    shown = points[:MAX_BARS]
    bars = axes.barh(range(len(shown)), [point.y for point in shown], color=BLUE, log=chart.log)
    axes.bar_label(bars, fmt="%.4g", padding=3, fontsize=8)
    axes.set_yticks(range(len(shown)), [_short(point.x) for point in shown])
    axes.set(xlabel=chart.y, ylim=(len(shown) - 0.4, -0.6))
    axes.margins(x=0.1)
    if chart.log:
        _label_with_plain_numbers(axes.xaxis)


def _plot_lines(
    axes: Axes, chart: Chart, points: Sequence[ChartPoint], series: Sequence[str]
) -> None:
    points = _with_plottable_x(points)
    for position, name in enumerate(series):
        if line := [point for point in points if point.series == name]:
            axes.plot(
                [point.x for point in line],
                [point.y for point in line],
                markersize=4,
                linewidth=1.2,
                **group_symbol(position).matplotlib_style,
            )
    if isinstance(points[0].x, date):
        locator = AutoDateLocator(minticks=2, maxticks=5)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    elif all(isinstance(point.x, int) for point in points):
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    heights = [point.y for point in points]
    if chart.log:
        # The scale is linear near zero, so that a result of 0% is drawn too.
        axes.set_yscale("symlog", linthresh=0.01, linscale=0.4)
        axes.set_ylim(-0.002, 2 * max(0.05, *heights))
        _label_with_plain_numbers(axes.yaxis)
    elif min(heights) >= 0:
        axes.set_ylim(0, 1.1 * max(heights) or 1)
    axes.set(xlabel=chart.x, ylabel=chart.y)
    axes.grid(axis="y", color="#E4E7EB")


def _with_plottable_x(points: Sequence[ChartPoint]) -> Sequence[ChartPoint]:
    """Keep numbers and dates, read text as dates if all of it is dates, or else make labels."""
    if all(isinstance(point.x, int | float | Decimal | date) for point in points):
        return points
    with suppress(ValueError, TypeError):
        return [replace(point, x=date.fromisoformat(point.x)) for point in points]
    return [replace(point, x=_short(point.x)) for point in points]


def _add_legend(figure: Figure, series: Sequence[str], n_series: int) -> None:
    symbols = map(group_symbol, range(len(series)))
    figure.legend(
        [Line2D([], [], markersize=4, **symbol.matplotlib_style) for symbol in symbols],
        [_short(name) for name in series],
        title=f"{len(series)} of {n_series}" if n_series > len(series) else None,
        loc="outside lower left",
        ncols=4,
        fontsize=8,
        frameon=False,
    )


def _label_with_plain_numbers(axis: Axis) -> None:
    """Replace a logarithmic axis's labels, which are formulas, since formulas are turned off."""
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())


def _text(row: Mapping[str, Any], column: str | None) -> str:
    return "" if column is None or row[column] is None else str(row[column])


def _short(value: object) -> str:
    return shortened(value, MAX_LABEL_LENGTH)
