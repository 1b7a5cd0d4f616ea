"""Plot where the labels and a gate's calls disagree, as the SVM paper's Figure 3 does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from cytoarchive.plots.figures import COLORS, GREY, figure_at

MOST_SAMPLES, MOST_PAIRS = 8, 5


def draw_disagreement(path: Path, verdicts: Sequence[Any]) -> list[str]:
    """A row of plots for each sample, or for those that are called worst. Returns any warnings."""
    worst = sorted(verdicts, key=lambda v: v.rows(False)[0]["f1"] or 0)[:MOST_SAMPLES]
    shown, channels = [v for v in verdicts if any(v is own for own in worst)], verdicts[0].channels
    pairs = [(i, (i + 1) % len(channels)) for i in range(0, len(channels), 2)][:MOST_PAIRS]
    with figure_at(path, 3 * len(pairs) + 0.6, 2.9 * len(shown) + 0.5) as figure:
        grid = figure.subplots(len(shown), len(pairs), squeeze=False)
        for row, verdict in zip(grid, shown, strict=True):
            events, layers = verdict.shown[:, :-2], _layers(verdict)
            for axes, (x, y) in zip(row, pairs, strict=True):
                for inside, color, size in layers.values():
                    axes.scatter(
                        *events[inside][:, [x, y]].T, s=size, c=color, lw=0, rasterized=True
                    )
                limits = (
                    np.percentile(events, [0.05, 99.95], axis=0)
                    if len(events)
                    else np.eye(2, len(channels))
                )
                axes.set(
                    xlabel=channels[x], ylabel=channels[y], xlim=limits[:, x], ylim=limits[:, y]
                )
                axes.spines[["top", "right"]].set_visible(False)
            f1 = verdict.rows(False)[0]["f1"]
            row[0].set_title(
                verdict.sample.sample_id + ("" if f1 is None else f": F1 {f1:.2f}"), loc="left"
            )
        keys = [Line2D([], [], ls="", marker="o", color=color) for _, color, _ in layers.values()]
        figure.legend(
            keys,
            layers,
            loc="outside upper left",
            ncols=4,
            frameon=False,
            title="Held-out samples, on the common scale",
            alignment="left",
        )
    return [f"the plot has the {MOST_SAMPLES} worst samples"] if len(shown) < len(verdicts) else []


def _layers(verdict: Any) -> dict[str, tuple[Any, str, float]]:
    true, called = verdict.shown[:, -2:].T
    if verdict.classes:
        return {
            "the same class": (true == called, GREY, 1.5),
            "another class": (true != called, COLORS[1], 2),
        }
    return {
        "outside by both": (true + called == 0, GREY, 1.5),
        "inside by both": (true + called == 2, COLORS[5], 2),
        "by the SVM only": (true < called, COLORS[1], 4),
        "by the labels only": (true > called, COLORS[6], 4),
    }
