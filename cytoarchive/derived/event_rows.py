"""The catalog's rows that describe one sample's events: its channels, features and quality."""

import numpy as np

from cytoarchive.formats.keywords import acquisition
from cytoarchive.methods.cytometry import quality
from cytoarchive.preprocess.raw import fingerprint
from cytoarchive.preprocess.sample import PreprocessedSample, panel_id
from cytoarchive.store.derived import Row


def event_rows(sample: PreprocessedSample, more: Row) -> dict[str, list[Row]]:
    """Return the rows by table. `more` has the other columns of `stored.derived`."""
    channels, features = _channel_rows(sample), sample.features()
    quadrants = {"features": list(features), "levels": list(features.values())}
    return {
        "derived": [_sample_row(sample, channels) | more],
        "channels": channels,
        "scales": [_scale_row(sample)],
        "quadrants": [quadrants] if features else [],
    }


def _channel_rows(sample: PreprocessedSample) -> list[Row]:
    spillover, compensated = np.eye(len(sample.channels)), sample.compensation.positions
    if compensated:
        spillover[np.ix_(compensated, compensated)] = sample.compensation.spillover
    rows = []
    for i, (channel, name) in enumerate(zip(sample.channels, sample.naming.names, strict=True)):
        scale, saturated = sample.scales[i], None
        if scale.function != "none" and name.kind != "mass":
            saturated = quality.saturated_share(sample.raw.subsample[i], channel)
        rows.append(
            {
                "position": i + 1,
                "detector": channel.name,
                "label": channel.label or None,
                "name": name.column,
                "kind": name.kind,
                "compared_as": name.compared_as,
                "scale": scale.function,
                "top": None if scale.function == "none" else float(scale.top),
                "voltage": channel.voltage,
                "saturated_pct": None if saturated is None else 100 * saturated,
                "spillover": spillover[i].tolist() if i in compensated else None,
            }
        )
    return rows


def _scale_row(sample: PreprocessedSample) -> Row:
    scale_facts = sample.scale_facts
    return {
        "scale": sample.scale,
        "top": sample.top and float(sample.top),
        "is_form_stated": scale_facts.is_form_stated,
        "shape": scale_facts.shape,
        "size": scale_facts.size,
        "reach": scale_facts.reach,
        "stated_top": scale_facts.stated_top and float(scale_facts.stated_top),
    }


def _sample_row(sample: PreprocessedSample, channels: list[Row]) -> Row:
    data_set = sample.raw.data_set
    of_export = fingerprint(sample.subsample, data_set.n_events)
    acquired = acquisition(data_set.keywords)
    time = next((i for i, name in enumerate(sample.naming.names) if name.kind == "time"), None)
    is_saturated = any(
        channel["saturated_pct"] > 100 * quality.SATURATED_SHARE[channel["kind"]]
        for channel in channels
        if channel["compared_as"] and channel["saturated_pct"]
    )
    return {
        "panel_id": panel_id(sample.markers),
        "markers": sample.markers,
        "setup": sample.raw.protocol,
        "fingerprint": None if of_export == sample.raw.fingerprint else of_export,
        "n_events": data_set.n_events,
        "fcs_instrument": acquired.instrument,
        "fcs_serial": acquired.serial,
        "fcs_date": acquired.date,
        "fcs_version": data_set.version,
        "transform": sample.transform,
        "compensation": sample.compensation.state,
        "few_events": data_set.n_events < quality.FEW_EVENTS,
        "saturated": is_saturated,
        "unstable_flow": None if time is None else quality.unstable_flow(sample.subsample[time]),
        "uncompensated": sample.compensation.state in ("missing", "unusable"),
        "repaired_offsets": data_set.repaired,
        "doubtful_scale": sample.has_doubtful_scale,
        "unnamed_markers": sample.naming.by_detector,
    }
