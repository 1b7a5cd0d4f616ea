"""What the catalog knows about a sample that is to be plotted."""

from dataclasses import dataclass

from cytoarchive.errors import unknown
from cytoarchive.methods.cytometry.transforms import Scale
from cytoarchive.store.sql import Db, column, literal, records


@dataclass(frozen=True)
class PlottedChannel:
    name: str
    marker: str | None
    scale: Scale


@dataclass(frozen=True)
class PlottedPopulation:
    name: str
    count: int
    by_rule: bool  # The archive's rules make debris, doublets and dead cells.
    column: str  # This column of the events says which of them belong to the population.
    member_value: str | bool  # A member has this value in the column: a class, or True.


@dataclass(frozen=True)
class PlottedSample:
    events_file: str
    memberships_file: str | None
    n_events: int
    channels: list[PlottedChannel]
    populations: list[PlottedPopulation]


def sample_to_plot(db: Db, sample_id: str) -> PlottedSample:
    """Return a sample's file, channels and populations, or refuse an unknown id."""
    of_sample = f"JOIN stored.samples USING (key) WHERE sample_id = {literal(sample_id)}"
    query = f"""SELECT events_file, file AS memberships_file, n_events
        FROM stored.derived LEFT JOIN stored.memberships USING (key) {of_sample}"""
    files = records(db, query)
    if not files:
        raise unknown("sample", sample_id, column(db, "SELECT sample_id FROM stored.samples"))
    channels = [
        PlottedChannel(row["name"], row["compared_as"], Scale(row["scale"], row["top"] or 1))
        for row in records(db, f"FROM stored.channels {of_sample} ORDER BY position")
    ]
    populations = [
        PlottedPopulation(
            name=row["population"],
            count=row["count"],
            by_rule=row["source"] == "rule",
            column=row["name"],
            member_value=row["class"] or True,
        )
        for row in records(db, f"FROM stored.populations {of_sample} ORDER BY population")
    ]
    return PlottedSample(**files[0], channels=channels, populations=populations)
