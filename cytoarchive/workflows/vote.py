"""Probable diagnoses from the nearest cases."""

from collections import defaultdict
from collections.abc import Iterable

from cytoarchive.results import Diagnosis

VOTERS = 10
CLOSEST = 1e-6


def vote(nearest_first: Iterable[tuple[str, str | None, float]]) -> list[Diagnosis]:
    """From each sample's patient, diagnosis and divergence. A patient votes once, by nearness."""
    patients: dict[str, tuple[str, float]] = {}
    for patient, diagnosis, divergence in nearest_first:
        if diagnosis and len(patients) < VOTERS:
            patients.setdefault(patient, (diagnosis, max(divergence, CLOSEST) ** -2))
    spelled: dict[str, str] = {}
    weights: defaultdict[str, float] = defaultdict(float)
    for diagnosis, weight in patients.values():
        weights[spelled.setdefault(diagnosis.casefold(), diagnosis)] += weight
    ranked = sorted(weights, key=lambda name: -weights[name])
    return [Diagnosis(name, weights[name] / sum(weights.values())) for name in ranked]
