"""Draw the FINE map."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes

from cytoarchive.errors import listed
from cytoarchive.plots.figures import COLORS, GREY, SHAPES, figure_at

MOST_GROUPS = 14
MOST_PANELS = 6

Point = dict[str, Any]


def draw_map(path: Path, indexes: list[list[Point]], color: str, new: list[Point]) -> list[str]:
    """One plot for each of the largest indexes, and those of `new` first. Returns any warnings."""
    wanted = {point["index_id"] for point in new}
    indexes = sorted(indexes, key=lambda points: points[0]["index_id"] not in wanted)
    shown = indexes[:MOST_PANELS]
    across = min(len(shown), 2)
    down = -(-len(shown) // across)
    with figure_at(path, 8 * across, 5.8 * down) as figure:
        for n, points in enumerate(shown, 1):
            _plot(axes := figure.add_subplot(down, across, n), points, color)
            for own in (own for own in new if own["index_id"] == points[0]["index_id"]):
                axes.scatter(own["x"], own["y"], 260, "gold", marker="*", edgecolors="black")
                axes.annotate(own["name"], (own["x"], own["y"]), (9, 6), textcoords="offset points")
    left = [points[0]["panel_id"] for points in indexes[MOST_PANELS:]]
    return (
        [f"smaller panels were left out ({listed(left)}); choose one with --panel"] if left else []
    )


def _plot(axes: Axes, points: list[Point], color: str) -> None:
    size = max(4, min(46, 9000 / len(points)))
    style: dict[str, Any] = {"s": size, "linewidths": 0.4, "edgecolors": "white"}

    def scatter(some: Sequence[Point], **more: Any) -> Any:
        return axes.scatter([p["x"] for p in some], [p["y"] for p in some], **style | more)

    known = [point for point in points if point["value"] is not None]
    counts = Counter(str(point["value"]) for point in known)
    if (
        len(counts) > len(COLORS)
        and isinstance(known[0]["value"], int | float)
        and color != "cluster"
    ):
        drawn = scatter(known, c=[point["value"] for point in known], cmap="viridis")
        axes.figure.colorbar(drawn, label=color, shrink=0.7)
        groups = []
    else:
        groups = [name for name, _ in counts.most_common(MOST_GROUPS)]
        known = [point for point in known if str(point["value"]) in groups]
    handles, labels = [], []
    for i, name in enumerate(groups):
        some = [point for point in known if str(point["value"]) == name]
        handles.append(scatter(some, color=COLORS[i % len(COLORS)], marker=SHAPES[i % len(SHAPES)]))
        labels.append(f"{textwrap.shorten(name, 40, placeholder='…')} ({len(some)})")
    drawn_ids = {point["sample_id"] for point in known}
    if rest := [point for point in points if point["sample_id"] not in drawn_ids]:
        handles.append(scatter(rest, color=GREY, zorder=0))
        labels.append(
            f"{'other or ' if len(counts) > len(groups) > 0 else ''}not given ({len(rest)})"
        )
    if handles:
        axes.legend(
            handles, labels, title=color, frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
        )
    markers = textwrap.shorten(" ".join(points[0]["markers"]), 80, placeholder=" …")
    axes.set_title(f"FINE map of {len(points):,} samples\n{markers}", loc="left")
    axes.set(xlabel="MDS 1 (Fisher distance)", ylabel="MDS 2 (Fisher distance)")
    axes.set_aspect("equal", "datalim")
    axes.spines[["top", "right"]].set_visible(False)
