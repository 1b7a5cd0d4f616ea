"""Where each marker turns positive, dim and bright: from a panel's samples, or from the user."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cytoarchive.errors import InputError, one_of
from cytoarchive.methods.classif1.features import final_top
from cytoarchive.methods.cytometry.levels import LEVELS, Levels, levels_of
from cytoarchive.methods.cytometry.phenotype import marker_named
from cytoarchive.methods.cytometry.transforms import Scale
from cytoarchive.methods.fine.batch import draw_events
from cytoarchive.search.group import Ruler
from cytoarchive.search.library import Library, Shelf, library_of
from cytoarchive.store.indexes import load_sketch
from cytoarchive.store.sql import Db, column, insert, literal, records
from cytoarchive.store.store import Store

SAMPLES = 32  # the first landmarks, so thresholds stay as they are until the index is fitted again
EVENTS = 16_000
Overrides = Mapping[tuple[str, str, str | None], float]  # by marker in lower case, level and panel


@dataclass(frozen=True)
class Thresholds:
    """Of one marker on one scale, in the units of `events`."""

    levels: Levels
    given: tuple[str, ...]  # the levels that the user has set


def shelf_levels(library: Library, shelf: Shelf, marker: str) -> Levels:
    """On the common scale. Half the events are drawn by rarity, so that small populations peak."""

    def events() -> tuple[np.ndarray, float | None]:
        rows = shelf.rows[shelf.landmark][:SAMPLES]
        sketches = [load_sketch(library.folder / library.sketch_files[row]) for row in rows]
        weighed = [replace(s, centres=shelf.index.space.reweight(s.centres)) for s in sketches]
        values = draw_events(sketches + weighed, EVENTS, np.random.default_rng(0)).T
        return values, final_top(values) if shelf.index.scope.transform == "none" else None

    values, top = library.kept(("events", shelf), events)
    known: dict[str, Levels] = library.kept(("levels", shelf), dict)
    if marker not in known:
        at = [name.lower() for name in shelf.index.scope.markers].index(marker.lower())
        known[marker] = levels_of(marker, values[at], top)
    return known[marker]


def thresholds(
    library: Library, shelf: Shelf, marker: str, scale: Scale, overrides: Overrides
) -> Thresholds:
    found, given = shelf_levels(library, shelf, marker), dict[str, float]()
    for panel in (None, shelf.index.scope.panel_id):
        names = {level: (marker.lower(), level, panel) for level in LEVELS}
        given |= {level: overrides[name] for level, name in names.items() if name in overrides}
    linear = {level: float(f"{scale.linear(getattr(found, level)):.4g}") for level in LEVELS}
    guessed = found.guessed and "positive_from" not in given
    return Thresholds(Levels(**linear | given, guessed=guessed), tuple(given))


def ruler_levels(store: Store, ruler: Ruler) -> list[Levels]:
    """On the common scale, for naming regions."""
    library, shelf = ruler.library, ruler.lead

    def levels() -> list[Levels]:
        with store.reading() as db:
            overrides = load_overrides(db)
            scales = usual_scales(db, shelf) if overrides else {}
        found = []
        for marker in ruler.markers:
            scale = scales.get(marker.lower(), Scale("none"))
            own = thresholds(library, shelf, marker, scale, overrides).levels
            linear = np.array([getattr(own, level) for level in LEVELS], np.float32)
            found.append(Levels(*scale(linear).tolist()))
        return found

    return library.kept(("words", ruler), levels)


def usual_scales(db: Db, shelf: Shelf) -> dict[str, Scale]:
    query = f"""SELECT lower(compared_as), mode(scale), mode(top)
        FROM stored.channels JOIN stored.members USING (key)
        WHERE index_id = {literal(shelf.index.scope.id)} AND landmark AND compared_as IS NOT NULL
        GROUP BY 1"""
    return {name: Scale(scale, top or 1) for name, scale, top in db.execute(query).fetchall()}


def load_overrides(db: Db) -> Overrides:
    rows = records(db, "FROM stored.thresholds")
    return {(row["marker"].lower(), row["level"], row["panel_id"]): row["value"] for row in rows}


def parse_overrides(
    typed: Mapping[str, float | str | None], markers: list[str]
) -> dict[tuple[str, str], float | None]:
    """From `CD19`, `CD45dim` or `CD38bright` to a number; or to nothing, which drops one."""
    parsed = {}
    for name, value in typed.items():
        word = next((w for w in ("dim", "bright", "+") if name.strip().lower().endswith(w)), "")
        level = {"dim": "dim_to", "bright": "bright_from"}.get(word, "positive_from")
        try:
            number = None if value in (None, "") else float(value)  # type: ignore[arg-type]
        except ValueError:
            number = math.nan
        if number is not None and not math.isfinite(number):
            raise InputError(f"the threshold of {name} must be a number, not '{value}'")
        parsed[marker_named(name.strip()[: -len(word) or None].strip(), markers), level] = number
    return parsed


def set_thresholds(
    store: Store, typed: Mapping[str, float | str | None], panel: str | None
) -> None:
    with store.writing() as change, change.commit() as db:
        markers = column(db, "SELECT DISTINCT unnest(markers) FROM stored.indexes ORDER BY 1")
        panel = panel and one_of("panel", panel, column(db, "SELECT panel_id FROM panels"))
        for (marker, level), value in parse_overrides(typed, markers).items():
            old = column(
                db,
                f"""DELETE FROM stored.thresholds WHERE marker = {literal(marker)}
                AND level = '{level}' AND coalesce(panel_id, '') = '{panel or ""}'
                RETURNING value""",
            )
            row = {"marker": marker, "level": level, "panel_id": panel, "value": value}
            insert(db, "stored.thresholds", [] if value is None else [row])
            change.log("threshold", field=f"{marker} {level}", old=next(iter(old), None), new=value)


def threshold_rows(store: Store) -> list[dict[str, Any]]:
    """For each panel, marker and range."""
    library = library_of(store)
    shelves = {shelf.index.scope.id: shelf for shelf in library.shelves}
    query = """SELECT DISTINCT index_id, compared_as AS marker, scale, top
        FROM stored.channels JOIN stored.members USING (key) WHERE compared_as IS NOT NULL"""
    with store.reading() as db:
        overrides, found = load_overrides(db), records(db, f"{query} ORDER BY ALL")
    rows = []
    for own in (own for own in found if own["index_id"] in shelves):
        shelf, scale = shelves[own["index_id"]], Scale(own["scale"], own["top"] or 1)
        cuts = thresholds(library, shelf, own["marker"], scale, overrides)
        rows.append(
            {"panel_id": shelf.index.scope.panel_id, "marker": own["marker"], "range": own["top"]}
            | vars(cuts.levels)
            | {"set_by_user": list(cuts.given)}
        )
    return rows
