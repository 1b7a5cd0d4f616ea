"""The nearest archived cases to new files (`lookup`) or to a sample or case (`similar`)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cytoarchive.errors import InputError, listed, unknown
from cytoarchive.formats.dataset import DataSet
from cytoarchive.methods.fine.density import FEW_EVENTS
from cytoarchive.results import NO_CLOSE_MATCH, Diagnosis, Matches, Neighbor, Tube
from cytoarchive.search.arrival import Handling, probe_files
from cytoarchive.search.comparison import Comparison
from cytoarchive.search.library import Library, library_of, retried
from cytoarchive.search.probe import Probe, probe_sample
from cytoarchive.search.ranking import Ranking
from cytoarchive.search.reasons import reasons
from cytoarchive.search.thresholds import ruler_levels
from cytoarchive.search.verdict import Jury, Verdict
from cytoarchive.store.indexes import ALL
from cytoarchive.store.sql import column
from cytoarchive.store.store import Store

LEAST_PROBABLE = 0.001
MOST_EXPLAINED = 50  # neighbours


@dataclass(frozen=True)
class Options:
    k: int = 10
    where: str | None = None
    population: str = ALL
    exact: bool = False
    reasons: bool = True


@dataclass(frozen=True)
class Search:
    """A result, with what is needed to plot it."""

    matches: Matches
    probes: list[Probe]


@retried
def lookup(
    store: Store, tubes: Sequence[Path | DataSet], handling: Handling, options: Options
) -> Search:
    library = library_of(store, options.population)
    probes, warnings, calls = probe_files(store, library, tubes, handling)
    matches = _matches(store, library, probes, options, warnings, list_own=True)
    return Search(replace(matches, calls=calls), probes)


@retried
def similar(store: Store, id: str, options: Options, case: bool = False) -> Search:
    """`id` is a sample's, unless there is none such or it is said to be a `case`."""
    library = library_of(store, options.population)
    rows = [] if case else np.flatnonzero(library.sample_ids == id).tolist()
    if not (rows := rows or np.flatnonzero(library.cases.having(id)).tolist()):
        raise _not_indexed(store, id)
    probes = [probe_sample(library, r) for r in sorted(rows, key=library.sample_ids.__getitem__)]
    return Search(_matches(store, library, probes, options, [], list_own=False), probes)


def _not_indexed(store: Store, id: str) -> InputError:
    with store.reading() as db:
        having = column(db, "SELECT unnest([sample_id, case_id]) FROM stored.samples")
        cases = column(db, "SELECT case_id FROM stored.cases")
    if id in having:
        return InputError(f"{id} is in no index: it is a control, or has too few such events")
    if id in cases:
        return InputError(f"case {id} has no events")
    return unknown("sample or case", id, sorted({*having, *cases}))


def _matches(
    store: Store,
    library: Library,
    probes: list[Probe],
    options: Options,
    warnings: list[str],
    list_own: bool,
) -> Matches:
    if options.k < 1:
        raise InputError("k must be at least 1")
    own = np.logical_or.reduce([library.keys == probe.key for probe in probes])
    patients, meeting = library.patients.codes[own], library.meeting(store, options.where)
    if own.any() and list_own:
        ids = listed(sorted(library.sample_ids[own]))
        warnings.append(f"already in the archive as {ids}, which does not vote")
    compared = [Comparison(library, p, meeting if list_own else meeting & ~own) for p in probes]
    warnings += [note for tube in compared for note in _notes(library, tube, options)]
    ranking = Ranking(library, [tube for tube in compared if tube.groups], len(probes) > 1)
    entries, values = ranking.nearest(options.k, np.ones(len(ranking.rows), bool), options.exact)
    neighbors = []
    for rank, (entry, value) in enumerate(zip(entries, values.tolist(), strict=True), 1):
        row, explained = ranking.rows[entry], options.reasons and rank <= MOST_EXPLAINED
        tubes = [
            _tube(store, library, tube, at, explained)
            for tube, at in zip(ranking.tubes, ranking.at[:, entry], strict=True)
            if at >= 0
        ]
        place = rank, library.sample_ids[row], library.cases[row] or ""
        related = bool(own[row]), bool(library.patients.codes[row] in patients)
        neighbors.append(
            Neighbor(*place, library.typed[row], value, *related, library.diagnoses[row], tubes)
        )
    if lacking := [n.case_id for n in neighbors if len(n.tubes) < len(ranking.tubes)]:
        warnings.append(f"{listed(lacking)}: a tube is missing, and like cases stand in for it")
    verdict = Jury(library, library.diagnoses, meeting, options.exact).verdict(ranking, patients)
    warnings += _doubts(verdict)
    return Matches(
        neighbors,
        _diagnoses(library, verdict),
        warnings,
        verdict.close,
        [[*tube.groups[0].markers] if tube.groups else [] for tube in compared],
        [row for probe in probes for row in probe.populations],
    )


def _tube(store: Store, library: Library, tube: Comparison, at: int, explained: bool) -> Tube:
    row, group = tube.rows[at], tube.groups[tube.group_at[at]]
    divergence, why = float(tube.exact(np.array([at]))[0]), None
    if explained:
        ours, theirs = group.density.sketch.held_out, group.ruler.density(int(row)).sketch.held_out
        levels = ruler_levels(store, group.ruler)
        why = reasons(ours, theirs, group.markers, group.ruler.space, levels)
    gap = tube.gaps[tube.group_at[at]]
    return Tube(tube.probe.name, library.sample_ids[row], [*group.markers], divergence, gap, why)


def _notes(library: Library, tube: Comparison, options: Options) -> list[str]:
    if not tube.groups:
        condition = " and meets the condition" if options.where else ""
        having = "its markers" + f" and {library.population}" * (library.population != ALL)
        return [f"{tube.probe.name}: no other sample has {having}{condition}"]
    notes, widest = [], tube.groups[0].markers
    if len(widest) < len(tube.probe.markers):
        notes.append(f"no other sample has its panel; it is compared on {', '.join(widest)}")
    elif lacking := [m for m in tube.groups[0].ruler.lead.index.scope.markers if m not in widest]:
        notes.append(f"it lacks {', '.join(lacking)}; it is compared on {', '.join(widest)}")
    if tube.probe.sketch.n_events < FEW_EVENTS:
        notes.append(f"with under {2 * FEW_EVENTS} events, its neighbours are uncertain")
    if library.batch_column and not tube.probe.batch:
        notes.append(f"it has no {library.batch_column}, and is not corrected for it")
    for n, group in enumerate(tube.groups[1:], 1):
        notes.append(
            f"{np.count_nonzero(tube.group_at == n):,} samples of other panels are compared on "
            f"{', '.join(group.markers)}, and {tube.gaps[n]:.2g} is added for the other markers"
        )
    if library.batch_column and (unknown := np.count_nonzero(library.batches.codes[tube.rows] < 0)):
        notes.append(f"{unknown:,} samples have no {library.batch_column}, and are not corrected")
    return [f"{tube.probe.name}: {note}" for note in notes]


def _doubts(verdict: Verdict) -> list[str]:
    withheld = "so no diagnosis is proposed"
    if verdict.outshone:
        return [f"its nearest cases have no diagnosis, and those with one are far off, {withheld}"]
    if verdict.close is False:
        times = f"{verdict.isolation:.1f} times as far as its like are from each other"
        return [f"{NO_CLOSE_MATCH}: the nearest patient is {times}, {withheld}"]
    if verdict.close is None and len(verdict.probabilities):
        return ["too few patients vote to tell whether any is close, or to trust the probabilities"]
    return []


def _diagnoses(library: Library, verdict: Verdict) -> list[Diagnosis]:
    if verdict.outshone or verdict.close is False:
        return []
    shares = verdict.probabilities * (verdict.probabilities >= LEAST_PROBABLE)
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    return [Diagnosis(library.diagnoses.names[i], float(shares[i] / shares.sum())) for i in order]
