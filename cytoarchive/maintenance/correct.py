"""Corrections: to samples' treatment, to markers' names and to the bandwidth."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cytoarchive.derived.rebuild import rebuilding
from cytoarchive.errors import InputError, listed, one_of, unknown
from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.methods.cytometry.detectors import fold
from cytoarchive.methods.cytometry.markers import Rules, rule_keys
from cytoarchive.preprocess.options import marker_rules
from cytoarchive.progress import Progress
from cytoarchive.results import Outcome, Report
from cytoarchive.store.indexes import AUTO, WEIGHTINGS, Method
from cytoarchive.store.selection import Selection
from cytoarchive.store.sql import Db, sql_list
from cytoarchive.store.store import Store
from cytoarchive.store.views import write_no_events

AT_A_TIME = 5_000  # samples that `reindex` holds in memory
BANDWIDTHS = 0.05, 10


def correct(store: Store, which: Selection, choices: dict[str, Any], progress: Progress) -> Report:
    if not choices:
        raise InputError("say what to correct: the transform, spillover, range or role")
    if which.everything:
        raise InputError("say which samples to correct; the condition `true` selects them all")
    with rebuilding(store, progress) as rebuild:
        rebuild.keys, rebuild.revise = set(which.keys(store)), lambda old: replace(old, **choices)
        own = (labels for key in rebuild.keys for labels in rebuild.definitions.labels.get(key, ()))
        drawn = sorted({labels.name for labels in own if labels.source == "Gating-ML"})
        if drawn and "spillover" in choices:
            rebuild.warnings.append(
                f"{listed(drawn)}: gated with the old matrix; import that again"
            )
        return rebuild.commit()


def set_markers(
    store: Store, names: Mapping[str, str], which: Selection, progress: Progress
) -> Report:
    """With no selection the rules hold for later files too. An empty marker drops its rule."""
    wanted = marker_rules(names)

    def with_rules(old: Rules) -> dict[str, str]:
        return {spelling: marker for spelling, marker in {**old, **wanted}.items() if marker}

    with rebuilding(store, progress) as rebuild:
        rebuild.keys = _having(store, which.keys(store), list(names), which.everything)
        if which.everything:
            rebuild.definitions = replace(
                rebuild.definitions, rules=with_rules(rebuild.definitions.rules)
            )
            for spelling, marker in wanted.items():
                old = rebuild.before.rules.get(spelling)
                rebuild.change.log("marker rule", field=spelling, old=old, new=marker or None)
        else:
            rebuild.revise = lambda options: replace(options, markers=with_rules(options.markers))
        return rebuild.commit()


def reindex(
    store: Store, bandwidth: float | str | None, weighting: str | None, progress: Progress
) -> Report:
    with rebuilding(store, progress) as rebuild:
        with store.reading() as db:
            before = Method.load(db)
        method = Method(
            before.bandwidth if bandwidth is None else _checked(bandwidth),
            one_of("weighting", weighting or before.weighting, WEIGHTINGS),
        )

        def keep(db: Db) -> None:
            for name, value in vars(method).items():
                rebuild.change.set(db, name, value)

        write_no_events(rebuild.change.scratch(), store.folder)
        keys, outcomes, warnings = Selection().keys(store), list[Outcome](), list[str]()
        for start in range(0, max(len(keys), 1), AT_A_TIME):
            part = replace(rebuild, keys=set(keys[start : start + AT_A_TIME]), mending=True)
            part.refit_with = method if start + AT_A_TIME >= len(keys) else None
            report = part.commit(keep) if part.refit_with else part.commit()
            outcomes, warnings = outcomes + report.outcomes, warnings + report.warnings
    return Report(outcomes, list(dict.fromkeys(warnings)))


def _having(store: Store, keys: list[str], spellings: list[str], shared: bool) -> set[str]:
    """The samples with a channel that one of the spellings means. Each must mean some."""
    with store.reading() as db:
        channels = db.execute(f"""
            SELECT detector, coalesce(label, ''), list(key) FROM stored.channels
            WHERE key IN {sql_list(keys)} GROUP BY ALL ORDER BY 1, 2
        """).fetchall()
    found: set[str] = set()
    for spelling in spellings:
        meant = [
            own
            for name, label, own in channels
            if fold(spelling) in rule_keys(Channel(name, label), shared)
        ]
        if not meant and any(fold(spelling) == fold(name) for name, _, _ in channels):
            raise InputError(f"{spelling} is labelled; name its label, or select the samples")
        if not meant:
            raise unknown(
                "label or detector", spelling, (t for row in channels for t in row[:2] if t)
            )
        found.update(*meant)
    return found


def _checked(bandwidth: float | str) -> str:
    with suppress(ValueError):
        if bandwidth in (AUTO, "maximal") or BANDWIDTHS[0] <= float(bandwidth) <= BANDWIDTHS[1]:
            return str(bandwidth)
    raise InputError(
        f"the bandwidth is auto, maximal, or from {BANDWIDTHS[0]} to {BANDWIDTHS[1]} SDs"
    )
