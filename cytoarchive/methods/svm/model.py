"""A trained gate with what it applies to, as plain JSON."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.numerics.alignment import ReferenceMixture
from cytoarchive.methods.saved_models import saved_fields
from cytoarchive.methods.svm.gate import QUANTILES, EventClassifier
from cytoarchive.methods.svm.machine import Boundary, SupportVectorMachine

FORMAT = "cytoarchive gate 1"


@dataclass(frozen=True)
class Model:
    transform: str
    channels: tuple[str, ...]
    classes: tuple[str, ...] | None  # None: in or out
    parent: str | None  # the population that it is applied within
    gate: EventClassifier

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, default=np.ndarray.tolist)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Model":
        with saved_fields(text, FORMAT, "a gate that `gate export` wrote") as fields:
            channels = tuple(map(str, fields["channels"]))
            classes = None if fields["classes"] is None else tuple(map(str, fields["classes"]))
            gate = _gate(fields["gate"], len(channels), 2 if classes is None else len(classes))
            parent = fields["parent"] and str(fields["parent"])
            return cls(str(fields["transform"]), channels, classes, parent, gate)


def _gate(fields: Any, d: int, n_classes: int) -> EventClassifier:
    mixture, svm = fields["reference"], fields["machine"]
    means = _array(mixture["means"], -1, d)
    variances, weights = (
        _array(mixture["variances"], *means.shape),
        _array(mixture["weights"], len(means)),
    )
    reference = ReferenceMixture(means, variances, weights, float(_array(mixture["remote"])))
    boundaries = []
    for own in svm["boundaries"]:
        vectors = _array(own["vectors"], -1, d)
        pair, coefficients = (
            (int(own["first"]), int(own["second"])),
            _array(own["weights"], len(vectors)),
        )
        boundaries.append(Boundary(*pair, vectors, coefficients, float(_array(own["intercept"]))))
    machine = SupportVectorMachine(
        float(_array(svm["gamma"])), float(svm["cost"]), tuple(boundaries)
    )
    unit = _array(fields["unit"], d)
    pairs = [[boundary.first, boundary.second] for boundary in boundaries]
    if (
        len(pairs) != n_classes * (n_classes - 1) // 2
        or pairs != np.transpose(np.triu_indices(n_classes, 1)).tolist()
        or not pairs
    ):
        raise ValueError("it does not have one boundary for each two classes")
    if min(unit.min(), variances.min(), weights.min(), machine.gamma) <= 0:
        raise ValueError("a scale is not positive")
    f1 = fields["calibration_f1"] and float(fields["calibration_f1"])
    return EventClassifier(
        unit, reference, _array(fields["quantiles"], -1, len(QUANTILES), d), machine, f1
    )


def _array(values: Any, *shape: int) -> NDArray:
    """-1 stands for any length but zero."""
    array = np.array(values, float)
    fits = array.ndim == len(shape) and all(
        n in (m, -1) for m, n in zip(array.shape, shape, strict=True)
    )
    if not fits or not array.size or not np.isfinite(array).all():
        raise ValueError("its numbers do not fit its channels")
    return array
