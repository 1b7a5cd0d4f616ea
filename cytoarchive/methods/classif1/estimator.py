"""CLASSIF1 as a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cytoarchive.methods.classif1.sieve import MOST_COLUMNS, sieve
from cytoarchive.methods.classif1.triple_matrix import (
    PERCENTILES,
    classify,
    percentiles,
    triple_matrix,
)


class Classif1(ClassifierMixin, BaseEstimator):
    """Valet's triple-matrix classifier. X is cases by columns, and may hold NaN.

    Parameters
    ----------
    reference
        The class whose percentiles are the thresholds. By default it is the largest class.
    percentiles
        The lower percentile of each pair to try. Each column gets the pair that suits it best.
    max_columns
        The most columns to keep.
    unclassified
        What `predict` returns for a tie, or for a case that lacks half of the kept columns or more.
        By default it is "unclassified", or -1 if the classes are numbers.
    random_state
        The seed for resampling the patients.

    Attributes
    ----------
    columns_
        The positions in X of the kept columns.
    levels_, low_, high_
        Each kept column's lower percentile, and its two thresholds.
    masks_
        The sign (-1, 0 or 1) of each class in each kept column, in the order of `classes_`.
    """

    def __init__(
        self,
        reference: Any = None,
        percentiles: Sequence[float] = PERCENTILES,
        max_columns: int = MOST_COLUMNS,
        unclassified: Any = None,
        random_state: int = 0,
    ) -> None:
        self.reference, self.percentiles, self.max_columns = reference, percentiles, max_columns
        self.unclassified, self.random_state = unclassified, random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Choose the columns, thresholds and masks.

        Parameters
        ----------
        X : array
            A row for each case, and a column for each feature. It may hold NaN.
        y : array
            Each case's class.
        groups : array, optional
            Each case's patient. By default each case is another patient.

        Returns
        -------
        Classif1
            This estimator.

        Raises
        ------
        ValueError
            If `y` holds one class only, or lacks the reference.
        """
        values, labels = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
        check_classification_targets(labels)
        self.classes_, classes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y holds one class only; CLASSIF1 needs cases of at least two classes")
        if self.reference is not None and self.reference not in self.classes_.tolist():
            raise ValueError(
                f"the reference must be one of the classes in y, {self.classes_}, not "
                f"{self.reference!r}"
            )
        largest = self.classes_[np.bincount(classes).argmax()]
        self.reference_ = largest if self.reference is None else self.reference
        order = np.argsort(self.classes_ != self.reference_, kind="stable")  # the reference first
        rank = np.argsort(order)
        patients = np.arange(len(values)) if groups is None else np.asarray(groups)
        kept = sieve(
            values, rank[classes], patients, self.percentiles, self.max_columns, self.random_state
        )
        self.columns_, self.levels_, self.masks_ = kept.columns, kept.levels, kept.masks[rank]
        return self.fit_reference(np.asarray(X, float)[rank[classes] == 0])

    def fit_reference(self, X: ArrayLike) -> Self:
        """Keep the masks, and take the thresholds from another laboratory's reference cases.

        Parameters
        ----------
        X : array
            A row for each case, and the same columns as in `fit`.

        Returns
        -------
        Classif1
            This estimator.
        """
        values = np.asarray(X, float)[:, self.columns_]
        self.low_, self.high_ = percentiles(values, [self.levels_, 100 - self.levels_])
        return self

    def predict(self, X: ArrayLike) -> NDArray:
        """Classify cases.

        Parameters
        ----------
        X : array
            A row for each case, and the same columns as in `fit`.

        Returns
        -------
        numpy.ndarray
            Each case's class, or `unclassified`.
        """
        called, _ = self._classify(X)
        if (called >= 0).all():
            return self.classes_[called]
        unclassified = self.unclassified
        if unclassified is None:
            unclassified = -1 if self.classes_.dtype.kind in "biuf" else "unclassified"
        return np.append(self.classes_, unclassified)[called]

    def coincidence(self, X: ArrayLike) -> NDArray:
        """Measure how well each case matches its best mask.

        Parameters
        ----------
        X : array
            A row for each case, and the same columns as in `fit`.

        Returns
        -------
        numpy.ndarray
            The share of each case's values that match. It is NaN if the case has too few values.
        """
        return self._classify(X)[1]

    def _classify(self, X: ArrayLike) -> tuple[NDArray, NDArray]:
        check_is_fitted(self)
        values = validate_data(
            self, X, reset=False, dtype=np.float64, ensure_all_finite="allow-nan"
        )
        return classify(triple_matrix(values[:, self.columns_], self.low_, self.high_), self.masks_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.classifier_tags.poor_score = True, True
        return tags
