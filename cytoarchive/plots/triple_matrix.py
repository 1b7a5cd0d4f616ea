"""Draw a classifier: its masks, beside the triple matrix of the archive's cases."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from numpy.typing import NDArray

from cytoarchive.methods.classif1.classifier import Classifier
from cytoarchive.methods.classif1.triple_matrix import SYMBOLS, matches
from cytoarchive.plots.figures import COLORS, GREY, figure_at

SHADES = {
    "- below": COLORS[0],
    "0 within the reference": "#F2F2F2",
    "+ above": COLORS[1],
    "missing": GREY,
}


def draw_triple_matrix(
    path: Path,
    name: str,
    classifier: Classifier,
    signs: NDArray,
    labels: Sequence[str | None],
    case: tuple[str, NDArray] | None,
) -> None:
    masks = dict(
        [*zip(classifier.classes, classifier.masks, strict=True), *([case] if case else [])]
    )
    known = np.array([(label or "").casefold() for label in labels])
    groups = {own: signs[known == own.casefold()] for own in classifier.classes}
    groups = {own: rows for own, rows in groups.items() if len(rows)}
    widths = [0.4 * len(masks), *[7 / max(len(groups), 1)] * len(groups)]
    with figure_at(path, 4 + sum(widths), 2 + 0.27 * len(classifier.positions)) as figure:
        first, *others = figure.subplots(
            1, len(widths), sharey=True, width_ratios=widths, squeeze=False
        )[0]
        _shade(first, np.array([*masks.values()]), "Masks")
        for (x, y), sign in np.ndenumerate([*masks.values()]):
            first.text(
                x,
                y,
                SYMBOLS[sign] or "",
                ha="center",
                va="center",
                color="white" if sign else "black",
            )
        first.set_xticks(range(len(masks)), [_short(own) for own in masks], rotation=60, ha="right")
        first.set_yticks(
            range(len(classifier.positions)), [_short(own) for own in classifier.features]
        )
        for axes, (own, rows) in zip(others, groups.items(), strict=True):
            agreement = matches(rows, classifier.masks)[:, classifier.classes.index(own)].sum(
                axis=1
            )
            _shade(
                axes, rows[np.argsort(-agreement, kind="stable")], f"{_short(own)} ({len(rows):,})"
            )
            axes.set(xticks=[], xlabel="cases, best match first")
        keys = [Patch(facecolor=shade, edgecolor=GREY) for shade in SHADES.values()]
        figure.legend(
            keys,
            SHADES,
            loc="outside upper left",
            ncols=4,
            frameon=False,
            title=f"CLASSIF1: {name}",
            alignment="left",
        )


def _shade(axes: Axes, signs: NDArray, title: str) -> None:
    shades = ListedColormap(list(SHADES.values()))
    axes.imshow(signs.T, cmap=shades, vmin=-1.5, vmax=2.5, aspect="auto", interpolation="nearest")
    axes.set_title(title, loc="left")
    axes.tick_params(length=0)


def _short(text: str) -> str:
    return text if len(text) <= 45 else text[:44] + "…"
