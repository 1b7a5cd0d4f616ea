"""Derive samples again from their originals: after a correction, or to mend and refit."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from cytoarchive.cytometry.channels import Channel
from cytoarchive.cytometry.detectors import fold
from cytoarchive.cytometry.markers import RESERVED, Rules, canonical, rule_keys
from cytoarchive.errors import InputError, StoreError, reading, unknown
from cytoarchive.fine.density import Bandwidth
from cytoarchive.formats.sources import open_samples
from cytoarchive.progress import Progress, tracked
from cytoarchive.results import Outcome, Report, grouped
from cytoarchive.store.change import Change
from cytoarchive.store.indexes import parse_bandwidth
from cytoarchive.store.sql import Db, among, insert, records
from cytoarchive.store.store import Store, marker_rules
from cytoarchive.threads import serial_blas
from cytoarchive.workflows.derive import (
    Derived,
    delete_derived,
    derive,
    derived_files,
    save_derived,
)
from cytoarchive.workflows.index import archive_bandwidth, plan_updates
from cytoarchive.workflows.recipe import Recipe
from cytoarchive.workflows.selection import Selection
from cytoarchive.workflows.survey import survey

BANDWIDTHS = 0.05, 10


def correct(store: Store, which: Selection, choices: dict[str, Any], progress: Progress) -> Report:
    if not choices:
        raise InputError("say what to correct: the transform, spillover, range or role")
    if which.everything:
        raise InputError("say which samples to correct; the condition `true` selects them all")
    with store.changing() as change:
        return rebuild(change, which.keys(store), progress, lambda old: replace(old, **choices))


def set_markers(
    store: Store, names: Mapping[str, str], which: Selection, progress: Progress
) -> Report:
    """With no selection the rules hold for later files too. An empty marker drops its rule."""
    wanted = {fold(spelling): canonical(marker) for spelling, marker in names.items()}
    if clash := [marker for marker in wanted.values() if marker.lower() in RESERVED]:
        raise InputError(f"`events` has its own column '{clash[0].lower()}'; choose another name")

    def with_rules(old: Rules) -> dict[str, str]:
        return {spelling: marker for spelling, marker in {**old, **wanted}.items() if marker}

    def save_rules(db: Db) -> None:
        db.execute("DELETE FROM stored.marker_rules")
        insert(db, "stored.marker_rules", [{"spelling": s, "marker": m} for s, m in rules.items()])
        for spelling, marker in wanted.items():
            change.log("marker rule", field=spelling, old=before.get(spelling), new=marker or None)

    with store.changing() as change:
        keys = _having(store, which.keys(store), list(names))
        if not which.everything:
            return rebuild(
                change, keys, progress, lambda r: replace(r, markers=with_rules(r.markers))
            )
        with store.reading() as db:
            rules = with_rules(before := marker_rules(db))
        return rebuild(change, keys, progress, rules=rules, also=save_rules)


def reindex(store: Store, bandwidth: float | str | None, progress: Progress) -> Report:
    def save_bandwidth(db: Db) -> None:
        db.execute("DELETE FROM stored.settings WHERE name = 'bandwidth'")
        insert(db, "stored.settings", [{"name": "bandwidth", "value": str(chosen)}])
        change.log("reindex", field="bandwidth", old=before, new=chosen)

    with store.changing() as change:
        with store.reading() as db:
            before = archive_bandwidth(db)
        chosen = before if bandwidth is None else _checked(bandwidth)
        keys = Selection().keys(store)
        return rebuild(change, keys, progress, refit_with=chosen, also=save_bandwidth)


def rebuild(
    change: Change,
    keys: list[str],
    progress: Progress,
    revise: Callable[[Recipe], Recipe] = lambda recipe: recipe,
    rules: Rules | None = None,
    refit_with: Bandwidth | None = None,
    also: Callable[[Db], None] = lambda db: None,
) -> Report:
    """All of the samples or none, in one transaction with whatever `also` writes."""
    with change.catalog.opened() as db:
        in_force = marker_rules(db) if rules is None else rules
        change.release(derived_files(db, set(keys)))
        samples = records(
            db,
            f"""SELECT key, sample_id, original, position, recipe
            FROM stored.samples JOIN stored.derived USING (key) JOIN stored.sources USING (key)
            WHERE is_first AND key IN {among(keys)} ORDER BY sample_id""",
        )

    def again(sample: dict[str, Any]) -> Derived:
        original = change.folder / sample["original"]
        with reading(f"sample {sample['sample_id']}"):
            seen = survey(open_samples(original)[sample["position"]])
            if seen.key != sample["key"]:
                raise StoreError(f"{original}: it has been altered; restore it from a backup")
            return derive(change, seen, revise(Recipe.from_json(sample["recipe"])), in_force)

    with serial_blas():
        derived = tracked("Rebuilding samples", again, samples, progress)
        for sample in derived:
            sample.stage(change)
        arrivals = [arrival for sample in derived for arrival in sample.arrivals]
        updates = plan_updates(change, arrivals, set(keys), progress, refit_with)
    with change.commit() as db:
        delete_derived(db, set(keys))
        save_derived(db, derived)
        for update in updates:
            update.save(db)
        for old, new in zip(samples, derived, strict=True):
            if (recipe := new.rows["derived"][0]["recipe"]) != old["recipe"]:
                change.log("correct", key=new.key, field="recipe", old=old["recipe"], new=recipe)
        change.log("rebuild", field="samples", new=len(samples))
        also(db)
    ids = [sample["sample_id"] for sample in samples]
    notes = {id: sample.notes for id, sample in zip(ids, derived, strict=True)}
    return Report([Outcome(id, "rebuilt", id) for id in ids], grouped(notes))


def _having(store: Store, keys: list[str], spellings: list[str]) -> list[str]:
    """The samples with a channel that one of the spellings means. Each must mean some."""
    with store.reading() as db:
        channels = db.execute(f"""
            SELECT detector, coalesce(label, ''), list(key) FROM stored.channels
            WHERE key IN {among(keys)} GROUP BY ALL ORDER BY 1, 2
        """).fetchall()
    found: set[str] = set()
    for spelling in spellings:
        meant = [
            own
            for name, label, own in channels
            if fold(spelling) in rule_keys(Channel(name, label))
        ]
        if not meant:
            raise unknown(
                "label or detector", spelling, (t for row in channels for t in row[:2] if t)
            )
        found.update(*meant)
    return sorted(found)


def _checked(bandwidth: float | str) -> Bandwidth:
    try:
        chosen = parse_bandwidth(str(bandwidth))
    except ValueError:
        chosen = math.nan
    if chosen != "maximal" and not BANDWIDTHS[0] <= chosen <= BANDWIDTHS[1]:
        raise InputError(
            f"the bandwidth is `maximal`, or from {BANDWIDTHS[0]} to {BANDWIDTHS[1]} SDs"
        )
    return chosen
