"""Turn what is searched with, a file or an archived sample, into a sketch for one index."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from cytoarchive.cytometry.markers import SCATTER, Rules, name_channels
from cytoarchive.errors import InputError, listed
from cytoarchive.fine.sketch import MIN_EVENTS, Sketch
from cytoarchive.store.indexes import Index, Scope, load_indexes, load_sketch
from cytoarchive.store.setup import load_setup
from cytoarchive.store.sql import Db, among, column, literal
from cytoarchive.store.store import Store
from cytoarchive.workflows.preview import gated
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
    populations: list[dict[str, Any]] = field(default_factory=list)
    tube: Tube | None = None  # if it is a file

    def features(self) -> dict[str, float]:
        counted = [row for row in self.populations if row["percent"] is not None]
        own = self.tube.features() if self.tube else {}
        return own | {f"{row['population']}_pct": row["percent"] for row in counted}


@dataclass(frozen=True)
class Among:
    """What may be found."""

    population: str
    sample_ids: Collection[str] | None  # None: all

    def condition(self) -> str:
        return "true" if self.sample_ids is None else f"sample_id IN {among(set(self.sample_ids))}"


@dataclass(frozen=True)
class Handling:
    """What the user says about a file that is looked up."""

    choices: dict[str, Any]  # fields of a Recipe
    gate_file: Path | None


def probe_file(store: Store, survey: Survey, handling: Handling, target: Among) -> Probe:
    """Treat a file as the matching samples were, unless its values do not fit theirs."""
    with store.reading() as db:
        setup = load_setup(db)
        same = f"key = '{survey.key}' OR fingerprint = '{survey.fingerprint}'"
        own = db.execute(f"SELECT key, recipe FROM stored.derived WHERE {same}").fetchone()
        key, notes = own[0] if own else survey.key, list[str]()
        recipe = Recipe.from_json(own[1]) if own else _customary(db, survey, handling, notes)
        recipe = replace(recipe, **handling.choices)
        markers = list(name_channels(survey.channels, setup.rules, recipe.markers).compared)
        indexes = _candidates(db, markers, key, target)
        tops = [_usual_range(db, index.scope) for index in indexes]
    faults = []
    for index, top in zip(indexes, tops, strict=True):
        tube = _treated(survey, recipe, setup.rules, index.scope, top, archived=bool(own))
        if fault := _other_transform(tube, index):
            faults.append(fault)
            continue
        linear, results = gated(store, tube, setup, target.population, handling.gate_file)
        if not (sketch := tube.sketch(linear)):
            raise InputError(f"it has under {MIN_EVENTS} usable events in {target.population}")
        notes += [note for note in tube.notes if note != FINAL]
        notes += [f"{row['gate']}: {row['warning']}" for row in results if row["warning"]]
        probe = _probe(key, index.scope, tube.markers, sketch, list(dict.fromkeys(notes)))
        if not (fault := _other_scale(probe, index)):
            return replace(probe, populations=results, tube=tube)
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


def _customary(db: Db, survey: Survey, handling: Handling, notes: list[str]) -> Recipe:
    """What was chosen for most archived files of the same protocol and instrument."""
    query = f"""SELECT recipe FROM stored.derived WHERE setup = '{survey.setup}'
        AND tube_role = 'specimen' GROUP BY 1 ORDER BY count(*) DESC, 1"""
    recipes = [Recipe.from_json(text) for text in column(db, query)] or [Recipe()]
    # Files without marker names look alike whatever their stains.
    markers = recipes[0].markers if all(r.markers == recipes[0].markers for r in recipes) else {}
    recipe = Recipe("auto", recipes[0].spillover, recipes[0].range, None, markers)
    taken = [n for n, value in vars(Recipe()).items() if getattr(recipe, n) != value]
    if taken := [name for name in taken if name not in handling.choices]:
        notes.append(f"it is given the {' and '.join(taken)} set for archived files like it")
    return recipe


def _usual_range(db: Db, scope: Scope) -> float | None:
    query = f"""SELECT top FROM stored.channels JOIN stored.members USING (key)
        WHERE index_id = {literal(scope.id)} AND landmark AND compared_as IS NOT NULL
        AND kind <> 'scatter' GROUP BY top ORDER BY count(*) DESC, top LIMIT 1"""
    return next(iter(column(db, query)), None)


def _treated(
    survey: Survey,
    recipe: Recipe,
    rules: Rules,
    scope: Scope,
    top: float | None,
    archived: bool,
) -> Tube:
    if archived:
        return treat(survey, recipe, rules)
    if scope.transform == "none":
        return treat(survey, replace(recipe, transform="none"), rules)
    plain = treat(survey, replace(recipe, spillover="none"), rules)
    if plain.transform == "none":
        return plain
    if "$P1R" not in survey.data_set.keywords:  # a table states no range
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


def _other_transform(tube: Tube, index: Index) -> str | None:
    if tube.transform != index.scope.transform:
        kinds = {"none": "transformed already", "mass": "raw ion counts"}
        ours, theirs = (kinds.get(t, f"raw ({t})") for t in (tube.transform, index.scope.transform))
        return f"its values are {ours}, but those of the samples with its markers are {theirs}"
    return None


def _other_scale(probe: Probe, index: Index) -> str | None:
    if index.scope.transform != "none":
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
