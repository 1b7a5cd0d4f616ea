"""What each sample's file says about its scale, and the scale that the sample was given."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import StoreError
from cytoarchive.methods.cytometry.shape import Form, Shape
from cytoarchive.store.sql import Db, column, sql_list

GROUPS = """
    SELECT panel_id, markers, top, fcs_instrument,
        CASE transform WHEN 'none' THEN 'transformed' ELSE 'raw' END,
        is_form_stated, shape, size, reach, stated_top, {}
    FROM stored.scales JOIN stored.derived USING (key) GROUP BY ALL"""


@dataclass(frozen=True)
class ScaleEvidence:
    """One sample's evidence. Its numbers are rounded, so that many samples have the same."""

    instrument: str | None
    form: Form  # in which it was read
    is_form_stated: bool  # by the user, or by the archive that exported the file
    shape: Shape | None  # None if it was archived in an earlier format, and is not judged yet
    size: float | None  # of its stains as they are stored; None if it is not judged yet
    reach: float | None  # the highest linear value of the raw channels that state no range
    stated_top: float | None  # by the user or the file


@dataclass(frozen=True)
class PanelEvidence:
    markers: tuple[str, ...]
    samples: Counter[ScaleEvidence]
    tops: set[tuple[ScaleEvidence, float | None]]  # that its samples have now


@dataclass(frozen=True)
class EvidenceGroup:
    evidence: ScaleEvidence
    top: float | None
    keys: list[str]


@dataclass(frozen=True)
class UnjudgedExample:
    """Some similar samples that an earlier version archived, and the events of one of them."""

    keys: list[str]
    events_file: str
    stains: list[str]


def load_evidence(db: Db) -> dict[str, PanelEvidence]:
    """Return the evidence of each panel's samples, by the panel's id."""
    panels: dict[str, PanelEvidence] = {}
    rows = db.execute(GROUPS.format("count(*)")).fetchall()
    for panel_id, markers, top, *fields, n_samples in rows:
        panel = panels.setdefault(panel_id, PanelEvidence(tuple(markers), Counter(), set()))
        panel.samples[ScaleEvidence(*fields)] += n_samples
        panel.tops.add((ScaleEvidence(*fields), top))
    return panels


def samples_by_evidence(db: Db) -> dict[str, list[EvidenceGroup]]:
    """Return each panel's samples, grouped by their evidence and their top."""
    panels: dict[str, list[EvidenceGroup]] = {}
    for panel_id, _, top, *fields, keys in db.execute(GROUPS.format("list(key)")).fetchall():
        panels.setdefault(panel_id, []).append(EvidenceGroup(ScaleEvidence(*fields), top, keys))
    return panels


def scales_of_mixed_panels(db: Db, keys: list[str]) -> dict[str, dict[str, int]]:
    """Count the specimens on each scale, in those of these samples' panels that have several."""
    query = f"""
        SELECT panel_id, scale, count(*) FROM stored.scales JOIN stored.derived USING (key)
        WHERE tube_role = 'specimen'
            AND panel_id IN (SELECT panel_id FROM stored.derived WHERE key IN {sql_list(keys)})
        GROUP BY panel_id, scale QUALIFY count(*) OVER (PARTITION BY panel_id) > 1 ORDER BY ALL"""
    panels: dict[str, dict[str, int]] = {}
    for panel_id, scale, n_samples in db.execute(query).fetchall() if keys else ():
        panels.setdefault(panel_id, {})[scale] = n_samples
    return panels


def samples_to_judge_again(db: Db) -> list[str]:
    """Return the keys of the samples that keep a form which an earlier version chose for them."""
    query = """SELECT key FROM stored.scales JOIN stored.derived USING (key)
        WHERE NOT is_form_stated AND (shape IS NULL OR doubtful_scale) ORDER BY key"""
    return column(db, query)


def doubtful_samples(db: Db) -> set[str]:
    """Return the keys of the samples that were read against the evidence of their shape."""
    return set(column(db, "SELECT key FROM stored.derived WHERE doubtful_scale"))


def unjudged_examples(db: Db) -> list[UnjudgedExample]:
    """Group the raw specimens that are not judged yet by panel and instrument."""
    query = """
        WITH examples AS (
            SELECT list(key) AS keys, min(key) AS key, arg_min(events_file, key) AS events_file
            FROM stored.scales JOIN stored.derived USING (key)
            WHERE shape IS NULL AND NOT is_form_stated AND transform <> 'none'
                AND tube_role = 'specimen'
            GROUP BY panel_id, fcs_instrument
        )
        SELECT any_value(keys), events_file, list(name)
        FROM examples JOIN stored.channels USING (key)
        WHERE compared_as IS NOT NULL AND kind <> 'scatter' GROUP BY events_file"""
    return [UnjudgedExample(*row) for row in db.execute(query).fetchall()]


def example_stains(folder: Path, example: UnjudgedExample, n_events: int) -> NDArray:
    """Return the stored stains of about so many of the example's events, as channels by events."""
    import pyarrow.parquet as pq

    path = folder / example.events_file
    try:
        with pq.ParquetFile(path) as file:
            table = file.read_row_group(0, example.stains, use_threads=False)
    except (OSError, ValueError) as error:
        raise StoreError(f"{path}: it cannot be read ({error}); `reindex` rebuilds it") from None
    step = max(len(table) // n_events, 1)
    return np.array([values.to_numpy()[::step] for values in table.columns])
