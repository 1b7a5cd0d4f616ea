"""The nearest archived cases to new files (`lookup`) or to a sample or case (`similar`)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError, listed, reading, unknown
from cytoarchive.fine.density import Density, Space
from cytoarchive.fine.divergence import divergences
from cytoarchive.fine.neighbors import shortlisted
from cytoarchive.fine.signature import signature
from cytoarchive.formats.dataset import DataSet
from cytoarchive.formats.sources import open_samples
from cytoarchive.results import Matches, Neighbor
from cytoarchive.store.indexes import ALL, K, load_indexes, load_members, load_sketch
from cytoarchive.store.query import selected
from cytoarchive.store.sql import among, column, literal
from cytoarchive.store.store import Store
from cytoarchive.threads import spread
from cytoarchive.workflows.patterns import classified
from cytoarchive.workflows.probe import Among, Handling, Probe, probe_file, probe_sample
from cytoarchive.workflows.survey import survey
from cytoarchive.workflows.vote import vote

AT_A_TIME = 8  # samples that a thread compares
MOST_RELATED = 200  # samples of the same patient that the search looks past, to find voters


@dataclass(frozen=True)
class Options:
    k: int
    where: str | None
    population: str
    exact: bool


@dataclass(frozen=True)
class Sample:
    key: str
    sample_id: str
    case_id: str
    patient_id: str
    diagnosis: str | None


def lookup(
    store: Store, tubes: Sequence[Path | DataSet], handling: Handling, options: Options
) -> Matches:
    if handling.gate_file and (options.population == ALL or len(tubes) > 1):
        raise InputError("a gate file is for one tube, and needs the --population to search in")
    target, probes, warnings = _target(store, options), {}, []
    for tube in tubes:
        source = tube if isinstance(tube, Path) else "the events"
        with reading(source):
            for data_set in open_samples(tube) if isinstance(tube, Path) else [tube]:
                probe = probe_file(store, survey(data_set), handling, target)
                probes[probe.key] = probe
                warnings += [f"{source}: {note}" for note in probe.notes]
    found = _matches(store, list(probes.values()), target, options, warnings, list_own=True)
    return replace(found, calls=classified(store, (probe.features() for probe in probes.values())))


def similar(store: Store, id: str, options: Options) -> Matches:
    target = _target(store, options)
    with store.reading() as db:
        samples = "SELECT key FROM stored.samples WHERE {} = " + literal(id) + " ORDER BY sample_id"
        keys = column(db, samples.replace("{}", "sample_id", 1))
        keys = keys or column(db, samples.replace("{}", "case_id", 1))
        if not keys:
            ids = column(
                db, "SELECT sample_id FROM samples UNION SELECT case_id FROM cases ORDER BY 1"
            )
            raise (
                InputError(f"case {id} has no events")
                if id in ids
                else unknown("sample or case", id, ids)
            )
    probes = [probe for key in keys if (probe := probe_sample(store, key, target))]
    if not probes:
        raise InputError(f"{id} is in no index: it is a control, or has too few such events")
    warnings = [f"{id}: {note}" for probe in probes for note in probe.notes]
    return _matches(store, probes, target, options, warnings, list_own=False)


def _target(store: Store, options: Options) -> Among:
    if options.k < 1:
        raise InputError("k must be at least 1")
    with store.reading() as db:
        indexed = column(db, "SELECT DISTINCT population FROM stored.indexes ORDER BY 1")
    spelled = {name.lower(): name for name in indexed}
    if indexed and options.population.lower() not in spelled:
        raise unknown("indexed population", options.population, indexed)
    ids = None
    if options.where is not None:
        ids = {sample_id for sample_id, _ in selected(store, options.where) if sample_id}
    return Among(spelled.get(options.population.lower(), options.population), ids)


class Comparison:
    """One tube against the samples of its index that may be found."""

    def __init__(self, store: Store, probe: Probe, target: Among, without: set[str]) -> None:
        with store.reading() as db:
            index, members = load_indexes(db)[probe.scope], load_members(db, probe.scope)
            rows = db.execute(f"""
                SELECT key, sample_id, case_id, patient_id, diagnosis
                FROM stored.members JOIN stored.samples USING (key) JOIN cases USING (case_id)
                WHERE index_id = {literal(probe.scope.id)} AND {target.condition()}
            """).fetchall()
        eligible = {row[0]: Sample(*row) for row in rows if row[0] not in without}
        at = [i for i, key in enumerate(members.keys) if key in eligible]
        self.samples = [eligible[members.keys[i]] for i in at]
        self._files = [store.folder / members.sketch_files[i] for i in at]
        self._channels = [probe.scope.markers.index(marker) for marker in probe.markers]
        self._space = Space(index.space.unit[self._channels], index.space.bandwidth)
        self._density = Density(probe.sketch, self._space)
        self.found: dict[int, float] = {}
        self.estimates: NDArray | None = None  # signatures hold for the whole panel only
        if len(self._channels) == len(probe.scope.markers):
            own, _ = signature(self._density, index.codebook, index.space)
            self.estimates = own.estimates(members.signatures)[0, at]

    def search(self, k: int, exact: bool) -> None:
        if exact or self.estimates is None:
            self.exact(list(range(len(self.samples))))
        else:
            shortlisted(self.estimates, self.exact, k)

    def exact(self, positions: list[int]) -> NDArray:
        def compare(part: list[int]) -> None:
            sketches = (load_sketch(self._files[i]).marginal(self._channels) for i in part)
            others = [Density(sketch, self._space) for sketch in sketches]
            self.found.update(zip(part, divergences(self._density, others).tolist(), strict=True))

        new = [i for i in positions if i not in self.found]
        spread(compare, (new[i : i + AT_A_TIME] for i in range(0, len(new), AT_A_TIME)))
        return np.array([self.found[i] for i in positions])

    def typical(self) -> float:
        """The divergence of a sample taken at random; keys are in random order."""
        return float(np.median(self.exact(list(range(min(len(self.samples), 32)))))) or 1


def _matches(
    store: Store,
    probes: list[Probe],
    target: Among,
    options: Options,
    warnings: list[str],
    list_own: bool,
) -> Matches:
    keys = {probe.key for probe in probes}
    with store.reading() as db:
        samples = "FROM stored.samples JOIN cases USING (case_id)"
        own = dict(
            db.execute(
                f"SELECT sample_id, patient_id {samples} WHERE key IN {among(keys)}"
            ).fetchall()
        )
        patients = set(own.values())
        related = column(db, f"SELECT count(*) {samples} WHERE patient_id IN {among(patients)}")[0]
    if own and list_own:
        warnings.append(f"already in the archive as {listed(sorted(own))}, which does not vote")
    comparisons = [Comparison(store, p, target, set() if list_own else keys) for p in probes]
    comparisons = [comparison for comparison in comparisons if comparison.samples]
    wanted = max(options.k, K) + min(related, MOST_RELATED)
    for comparison in comparisons:
        comparison.search(wanted * (1 if len(comparisons) == 1 else 4), options.exact)
    ranked = _by_sample(comparisons[0]) if len(comparisons) == 1 else _by_case(comparisons)
    if not ranked:
        warnings.append(
            "no other sample has its markers"
            + (" and meets the condition" if options.where else "")
        )
    neighbors = [
        Neighbor(
            rank,
            s.sample_id,
            s.case_id,
            s.diagnosis,
            value,
            s.key in keys,
            s.patient_id in patients,
        )
        for rank, (value, s) in enumerate(ranked[: options.k], 1)
    ]
    voters = [
        (s.patient_id, s.diagnosis, value) for value, s in ranked if s.patient_id not in patients
    ]
    results = [row for probe in probes for row in probe.populations]
    return Matches(neighbors, vote(voters), warnings, [probe.markers for probe in probes], results)


def _by_sample(comparison: Comparison) -> list[tuple[float, Sample]]:
    pairs = ((value, comparison.samples[i]) for i, value in comparison.found.items())
    return sorted(pairs, key=lambda pair: (pair[0], pair[1].key))


def _by_case(comparisons: list[Comparison]) -> list[tuple[float, Sample]]:
    """The mean over the tubes, each in units of its typical divergence; a missing one counts 1."""
    cases = {c.samples[i].case_id for c in comparisons for i in c.found}
    typical = [comparison.typical() for comparison in comparisons]
    relative = {case: np.ones(len(comparisons)) for case in cases}
    shown: dict[str, Sample] = {}
    for tube, comparison in enumerate(comparisons):
        comparison.exact([i for i, s in enumerate(comparison.samples) if s.case_id in cases])
        nearest = {s.case_id: (value, s) for value, s in reversed(_by_sample(comparison))}
        for case in cases & set(nearest):
            relative[case][tube] = nearest[case][0] / typical[tube]
            shown.setdefault(case, nearest[case][1])
    pairs = ((float(relative[case].mean() * np.mean(typical)), shown[case]) for case in cases)
    return sorted(pairs, key=lambda pair: (pair[0], pair[1].key))
