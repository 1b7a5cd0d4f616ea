"""Find the samples that have a population of some phenotype, counting every event."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import duckdb

from cytoarchive.errors import InputError, StoreError, listed
from cytoarchive.methods.cytometry.phenotype import Term, parse_phenotype
from cytoarchive.methods.cytometry.transforms import Scale
from cytoarchive.results import Found, Hit
from cytoarchive.search.library import Library, Shelf, library_of, retried
from cytoarchive.search.thresholds import (
    Overrides,
    load_overrides,
    parse_overrides,
    thresholds,
)
from cytoarchive.store.catalog import memory
from cytoarchive.store.sql import column, literal, quoted, sql_list
from cytoarchive.store.store import Store

ALL_EVENTS = "all events"
FILES_AT_A_TIME = 2000
Column = tuple[str, str, float | None, str | None]  # its name, scale, top and marker


@dataclass(frozen=True)
class Phenotype:
    text: str
    of: str | None = None  # the denominator: another phenotype, or a population
    min_percent: float = 1
    where: str | None = None
    thresholds: Mapping[str, float | str | None] | None = None
    case_id: str | None = None


@retried
def find(store: Store, wanted: Phenotype) -> Found:
    if not 0 <= wanted.min_percent <= 100:
        raise InputError("the least percentage must be from 0 to 100")
    library = library_of(store)
    markers = sorted({m for shelf in library.shelves for m in shelf.index.scope.markers})
    names, populations, overrides = library.kept("names", lambda: _names(store, markers))
    terms = parse_phenotype(wanted.text, names, populations)
    parent = parse_phenotype(wanted.of, names, populations) if wanted.of else []
    asked = frozenset(term.name.lower() for term in terms + parent)
    files, columns = library.kept(asked, lambda: _columns(store, asked))
    for (marker, level), value in parse_overrides(wanted.thresholds or {}, markers).items():
        overrides = {n: v for n, v in overrides.items() if n[:2] != (marker.lower(), level)}
        overrides |= {} if value is None else {(marker.lower(), level, None): value}
    meeting, gates, lacking = library.meeting(store, wanted.where), {}, {}
    if wanted.case_id is not None:
        meeting &= library.cases.having(wanted.case_id)
    guessed: set[str] = set()
    written: dict[object, tuple[str, str]] = {}
    for shelf in library.shelves:
        for row in shelf.rows[meeting[shelf.rows]].tolist():
            own = columns.get(library.keys[row], {})
            if absent := [t.name for t in terms + parent if t.name.lower() not in own]:
                lacking[row] = absent
                continue
            if (kind := (shelf, *sorted(own.items()))) not in written:
                gate = Gate(library, shelf, own, overrides, guessed)
                written[kind] = gate.condition(terms), gate.condition(parent)
            gates[row] = written[kind]
    paths = {row: (store.folder / files[library.keys[row]]).as_posix() for row in gates}
    found = _found(library, wanted, gates, _counts(paths, gates), lacking)
    if guessed:
        found.warnings.append(
            f"{listed(sorted(guessed))}: no valley tells negative from positive, so the threshold "
            "is a guess; check it on a plot, and set it with `thresholds`"
        )
    return found


@dataclass(frozen=True)
class Gate:
    """Writes a phenotype as SQL on the events of alike samples."""

    library: Library
    shelf: Shelf
    columns: Mapping[str, Column]
    overrides: Overrides
    guessed: set[str]  # gathers the markers whose thresholds are

    def condition(self, terms: list[Term]) -> str:
        return " AND ".join(map(self._term, terms)) or "true"

    def _term(self, term: Term) -> str:
        name, function, top, marker = self.columns[term.name.lower()]
        if function == "population":
            inside = f"{quoted(name)} = {literal(marker)}" if marker else quoted(name)
            return f"({inside}) IS {'NOT ' * (term.level == '-')}TRUE"
        bounds = term.bounds
        if term.level:
            if not marker:
                raise InputError(f"{name} has no thresholds; give a bound, such as {name}>100")
            scale = Scale(function, top or 1)  # type: ignore[arg-type]
            levels = thresholds(self.library, self.shelf, marker, scale, self.overrides).levels
            self.guessed.update([marker] * levels.guessed)
            bounds = levels.bounds(term.level, marker)
        return " AND ".join(f"{quoted(name)} {sign} {value!r}" for sign, value in bounds)


def _names(store: Store, markers: list[str]) -> tuple[list[str], list[str], Overrides]:
    """What a phenotype may name: markers and channels, and populations."""
    with store.reading() as db:
        channels = column(db, "SELECT DISTINCT name FROM stored.channels ORDER BY 1")
        populations = column(db, "SELECT DISTINCT population FROM stored.populations ORDER BY 1")
        return markers + channels, populations, load_overrides(db)


def _columns(
    store: Store, names: frozenset[str]
) -> tuple[dict[str, str], dict[str, dict[str, Column]]]:
    """Each sample's file, and its columns for those of the names that it has."""
    wanted = sql_list(sorted(names))
    query = f"""
        SELECT key, lower(name), name, scale, top, compared_as FROM stored.channels
        WHERE lower(name) IN {wanted}
        UNION ALL SELECT key, lower(compared_as), name, scale, top, compared_as FROM stored.channels
        WHERE lower(compared_as) IN {wanted}
        UNION ALL SELECT key, lower(population), name, 'population', NULL, class
        FROM stored.populations WHERE lower(population) IN {wanted}
    """
    with store.reading() as db:
        rows = db.execute(query).fetchall()
        files = dict(db.execute("SELECT key, events_file FROM stored.derived").fetchall())
    columns: dict[str, dict[str, Any]] = {}
    for key, called, *own in rows:
        columns.setdefault(key, {})[called] = tuple(own)
    return files, columns


def _counts(paths: dict[int, str], gates: dict[int, tuple[str, str]]) -> dict[int, tuple[int, int]]:
    alike: dict[tuple[str, str], list[int]] = {}
    for row, gate in gates.items():
        alike.setdefault(gate, []).append(row)
    counts: dict[int, tuple[int, int]] = {}
    with closing(memory()) as db:
        for (condition, parent), rows in alike.items():
            for start in range(0, len(rows), FILES_AT_A_TIME):
                some = rows[start : start + FILES_AT_A_TIME]
                files = ", ".join(literal(paths[row]) for row in some)
                query = f"""SELECT file_index, count(*) FILTER ({condition} AND {parent}),
                    count(*) FILTER ({parent})
                    FROM read_parquet([{files}], hive_partitioning = false) GROUP BY 1"""
                try:
                    counts |= {some[i]: (n, total) for i, n, total in db.execute(query).fetchall()}
                except duckdb.Error as error:
                    raise StoreError(f"{str(error).splitlines()[0]}; run `verify`") from None
    return counts


def _found(
    library: Library,
    wanted: Phenotype,
    gates: dict[int, tuple[str, str]],
    counts: dict[int, tuple[int, int]],
    lacking: dict[int, list[str]],
) -> Found:
    def hit(row: int, status: str, count: int | None, total: int | None, gate: str | None) -> Hit:
        percent = 100 * count / total if count is not None and total else None
        ids = library.cases[row] or "", library.sample_ids[row], library.typed[row]
        return Hit(*ids, percent, count, wanted.of or ALL_EVENTS, total, status, gate)

    hits, below = list[Hit](), list[Hit]()
    for row, (n, total) in counts.items():
        enough = 100 * n >= wanted.min_percent * total and (n > 0 or not wanted.min_percent)
        (hits if enough else below).append(
            hit(row, "found" if enough and n else "below", n, total, gates[row][0])
        )
    for some in (hits, below):
        some.sort(key=lambda own: (-(own.percent or 0), own.sample_id))
    absent = [hit(row, "not measured", None, None, None) for row in lacking]
    absent.sort(key=lambda own: own.sample_id)
    warnings = []
    if absent:
        names = listed(dict.fromkeys(name for own in lacking.values() for name in own))
        unseen = {own.case_id for own in absent} - {own.case_id for own in hits + below}
        warnings.append(
            f"not measured, for lack of {names}: {listed(own.sample_id for own in absent)}; "
            f"{len(unseen):,} cases have no tube with all that is asked for"
        )
    return Found(hits, below, absent, warnings)
