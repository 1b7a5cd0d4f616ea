"""Draw the FINE map."""

import math
import textwrap
from collections import defaultdict
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cytoarchive.errors import listed
from cytoarchive.plots.colors import Symbol
from cytoarchive.plots.figures import new_figure, remove_frame, shortened
from cytoarchive.plots.legends import UNGROUPED, color_points

MAX_INDEXES = 6

Point = dict[str, Any]


def map_figure(indexes: list[list[Point]], color: str, new: list[Point]) -> Figure:
    """Plot the samples of each index, coloured by the column `color`, with `new` files as stars."""
    shown = _in_plot_order(indexes, new)[:MAX_INDEXES]
    n_columns = min(len(shown), 2)
    n_rows = math.ceil(len(shown) / n_columns)
    with new_figure(8 * n_columns, 5.8 * n_rows) as figure:
        for n, points in enumerate(shown, 1):
            axes = figure.add_subplot(n_rows, n_columns, n)
            _plot_index(axes, points, color)
            for point in new:
                if point["index_id"] == points[0]["index_id"]:
                    _mark_new_file(axes, point)
    return figure


def map_warnings(indexes: list[list[Point]], new: list[Point]) -> list[str]:
    """Name the panels that `map_figure` has no room for."""
    left_out = [points[0]["panel_id"] for points in _in_plot_order(indexes, new)[MAX_INDEXES:]]
    if not left_out:
        return []
    return [f"smaller panels were left out ({listed(left_out)}); choose one with --panel"]


def _in_plot_order(indexes: list[list[Point]], new: list[Point]) -> list[list[Point]]:
    """Move the indexes that have a new file to the front."""
    with_new_files = {point["index_id"] for point in new}
    return sorted(indexes, key=lambda points: points[0]["index_id"] not in with_new_files)


def _plot_index(axes: Axes, points: list[Point], column: str) -> None:
    coloring = color_points([point["value"] for point in points], column)
    # A colour scale has up to 256 symbols, so all points of one shape are drawn in one call.
    layers: dict[tuple[bool, str], list[tuple[Point, Symbol]]] = defaultdict(list)
    for point, symbol in zip(points, coloring.symbols, strict=True):
        layers[symbol == UNGROUPED, symbol.matplotlib_style["marker"]].append((point, symbol))
    for (ungrouped, marker), layer in layers.items():
        axes.scatter(
            [point["x"] for point, _ in layer],
            [point["y"] for point, _ in layer],
            s=max(4, min(46, 9000 / len(points))),
            c=[symbol.color for _, symbol in layer],
            marker=marker,
            linewidths=0.4,
            edgecolors="white",
            zorder=0 if ungrouped else 1,
        )
    legend = coloring.legend
    axes.legend(
        [Line2D([], [], linestyle="", **entry.symbol.matplotlib_style) for entry in legend],
        [textwrap.fill(entry.label, 40, max_lines=2, placeholder="…") for entry in legend],
        title=column,
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )
    markers = shortened(" ".join(points[0]["markers"]), 80)
    count = "1 sample" if len(points) == 1 else f"{len(points):,} samples"
    axes.set_title(f"FINE map of {count}\n{markers}", loc="left")
    axes.set(xlabel="MDS 1 (Fisher distance)", ylabel="MDS 2 (Fisher distance)")
    axes.set_aspect("equal", "datalim")
    remove_frame(axes)


def _mark_new_file(axes: Axes, point: Point) -> None:
    axes.scatter(point["x"], point["y"], s=260, c="gold", marker="*", edgecolors="black")
    axes.annotate(point["name"], (point["x"], point["y"]), (9, 6), textcoords="offset points")
