"""Where each marker turns positive, dim and bright: from a panel's samples, or from the user."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError, one_of
from cytoarchive.index import fitting
from cytoarchive.methods.cytometry.levels import LEVELS, Levels, levels_of
from cytoarchive.methods.cytometry.phenotype import marker_named
from cytoarchive.methods.cytometry.transforms import Scale, holds_on
from cytoarchive.methods.fine.batch import draw_events
from cytoarchive.methods.fine.density import pooled_sd
from cytoarchive.methods.fine.rarity import Rarity
from cytoarchive.methods.fine.signature import fit_codebook
from cytoarchive.preprocess.numbers import scale_of_numbers
from cytoarchive.preprocess.panels import marker_positions
from cytoarchive.result_rows import ThresholdRow
from cytoarchive.search.samples import IndexedPanel, IndexedSamples, load_samples
from cytoarchive.search.spaces import MarkerSpace
from cytoarchive.store.indexes import ALL, load_indexes
from cytoarchive.store.store import Store
from cytoarchive.store.thresholds import (
    UserThresholds,
    delete_thresholds,
    indexed_markers,
    insert_threshold,
    marker_scales,
    panel_ids,
    usual_scales,
)

# The first samples by key: a random choice that does not depend on the order of arrival.
N_SAMPLES = 32
N_EVENTS = 16_000
LEVEL_OF_SUFFIX = {"dim": "dim_to", "bright": "bright_from", "+": "positive_from"}

TypedThresholds = Mapping[str, float | str | None]  # such as {"CD19": 500, "CD45dim": "8000"}
ParsedThresholds = dict[tuple[str, str], float | None]  # by marker and level


@dataclass(frozen=True)
class Thresholds:
    """One marker's thresholds on one scale, in the units of `events`."""

    levels: Levels
    set_by_user: tuple[str, ...]  # the names of those levels


def thresholds(
    samples: IndexedSamples,
    panel: IndexedPanel,
    marker: str,
    scale: Scale,
    user_thresholds: UserThresholds,
) -> Thresholds:
    """Return the user's thresholds for this panel, else those for all panels, else the data's.

    A user's threshold counts only if it was made for the panel's scale.
    """
    given: dict[str, float] = {}
    for panel_id in (None, panel.index.scope.panel_id):
        given |= {
            key.level: value
            for key, value in user_thresholds.items()
            if (key.marker, key.panel_id) == (marker.lower(), panel_id)
            and holds_on(key.scale, panel.scale)
        }
    found = _levels_from_data(samples, panel, marker)
    linear = {level: float(f"{scale.linear(getattr(found, level)):.4g}") for level in LEVELS}
    guessed = found.guessed and "positive_from" not in given
    dim_guessed = found.dim_guessed and not given.keys() & {"dim_to", "bright_from"}
    levels = Levels(**linear | given, guessed=guessed, dim_guessed=dim_guessed)
    return Thresholds(levels, tuple(level for level in LEVELS if level in given))


def scaled_levels(store: Store, space: MarkerSpace) -> list[Levels]:
    """Return the thresholds of a space's markers on the common scale, for naming regions."""
    samples, panel = space.samples, space.reference

    def compute() -> list[Levels]:
        scales = {}
        if samples.user_thresholds:  # Only these need converting from the units of `events`.
            with store.reading() as db:
                scales = usual_scales(db, panel.index.scope.id)
        result = []
        for marker in space.markers:
            scale = scales.get(marker.lower(), Scale("none"))
            levels = thresholds(samples, panel, marker, scale, samples.user_thresholds).levels
            linear = np.array([getattr(levels, level) for level in LEVELS], np.float32)
            result.append(Levels(*scale(linear).tolist()))
        return result

    return samples.cached(("scaled levels", space), compute)


def parse_thresholds(typed: TypedThresholds, markers: list[str]) -> ParsedThresholds:
    """Return each typed value by its marker and level. None means: use the data's threshold."""
    parsed = {}
    for name, value in typed.items():
        marker, level = name.strip(), "positive_from"
        for suffix, suffix_level in LEVEL_OF_SUFFIX.items():
            if marker.lower().endswith(suffix):
                marker, level = marker[: -len(suffix)].strip(), suffix_level
                break
        number = _parse_number(name, value)
        parsed[marker_named(marker, markers), level] = number
    return parsed


def set_thresholds(store: Store, typed: TypedThresholds, panel: str | None) -> None:
    with store.writing() as change, change.commit() as db:
        panel_id = one_of("panel", panel, panel_ids(db)) if panel else None
        indexes = [
            index
            for scope, index in load_indexes(db).items()
            if scope.population == ALL and panel_id in (None, scope.panel_id)
        ]
        for (marker, level), value in parse_thresholds(typed, indexed_markers(db)).items():
            scale = None if value is None else scale_of_numbers({marker: [value]}, indexes)
            old = delete_thresholds(db, marker=marker, level=level, panel_id=panel_id, scale=scale)
            if scale and value is not None:
                insert_threshold(
                    db, marker=marker, level=level, panel_id=panel_id, scale=scale, value=value
                )
            change.log("threshold", field=f"{marker} {level}", old=old, new=value)


def threshold_rows(store: Store) -> list[ThresholdRow]:
    """Return the thresholds of each panel, scale, marker and range."""
    samples = load_samples(store)
    panels = {panel.index.scope.id: panel for panel in samples.panels}
    with store.reading() as db:
        scales = marker_scales(db)
    rows = []
    for used in scales:
        if panel := panels.get(used.index_id):
            found = thresholds(samples, panel, used.marker, used.scale, samples.user_thresholds)
            rows.append(
                {
                    "panel_id": panel.index.scope.panel_id,
                    "marker": used.marker,
                    "scale": panel.scale,
                    "range": used.range,
                    **vars(found.levels),
                    "set_by_user": list(found.set_by_user),
                }
            )
    return cast(list[ThresholdRow], rows)


def _parse_number(name: str, value: float | str | None) -> float | None:
    if value is None or value == "":
        return None
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"the threshold of {name} must be a number, not '{value}'")
    return number


def _levels_from_data(samples: IndexedSamples, panel: IndexedPanel, marker: str) -> Levels:
    """Find a marker's levels on the common scale, from the peaks of the panel's events."""
    known: dict[str, Levels] = samples.cached(("levels", panel), dict)
    if marker not in known:
        values = samples.cached(("events", panel), lambda: _draw_events(samples, panel))
        [position] = marker_positions([marker], panel.markers)
        known[marker] = levels_of(marker, values[position], panel.index.top)
    return known[marker]


def _draw_events(samples: IndexedSamples, panel: IndexedPanel) -> NDArray:
    """Return some events of a panel, as markers by events.

    Half of the events are weighted by their rarity, so that a small population makes a peak.
    """
    sketches = [samples.sketch(row) for row in panel.rows[:N_SAMPLES]]
    space = panel.index.space
    if space.rarity and len(panel.rows) > fitting.LANDMARKS:
        # The weights of a large index depend on when it was last fitted, so they are not used.
        unit = pooled_sd(sketches)
        space = replace(space, rarity=Rarity.fit(sketches, fit_codebook(sketches, unit), unit))
    weighted = [replace(sketch, centres=space.reweight(sketch.centres)) for sketch in sketches]
    return draw_events(sketches + weighted, N_EVENTS, np.random.default_rng(0)).T
