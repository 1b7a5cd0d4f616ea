"""Tell the user what a search left out, what it approximated, and why it proposes no diagnosis."""

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import listed
from cytoarchive.methods.fine.density import FEW_EVENTS
from cytoarchive.results import NO_CLOSE_MATCH, NotCompared, SkipCause
from cytoarchive.search.distances import TubeDistances
from cytoarchive.search.ranking import Ranking
from cytoarchive.search.samples import IndexedSamples
from cytoarchive.search.voting import Vote
from cytoarchive.store.indexes import ALL

MAX_NAMED_CASES = 200  # for each reason why cases were not compared


def counted(n: int, singular: str, plural: str) -> str:
    """Return, for example, "1 case was" or "1,200 cases were"."""
    return f"{n:,} {singular if n == 1 else plural}"


def cases_not_compared(ranking: Ranking, candidates: NDArray) -> list[NotCompared]:
    """Group the candidate cases that no tube was compared with by the reason.

    A case of several tubes gets the reason of the tube that shares the most stains.
    """
    cases = ranking.samples.cases
    skipped_panels = [skipped for tube in ranking.tubes for skipped in tube.skipped]
    skipped_panels.sort(key=lambda skipped: skipped.n_shared_stains, reverse=True)
    accounted_for = cases.occurring_in(ranking.rows)
    by_reason: dict[tuple[SkipCause, str], list[int]] = {}
    for skipped in skipped_panels:
        rows = skipped.panel.rows
        left_out = cases.occurring_in(rows[candidates[rows]]) & ~accounted_for
        accounted_for |= left_out
        if left_out.any():
            codes = by_reason.setdefault((skipped.cause, skipped.reason), [])
            codes += np.flatnonzero(left_out).tolist()
    return [
        NotCompared(
            cause=cause,
            reason=reason,
            n_cases=len(codes),
            case_ids=sorted(cases.names[code] for code in codes[:MAX_NAMED_CASES]),
        )
        for (cause, reason), codes in by_reason.items()
    ]


def not_compared_note(group: NotCompared) -> str:
    examples = ", ".join(group.case_ids[:3])
    if group.n_cases > 3:
        examples += f" and {group.n_cases - 3:,} more"
    how_many = counted(group.n_cases, "case was", "cases were")
    return f"{how_many} not compared ({examples}): {group.reason}"


def tube_notes(samples: IndexedSamples, distances: TubeDistances, *, filtered: bool) -> list[str]:
    """Describe how one tube was compared. `filtered` tells whether the user gave a condition."""
    if distances.parts:
        notes = _marker_notes(distances) + _batch_notes(samples, distances)
        if distances.tube.sketch.n_events < FEW_EVENTS:  # A sketch counts half of the events.
            notes.append(f"it has under {2 * FEW_EVENTS} events, so its neighbours are uncertain")
    else:
        notes = [_no_neighbor_note(samples, distances, filtered)]
    return [f"{distances.tube.name}: {note}" for note in notes]


def unknown_state_notes(samples: IndexedSamples, rows: NDArray, which: str) -> list[str]:
    """Name the cases among `rows` that do not vote because their state of disease is unknown."""
    problems = {samples.case_id(row): p for row in rows if (p := samples.state_problems[row])}
    if not problems:
        return []
    verb = "does" if len(problems) == 1 else "do"
    return [
        f"{len(problems):,} {which} {verb} not vote ({listed(problems, 3)}), because the state of "
        f"disease is unknown ({next(iter(problems.values()))}); `diagnoses` lists such values, and "
        "can give each a state"
    ]


def reason_to_withhold(vote: Vote, labels: list[str]) -> str | None:
    """Say why the vote's probabilities must not be shown, if there is a reason."""
    if vote.unlabelled_are_nearer:
        cause = "the nearest cases have no diagnosis that votes, and the voters are much farther"
    elif vote.close is False:
        cause = (
            f"{NO_CLOSE_MATCH}: the nearest patient is {vote.isolation:.1f} times farther away "
            "than is usual between similar cases"
        )
    elif vote.n_labels == 1:
        only = labels[int(vote.probabilities.argmax())]
        cause = f"only one diagnosis ({only}) can vote, and it would win for any sample"
    else:
        return None
    return f"{cause}, so no diagnosis is proposed"


def _no_neighbor_note(samples: IndexedSamples, distances: TubeDistances, filtered: bool) -> str:
    requirements = []
    if samples.population != ALL:
        requirements.append(f"has the population {samples.population}")
    if filtered:
        requirements.append("meets the condition")
    if any(skipped.cause == "other scale" for skipped in distances.skipped):
        requirements.append("has its markers on the same scale")
    elif distances.skipped:
        requirements.append("has its markers")
    return f"no other sample {' and '.join(requirements) or 'is in the archive'}"


def _marker_notes(distances: TubeDistances) -> list[str]:
    widest = distances.parts[0]
    compared_on = f"it is compared on {', '.join(widest.markers)}"
    has = {marker.lower() for marker in widest.markers}
    lacking = [marker for marker in widest.space.reference.markers if marker.lower() not in has]
    notes = []
    if len(widest.markers) < len(distances.tube.markers):
        notes.append(f"no other sample has its panel; {compared_on}")
    elif lacking:
        notes.append(f"it lacks {listed(lacking, 12)}; {compared_on}")
    for number in range(1, len(distances.parts)):
        n_samples = int(np.count_nonzero(distances.part_of == number))
        how_many = counted(n_samples, "sample of another panel is", "samples of other panels are")
        notes.append(
            f"{how_many} compared on {', '.join(distances.parts[number].markers)}, and "
            f"{distances.added[number]:.2g} is added to the divergence for the missing markers"
        )
    return notes


def _batch_notes(samples: IndexedSamples, distances: TubeDistances) -> list[str]:
    column = samples.batch_column
    if not column:
        return []
    notes = []
    if not distances.tube.batch:
        notes.append(f"it has no {column}, so it is not corrected for batch effects")
    if n_unknown := int(np.count_nonzero(samples.batches.codes[distances.rows] < 0)):
        how_many = counted(n_unknown, "sample has", "samples have")
        notes.append(f"{how_many} no {column}, and so no correction for batch effects")
    return notes
