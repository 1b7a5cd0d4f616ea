"""The paper's SVM as a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cytoarchive.methods.svm.training import LabelledEvents, SvmOptions, train


class SVMGate(ClassifierMixin, BaseEstimator):
    """A radial-basis SVM for gating events (Toedling et al., BMC Bioinformatics 7:282, 2006).

    It does not align one sample to another, as an archive's gates do.

    Parameters
    ----------
    gammas, costs
        The values of γ and C to try, on channels that are divided by their SDs. By default the
        values of γ depend on the number of channels.
    noise
        The SD of the noise that is added to the training events, in the channels' SDs.
    most_events
        About how many events are drawn for the final fit.
    random_state
        The seed for drawing events and noise.
    """

    def __init__(
        self,
        gammas: Sequence[float] | None = SvmOptions.gammas,
        costs: Sequence[float] = SvmOptions.costs,
        noise: float = SvmOptions.noise,
        most_events: int = SvmOptions.most_events,
        random_state: int = SvmOptions.seed,
    ) -> None:
        self.gammas, self.costs, self.noise = gammas, costs, noise
        self.most_events, self.random_state = most_events, random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train the gate.

        Parameters
        ----------
        X : array
            A row for each event, and a column for each channel, on a scale such as arcsinh.
        y : array
            Each event's class.
        groups : array, optional
            Each event's patient. With it, γ and C are chosen on held-out patients.

        Returns
        -------
        SVMGate
            This estimator.

        Raises
        ------
        ValueError
            If `y` holds one class only.
        """
        events, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        self.classes_, classes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y holds one class only; an SVM needs events of two")
        self.mean_, sd = events.mean(axis=0), events.std(axis=0)
        self.scale_ = np.where(sd > 0, sd, 1)
        patients = np.zeros(len(events)) if groups is None else np.asarray(groups)
        samples = []
        for patient in np.unique(patients):
            rows = patients == patient
            scaled, weights = self._scaled(events[rows]), np.ones(rows.sum())
            samples.append(LabelledEvents(scaled, classes[rows], weights, str(patient)))
        options = SvmOptions(
            gammas=self.gammas,
            costs=self.costs,
            noise=self.noise,
            most_events=self.most_events,
            seed=self.random_state,
        )
        self.machine_, self.calibration_f1_ = train(samples, options)
        return self

    def predict(self, X: ArrayLike) -> NDArray:
        """Classify events.

        Parameters
        ----------
        X : array
            A row for each event, and the same channels as in `fit`.

        Returns
        -------
        numpy.ndarray
            Each event's class.
        """
        events = self._checked(X)
        return self.classes_[self.machine_.call(events)[0]]

    def decision_function(self, X: ArrayLike) -> NDArray:
        """Compute the values that events are classified by.

        Parameters
        ----------
        X : array
            A row for each event, and the same channels as in `fit`.

        Returns
        -------
        numpy.ndarray
            With two classes, a value for each event, which is positive for the second class. With
            more, a row for each event, which holds each class's votes.
        """
        events = self._checked(X)
        if len(self.classes_) == 2:
            return self.machine_.call(events)[1]
        return self.machine_.tally(events)[0].T.astype(float)

    def _checked(self, X: ArrayLike) -> NDArray:
        check_is_fitted(self)
        return self._scaled(validate_data(self, X, reset=False))

    def _scaled(self, events: Any) -> NDArray:
        return ((events - self.mean_) / self.scale_).astype(np.float32)
