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
class ScaleFacts:
    """What one sample's file shows about its scale.

    The numbers are rounded, so that many samples have equal facts and can be handled as one.
    """

    instrument: str | None
    form: Form  # whether it was read as raw or as transformed
    is_form_stated: bool  # by the user, or by the archive that exported the file
    shape: Shape | None  # how raw or transformed it looks; None if an older release archived it
    size: float | None  # how high its brightest stain reaches; None if it was not measured
    reach: float | None  # the highest linear value of the raw channels that state no range
    stated_top: float | None  # the upper end of its scale, as the user or the file gives it


@dataclass(frozen=True)
class PanelFacts:
    """The scale facts of all the samples of one panel."""

    markers: tuple[str, ...]
    samples: Counter[ScaleFacts]
    tops: set[tuple[ScaleFacts, float | None]]  # the upper ends that the samples' scales have now


@dataclass(frozen=True)
class SampleGroup:
    """The samples of a panel that have equal scale facts and the same top."""

    scale_facts: ScaleFacts
    top: float | None
    keys: list[str]


@dataclass(frozen=True)
class UncheckedExample:
    """Similar samples whose distribution was never measured, and the events of one of them."""

    keys: list[str]
    events_file: str
    stains: list[str]


def load_scale_facts(db: Db) -> dict[str, PanelFacts]:
    """Return the scale facts of each panel's samples, by the panel's id."""
    panels: dict[str, PanelFacts] = {}
    rows = db.execute(GROUPS.format("count(*)")).fetchall()
    for panel_id, markers, top, *fields, n_samples in rows:
        panel = panels.setdefault(panel_id, PanelFacts(tuple(markers), Counter(), set()))
        panel.samples[ScaleFacts(*fields)] += n_samples
        panel.tops.add((ScaleFacts(*fields), top))
    return panels


def samples_by_scale_facts(db: Db) -> dict[str, list[SampleGroup]]:
    """Return each panel's samples, grouped by their scale facts and their top."""
    panels: dict[str, list[SampleGroup]] = {}
    for panel_id, _, top, *fields, keys in db.execute(GROUPS.format("list(key)")).fetchall():
        panels.setdefault(panel_id, []).append(SampleGroup(ScaleFacts(*fields), top, keys))
    return panels


def scales_of_mixed_panels(db: Db, keys: list[str]) -> dict[str, dict[str, int]]:
    """Count the specimens on each scale, in these samples' panels that have several scales."""
    query = f"""
        SELECT panel_id, scale, count(*) FROM stored.scales JOIN stored.derived USING (key)
        WHERE tube_role = 'specimen'
            AND panel_id IN (SELECT panel_id FROM stored.derived WHERE key IN {sql_list(keys)})
        GROUP BY panel_id, scale QUALIFY count(*) OVER (PARTITION BY panel_id) > 1 ORDER BY ALL"""
    panels: dict[str, dict[str, int]] = {}
    for panel_id, scale, n_samples in db.execute(query).fetchall() if keys else ():
        panels.setdefault(panel_id, {})[scale] = n_samples
    return panels


def samples_to_check_again(db: Db) -> list[str]:
    """Return the keys of the samples that an older release may have read in the wrong form."""
    query = """SELECT key FROM stored.scales JOIN stored.derived USING (key)
        WHERE NOT is_form_stated AND (shape IS NULL OR doubtful_scale) ORDER BY key"""
    return column(db, query)


def doubtful_samples(db: Db) -> set[str]:
    """Return the keys of the samples that are read as raw but look transformed, or the reverse."""
    return set(column(db, "SELECT key FROM stored.derived WHERE doubtful_scale"))


def unchecked_examples(db: Db) -> list[UncheckedExample]:
    """Group the raw specimens whose distribution was never measured, by panel and instrument."""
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
    return [UncheckedExample(*row) for row in db.execute(query).fetchall()]


def example_stains(folder: Path, example: UncheckedExample, n_events: int) -> NDArray:
    """Return the stored stains of about `n_events` events of the example, as channels by events."""
    import pyarrow.parquet as pq

    path = folder / example.events_file
    try:
        with pq.ParquetFile(path) as file:
            table = file.read_row_group(0, example.stains, use_threads=False)
    except (OSError, ValueError) as error:
        raise StoreError(f"{path}: it cannot be read ({error}); `reindex` rebuilds it") from None
    step = max(len(table) // n_events, 1)
    return np.array([values.to_numpy()[::step] for values in table.columns])
