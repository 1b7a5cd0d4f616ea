"""Draw a classifier: its masks, beside the triple matrix of the archive's cases."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from cytoarchive.methods.classif1.classifier import Classifier
from cytoarchive.methods.classif1.triple_matrix import SYMBOLS, matches
from cytoarchive.plots.colors import BLUE, GREY, RED
from cytoarchive.plots.figures import add_top_legend, new_figure, shortened

MAX_LABEL_LENGTH = 45
# The order is that of the signs' codes, from -1 to 2.
SIGN_COLORS = {
    "- below": BLUE,
    "0 within the reference": "#F2F2F2",
    "+ above": RED,
    "missing": GREY,
}


def triple_matrix_figure(
    name: str,
    classifier: Classifier,
    *,
    signs: NDArray,
    labels: Sequence[str | None],
    case: tuple[str, NDArray] | None = None,
) -> Figure:
    """Plot the mask of each class, and then the signs of each class's cases.

    `signs` has a row for each case, and `labels` has each case's class. `case` is a title and one
    case's signs, which are drawn beside the masks.
    """
    masks = dict(zip(classifier.classes, classifier.masks, strict=True))
    if case:
        case_title, case_signs = case
        masks[case_title] = case_signs
    signs_by_class = _signs_by_class(classifier, signs, labels)
    widths = [0.4 * len(masks)] + [7 / len(signs_by_class) for _ in signs_by_class]
    with new_figure(4 + sum(widths), 2 + 0.27 * len(classifier.positions)) as figure:
        grid = figure.subplots(1, len(widths), sharey=True, width_ratios=widths, squeeze=False)
        mask_axes, *class_axes = grid[0]
        _plot_masks(mask_axes, masks, classifier.features)
        for axes, (label, rows) in zip(class_axes, signs_by_class.items(), strict=True):
            _plot_signs(axes, rows, f"{shortened(label, MAX_LABEL_LENGTH)} ({len(rows):,})")
            axes.set(xticks=[], xlabel="cases, best match first")
        keys = {text: Patch(facecolor=color, edgecolor=GREY) for text, color in SIGN_COLORS.items()}
        add_top_legend(figure, f"CLASSIF1: {name}", keys)
    return figure


def _signs_by_class(
    classifier: Classifier, signs: NDArray, labels: Sequence[str | None]
) -> dict[str, NDArray]:
    """Group the cases' signs by class. The cases that match their class's mask best come first."""
    folded_labels = np.array([(label or "").casefold() for label in labels])
    groups = {}
    for position, label in enumerate(classifier.classes):
        rows = signs[folded_labels == label.casefold()]
        if len(rows):
            agreement = matches(rows, classifier.masks)[:, position].sum(axis=1)
            groups[label] = rows[np.argsort(-agreement, kind="stable")]
    return groups


def _plot_masks(axes: Axes, masks: dict[str, NDArray], features: Sequence[str]) -> None:
    signs = np.array(list(masks.values()))
    _plot_signs(axes, signs, "Masks")
    for (x, y), sign in np.ndenumerate(signs):
        color = "white" if sign else "black"
        axes.text(x, y, SYMBOLS[sign] or "", ha="center", va="center", color=color)
    titles = [shortened(title, MAX_LABEL_LENGTH) for title in masks]
    axes.set_xticks(range(len(masks)), titles, rotation=60, ha="right")
    axes.set_yticks(range(len(features)), [shortened(name, MAX_LABEL_LENGTH) for name in features])


def _plot_signs(axes: Axes, signs: NDArray, title: str) -> None:
    colors = ListedColormap(list(SIGN_COLORS.values()))
    axes.imshow(signs.T, cmap=colors, vmin=-1.5, vmax=2.5, aspect="auto", interpolation="nearest")
    axes.set_title(title, loc="left")
    axes.tick_params(length=0)
