"""What plots of a search need: each tube's dots, and its place on the map."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from cytoarchive.errors import InputError, one_of
from cytoarchive.methods.fine.embedding import Map
from cytoarchive.plots.dots import Dots
from cytoarchive.results import NO_CLOSE_MATCH, Figure
from cytoarchive.search.arrival import Handling
from cytoarchive.search.dots import dots_of_sample, dots_of_tube
from cytoarchive.search.group import Group
from cytoarchive.search.library import Library, library_of
from cytoarchive.search.nearest import Options, Search, lookup
from cytoarchive.search.probe import Probe
from cytoarchive.store.query import columns, rows, selected
from cytoarchive.store.sql import literal, quoted
from cytoarchive.store.store import Store

PLOTTED = 5  # neighbours
Point = dict[str, Any]


def dots_of_probe(store: Store, probe: Probe, population: str) -> Dots:
    if probe.tube and probe.linear is not None:
        return dots_of_tube(probe.tube, probe.linear)
    return dots_of_sample(store, probe.name, population)


def with_dots(store: Store, search: Search, population: str) -> Search:
    dots = {probe.name: dots_of_probe(store, probe, population).plain() for probe in search.probes}
    return replace(search, matches=replace(search.matches, dots=dots))


def neighbors_figure(store: Store, search: Search, population: str) -> Figure:
    from cytoarchive.plots.overlay import overlay_figure

    ours = {probe.name: dots_of_probe(store, probe, population) for probe in search.probes}
    pairs = [
        (
            neighbor.rank,
            tube,
            ours[tube.searched],
            dots_of_sample(store, tube.sample_id, population),
        )
        for neighbor in search.matches.neighbors[:PLOTTED]
        for tube in neighbor.tubes
    ]
    if not pairs:
        raise InputError("there is no neighbour to plot")
    return overlay_figure(search.matches, pairs)


def place(library: Library, probe: Probe) -> Point:
    """Where it lies on the map of its index. No other sample moves."""
    for shelf in library.shelves:
        if probe.is_of(scope := shelf.index.scope) and probe.transform == scope.transform:
            group, landmarks = Group(library, probe, scope.markers, [shelf]), shelf.landmark
            between = shelf.signatures[landmarks].estimates(shelf.signatures[landmarks])
            [(x, y)] = Map.fit(between).place(group.estimates[None, landmarks]).tolist()
            return {"name": Path(probe.name).name, "index_id": scope.id, "x": x, "y": y}
    raise InputError(f"{probe.name}: no archived sample has its panel, so it is on no map")


def places(store: Store, files: list[Path], population: str) -> tuple[list[Point], list[str]]:
    """Where new files lie, and any warnings."""
    if not files:
        return [], []
    options = Options(k=1, population=population, reasons=False)
    found = {file: lookup(store, [file], Handling({}), options) for file in files}
    library = library_of(store, population)
    far = [file for file, search in found.items() if search.matches.close_match is False]
    notes = [
        f"{file}: {NO_CLOSE_MATCH}; it is farther from the others than the map can show"
        for file in far
    ]
    return [place(library, probe) for search in found.values() for probe in search.probes], notes


def map_points(
    store: Store, color: str, population: str, panel: str | None, where: str | None
) -> list[list[Point]]:
    """Each index's samples, with their value of a column or their cluster; the largest first."""
    kinds = columns(store, "cohort")
    color = one_of("column", color, [*kinds, "cluster"])
    value = f"cohort.{quoted(color)}" if color in kinds else "e.cluster"
    value = "coalesce(d.counts_as, d.diagnosis)" if color == "diagnosis" else value
    query = f"""SELECT e.index_id, i.panel_id, i.markers, e.sample_id, cohort.case_id, e.x, e.y,
            {value} AS value
        FROM embedding e JOIN indexes i USING (index_id) JOIN cohort USING (sample_id)
        LEFT JOIN diagnoses d ON d.case_id = cohort.case_id
        WHERE lower(e.population) = lower({literal(population)}) ORDER BY 1, 4"""
    with rows(store, query) as (names, found):
        points = [dict(zip(names, row, strict=True)) for row in found]
    meeting = None if where is None else {sample for sample, _ in selected(store, where)}
    indexes: dict[str, list[Point]] = {}
    for point in points:
        if panel in (None, point["panel_id"]) and (
            meeting is None or point["sample_id"] in meeting
        ):
            indexes.setdefault(point["index_id"], []).append(point)
    if not indexes:
        raise InputError("no indexed sample is selected, so there is nothing to map")
    return sorted(indexes.values(), key=len, reverse=True)
