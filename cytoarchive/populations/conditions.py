"""Define a population by a SQL condition on the events."""

import re
from collections.abc import Iterable
from dataclasses import replace

from cytoarchive.errors import InputError, listed, spelled
from cytoarchive.methods.cytometry.transforms import events_scale, holds_on
from cytoarchive.populations.condition_syntax import numbers_in
from cytoarchive.populations.dependencies import applicable_gates, check_others_still_apply
from cytoarchive.populations.scales import withheld_gates
from cytoarchive.preprocess.numbers import scale_of_numbers
from cytoarchive.store.change import Change
from cytoarchive.store.definitions import Condition, Definitions, GateKind, load_definitions
from cytoarchive.store.derived import SampleLayout, SampleState, load_states
from cytoarchive.store.edit import Edit
from cytoarchive.store.indexes import ALL, Index, load_indexes
from cytoarchive.store.masking import without_comments
from cytoarchive.store.namespace import check_populations
from cytoarchive.store.populations import existing_population, total_count
from cytoarchive.store.query import table
from cytoarchive.store.selection import Selection
from cytoarchive.store.sql import Db
from cytoarchive.store.store import Store


def define(
    store: Store, change: Change, condition: Condition, which: Selection, scale_of: str | None
) -> Edit:
    """With no selection, the condition holds for every sample with its columns, now and later.

    It holds on one scale only: that of the sample `scale_of`, or else one that its numbers suit.
    """
    _check_condition(store, condition.text)
    keys = [None] if which.everything else sorted(which.keys(store))
    with store.reading() as db:
        before, states = load_definitions(db), load_states(db)
        check_populations(db, before.kinds, condition.name, GateKind("condition", None))
        parent = condition.parent and existing_population(db, condition.parent)
        indexes = [index for scope, index in load_indexes(db).items() if scope.population == ALL]
    name, text = spelled(condition.name, before.kinds), without_comments(condition.text)
    chosen = set(keys)
    candidates = states if which.everything else {key: states[key] for key in keys if key}
    if scale_of is None:
        scale = _likely_scale(text, condition.scaled, candidates.values(), indexes)
    else:
        [example] = Selection([scale_of]).keys(store)
        scale = states[example].layout.scale
        scale = scale if condition.scaled else events_scale(scale)
    replaced = {
        old
        for old in before.conditions
        if old.name == name and (which.everything or old.key in chosen)
    }
    new = [Condition(name, text, condition.scaled, parent, key, scale) for key in keys]
    kept = [old for old in before.conditions if old not in replaced]
    after = replace(before, conditions=(*kept, *new))

    check_others_still_apply(before, after, states, name)
    has_it = (_has_columns_for(name, after, key, s.layout) for key, s in candidates.items())
    if which.everything:
        lacking = [] if any(has_it) else ["any sample"]
    else:
        lacking = [
            s.sample_id for s, has in zip(candidates.values(), has_it, strict=True) if not has
        ]
    if lacking or not keys:
        places = listed(lacking) or "any selected sample"
        raise InputError(f"{name} needs itself, or columns that are not in {places}")

    for key in keys:
        change.log("define", key=key, field=name, new=text)
    warnings = []
    if which.everything and (n_single := sum(old.key is not None for old in replaced)):
        warnings.append(f"{n_single:,} samples had their own {name}, which this replaces")

    def warn_if_empty(db: Db) -> list[str]:
        if total_count(db, name) != 0:
            return []
        return [f"no event of any sample is in {name}; check its numbers on a plot"]

    return Edit(definitions=after, write=warn_if_empty, warnings=warnings)


def _likely_scale(
    text: str, scaled: bool, samples: Iterable[SampleState], indexes: list[Index]
) -> str:
    scales = {sample.layout.scale for sample in samples}
    used = [index for index in indexes if any(holds_on(scale, index.scale) for scale in scales)]
    return scale_of_numbers(numbers_in(text), used, scaled=scaled)


def _has_columns_for(name: str, definitions: Definitions, key: str, layout: SampleLayout) -> bool:
    applied = applicable_gates(definitions, key, layout)
    withheld = withheld_gates(definitions, key, layout, applied)
    return name in applied or any(gate.name == name for gate, _ in withheld)


def _check_condition(store: Store, text: str) -> None:
    """Try the condition on no events at all, but with every column that some sample has."""
    columns = "SELECT * EXCLUDE (sample_id) FROM events LIMIT 0"
    if table(store, f"SELECT (\n{text}\n) FROM ({columns})").schema.types[0] != "bool":
        raise InputError("the condition has to be true or false, as `CD19 > 2000` is")
    if re.search(r"\(\s*(select|from)\b", without_comments(text), re.IGNORECASE):
        raise InputError("a condition is on one event at a time, and cannot hold a subquery")
