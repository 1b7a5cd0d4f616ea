"""Find the samples whose scale is not the one that their panel's samples settle together."""

from dataclasses import replace

from cytoarchive.errors import listed
from cytoarchive.methods.cytometry.transforms import describe_scale
from cytoarchive.preprocess.options import SampleOptions
from cytoarchive.preprocess.settle import Settled, settle
from cytoarchive.store.derived import load_states
from cytoarchive.store.edit import Edit
from cytoarchive.store.scales import (
    PanelEvidence,
    ScaleEvidence,
    load_evidence,
    samples_by_evidence,
    scales_of_mixed_panels,
)
from cytoarchive.store.sql import Db


def settling_edit(db: Db) -> Edit | None:
    """Return the edit that puts those samples on the settled scale, or None if there are none."""
    wanted = {panel_id: _unsettled(panel) for panel_id, panel in load_evidence(db).items()}
    if not any(wanted.values()):
        return None
    moved: dict[str, Settled] = {}
    for panel_id, groups in samples_by_evidence(db).items():
        for group in groups:
            if settled := wanted[panel_id].get((group.evidence, group.top)):
                moved |= dict.fromkeys(group.keys, settled)
    options, ids_by_result = {}, dict[Settled, list[str]]()
    for key, state in load_states(db, moved).items():
        old, settled = SampleOptions.from_json(state.options), moved[key]
        options[key] = replace(old, form=settled.form, assumed_top=settled.top).to_json()
        ids_by_result.setdefault(settled, []).append(state.sample_id)
    warnings = [_note(ids, settled) for settled, ids in ids_by_result.items() if settled.top]
    return Edit(options=options, rebuilt=set(options), warnings=warnings)


def mixed_panel_warnings(db: Db, keys: list[str]) -> list[str]:
    """Warn if the panels of these samples have specimens on different scales."""
    return [
        f"panel {panel_id} has samples on different scales, which are never compared: "
        + "; ".join(f"{n:,} {describe_scale(scale)}" for scale, n in counts.items())
        for panel_id, counts in scales_of_mixed_panels(db, keys).items()
    ]


def _unsettled(panel: PanelEvidence) -> dict[tuple[ScaleEvidence, float | None], Settled]:
    """Return what each evidence and top should become, where that differs."""
    settled = settle(panel.samples)
    has_judged = any(one.shape and one.form == "transformed" for one in panel.samples)
    return {
        (one, top): settled[one]
        for one, top in panel.tops
        if settled[one] != Settled(one.form, top)
        # Transformed samples of an earlier format get a scale once their panel has one.
        or (has_judged and one.shape is None and one.form == "transformed")
    }


def _note(sample_ids: list[str], settled: Settled) -> str:
    if settled.form == "raw":
        result = f"the range is now taken to be {settled.top:,.0f}"
    else:
        result = f"the values are now taken to be transformed, up to {settled.top:,.10g}"
    return f"{listed(sample_ids)}: {result}, as in the other samples of the panel"
