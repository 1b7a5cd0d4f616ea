"""A trained gate with the scale and channels that it is for, and its form as JSON."""

import json
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from math import comb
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
    transform: str  # the scale of the samples that it learned from, such as arcsinh or 0-4096
    channels: tuple[str, ...]
    classes: tuple[str, ...] | None  # None for a gate that only says in or out
    parent: str | None  # the population that it is applied within
    gate: EventClassifier
    # It finds the parent among all the events of a sample that does not have that population.
    learned_parent: "Model | None" = None

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, default=np.ndarray.tolist)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Model":
        with saved_fields(text, FORMAT, "a gate that `gate export` wrote") as fields:
            model = _read_model(fields)
            if not fields.get("learned_parent"):
                return model
            parent = _read_model(fields["learned_parent"])
            if not model.parent or parent.classes or parent.transform != model.transform:
                raise ValueError("the model of the parent population does not fit the gate")
            return replace(model, learned_parent=parent)


def _read_model(fields: Any) -> Model:
    channels = tuple(map(str, fields["channels"]))
    classes = None if fields["classes"] is None else tuple(map(str, fields["classes"]))
    gate = _read_gate(fields["gate"], len(channels), 2 if classes is None else len(classes))
    parent = fields["parent"] and str(fields["parent"])
    return Model(str(fields["transform"]), channels, classes, parent, gate)


def _read_gate(fields: Any, n_channels: int, n_classes: int) -> EventClassifier:
    gate = EventClassifier(
        unit=_array(fields["unit"], n_channels),
        reference=_read_mixture(fields["reference"], n_channels),
        quantiles=_array(fields["quantiles"], -1, len(QUANTILES), n_channels),
        machine=_read_svm(fields["machine"], n_channels, n_classes),
        calibration_f1=fields["calibration_f1"] and float(fields["calibration_f1"]),
    )
    scales = gate.unit, gate.reference.variances, gate.reference.weights, gate.machine.gamma
    if any((np.asarray(scale) <= 0).any() for scale in scales):
        raise ValueError("the gate's units, variances, weights and gamma must be positive")
    return gate


def _read_mixture(fields: Any, n_channels: int) -> ReferenceMixture:
    means = _array(fields["means"], -1, n_channels)
    return ReferenceMixture(
        means=means,
        variances=_array(fields["variances"], *means.shape),
        weights=_array(fields["weights"], len(means)),
        remote=float(_array(fields["remote"])),
    )


def _read_svm(fields: Any, n_channels: int, n_classes: int) -> SupportVectorMachine:
    boundaries = tuple(
        Boundary(
            first=int(saved["first"]),
            second=int(saved["second"]),
            vectors=_array(saved["vectors"], -1, n_channels),
            weights=_array(saved["weights"], len(saved["vectors"])),
            intercept=float(_array(saved["intercept"])),
        )
        for saved in fields["boundaries"]
    )
    pairs = [(boundary.first, boundary.second) for boundary in boundaries]
    # The count is checked first, since a file could name a great many classes.
    if not 0 < len(pairs) == comb(n_classes, 2) or pairs != [*combinations(range(n_classes), 2)]:
        raise ValueError("the gate must have one boundary for each pair of classes")
    return SupportVectorMachine(float(_array(fields["gamma"])), float(fields["cost"]), boundaries)


def _array(values: Any, *shape: int) -> NDArray:
    """Return finite numbers of this shape, in which -1 means any length but zero."""
    array = np.array(values, float)
    fits = array.ndim == len(shape) and all(
        wanted in (length, -1) for length, wanted in zip(array.shape, shape, strict=True)
    )
    if not fits or not array.size or not np.isfinite(array).all():
        raise ValueError(
            "the gate's arrays must hold finite numbers, and have the sizes that its channels need"
        )
    return array
