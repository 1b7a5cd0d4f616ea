"""The chart of a report's section: `bar` or `line`, then `x=`, `y=`, `by=` and `log`."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from cytoarchive.errors import InputError, one_of
from cytoarchive.plots.figures import COLORS, SHAPES, as_data_url
from cytoarchive.reports.document import Section

MOST_SERIES = 14
MOST_BARS = 30
MOST_PANELS = 12
Point = tuple[Any, float, str]  # x, y and its series


def chart_of(section: Section) -> str | None:
    """With `each=`, there is a panel for each value of that column."""
    kind, *words = (section.chart or "").split() or [""]
    draw = CHARTS[one_of("chart", kind, CHARTS)]
    pairs = (word.split("=", 1) for word in words if "=" in word)
    names = {role: one_of("column", name, section.columns) for role, name in pairs}
    if not {"x", "y"} <= set(names):
        raise InputError("a chart needs x= and y=")
    panels: dict[str, list[Point]] = {}
    for row in section.records():
        x, y, by, each = (row.get(names.get(role, "")) for role in ("x", "y", "by", "each"))
        if not isinstance(y, int | float | Decimal | None):
            raise InputError(f"the chart's {names['y']} is not a number")
        if x is not None and y is not None and np.isfinite(float(y)):
            panels.setdefault(str(each or ""), []).append((x, float(y), str(by or "")))
    if not panels:
        return None
    shown = list(panels.items())[:MOST_PANELS]
    across = min(len(shown), 2)
    down = -(-len(shown) // across)

    counts = Counter(by for _, points in shown for _, _, by in points)
    series = sorted(by for by, _ in counts.most_common(MOST_SERIES))

    def plot(figure: Figure) -> None:
        lines: dict[str, Any] = {}
        for n, (title, points) in enumerate(shown, 1):
            draw(axes := figure.add_subplot(down, across, n), points, series, "log" in words)
            lines |= {str(line.get_label()): line for line in axes.lines}
            axes.set(
                xlabel=names["y" if kind == "bar" else "x"], ylabel=names["y"] * (kind != "bar")
            )
            axes.set_title(_short(title), loc="left", fontsize=10)
            axes.spines[["top", "right"]].set_visible(False)
        if any(series) and lines:
            left = f"{len(series)} of {len(counts)}" if len(counts) > len(series) else None
            labels = sorted(lines)
            style: dict[str, Any] = {"ncols": 4, "fontsize": 8, "frameon": False, "title": left}
            style["loc"] = "outside lower left"
            figure.legend([lines[own] for own in labels], labels, **style)
        if len(panels) > len(shown):
            figure.suptitle(f"The first {len(shown)} of {len(panels)}", fontsize=9)

    bars = min(max(len({x for x, _, _ in points}) for _, points in shown), MOST_BARS)
    return as_data_url(plot, 9, down * (1 + 0.26 * bars if kind == "bar" else 2.5) + 0.4)


def _bar(axes: Axes, points: Sequence[Point], series: list[str], log: bool) -> None:
    shown = points[:MOST_BARS]
    bars = axes.barh(range(len(shown)), [y for _, y, _ in shown], color=COLORS[0], log=log)
    axes.bar_label(bars, fmt="%.4g", padding=3, fontsize=8)
    axes.set_yticks(range(len(shown)), [_short(x) for x, _, _ in shown])
    axes.set(ylim=(len(shown) - 0.4, -0.6))
    axes.margins(x=0.1)


def _line(axes: Axes, points: Sequence[Point], series: list[str], log: bool) -> None:
    with suppress(ValueError, TypeError):  # text that is all dates is spaced as dates
        points = [(date.fromisoformat(x), y, name) for x, y, name in points]
    ordered = all(isinstance(x, int | float | Decimal | date) for x, _, _ in points)
    for n, name in enumerate(series):
        own = [(x if ordered else _short(x), y) for x, y, by in points if by == name]
        if not own:
            continue
        xs, ys = zip(*own, strict=True)
        style = {"color": COLORS[n % len(COLORS)], "marker": SHAPES[n % len(SHAPES)]}
        axes.plot(xs, ys, **style, markersize=4, linewidth=1.2, label=f" {_short(name)}")  # type: ignore[arg-type]
    if isinstance(points[0][0], date):
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=5))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    if log:  # linear near zero, so that a negative result is drawn too
        axes.set_yscale("symlog", linthresh=0.01, linscale=0.4)
        axes.set_ylim(-0.002, 2 * max(0.05, *(y for _, y, _ in points)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
    elif min(y for _, y, _ in points) >= 0:
        axes.set_ylim(0, 1.1 * max(y for _, y, _ in points) or 1)
    axes.grid(axis="y", color="#E4E7EB")


def _short(value: object) -> str:
    return textwrap.fill(str(value), 36, max_lines=1, placeholder="…")


CHARTS = {"bar": _bar, "line": _line}
