"""Find the samples whose scale is not the one that `choose_scales` gives for their panel."""

from dataclasses import replace

from cytoarchive.errors import listed
from cytoarchive.methods.cytometry.transforms import describe_scale
from cytoarchive.preprocess.options import SampleOptions
from cytoarchive.preprocess.panel_scale import ChosenScale, choose_scales
from cytoarchive.store.derived import load_states
from cytoarchive.store.edit import Edit
from cytoarchive.store.scales import (
    PanelFacts,
    ScaleFacts,
    load_scale_facts,
    samples_by_scale_facts,
    scales_of_mixed_panels,
)
from cytoarchive.store.sql import Db


def rescaling_edit(db: Db) -> Edit | None:
    """Return the edit that moves samples to their panel's scale, or None if no sample moves."""
    wanted = {panel_id: _scale_changes(panel) for panel_id, panel in load_scale_facts(db).items()}
    if not any(wanted.values()):
        return None
    moved: dict[str, ChosenScale] = {}
    for panel_id, groups in samples_by_scale_facts(db).items():
        for group in groups:
            if chosen := wanted[panel_id].get((group.scale_facts, group.top)):
                moved |= dict.fromkeys(group.keys, chosen)
    options, ids_by_result = {}, dict[ChosenScale, list[str]]()
    for key, state in load_states(db, moved).items():
        old, chosen = SampleOptions.from_json(state.options), moved[key]
        options[key] = replace(old, form=chosen.form, assumed_top=chosen.top).to_json()
        ids_by_result.setdefault(chosen, []).append(state.sample_id)
    warnings = [_note(ids, chosen) for chosen, ids in ids_by_result.items() if chosen.top]
    return Edit(options=options, rebuilt=set(options), warnings=warnings)


def mixed_panel_warnings(db: Db, keys: list[str]) -> list[str]:
    """Warn if the panels of these samples have specimens on different scales."""
    return [
        f"panel {panel_id} has samples on different scales, which are never compared: "
        + "; ".join(f"{n:,} {describe_scale(scale)}" for scale, n in counts.items())
        for panel_id, counts in scales_of_mixed_panels(db, keys).items()
    ]


def _scale_changes(panel: PanelFacts) -> dict[tuple[ScaleFacts, float | None], ChosenScale]:
    """Return the new scale of each group of a panel's samples whose scale must change.

    A group is known by its scale facts and its present top (the upper end of its scale).
    """
    chosen = choose_scales(panel.samples)
    has_measured_transformed = any(one.shape and one.form == "transformed" for one in panel.samples)
    return {
        (one, top): chosen[one]
        for one, top in panel.tops
        if chosen[one] != ChosenScale(one.form, top)
        # An older release measured no shape. Its transformed samples get a top once the panel has
        # a transformed sample that was measured.
        or (has_measured_transformed and one.shape is None and one.form == "transformed")
    }


def _note(sample_ids: list[str], chosen: ChosenScale) -> str:
    if chosen.form == "raw":
        result = f"the range is now taken to be {chosen.top:,.0f}"
    else:
        result = f"the values are now taken to be transformed, up to {chosen.top:,.10g}"
    return f"{listed(sample_ids)}: {result}, as in the other samples of the panel"
