"""Describe a search's result in the same way on the command line, on the pages and in reports."""

from dataclasses import asdict
from typing import Any

from cytoarchive.results import Diagnosis, Matches, Neighbor

MIN_SHOWN_PROBABILITY = 0.005  # Anything less would be rounded to 0%.


def matches_as_dict(matches: Matches) -> dict[str, Any]:
    """Return the fields that JSON can hold, which are all but the figure."""
    return {name: value for name, value in asdict(matches).items() if name != "figure"}


def likely_diagnoses(matches: Matches) -> list[Diagnosis]:
    """Return the diagnoses that are probable enough to show."""
    return [
        diagnosis
        for diagnosis in matches.diagnoses
        if diagnosis.probability >= MIN_SHOWN_PROBABILITY
    ]


def neighbor_note(matches: Matches, neighbor: Neighbor) -> str:
    """Say what is special about a neighbour, such as "same patient; 1 of 2 tubes"."""
    notes = []
    if neighbor.archived:
        notes.append("this file")
    elif neighbor.same_patient:
        notes.append("same patient")
    if neighbor.diagnosis and not neighbor.counts_as:
        notes.append("does not vote")
    typed, shown = neighbor.typed_diagnosis, neighbor.diagnosis
    if typed and shown and not shown.startswith(typed):
        notes.append(f"typed as {typed}")
    n_searched_tubes = sum(1 for markers in matches.markers if markers)
    if len(neighbor.tubes) < n_searched_tubes:
        notes.append(f"{len(neighbor.tubes)} of {n_searched_tubes} tubes")
    on_fewer_markers = [tube for tube in neighbor.tubes if tube.markers not in matches.markers]
    if on_fewer_markers:
        notes.append(f"on {len(on_fewer_markers[0].markers)} markers")
    return "; ".join(notes)


def neighbor_reasons(neighbor: Neighbor) -> str:
    """Join the reasons of all a neighbour's tubes."""
    return " ".join(tube.reasons.text for tube in neighbor.tubes if tube.reasons)
