"""Define a population by a SQL condition on the events, or by a drawn polygon."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cytoarchive.errors import InputError, listed, spelled
from cytoarchive.methods.cytometry.transforms import events_scale, holds_on
from cytoarchive.methods.gates.dimensions import Dimension
from cytoarchive.methods.gates.model import Polygon, ShapeGate
from cytoarchive.methods.gates.scales import CommonScale
from cytoarchive.populations.condition_syntax import numbers_in
from cytoarchive.populations.dependencies import applicable_gates, check_others_still_apply
from cytoarchive.populations.scales import withheld_gates
from cytoarchive.preprocess.numbers import Numbers, scale_of_numbers
from cytoarchive.store.change import Change
from cytoarchive.store.definitions import (
    BySample,
    Condition,
    Definitions,
    GateKind,
    StoredShape,
    load_definitions,
)
from cytoarchive.store.derived import SampleLayout, SampleState, load_states
from cytoarchive.store.edit import Edit
from cytoarchive.store.indexes import ALL, load_indexes
from cytoarchive.store.masking import without_comments
from cytoarchive.store.namespace import check_populations
from cytoarchive.store.populations import existing_population, total_count
from cytoarchive.store.query import table
from cytoarchive.store.selection import Selection
from cytoarchive.store.sql import Db, quoted
from cytoarchive.store.store import Store

MAX_CORNERS = 200
MAX_COORDINATE = 1e12


@dataclass(frozen=True)
class NewGate:
    """With no selection, a gate holds for every sample with its columns, now and later.

    It holds on one scale only: that of the sample `scale_of`, or else one that its numbers suit.
    """

    name: str
    parent: str | None
    which: Selection
    scale_of: str | None
    may_replace: bool


def define(store: Store, change: Change, request: NewGate, text: str, scaled: bool) -> Edit:
    text = checked_condition(store, text)
    name, parent = _names(store, request, GateKind("condition", None))
    scale = _scale(store, request, numbers_in(text), scaled=scaled)
    return _store(store, change, request, Condition(name, text, scaled, parent, None, scale), text)


def draw(
    store: Store,
    change: Change,
    request: NewGate,
    channels: tuple[str, str],
    corners: Sequence[tuple[float, float]],
) -> Edit:
    vertices = tuple((float(x), float(y)) for x, y in corners)
    if not 3 <= len(vertices) <= MAX_CORNERS:
        raise InputError(f"a polygon needs 3 to {MAX_CORNERS} corners")
    if not (np.abs(vertices) < MAX_COORDINATE).all():
        raise InputError("a polygon's corners must be finite numbers")
    if not np.ptp(vertices, axis=0).all():
        raise InputError("the polygon has no area")
    columns = table(store, f"SELECT {', '.join(map(quoted, channels))} FROM events LIMIT 0")
    name, parent = _names(store, request, GateKind("shape", None))
    numbers = {name.lower(): [v[i] for v in vertices] for i, name in enumerate(channels)}
    scale = _scale(store, request, numbers, scaled=True)
    axes = tuple(Dimension(spelled(c, columns.column_names), CommonScale()) for c in channels)
    gate = ShapeGate(id=name, name=name, shape=Polygon(axes, vertices), parent=parent)
    shape = StoredShape(gate, key=None, scale=scale, source="drawn")
    return _store(store, change, request, shape, f"polygon on {listed(channels)}")


def checked_condition(store: Store, text: str) -> str:
    """Try the condition on no events at all, but with every column that some sample has.

    Returns it without comments.
    """
    columns = "SELECT * EXCLUDE (sample_id) FROM events LIMIT 0"
    if table(store, f"SELECT (\n{text}\n) FROM ({columns})").schema.types[0] != "bool":
        raise InputError("the condition has to be true or false, as `CD19 > 2000` is")
    if re.search(r"\(\s*(select|from)\b", text := without_comments(text), re.IGNORECASE):
        raise InputError("a condition is on one event at a time, and cannot hold a subquery")
    return text


def check_name_is_free(name: str, old: BySample, new: BySample) -> None:
    if changes_meaning(old, new):
        raise name_taken(name)


def changes_meaning(old: BySample, new: BySample) -> bool:
    """Tell whether new definitions would select other events in a sample that has the gate."""
    for key in {**old, **new}:
        before, after = (gates.get(key, gates.get(None)) for gates in (old, new))
        if before and after and not select_the_same(before, after):
            return True
    return False


def name_taken(name: str) -> InputError:
    return InputError(
        f"there is a gate '{name}' already; choose another name, or replace it (--replace)"
    )


def check_applies(
    definitions: Definitions,
    name: str,
    states: Mapping[str, SampleState],
    keys: Sequence[str | None],
) -> None:
    """Refuse a gate that a sample of `keys` lacks the columns for or, with None, every sample."""

    def has_columns(key: str) -> bool:
        return _has_columns_for(name, definitions, key, states[key].layout)

    lacking = [states[key].sample_id for key in keys if key and not has_columns(key)]
    if None in keys and not any(map(has_columns, states)):
        lacking = ["any sample"]
    if lacking or not keys:
        places = listed(lacking) or "any selected sample"
        raise InputError(f"{name} needs itself, or columns that are not in {places}")


def select_the_same(old: object, new: object) -> bool:
    """Tell whether two definitions select the same events, whichever samples they are for."""
    if isinstance(old, StoredShape) and isinstance(new, StoredShape):
        markers = {channel.detector: channel.column for channel in old.channels}
        agree = all(markers.get(c.detector, c.column) == c.column for c in new.channels)
        return old.gate == new.gate and old.scale == new.scale and agree
    if isinstance(old, Condition) and isinstance(new, Condition):
        return replace(old, key=new.key) == new
    return False


def _names(store: Store, request: NewGate, kind: GateKind) -> tuple[str, str | None]:
    """Return the gate's name and its parent's, as the archive spells them."""
    with store.reading() as db:
        kinds = load_definitions(db).kinds
        check_populations(db, kinds, request.name, kind)
        parent = existing_population(db, request.parent) if request.parent else None
    return spelled(request.name, kinds), parent


def _scale(store: Store, request: NewGate, numbers: Numbers, *, scaled: bool) -> str:
    which = request.which if request.scale_of is None else Selection([request.scale_of])
    keys = None if which.everything else which.keys(store)
    with store.reading() as db:
        scales = {state.layout.scale for state in load_states(db, keys).values()}
        indexes = [index for scope, index in load_indexes(db).items() if scope.population == ALL]
    if request.scale_of is not None:
        [scale] = scales
        return scale if scaled else events_scale(scale)
    used = [index for index in indexes if any(holds_on(scale, index.scale) for scale in scales)]
    return scale_of_numbers(numbers, used, scaled=scaled)


def _store(
    store: Store, change: Change, request: NewGate, gate: Condition | StoredShape, logged: str
) -> Edit:
    name, for_panel = gate.name, request.which.everything
    keys: Sequence[str | None] = [None] if for_panel else sorted(request.which.keys(store))
    with store.reading() as db:
        before, states = load_definitions(db), load_states(db)
    old, new = before.by_name.get(name, {}), {key: replace(gate, key=key) for key in keys}
    after = before.with_definitions({name: new if for_panel else {**old, **new}})
    check_others_still_apply(before, after, states, name)
    check_applies(after, name, states, keys)
    if not request.may_replace:
        check_name_is_free(name, old, new)

    for key in keys:
        change.log("define", key=key, field=name, new=logged)
    warnings = []
    if for_panel and (n_single := len(old.keys() - {None})):
        warnings.append(f"{n_single:,} samples had their own {name}, which this replaces")

    def warn_if_empty(db: Db) -> list[str]:
        if total_count(db, name) != 0:
            return []
        return [f"no event of any sample is in {name}; check its numbers on a plot"]

    return Edit(definitions=after, write=warn_if_empty, warnings=warnings)


def _has_columns_for(name: str, definitions: Definitions, key: str, layout: SampleLayout) -> bool:
    applied = applicable_gates(definitions, key, layout)
    withheld = withheld_gates(definitions, key, layout, applied)
    return name in applied or any(gate.name == name for gate, _ in withheld)
