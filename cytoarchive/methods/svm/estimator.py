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

    `gammas` and `costs` are searched, on channels divided by their SDs. `noise` is in SDs too.
    The final fit draws up to `most_events`. It does not align samples, as an archive's gates do.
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
        """X is events by channels, on a scale such as arcsinh; `groups` is each event's patient."""
        events, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        self.classes_, classes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y holds one class only; an SVM needs events of two")
        self.mean_, spread = events.mean(axis=0), events.std(axis=0)
        self.scale_ = np.where(spread > 0, spread, 1)
        patients = np.zeros(len(events)) if groups is None else np.asarray(groups)
        examples = []
        for patient in np.unique(patients):
            own = patients == patient
            examples.append(
                LabelledEvents(
                    self._scaled(events[own]), classes[own], np.ones(own.sum()), str(patient)
                )
            )
        search = SvmOptions(
            self.gammas, self.costs, self.noise, self.most_events, self.random_state
        )
        self.machine_, self.calibration_f1_ = train(examples, search)
        return self

    def predict(self, X: ArrayLike) -> NDArray:
        events = self._checked(X)
        return self.classes_[self.machine_.call(events)[0]]

    def decision_function(self, X: ArrayLike) -> NDArray:
        """(n,) for two classes, positive for the second; else each class's votes, (n, classes)."""
        events = self._checked(X)
        if len(self.classes_) == 2:
            return self.machine_.call(events)[1]
        return self.machine_.tally(events)[0].T.astype(float)

    def _checked(self, X: ArrayLike) -> NDArray:
        check_is_fitted(self)
        return self._scaled(validate_data(self, X, reset=False))

    def _scaled(self, events: Any) -> NDArray:
        return ((events - self.mean_) / self.scale_).astype(np.float32)
