"""Plot where the labels and a gate's calls disagree, as the SVM paper's Figure 3 does."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from cytoarchive.plots.colors import BLACK, GREY, RED, SKY_BLUE
from cytoarchive.plots.figures import add_top_legend, new_figure, remove_frame

MAX_SAMPLES = 8
MAX_PAIRS = 5


@dataclass(frozen=True)
class CalledEvents:
    """Some events of a held-out sample, each with its label and the gate's call."""

    sample_id: str
    f1: float | None
    channels: Sequence[str]
    events: NDArray  # It has a row for each event, on the common scale.
    labelled: NDArray
    called: NDArray
    has_classes: bool  # If not, 1 is inside the gate and 0 is outside.


@dataclass(frozen=True)
class AgreementLayer:
    label: str
    selected: NDArray
    color: str
    size: float


def disagreement_warnings(samples: Sequence[CalledEvents]) -> list[str]:
    """Say so if `disagreement_figure` has no room for all the samples."""
    if len(samples) > MAX_SAMPLES:
        return [f"the plot shows only the {MAX_SAMPLES} samples with the lowest F1"]
    return []


def disagreement_figure(samples: Sequence[CalledEvents]) -> Figure:
    """Plot a row for each sample or, if there are too many, for those with the lowest F1."""
    worst = np.argsort([sample.f1 or 0 for sample in samples], kind="stable")[:MAX_SAMPLES]
    shown = [samples[position] for position in sorted(worst)]
    n_channels = len(samples[0].channels)
    pairs = [(x, (x + 1) % n_channels) for x in range(0, n_channels, 2)][:MAX_PAIRS]
    with new_figure(3 * len(pairs) + 0.6, 2.9 * len(shown) + 0.5) as figure:
        grid = figure.subplots(len(shown), len(pairs), squeeze=False)
        for row, sample in zip(grid, shown, strict=True):
            for axes, (x, y) in zip(row, pairs, strict=True):
                _plot_pair(axes, sample, x, y)
            score = "" if sample.f1 is None else f": F1 {sample.f1:.2f}"
            row[0].set_title(sample.sample_id + score, loc="left")
        keys = {
            layer.label: Line2D([], [], linestyle="", marker="o", color=layer.color)
            for layer in _layers(shown[0])
        }
        add_top_legend(figure, "Held-out samples, on the common scale", keys)
    return figure


def _plot_pair(axes: Axes, sample: CalledEvents, x: int, y: int) -> None:
    events = sample.events[:, [x, y]]
    for layer in _layers(sample):
        xs, ys = events[layer.selected].T
        axes.scatter(xs, ys, s=layer.size, c=layer.color, linewidths=0, rasterized=True)
    if len(events):
        x_limits, y_limits = np.percentile(events, [0.05, 99.95], axis=0).T
        axes.set(xlim=x_limits, ylim=y_limits)
    axes.set(xlabel=sample.channels[x], ylabel=sample.channels[y])
    remove_frame(axes)


def _layers(sample: CalledEvents) -> list[AgreementLayer]:
    labelled, called = sample.labelled, sample.called
    if sample.has_classes:
        return [
            AgreementLayer("the same class", labelled == called, GREY, size=1.5),
            AgreementLayer("another class", labelled != called, RED, size=2),
        ]
    return [
        AgreementLayer("outside by both", labelled + called == 0, GREY, size=1.5),
        AgreementLayer("inside by both", labelled + called == 2, SKY_BLUE, size=2),
        AgreementLayer("by the SVM only", labelled < called, RED, size=4),
        AgreementLayer("by the labels only", labelled > called, BLACK, size=4),
    ]
