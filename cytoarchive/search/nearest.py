"""Find the nearest archived cases to new files (`lookup`), or to a sample or case (`similar`)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError, listed, unknown
from cytoarchive.methods.fine.voting import VOTERS
from cytoarchive.results import Diagnosis, Matches, Neighbor, Tube
from cytoarchive.search import notes
from cytoarchive.search.distances import TubeDistances
from cytoarchive.search.ranking import Ranking, rank
from cytoarchive.search.reasons import reasons
from cytoarchive.search.samples import IndexedSamples, load_samples, retry_after_change
from cytoarchive.search.scale_warnings import scale_warnings
from cytoarchive.search.thresholds import scaled_levels
from cytoarchive.search.tubes import SearchedTube, archived_tube
from cytoarchive.search.voting import Vote, vote
from cytoarchive.store.indexes import ALL
from cytoarchive.store.search import all_case_ids, ids_with_events
from cytoarchive.store.store import Store

if TYPE_CHECKING:
    from cytoarchive.formats.dataset import DataSet
    from cytoarchive.search.scale_warnings import scale_warnings
from cytoarchive.search.new_files import FileOptions

MIN_PROBABILITY = 0.001  # of a diagnosis that is listed
MAX_EXPLAINED = 50  # neighbours that get reasons


@dataclass(frozen=True)
class SearchOptions:
    k: int = 10
    where: str | None = None
    population: str = ALL
    exact: bool = False
    reasons: bool = True

    def __post_init__(self) -> None:
        if self.k < 1:
            raise InputError(f"k must be at least 1, not {self.k}")


@dataclass(frozen=True)
class Search:
    """A search's result, with the searched tubes, which plots need."""

    matches: Matches
    tubes: list[SearchedTube]


@retry_after_change
def lookup(
    store: Store,
    sources: Sequence["Path | DataSet"],
    file_options: "FileOptions",
    options: SearchOptions,
) -> Search:
    """Search with the tubes of one case, given as files or arrays. Nothing is stored."""
    from cytoarchive.search.new_files import read_files

    samples = load_samples(store, options.population)
    files = read_files(store, samples, sources, file_options)
    matches = _search(store, samples, files.tubes, options, list_copies=True)
    matches = replace(
        matches,
        warnings=files.warnings + matches.warnings,
        populations=files.populations,
        calls=files.calls,
    )
    return Search(matches, files.tubes)


@retry_after_change
def similar(store: Store, id: str, options: SearchOptions, case: bool = False) -> Search:
    """Search with the sample that has this id or, if there is none, with the case that has it.

    case: treat `id` as a case id, even if a sample has the same id.
    """
    samples = load_samples(store, options.population)
    rows = [] if case else np.flatnonzero(samples.sample_ids == id).tolist()
    rows = rows or np.flatnonzero(samples.cases.equal_to(id)).tolist()
    if not rows:
        raise _not_indexed(store, id, samples.population)
    rows.sort(key=lambda row: samples.sample_ids[row])
    tubes = [archived_tube(samples, row) for row in rows]
    return Search(_search(store, samples, tubes, options, list_copies=False), tubes)


def _search(
    store: Store,
    samples: IndexedSamples,
    tubes: list[SearchedTube],
    options: SearchOptions,
    *,
    list_copies: bool,
) -> Matches:
    """Rank, vote and explain. `list_copies` also lists the tubes' archived copies as neighbours."""
    selected = samples.where(store, options.where)
    is_copy = np.logical_or.reduce([samples.keys == tube.key for tube in tubes])
    patients = samples.patients.codes[is_copy]
    searched = is_copy
    if len(tubes) > 1:  # Whole cases are ranked, so a copy's other tubes go with it.
        searched = samples.cases.occurring_in(is_copy)[samples.cases.codes]
    candidates = selected & ~searched

    ranking = rank(samples, tubes, candidates)
    rankings = [ranking]
    warnings = []
    if list_copies and is_copy.any():
        rankings.insert(0, rank(samples, tubes, selected & searched))
        ids = listed(sorted(samples.sample_ids[is_copy]))
        warnings.append(f"already in the archive as {ids}, which does not vote")
    neighbors = _neighbors(store, rankings, options, searched=searched, patients=patients)
    result = vote(
        ranking, samples.diagnoses, selected=selected, patients=patients, exact=options.exact
    )

    for distances in ranking.tubes:
        warnings += notes.tube_notes(samples, distances, filtered=options.where is not None)
    warnings += scale_warnings(store, samples, ranking.rows)
    not_compared = notes.cases_not_compared(ranking, candidates)
    warnings += map(notes.not_compared_note, not_compared)
    n_tubes = len(ranking.compared_tubes)
    if incomplete := [n.case_id for n in neighbors if len(n.tubes) < n_tubes and not n.archived]:
        warnings.append(
            f"{listed(incomplete)}: a tube is missing; its divergence is taken from similar cases"
        )
    if any(samples.state_problems):  # Those near enough to be listed, or to have voted, matter.
        nearest, _ = ranking.nearest(max(options.k, VOTERS), exact=options.exact)
        warnings += notes.unknown_state_notes(samples, nearest, "of the nearest cases")
    withheld = notes.reason_to_withhold(result, samples.diagnoses.names)
    if withheld:
        warnings.append(withheld)
    elif result.close is None and result.n_labels:
        warnings.append(
            "too few patients vote to tell whether any is close, or to trust the probabilities"
        )
    return Matches(
        neighbors=neighbors,
        diagnoses=[] if withheld else _diagnoses(result, samples.diagnoses.names),
        warnings=warnings,
        close_match=result.close,
        markers=[list(tube.parts[0].markers) if tube.parts else [] for tube in ranking.tubes],
        not_compared=not_compared,
        withheld=withheld,
    )


def _neighbors(
    store: Store,
    rankings: list[Ranking],
    options: SearchOptions,
    *,
    searched: NDArray,
    patients: NDArray,
) -> list[Neighbor]:
    """Return the k nearest entries of the rankings together."""
    samples = rankings[0].samples
    found = []
    for ranking in rankings:
        rows, divergences = ranking.nearest(options.k, exact=options.exact)
        for row, divergence in zip(rows.tolist(), divergences.tolist(), strict=True):
            found.append((ranking, row, divergence))
    found.sort(key=lambda entry: entry[2])
    neighbors = []
    for position, (ranking, row, divergence) in enumerate(found[: options.k], 1):
        explain = options.reasons and position <= MAX_EXPLAINED
        neighbors.append(
            Neighbor(
                rank=position,
                sample_id=samples.sample_ids[row],
                case_id=samples.case_id(row),
                diagnosis=samples.shown_diagnoses[row],
                typed_diagnosis=samples.typed_diagnoses[row],
                divergence=divergence,
                archived=bool(searched[row]),
                same_patient=bool(samples.patients.codes[row] in patients),
                counts_as=samples.diagnoses[row],
                tubes=[
                    _compared_tube(store, distances, matched_row, explain=explain)
                    for distances, matched_row in ranking.matched_tubes(row)
                ],
            )
        )
    return neighbors


def _compared_tube(store: Store, distances: TubeDistances, row: int, *, explain: bool) -> Tube:
    number = distances.part_of[row]
    part = distances.parts[number]
    explanation = None
    if explain:
        explanation = reasons(
            searched=part.density.sketch.held_out,
            neighbor=part.space.density(row).sketch.held_out,
            markers=part.markers,
            space=part.space.space,
            levels=scaled_levels(store, part.space),
        )
    return Tube(
        searched=distances.tube.name,
        sample_id=part.space.samples.sample_ids[row],
        markers=list(part.markers),
        divergence=float(distances.exact(np.array([row]))[0]),
        added=distances.added[number],
        reasons=explanation,
    )


def _diagnoses(result: Vote, names: list[str]) -> list[Diagnosis]:
    """Return the diagnoses that are probable enough to list, the most probable first."""
    shares = np.where(result.probabilities >= MIN_PROBABILITY, result.probabilities, 0)
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    return [Diagnosis(names[i], float(shares[i] / shares.sum())) for i in order]


def _not_indexed(store: Store, id: str, population: str) -> InputError:
    with store.reading() as db:
        with_events, case_ids = ids_with_events(db), all_case_ids(db)
    if id in with_events:
        events = "events" if population == ALL else f"events in {population}"
        return InputError(f"{id} cannot be searched for: it is a control, or has too few {events}")
    if id in case_ids:
        return InputError(f"case {id} has no events; `add` a file for it first")
    return unknown("sample or case", id, sorted({*with_events, *case_ids}))
