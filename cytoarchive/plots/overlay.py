"""Dot plots: a searched tube's events over each neighbour's, and populations over their tube's."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from cytoarchive.methods.cytometry.markers import SCATTER
from cytoarchive.plots.figures import COLORS, as_data_url, figure_at
from cytoarchive.results import Matches, Tube
from cytoarchive.search.dots import Axis, Dots

PLOTS = 4  # for each neighbour
DOTS = 6000
FEW = 400  # events; so few are drawn larger
BACKGATED = "#8994A1", *COLORS[1:], COLORS[0]


def paired(ranked: Sequence[str]) -> list[tuple[str, str]]:
    """CD45 against side scatter, then the other markers in their order, and scatter last."""
    first = ["CD45", "SSC"] if {"CD45", "SSC"} <= set(ranked) else []
    rest = sorted((m for m in ranked if m not in first), key=lambda m: m in SCATTER)
    order = [*first, *rest, *(first or rest)[: len(ranked) % 2]]
    return list(zip(order[::2], order[1::2], strict=True))


def telling_pairs(tube: Tube) -> list[tuple[str, str]]:
    differ = tube.reasons.differ if tube.reasons else {}
    return paired([*dict.fromkeys([*differ, *tube.markers])])[:PLOTS]


def backgated(dots: Dots, markers: list[str], populations: list[str]) -> str:
    """One tube's plots as a data URL, with its populations over all the events, smallest on top."""
    pairs = paired(markers)
    names = sorted(populations, key=lambda name: -dots.counts[name])[-len(COLORS) :]
    layers = [(dots, dots.values), *((dots, dots.populations[name]) for name in names)]
    down = -(-len(pairs) // PLOTS)

    def plot(figure: Figure) -> None:
        for n, pair in enumerate(pairs, 1):
            scatter(axes := figure.add_subplot(down, PLOTS, n), layers, pair, BACKGATED)
        labels = ["all events", *names]
        figure.legend(
            axes.collections,
            labels,
            markerscale=6,
            ncols=4,
            loc="outside lower left",
            frameon=False,
        )

    return as_data_url(plot, 2.7 * PLOTS, 2.6 * down + 0.4)


def draw_overlays(
    path: Path, matches: Matches, pairs: Sequence[tuple[int, Tube, Dots, Dots]]
) -> None:
    """A row for each rank and tube, from the searched tube's dots and the neighbour's."""
    across = max(len(telling_pairs(tube)) for _, tube, _, _ in pairs)
    with figure_at(path, max(3.1 * across, 8), 3.9 * len(pairs)) as figure:
        rows = figure.subfigures(len(pairs), 1, squeeze=False)[:, 0]
        for row, (rank, tube, ours, theirs) in zip(rows, pairs, strict=True):
            diagnosis = matches.neighbors[rank - 1].diagnosis or "no diagnosis"
            title = f"{rank}. {tube.sample_id} ({diagnosis}), divergence {tube.divergence:.3g}"
            why = textwrap.fill(tube.reasons.text if tube.reasons else "", 40 * max(across, 3))
            row.suptitle(f"{title}\n{why}", x=0.01, ha="left", fontsize=9)
            for n, markers in enumerate(telling_pairs(tube), 1):
                axes = row.add_subplot(1, across, n)
                scatter(axes, [(theirs, theirs.values), (ours, ours.values)], markers, COLORS)
                if n == 1:
                    names = [f"there: {tube.sample_id}", "here"]
                    axes.legend(names, markerscale=6, fontsize=7, loc="upper left")


def scatter(
    axes: Axes,
    layers: Sequence[tuple[Dots, NDArray]],
    markers: tuple[str, str],
    colors: Sequence[str],
) -> None:
    """The last layer's scales label the axes."""
    shown = []
    for (dots, values), color in zip(layers, colors, strict=False):
        step = max(values.shape[1] // DOTS, 1)
        shown.append(values[[dots.position(marker) or 0 for marker in markers], ::step])
        few = len(shown) > 1 and values.shape[1] < FEW
        axes.scatter(
            shown[-1][0],
            shown[-1][1],
            s=6 if few else 1.5,
            color=color,
            alpha=0.8 if few else 0.45,
            linewidths=0,
            rasterized=True,
        )
    dots = layers[-1][0]
    sides: Any = (axes.xaxis, axes.set_xlim), (axes.yaxis, axes.set_ylim)
    for (side, limit), marker, values in zip(sides, markers, np.hstack(shown), strict=True):
        axis: Axis = dots.axes[dots.position(marker) or 0]
        low, high = axis.scale.limits(values)
        if ticks := axis.scale.ticks(low, high):
            side.set_ticks([*ticks], [*ticks.values()], fontsize=8)
        limit(low, high)
        side.set_label_text(axis.name)
    axes.spines[["top", "right"]].set_visible(False)
