"""Find the samples that have a population of some phenotype, counting every event."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from cytoarchive.errors import InputError, listed, spelled
from cytoarchive.methods.cytometry.detectors import parse_detector
from cytoarchive.methods.cytometry.phenotype import PhenotypeTerm, parse_phenotype
from cytoarchive.methods.cytometry.transforms import Scale, holds_on
from cytoarchive.preprocess.numbers import other_scale_reason, scale_of_numbers
from cytoarchive.results import Found, Hit
from cytoarchive.search.notes import counted
from cytoarchive.search.samples import (
    IndexedPanel,
    IndexedSamples,
    load_samples,
    retry_after_change,
)
from cytoarchive.search.scale_warnings import scale_warnings
from cytoarchive.search.thresholds import (
    ParsedThresholds,
    TypedThresholds,
    parse_thresholds,
    thresholds,
)
from cytoarchive.store.phenotypes import (
    Conditions,
    EventColumn,
    NamedColumns,
    NamedGates,
    PopulationColumn,
    channel_names,
    count_events,
    named_columns,
    named_gates,
)
from cytoarchive.store.populations import counted_populations
from cytoarchive.store.sql import literal, quoted
from cytoarchive.store.store import Store
from cytoarchive.store.thresholds import ThresholdKey, UserThresholds

ALL_EVENTS = "all events"


@dataclass(frozen=True)
class Phenotype:
    """What `find` looks for, and in which samples."""

    text: str
    of: str | None = None  # the denominator: another phenotype, or a population
    min_percent: float = 1
    where: str | None = None
    thresholds: TypedThresholds | None = None  # for this search only
    case_id: str | None = None
    # `text` and `of` name only markers and channels, even if a population has such a name.
    markers_only: bool = False
    population: str | None = None  # the denominator in place of `of`, by its exact name


@retry_after_change
def find(store: Store, phenotype: Phenotype) -> Found:
    if not 0 <= phenotype.min_percent <= 100:
        raise InputError(
            f"the minimum percentage must be from 0 to 100, not {phenotype.min_percent:g}"
        )
    samples = load_samples(store)
    markers = sorted({marker for panel in samples.panels for marker in panel.markers})
    channels, populations = samples.cached("names", lambda: _read_names(store))
    populations = [] if phenotype.markers_only else populations
    terms = parse_phenotype(phenotype.text, markers + channels, populations)
    population = phenotype.population or spelled(phenotype.of or "", populations)
    if phenotype.population or population in populations:
        of = [PhenotypeTerm(population, "+")]
    else:
        of = parse_phenotype(phenotype.of, markers + channels, populations) if phenotype.of else []
    names = frozenset(term.name.lower() for term in terms + of)
    named = samples.cached(("columns", names), lambda: _read_columns(store, names))
    selected = samples.where(store, phenotype.where)
    if phenotype.case_id is not None:
        selected &= samples.cases.equal_to(phenotype.case_id)
    panels = [panel for panel in samples.panels if selected[panel.rows].any()]
    typed = parse_thresholds(phenotype.thresholds or {}, markers)
    numbers = _numbers(terms + of, typed)
    made_for = scale_of_numbers(numbers, (panel.index for panel in panels))
    in_force = _thresholds_in_force(samples.user_thresholds, typed, made_for)
    writer = _ConditionWriter(samples, terms, of, in_force)

    conditions: dict[int, Conditions] = {}
    missing_names: dict[int, list[str]] = {}
    reasons: dict[int, str] = {}  # for the samples that have the markers, but on another scale
    for panel in panels:
        other_scale = None
        if not holds_on(made_for, panel.scale) and any(numbers.values()):
            other_scale = other_scale_reason("the numbers are", made_for, panel.scale)
        for row in panel.rows[selected[panel.rows]].tolist():
            columns = named.columns.get(samples.keys[row], {})
            missing = [term.name for term in terms + of if term.name.lower() not in columns]
            withheld = named.withheld.get(samples.keys[row], {})
            if missing and all(name.lower() in withheld for name in missing):
                reasons[row] = withheld[missing[0].lower()]
            elif missing:
                missing_names[row] = missing
            elif other_scale:
                reasons[row] = other_scale
            else:
                conditions[row] = writer.conditions(panel, columns)
    files = {row: named.events_files[samples.keys[row]] for row in conditions}
    gates = samples.cached(("gates", names), lambda: _read_gates(store, named))
    by_file = {files[row]: pair for row, pair in conditions.items()}
    counts = count_events(store, by_file, gates)

    hits: list[Hit] = []
    below: list[Hit] = []
    for row, pair in conditions.items():
        count, total = counts[files[row]]
        hit = _hit(samples, row, phenotype, count=count, total=total, gate=pair.phenotype)
        # With a minimum of 0, a sample without such events is listed too, with its status `below`.
        (hits if hit.status == "found" or not phenotype.min_percent else below).append(hit)
    lacking = [
        _hit(samples, row, phenotype, reason=f"it lacks {listed(missing)}")
        for row, missing in missing_names.items()
    ]
    off_scale = [_hit(samples, row, phenotype, reason=reason) for row, reason in reasons.items()]
    not_measured = lacking + off_scale
    for group in (hits, below, lacking, off_scale, not_measured):
        group.sort(key=lambda hit: (-(hit.percent or 0), hit.sample_id))

    warnings = _other_scale_notes(off_scale)
    if (name := spelled(phenotype.text, populations)) in populations and terms[0].name != name:
        warnings.append(f"'{name}' is read as markers; for the gate of that name, write '{name}+'")
    if lacking:
        warnings.append(_lacking_note(lacking, hits + below + off_scale, missing_names))
    warnings += scale_warnings(store, samples, np.array(list(conditions), int))
    if writer.guessed_markers:
        warnings.append(
            f"{listed(sorted(writer.guessed_markers))}: no valley in the histogram marks the "
            "threshold, so it is a guess; check it on a plot, and set it with `thresholds`"
        )
    return Found(hits, below, not_measured, warnings)


@dataclass
class _ConditionWriter:
    """Writes a phenotype and its denominator as SQL, once for all samples with the same columns."""

    samples: IndexedSamples
    terms: list[PhenotypeTerm]
    denominator_terms: list[PhenotypeTerm]
    user_thresholds: UserThresholds
    guessed_markers: set[str] = field(default_factory=set)  # whose thresholds so far were guesses
    _written: dict[object, Conditions] = field(default_factory=dict)

    def conditions(self, panel: IndexedPanel, columns: Mapping[str, EventColumn]) -> Conditions:
        def sql(terms: list[PhenotypeTerm]) -> str:
            parts = (self._term(term, panel, columns[term.name.lower()]) for term in terms)
            return " AND ".join(parts) or "true"

        key = panel, frozenset(columns.items())
        if key not in self._written:
            self._written[key] = Conditions(sql(self.terms), sql(self.denominator_terms))
        return self._written[key]

    def _term(self, term: PhenotypeTerm, panel: IndexedPanel, column: EventColumn) -> str:
        name = quoted(column.name)
        if isinstance(column, PopulationColumn):
            inside = f"{name} = {literal(column.member_class)}" if column.member_class else name
            return f"({inside}) IS NOT TRUE" if term.level == "-" else f"({inside}) IS TRUE"
        bounds = term.bounds
        if term.level:
            if not column.marker:
                raise InputError(
                    f"{column.name} has no thresholds; give a bound, such as {column.name}>100"
                )
            scale = Scale(column.scale, column.top or 1)  # type: ignore[arg-type]
            found = thresholds(self.samples, panel, column.marker, scale, self.user_thresholds)
            if found.levels.is_guess(term.level):
                self.guessed_markers.add(column.marker)
            bounds = found.levels.bounds(term.level, column.marker)
        return " AND ".join(f"{name} {sign} {value!r}" for sign, value in bounds)


def _read_names(store: Store) -> tuple[list[str], list[str]]:
    with store.reading() as db:
        return channel_names(db), counted_populations(db)


def _read_gates(store: Store, named: NamedColumns) -> NamedGates:
    with store.reading() as db:
        return named_gates(db, named)


def _read_columns(store: Store, names: frozenset[str]) -> NamedColumns:
    with store.reading() as db:
        return named_columns(db, names)


def _numbers(terms: list[PhenotypeTerm], typed: ParsedThresholds) -> dict[str, list[float]]:
    """Return each name's numbers: its bounds, and the thresholds that this search gives it."""
    numbers: dict[str, list[float]] = {}
    for term in terms:
        values = numbers.setdefault(term.name, [])
        if parse_detector(term.name).kind not in ("time", "bookkeeping"):
            values += [value for _, value in term.bounds]
        if term.level:
            given = (value for (marker, _), value in typed.items() if marker == term.name)
            values += [value for value in given if value is not None]
    return numbers


def _thresholds_in_force(
    stored: UserThresholds, typed: ParsedThresholds, made_for: str
) -> UserThresholds:
    """Return the stored thresholds, with those of this search replacing them in every panel."""
    in_force = stored
    for (marker, level), value in typed.items():
        replaced = marker.lower(), level
        in_force = {key: old for key, old in in_force.items() if key[:2] != replaced}
        if value is not None:
            in_force[ThresholdKey(marker.lower(), level, None, made_for)] = value
    return in_force


def _hit(
    samples: IndexedSamples,
    row: int,
    phenotype: Phenotype,
    *,
    count: int | None = None,
    total: int | None = None,
    gate: str | None = None,
    reason: str | None = None,
) -> Hit:
    percent, status = None, "not measured"
    if count is not None and total is not None:
        percent = 100 * count / total if total else None
        status = "found" if count and 100 * count >= phenotype.min_percent * total else "below"
    return Hit(
        case_id=samples.case_id(row),
        sample_id=samples.sample_ids[row],
        diagnosis=samples.shown_diagnoses[row],
        percent=percent,
        count=count,
        denominator=phenotype.of or ALL_EVENTS,
        denominator_count=total,
        status=status,
        gate=gate,
        reason=reason,
    )


def _other_scale_notes(hits: list[Hit]) -> list[str]:
    ids_by_reason: dict[str | None, list[str]] = {}
    for hit in hits:
        ids_by_reason.setdefault(hit.reason, []).append(hit.sample_id)
    return [f"not measured in {listed(ids)}: {reason}" for reason, ids in ids_by_reason.items()]


def _lacking_note(
    not_measured: list[Hit], measured: list[Hit], missing_names: dict[int, list[str]]
) -> str:
    names = listed(dict.fromkeys(name for missing in missing_names.values() for name in missing))
    n_cases = len({hit.case_id for hit in not_measured} - {hit.case_id for hit in measured})
    return (
        f"not measured, for lack of {names}: {listed(hit.sample_id for hit in not_measured)}; "
        f"{counted(n_cases, 'case has', 'cases have')} no tube with everything that is asked for"
    )
