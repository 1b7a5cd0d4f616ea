"""A trained classifier over named features, standardised on its reference group, as plain JSON."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError, listed
from cytoarchive.methods.classif1.triple_matrix import SYMBOLS, classify, percentiles, triple_matrix
from cytoarchive.methods.saved_models import saved_fields

FORMAT = "cytoarchive classif1 1"
TIED = "unclassified"
LEAST_REFERENCE = 10  # cases
SHAPE = np.arange(10, 100, 10)  # the percentiles that describe a reference group
SIGNIFICANT = 0.05  # over all the columns together
SIGNS = {symbol: sign for sign, symbol in SYMBOLS.items() if symbol}


@dataclass(frozen=True)
class Position:
    feature: str
    percentile: float
    mask: tuple[int, ...]  # for each class
    n: int = 0  # reference cases with a value
    mean: float = 1  # of their absolute values; the three below are in units of it
    low: float = 0
    high: float = 0
    shape: tuple[float, ...] = ()


@dataclass(frozen=True)
class Classifier:
    classes: tuple[str, ...]  # the reference first
    positions: tuple[Position, ...]

    @property
    def features(self) -> list[str]:
        return [position.feature for position in self.positions]

    @property
    def masks(self) -> NDArray:
        return np.array([position.mask for position in self.positions], np.int8).T

    def fitted_to(self, reference: NDArray, least: int = LEAST_REFERENCE) -> "Classifier":
        """With thresholds from reference cases by features."""
        counts = np.isfinite(reference).sum(axis=0).tolist()
        if few := [name for name, n in zip(self.features, counts, strict=True) if n < least]:
            raise InputError(f"under {least} reference cases have a value of {listed(few)}")
        positions = []
        for position, n, values in zip(self.positions, counts, reference.T, strict=True):
            mean = float(np.nanmean(np.abs(values))) or 1
            levels = np.r_[position.percentile, 100 - position.percentile, SHAPE][:, None]
            low, high, *shape = percentiles(values[:, None] / mean, levels)[:, 0].tolist()
            positions.append(
                replace(position, n=n, mean=mean, low=low, high=high, shape=tuple(shape))
            )
        return replace(self, positions=tuple(positions))

    def signs(self, values: NDArray) -> NDArray:
        mean, low, high = np.array([(p.mean, p.low, p.high) for p in self.positions]).T
        return triple_matrix(values / mean, low, high)

    def calls(self, signs: NDArray) -> list[tuple[str | None, float | None]]:
        """Each case's class and coincidence factor; neither where it has no value at all."""
        called, factors = (array.tolist() for array in classify(signs, self.masks))
        names = [*self.classes, TIED]
        return [
            (None, None) if np.isnan(f) else (names[c], f)
            for c, f in zip(called, factors, strict=True)
        ]

    def to_json(self) -> str:
        positions = [vars(p) | {"mask": [SYMBOLS[sign] for sign in p.mask]} for p in self.positions]
        fields = {"format": FORMAT, "classes": self.classes, "positions": positions}
        return json.dumps(fields, indent=1, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Classifier":
        with saved_fields(text, FORMAT, "a classifier that `classif1 export` wrote") as fields:
            classes = tuple(map(str, fields["classes"]))
            positions = tuple(_position(own, classes) for own in fields["positions"])
            if len(set(classes)) < max(2, len(classes)) or not positions:
                raise ValueError("it needs two distinct classes and a column")
            if len({position.feature.lower() for position in positions}) < len(positions):
                raise ValueError("it has a column twice")
            return cls(classes, positions)


def _position(fields: dict, classes: Sequence[str]) -> Position:
    name, mask = str(fields["feature"]), tuple(SIGNS.get(symbol, 9) for symbol in fields["mask"])
    if len(mask) != len(classes) or 9 in mask or any(mask[:1]):
        raise ValueError(f"{name} needs a 0 for the reference, then -, 0 or + for each class")
    level, mean, low, high = (float(fields[key]) for key in ("percentile", "mean", "low", "high"))
    shape, n = tuple(map(float, fields["shape"])), int(fields["n"])
    fits = 0 < level < 50 and mean > 0 and n > 0 and low <= high and len(shape) == len(SHAPE)
    if not fits or not np.isfinite([mean, low, high, *shape]).all():
        raise ValueError(f"the numbers of {name} are out of range")
    return Position(name, level, mask, n, mean, low, high, shape)


def compare_classifiers(first: Classifier, second: Classifier) -> list[dict[str, Any]]:
    """A row for each column that both keep. Thresholds are in units of the reference mean."""
    theirs = {position.feature.lower(): position for position in second.positions}
    pairs = [(p, theirs[p.feature.lower()]) for p in first.positions if p.feature.lower() in theirs]
    rows = []
    for a, b in pairs:
        masks = [
            dict(zip(map(str.casefold, own.classes[1:]), p.mask[1:], strict=True))
            for own, p in ((first, a), (second, b))
        ]
        shared = masks[0].keys() & masks[1].keys()
        agree = all(masks[0][c] == masks[1][c] for c in shared) if shared else a.mask == b.mask
        p_value = _shape_test(a, b)
        rows.append(
            {"feature": a.feature, "masks_agree": agree, "low_1": a.low, "low_2": b.low}
            | {"high_1": a.high, "high_2": b.high, "gain": b.mean / a.mean, "p_value": p_value}
            | {"references_differ": p_value < SIGNIFICANT / len(pairs)}
        )
    return rows


def _shape_test(first: Position, second: Position) -> float:
    """The p-value of a Kolmogorov-Smirnov test on the deciles of the standardised groups.

    Each group was scaled by its own mean, which makes the test conservative.
    """
    from scipy.special import kolmogorov

    at = np.r_[first.shape, second.shape]
    ours, theirs = (np.interp(at, own.shape, SHAPE / 100) for own in (first, second))
    size = first.n * second.n / (first.n + second.n)
    return float(kolmogorov(np.sqrt(size) * np.abs(ours - theirs).max()))
