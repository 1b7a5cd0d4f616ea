"""Prepare the plots of a search: each tube's dots, and its place on the map."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cytoarchive.errors import InputError, one_of
from cytoarchive.methods.fine.embedding import Map
from cytoarchive.plots.dots import Dots
from cytoarchive.preprocess.panels import is_same_panel
from cytoarchive.results import NO_CLOSE_MATCH, Figure
from cytoarchive.search.distances import MarkerDistances
from cytoarchive.search.dots import dots_of_sample, dots_of_tube
from cytoarchive.search.matching import MarkerSet
from cytoarchive.search.nearest import Search, SearchOptions, lookup
from cytoarchive.search.new_files import FileOptions
from cytoarchive.search.samples import IndexedSamples, load_samples
from cytoarchive.search.tubes import SearchedTube
from cytoarchive.store import query
from cytoarchive.store.sql import literal, quoted
from cytoarchive.store.store import Store

N_PLOTTED = 5  # neighbours
Point = dict[str, Any]


def with_dots(store: Store, search: Search, population: str) -> Search:
    """Add each searched tube's events to the result, for a page to plot."""
    dots = {tube.name: _dots(store, tube, population).plain() for tube in search.tubes}
    return replace(search, matches=replace(search.matches, dots=dots))


def neighbors_figure(store: Store, search: Search, population: str) -> Figure:
    """Plot each searched tube's events over those of the nearest neighbours."""
    from cytoarchive.plots.overlay import overlay_figure

    searched = {tube.name: _dots(store, tube, population) for tube in search.tubes}
    pairs = [
        (
            neighbor.rank,
            tube,
            searched[tube.searched],
            dots_of_sample(store, tube.sample_id, population),
        )
        for neighbor in search.matches.neighbors[:N_PLOTTED]
        for tube in neighbor.tubes
    ]
    if not pairs:
        raise InputError("there is no neighbour to plot, because the search found no sample")
    return overlay_figure(search.matches, pairs)


def places(store: Store, files: list[Path], population: str) -> tuple[list[Point], list[str]]:
    """Return where new files lie on the map, and a warning for each that is far off."""
    options = SearchOptions(k=1, population=population, reasons=False)
    points, warnings = [], []
    for file in dict.fromkeys(files):
        search = lookup(store, [file], FileOptions(), options)
        points += [_place(load_samples(store, population), tube) for tube in search.tubes]
        if search.matches.close_match is False:
            warnings.append(
                f"{file}: {NO_CLOSE_MATCH}; it is farther from the others than the map can show"
            )
    return points, warnings


def map_points(
    store: Store, color: str, population: str, panel: str | None, where: str | None
) -> list[list[Point]]:
    """Return the samples of each index, the largest index first.

    A sample's `value` is its cluster, or its value in the column of `cohort` that `color` names.
    """
    columns = query.columns(store, "cohort")
    color = one_of("column", color, [*columns, "cluster"])
    value = f"cohort.{quoted(color)}" if color in columns else "e.cluster"
    sql = f"""SELECT e.index_id, i.panel_id, i.markers, e.sample_id, cohort.case_id, e.x, e.y,
            {value} AS value
        FROM embedding e JOIN indexes i USING (index_id) JOIN cohort USING (sample_id)
        WHERE lower(e.population) = lower({literal(population)}) ORDER BY 1, 4"""
    with query.rows(store, sql) as (names, rows):
        points = [dict(zip(names, row, strict=True)) for row in rows]
    if panel is not None:
        points = [point for point in points if point["panel_id"] == panel]
    if where is not None:
        selected = {sample_id for sample_id, _ in query.selected(store, where)}
        points = [point for point in points if point["sample_id"] in selected]
    if not points:
        raise InputError(
            "none of the selected samples can be shown on the map of similar samples; select "
            "other samples (controls and samples with too few events are never shown)"
        )
    by_index: dict[str, list[Point]] = {}
    for point in points:
        by_index.setdefault(point["index_id"], []).append(point)
    return sorted(by_index.values(), key=len, reverse=True)


def _dots(store: Store, tube: SearchedTube, population: str) -> Dots:
    if tube.events:
        return dots_of_tube(tube.events.sample, tube.events.linear)
    return dots_of_sample(store, tube.name, population)


def _place(samples: IndexedSamples, tube: SearchedTube) -> Point:
    """Place a tube on its panel's map of similar samples, by its divergences from landmarks."""
    for panel in samples.panels:
        if panel.scale == tube.scale and is_same_panel(tube.markers, panel.markers):
            break
    else:
        raise InputError(
            f"{tube.name}: no archived sample has the same panel, so it cannot be placed on a map "
            "of similar samples"
        )
    every_row = np.ones(len(samples), bool)
    distances = MarkerDistances(samples, tube, MarkerSet(panel.markers, [panel]), every_row)
    landmarks = panel.signatures[panel.landmark]
    layout = Map.fit(landmarks.map_estimates(landmarks))
    signature = distances.space.signature_of(distances.density, panel)
    [(x, y)] = layout.place(signature.map_estimates(landmarks)).tolist()
    return {"name": Path(tube.name).name, "index_id": panel.index.scope.id, "x": x, "y": y}
