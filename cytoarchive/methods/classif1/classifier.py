"""A trained classifier over named features, which is standardised on its reference group."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError, listed
from cytoarchive.methods.classif1.triple_matrix import (
    MISSING,
    SYMBOLS,
    UNCLASSIFIED,
    classify,
    least_votes,
    matches,
    percentiles,
    triple_matrix,
)
from cytoarchive.methods.saved_models import saved_fields
from cytoarchive.result_rows import FeatureComparisonRow

FORMAT = "cytoarchive classif1 1"
TIED = "unclassified"  # the call for a case that matches two classes equally well
LEAST_REFERENCE = 10  # cases; with fewer, most pairs of percentiles are only the two extremes
DECILES = np.arange(10, 100, 10)  # They describe a reference group without giving any case's value.
SIGNIFICANCE = 0.05  # for all the columns together, by Bonferroni's correction
SIGNS = {symbol: sign for sign, symbol in SYMBOLS.items() if symbol}


@dataclass(frozen=True)
class Position:
    """One column of a classifier. `low`, `high` and `shape` are in units of `mean`."""

    feature: str
    percentile: float  # the lower one of the pair
    mask: tuple[int, ...]  # the sign of each class
    n: int = 0  # the number of reference cases with a value
    mean: float = 1  # of the reference cases' absolute values
    low: float = 0
    high: float = 0
    shape: tuple[float, ...] = ()  # the reference cases' deciles


@dataclass(frozen=True)
class Call:
    """What a classifier says of one case."""

    label: str | None  # a class; TIED; or None if too few features have a value
    coincidence: float | None  # the share of the votes that the best class has
    votes: int  # the number of features with a value
    reason: str | None  # why no class was chosen, if none was


@dataclass(frozen=True)
class Classifier:
    classes: tuple[str, ...]  # The reference is the first.
    positions: tuple[Position, ...]

    @property
    def features(self) -> list[str]:
        return [position.feature for position in self.positions]

    @property
    def masks(self) -> NDArray:
        """The signs, as classes by positions."""
        return np.array([position.mask for position in self.positions], np.int8).T

    def fitted_to(self, reference: NDArray, least: int = LEAST_REFERENCE) -> "Classifier":
        """Return a copy with the thresholds of `reference`, which is cases by features."""
        counts = np.isfinite(reference).sum(axis=0).tolist()
        if few := [name for name, n in zip(self.features, counts, strict=True) if n < least]:
            raise InputError(
                f"under {least} reference cases have a value of {listed(few)}; add reference cases "
                "in which that is measured"
            )
        positions = []
        for position, n, values in zip(self.positions, counts, reference.T, strict=True):
            mean = float(np.nanmean(np.abs(values))) or 1
            levels = np.r_[position.percentile, 100 - position.percentile, DECILES][:, None]
            low, high, *shape = percentiles(values[:, None] / mean, levels)[:, 0].tolist()
            positions.append(
                replace(position, n=n, mean=mean, low=low, high=high, shape=tuple(shape))
            )
        return replace(self, positions=tuple(positions))

    def signs(self, values: NDArray) -> NDArray:
        """Return the triple matrix of `values`, which is cases by features."""
        mean, low, high = np.array([(p.mean, p.low, p.high) for p in self.positions]).T
        return triple_matrix(values / mean, low, high)

    def calls(self, signs: NDArray) -> list[Call]:
        """Classify each row of a triple matrix."""
        masks, calls = self.masks, []
        called, coincidences = (array.tolist() for array in classify(signs, masks))
        for row, votes in enumerate((signs != MISSING).sum(axis=1).tolist()):
            label, coincidence, reason = self.classes[called[row]], coincidences[row], None
            if votes < least_votes(len(self.positions)):
                reason = self._too_few_features(votes)
                calls.append(Call(label=None, coincidence=None, votes=votes, reason=reason))
                continue
            if called[row] == UNCLASSIFIED:
                label, reason = TIED, self._tie(matches(signs[[row]], masks)[0].sum(axis=1))
            calls.append(Call(label=label, coincidence=coincidence, votes=votes, reason=reason))
        return calls

    def _too_few_features(self, votes: int) -> str:
        total = len(self.positions)
        return (
            f"the case has {votes} of the classifier's {total} features, and a call needs "
            f"{least_votes(total)}"
        )

    def _tie(self, counts: NDArray) -> str:
        tied = [name for name, n in zip(self.classes, counts, strict=True) if n == counts.max()]
        return f"the case matches {' and '.join(tied)} equally well"

    def to_json(self) -> str:
        positions = [vars(p) | {"mask": [SYMBOLS[sign] for sign in p.mask]} for p in self.positions]
        fields = {"format": FORMAT, "classes": self.classes, "positions": positions}
        return json.dumps(fields, indent=1, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Classifier":
        with saved_fields(text, FORMAT, "a classifier that `classif1 export` wrote") as fields:
            classes = tuple(map(str, fields["classes"]))
            positions = tuple(_read_position(saved, classes) for saved in fields["positions"])
            if not positions:
                raise ValueError("a classifier must have at least one column")
            if len(set(classes)) < max(2, len(classes)):
                raise ValueError(
                    "a classifier must have two or more classes, all with different names"
                )
            if len({position.feature.lower() for position in positions}) < len(positions):
                raise ValueError("the classifier has the same column twice")
            return cls(classes, positions)


def _read_position(fields: dict[str, Any], classes: Sequence[str]) -> Position:
    name, symbols = str(fields["feature"]), list(fields["mask"])
    if len(symbols) != len(classes) or not set(symbols) <= SIGNS.keys() or symbols[:1] != ["0"]:
        raise ValueError(
            f"the mask of {name} must have a 0 for the reference, then -, 0 or + for each other "
            "class"
        )
    position = Position(
        feature=name,
        percentile=float(fields["percentile"]),
        mask=tuple(SIGNS[symbol] for symbol in symbols),
        n=int(fields["n"]),
        mean=float(fields["mean"]),
        low=float(fields["low"]),
        high=float(fields["high"]),
        shape=tuple(map(float, fields["shape"])),
    )
    if not (
        np.isfinite([position.mean, position.low, position.high, *position.shape]).all()
        and 0 < position.percentile < 50
        and min(position.mean, position.n) > 0
        and position.low <= position.high
        and len(position.shape) == len(DECILES)
    ):
        raise ValueError(f"the numbers of {name} are out of range")
    return position


def compare_classifiers(first: Classifier, second: Classifier) -> list[FeatureComparisonRow]:
    """Return a row for each feature that both have. Thresholds are in reference means."""
    in_second = {position.feature.lower(): position for position in second.positions}
    shared = [position for position in first.positions if position.feature.lower() in in_second]
    rows: list[FeatureComparisonRow] = []
    for a in shared:
        b = in_second[a.feature.lower()]
        signs_a, signs_b = _disease_signs(first, a), _disease_signs(second, b)
        if diseases := signs_a.keys() & signs_b.keys():
            masks_agree = all(signs_a[disease] == signs_b[disease] for disease in diseases)
        else:  # The laboratories use other names, so the classes are paired in order.
            masks_agree = a.mask == b.mask
        p_value = _same_reference_p_value(a, b)
        rows.append(
            {
                "feature": a.feature,
                "masks_agree": masks_agree,
                "low_1": a.low,
                "low_2": b.low,
                "high_1": a.high,
                "high_2": b.high,
                "gain": b.mean / a.mean,
                "p_value": p_value,
                "references_differ": p_value < SIGNIFICANCE / len(shared),
            }
        )
    return rows


def _disease_signs(classifier: Classifier, position: Position) -> dict[str, int]:
    return dict(zip(map(str.casefold, classifier.classes[1:]), position.mask[1:], strict=True))


def _same_reference_p_value(first: Position, second: Position) -> float:
    """Run a Kolmogorov-Smirnov test on the deciles of the two reference groups.

    Each group was divided by its mean, which makes the test conservative.
    """
    from scipy.special import kolmogorov

    points = np.r_[first.shape, second.shape]
    below_first, below_second = (np.interp(points, p.shape, DECILES / 100) for p in (first, second))
    size = first.n * second.n / (first.n + second.n)
    return float(kolmogorov(np.sqrt(size) * np.abs(below_first - below_second).max()))
