"""Find the samples that have a population of some phenotype, counting every event."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cytoarchive.errors import InputError, listed
from cytoarchive.methods.cytometry.phenotype import Term, parse_phenotype
from cytoarchive.methods.cytometry.transforms import Scale
from cytoarchive.results import Found, Hit
from cytoarchive.search.notes import counted
from cytoarchive.search.samples import (
    IndexedPanel,
    IndexedSamples,
    load_samples,
    retry_after_change,
)
from cytoarchive.search.thresholds import TypedThresholds, parse_thresholds, thresholds
from cytoarchive.store.phenotypes import (
    Conditions,
    EventColumn,
    NamedColumns,
    PopulationColumn,
    channel_names,
    count_events,
    named_columns,
)
from cytoarchive.store.populations import counted_populations
from cytoarchive.store.sql import literal, quoted
from cytoarchive.store.store import Store
from cytoarchive.store.thresholds import UserThresholds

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


@retry_after_change
def find(store: Store, phenotype: Phenotype) -> Found:
    if not 0 <= phenotype.min_percent <= 100:
        raise InputError("the minimum percentage must be from 0 to 100")
    samples = load_samples(store)
    markers = sorted({marker for panel in samples.panels for marker in panel.markers})
    channels, populations = samples.cached("names", lambda: _read_names(store))
    terms = parse_phenotype(phenotype.text, markers + channels, populations)
    of = parse_phenotype(phenotype.of, markers + channels, populations) if phenotype.of else []
    names = frozenset(term.name.lower() for term in terms + of)
    named = samples.cached(("columns", names), lambda: _read_columns(store, names))
    writer = _ConditionWriter(samples, terms, of, _thresholds_in_force(samples, phenotype, markers))
    selected = samples.where(store, phenotype.where)
    if phenotype.case_id is not None:
        selected &= samples.cases.equal_to(phenotype.case_id)

    conditions: dict[int, Conditions] = {}
    missing_names: dict[int, list[str]] = {}
    for panel in samples.panels:
        for row in panel.rows[selected[panel.rows]].tolist():
            columns = named.columns.get(samples.keys[row], {})
            if missing := [term.name for term in terms + of if term.name.lower() not in columns]:
                missing_names[row] = missing
            else:
                conditions[row] = writer.conditions(panel, columns)
    files = {row: named.events_files[samples.keys[row]] for row in conditions}
    with_gates = bool(names.intersection(map(str.lower, populations)))
    by_file = {files[row]: pair for row, pair in conditions.items()}
    counts = count_events(store, by_file, with_gates=with_gates)

    hits: list[Hit] = []
    below: list[Hit] = []
    for row, pair in conditions.items():
        count, total = counts[files[row]]
        hit = _hit(samples, row, phenotype, count=count, total=total, gate=pair.phenotype)
        # With a minimum of 0, a sample without such events is listed too, with its status `below`.
        (hits if hit.status == "found" or not phenotype.min_percent else below).append(hit)
    not_measured = [_hit(samples, row, phenotype) for row in missing_names]
    for group in (hits, below, not_measured):
        group.sort(key=lambda hit: (-(hit.percent or 0), hit.sample_id))

    warnings = []
    if not_measured:
        warnings.append(_not_measured_note(not_measured, hits + below, missing_names))
    if writer.guessed_markers:
        warnings.append(
            f"{listed(sorted(writer.guessed_markers))}: no valley in the histogram separates "
            "negative from positive, so the threshold is a guess; check it on a plot, and set it "
            "with `thresholds`"
        )
    return Found(hits, below, not_measured, warnings)


@dataclass
class _ConditionWriter:
    """Writes a phenotype and its denominator as SQL, once for all samples with the same columns."""

    samples: IndexedSamples
    terms: list[Term]
    denominator_terms: list[Term]
    user_thresholds: UserThresholds
    guessed_markers: set[str] = field(default_factory=set)  # whose thresholds so far were guesses
    _written: dict[object, Conditions] = field(default_factory=dict)

    def conditions(self, panel: IndexedPanel, columns: Mapping[str, EventColumn]) -> Conditions:
        def sql(terms: list[Term]) -> str:
            parts = (self._term(term, panel, columns[term.name.lower()]) for term in terms)
            return " AND ".join(parts) or "true"

        key = panel, frozenset(columns.items())
        if key not in self._written:
            self._written[key] = Conditions(sql(self.terms), sql(self.denominator_terms))
        return self._written[key]

    def _term(self, term: Term, panel: IndexedPanel, column: EventColumn) -> str:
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
            if found.levels.guessed:
                self.guessed_markers.add(column.marker)
            bounds = found.levels.bounds(term.level, column.marker)
        return " AND ".join(f"{name} {sign} {value!r}" for sign, value in bounds)


def _read_names(store: Store) -> tuple[list[str], list[str]]:
    with store.reading() as db:
        return channel_names(db), counted_populations(db)


def _read_columns(store: Store, names: frozenset[str]) -> NamedColumns:
    with store.reading() as db:
        return named_columns(db, names)


def _thresholds_in_force(
    samples: IndexedSamples, phenotype: Phenotype, markers: list[str]
) -> UserThresholds:
    """Return the stored thresholds, with those of this search replacing them in every panel."""
    in_force = samples.user_thresholds
    for (marker, level), value in parse_thresholds(phenotype.thresholds or {}, markers).items():
        replaced = marker.lower(), level
        in_force = {key: stored for key, stored in in_force.items() if key[:2] != replaced}
        if value is not None:
            in_force[marker.lower(), level, None] = value
    return in_force


def _hit(
    samples: IndexedSamples,
    row: int,
    phenotype: Phenotype,
    *,
    count: int | None = None,
    total: int | None = None,
    gate: str | None = None,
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
    )


def _not_measured_note(
    not_measured: list[Hit], measured: list[Hit], missing_names: dict[int, list[str]]
) -> str:
    names = listed(dict.fromkeys(name for missing in missing_names.values() for name in missing))
    n_cases = len({hit.case_id for hit in not_measured} - {hit.case_id for hit in measured})
    return (
        f"not measured, for lack of {names}: {listed(hit.sample_id for hit in not_measured)}; "
        f"{counted(n_cases, 'case has', 'cases have')} no tube with everything that is asked for"
    )
