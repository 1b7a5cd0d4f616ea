"""Dot plots: a searched tube over each of its neighbours, and populations over their tube."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from cytoarchive.plots.colors import GREY, NEIGHBOR_COLOR, SEARCHED_COLOR
from cytoarchive.plots.dots import Dots, MarkerPair, neighbor_pairs
from cytoarchive.plots.figures import new_figure, remove_frame
from cytoarchive.results import Matches, Tube

PLOTS_PER_ROW = 4
DOTS_PER_LAYER = 6000
FEW_EVENTS = 400  # An upper layer with fewer events gets larger dots, so that it can be seen.

# A neighbour's rank, one of its tubes, the searched tube's dots, and that tube's dots.
ComparedTube = tuple[int, Tube, Dots, Dots]


@dataclass(frozen=True)
class DotLayer:
    """Events that are drawn in one colour."""

    dots: Dots  # The sample that they come from says which row of `values` is which marker.
    values: NDArray
    color: str


def overlay_figure(matches: Matches, compared: Sequence[ComparedTube]) -> Figure:
    """Plot a row for each neighbour's tube, with the searched tube's events on top."""
    n_columns = max(len(neighbor_pairs(tube)) for _, tube, _, _ in compared)
    line_length = 40 * max(n_columns, 3)
    with new_figure(max(3.1 * n_columns, 8), 3.9 * len(compared)) as figure:
        rows = figure.subfigures(len(compared), 1, squeeze=False)[:, 0]
        for row, (rank, tube, searched, neighbor) in zip(rows, compared, strict=True):
            diagnosis = matches.neighbors[rank - 1].diagnosis or "no diagnosis"
            title = f"{rank}. {tube.sample_id} ({diagnosis}), divergence {tube.divergence:.3g}"
            reasons = textwrap.fill(tube.reasons.text if tube.reasons else "", line_length)
            row.suptitle(f"{title}\n{reasons}", x=0.01, ha="left", fontsize=9)
            layers = [
                DotLayer(neighbor, neighbor.values, NEIGHBOR_COLOR),
                DotLayer(searched, searched.values, SEARCHED_COLOR),
            ]
            for n, markers in enumerate(neighbor_pairs(tube), 1):
                _plot_layers(row.add_subplot(1, n_columns, n), layers, markers)
            labels = [f"there: {tube.sample_id}", "here"]
            row.axes[0].legend(labels, markerscale=6, fontsize=7, loc="upper left")
    return figure


def backgating_figure(dots: Dots) -> Figure:
    """Plot one tube's markers in pairs, with its populations over all its events."""
    pairs = dots.pairs()
    populations = [layer for layer in dots.layers() if layer.shown]
    layers = [DotLayer(dots, dots.values, GREY)]
    layers += [DotLayer(dots, dots.populations[layer.name], layer.color) for layer in populations]
    n_rows = math.ceil(len(pairs) / PLOTS_PER_ROW)
    with new_figure(2.7 * PLOTS_PER_ROW, 2.6 * n_rows + 0.4) as figure:
        for n, markers in enumerate(pairs, 1):
            _plot_layers(figure.add_subplot(n_rows, PLOTS_PER_ROW, n), layers, markers)
        figure.legend(
            figure.axes[0].collections,
            ["all events", *(layer.name for layer in populations)],
            markerscale=6,
            ncols=4,
            loc="outside lower left",
            frameon=False,
        )
    return figure


def _plot_layers(axes: Axes, layers: Sequence[DotLayer], markers: MarkerPair) -> None:
    """Draw the layers in order. The axes are labelled with the scales of the last layer."""
    plotted = []
    for layer in layers:
        n_events = layer.values.shape[1]
        rows = [layer.dots.position(marker) or 0 for marker in markers]
        x, y = layer.values[rows, :: max(n_events // DOTS_PER_LAYER, 1)]
        enlarged = n_events < FEW_EVENTS and layer is not layers[0]
        size, alpha = (6, 0.8) if enlarged else (1.5, 0.45)
        axes.scatter(x, y, s=size, color=layer.color, alpha=alpha, linewidths=0, rasterized=True)
        plotted.append([x, y])
    dots = layers[-1].dots
    sides: Any = (axes.xaxis, axes.set_xlim), (axes.yaxis, axes.set_ylim)
    for (side, set_limits), marker, values in zip(sides, markers, np.hstack(plotted), strict=True):
        axis = dots.axes[dots.position(marker) or 0]
        low, high = axis.scale.limits(values)
        if ticks := axis.scale.ticks(low, high):
            side.set_ticks(list(ticks), list(ticks.values()), fontsize=8)
        set_limits(low, high)
        side.set_label_text(axis.name)
    remove_frame(axes)
