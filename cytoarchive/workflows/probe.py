"""Turn what is searched with, a file or an archived sample, into a sketch for one index."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cytoarchive.cytometry.compensation import Spillover
from cytoarchive.cytometry.markers import SCATTER, name_channels
from cytoarchive.errors import InputError, listed
from cytoarchive.fine.sketch import MIN_EVENTS, Sketch
from cytoarchive.store.indexes import Index, Scope, load_indexes, load_sketch
from cytoarchive.store.sql import Db, among, column, literal
from cytoarchive.store.store import Store, marker_rules
from cytoarchive.workflows.recipe import Recipe
from cytoarchive.workflows.survey import Survey
from cytoarchive.workflows.tube import FINAL, Tube, treat

RESCALED = 3  # times the usual size and spread together: another scale, not another disease
SPREAD_OUT = 10


@dataclass(frozen=True)
class Probe:
    key: str
    scope: Scope
    markers: list[str]  # those that it shares with the index
    sketch: Sketch  # over those markers
    notes: list[str]


@dataclass(frozen=True)
class Among:
    """What may be found."""

    population: str
    sample_ids: Collection[str] | None  # None: all

    def condition(self) -> str:
        return "true" if self.sample_ids is None else f"sample_id IN {among(set(self.sample_ids))}"


def probe_file(store: Store, survey: Survey, given: dict[str, Any], target: Among) -> Probe:
    """Treat a file as the samples of the best-matching index were, unless it does not fit them."""
    with store.reading() as db:
        rules = marker_rules(db)
        own = column(db, f"SELECT recipe FROM stored.derived WHERE key = '{survey.key}'")
        recipe = Recipe.from_json(own[0]) if own else Recipe()
        markers = list(name_channels(survey.channels, rules | recipe.markers).compared)
        indexes = _candidates(db, markers, survey.key, target)
        usual = [_usual(db, index.scope) for index in indexes]
    faults = []
    for index, (common, top) in zip(indexes, usual, strict=True):
        chosen = replace(recipe if own else common, **given)
        tube = _treated(survey, chosen, rules, index.scope, top, archived=bool(own))
        if not (sketch := tube.sketch()):
            raise InputError(f"it has under {MIN_EVENTS} usable events")
        notes = [note for note in tube.notes if note != FINAL]
        if isinstance(chosen.spillover, Spillover) and "spillover" not in given and not own:
            notes.append("it was compensated with the matrix supplied for the archived samples")
        probe = _probe(survey.key, index.scope, tube.markers, sketch, notes)
        if not (fault := _misfit(tube, probe, index)):
            return probe
        faults.append(fault)
    raise InputError(faults[0])


def probe_sample(store: Store, key: str, target: Among) -> Probe | None:
    """None if the sample is in no index."""
    with store.reading() as db:
        found = db.execute(f"""
            SELECT markers, transform, sketch_file
            FROM stored.members JOIN stored.indexes USING (index_id)
            WHERE key = '{key}' AND population = {literal(target.population)}
        """).fetchone()
        if not found:
            return None
        markers, transform, sketch_file = found
        index = _candidates(db, markers, key, target, transform)[0]
        sketch = load_sketch(store.folder / sketch_file)
    return _probe(key, index.scope, markers, sketch, [])


def _candidates(
    db: Db, markers: list[str], key: str, target: Among, transform: str | None = None
) -> list[Index]:
    """Indexes with a marker in common, best first: with others to find, same panel, most shared."""
    sizes = dict(
        db.execute(f"""
            SELECT index_id, count(*) FILTER (key <> '{key}' AND {target.condition()})
            FROM stored.members JOIN stored.samples USING (key) GROUP BY index_id
        """).fetchall()
    )
    indexes = [i for i in load_indexes(db).values() if i.scope.population == target.population]
    if not indexes:
        raise InputError("the archive has no sample to compare it with")
    ranked = []
    for index in indexes:
        shared, size = _shared(markers, index.scope), sizes[index.scope.id]
        same = len(shared) == len(markers) == len(index.scope.markers)
        if (same or set(shared) - set(SCATTER)) and transform in (None, index.scope.transform):
            ranked.append(((size > 0, same, len(shared), size), index))
    if not ranked:
        theirs = dict.fromkeys(m for i in indexes for m in i.scope.markers if m not in SCATTER)
        raise InputError(
            f"it has no marker in common with the archive: it has {listed(markers, 12) or 'none'}, "
            f"and the archive has {listed(theirs, 12)}"
        )
    return [index for _, index in sorted(ranked, key=lambda pair: pair[0], reverse=True)]


def _usual(db: Db, scope: Scope) -> tuple[Recipe, float | None]:
    """How most of an index's samples were treated, and their commonest range."""
    members = f"(SELECT key FROM stored.members WHERE index_id = {literal(scope.id)})"
    counts: Counter[str] = Counter()
    query = (
        f"SELECT recipe, count(*) FROM stored.derived WHERE key IN {members} GROUP BY 1 ORDER BY 1"
    )
    for text, n in db.execute(query).fetchall():
        counts[
            replace(Recipe.from_json(text), transform="auto", role=None, markers={}).to_json()
        ] += n
    tops = f"""SELECT top FROM stored.channels WHERE key IN {members} AND compared_as IS NOT NULL
        AND kind <> 'scatter' GROUP BY top ORDER BY count(*) DESC, top LIMIT 1"""
    return Recipe.from_json(counts.most_common(1)[0][0]), next(iter(column(db, tops)), None)


def _treated(
    survey: Survey,
    recipe: Recipe,
    rules: dict[str, str],
    scope: Scope,
    top: float | None,
    archived: bool,
) -> Tube:
    if archived:
        return treat(survey, recipe, rules)
    if scope.transform == "none":
        return treat(survey, replace(recipe, transform="none"), rules)
    # Without the range, `auto` notices values that have been transformed already.
    plain = treat(survey, Recipe(spillover="none"), rules)
    if plain.transform == "none":
        return plain
    if survey.data_set.version is None:  # a table states no range
        recipe = replace(recipe, range=recipe.range or top)
    wanted: Any = "logicle" if scope.transform == "logicle" else "arcsinh"
    return treat(survey, replace(recipe, transform=wanted), rules)


def _shared(markers: list[str], scope: Scope) -> list[str]:
    own = {marker.lower() for marker in markers}
    return [marker for marker in scope.markers if marker.lower() in own]


def _probe(key: str, scope: Scope, markers: list[str], sketch: Sketch, notes: list[str]) -> Probe:
    shared, position = _shared(markers, scope), {m.lower(): i for i, m in enumerate(markers)}
    if not len(shared) == len(markers) == len(scope.markers):
        notes = [*notes, f"no other sample has its panel; it is compared on {', '.join(shared)}"]
    return Probe(key, scope, shared, sketch.marginal([position[m.lower()] for m in shared]), notes)


def _misfit(tube: Tube, probe: Probe, index: Index) -> str | None:
    """Why the values cannot be compared with the index's, if so."""
    if tube.transform != index.scope.transform:
        kinds = {"none": "transformed already", "mass": "raw ion counts"}
        ours, theirs = (kinds.get(t, f"raw ({t})") for t in (tube.transform, index.scope.transform))
        return f"its values are {ours}, but those of the samples with its markers are {theirs}"
    if tube.transform != "none":
        return None
    at = [index.scope.markers.index(marker) for marker in probe.markers]
    events = probe.sketch.centres
    size = np.median(events.magnitude() / np.abs(index.codebook[:, at]).mean(axis=0).clip(1e-12))
    spread = np.median(np.sqrt(events.variance() + probe.sketch.residual) / index.space.unit[at])
    if min(size, spread) > RESCALED or max(size, spread) < 1 / RESCALED or spread > SPREAD_OUT:
        return (
            f"its values are about {size:.2g} times those of the samples with its markers, which "
            "were added on their final scale; transform it as they were"
        )
    return None
