"""The thresholds that users have set, and the scales that thresholds are given on."""

from dataclasses import dataclass
from typing import NamedTuple

from cytoarchive.methods.cytometry.transforms import Scale
from cytoarchive.store.sql import Db, column, insert, literal


class ThresholdKey(NamedTuple):
    marker: str  # in lower case
    level: str
    panel_id: str | None  # None: every panel
    scale: str  # that the value was made for


UserThresholds = dict[ThresholdKey, float]


@dataclass(frozen=True)
class MarkerScale:
    """A scale that some samples of an index have for a marker."""

    index_id: str
    marker: str
    scale: Scale
    range: float | None  # None if the values came transformed


def load_user_thresholds(db: Db) -> UserThresholds:
    query = (
        "SELECT lower(marker), level, panel_id, scale, value FROM stored.thresholds ORDER BY ALL"
    )
    return {ThresholdKey(*key): value for *key, value in db.execute(query).fetchall()}


def delete_thresholds(
    db: Db, *, marker: str, level: str, panel_id: str | None, scale: str | None
) -> float | None:
    """Delete a threshold, on every scale if `scale` is None. Return a value that it had."""
    on_scale = "true" if scale is None else f"scale = {literal(scale)}"
    query = f"""
        DELETE FROM stored.thresholds WHERE marker = {literal(marker)} AND level = {literal(level)}
        AND coalesce(panel_id, '') = {literal(panel_id or "")} AND {on_scale} RETURNING value"""
    return next(iter(column(db, query)), None)


def insert_threshold(
    db: Db, *, marker: str, level: str, panel_id: str | None, scale: str, value: float
) -> None:
    row = {"marker": marker, "level": level, "panel_id": panel_id, "scale": scale, "value": value}
    insert(db, "stored.thresholds", [row])


def indexed_markers(db: Db) -> list[str]:
    return column(db, "SELECT DISTINCT unnest(markers) FROM stored.indexes ORDER BY 1")


def panel_ids(db: Db) -> list[str]:
    return column(db, "SELECT panel_id FROM panels")


def usual_scales(db: Db, index_id: str) -> dict[str, Scale]:
    """Return the most common scale in the samples that an index was fitted on.

    The keys are markers in lower case.
    """
    query = f"""
        SELECT lower(compared_as), mode(scale), mode(top)
        FROM stored.channels JOIN stored.members USING (key)
        WHERE index_id = {literal(index_id)} AND landmark AND compared_as IS NOT NULL GROUP BY 1"""
    rows = db.execute(query).fetchall()
    return {marker: Scale(function, top or 1) for marker, function, top in rows}


def marker_scales(db: Db) -> list[MarkerScale]:
    query = """
        SELECT DISTINCT index_id, compared_as, scale, top
        FROM stored.channels JOIN stored.members USING (key)
        WHERE compared_as IS NOT NULL ORDER BY ALL"""
    return [
        MarkerScale(index_id, marker, Scale(function, top or 1), range=top)
        for index_id, marker, function, top in db.execute(query).fetchall()
    ]
