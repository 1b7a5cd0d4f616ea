"""Some of a sample's events on the common scale, for plotting."""

from base64 import b64encode
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cytoarchive.errors import StoreError, unknown
from cytoarchive.methods.cytometry.transforms import Scale
from cytoarchive.preprocess.sample import PreprocessedSample
from cytoarchive.store.indexes import ALL
from cytoarchive.store.parquet import read_events
from cytoarchive.store.sql import column, literal, records
from cytoarchive.store.store import Store

MOST = 20_000  # events
OF_A_POPULATION = 3_000  # drawn apart, so that a small one is seen whole


@dataclass(frozen=True)
class Axis:
    name: str  # its column in `events`
    marker: str | None
    scale: Scale


@dataclass(frozen=True)
class Dots:
    axes: list[Axis]
    values: NDArray  # axes by events
    populations: dict[str, NDArray]  # each one's own draw, as axes by events
    counts: dict[str, int]  # of each population's events, drawn or not

    def position(self, name: str) -> int | None:
        """Of a marker or a channel."""
        called = ((axis.name.lower(), (axis.marker or "").lower()) for axis in self.axes)
        return next((i for i, own in enumerate(called) if name.lower() in own), None)

    def plain(self) -> dict[str, Any]:
        """For a page: each axis with its ticks, and events as little-endian float32 in base64."""
        axes = []
        for axis, values in zip(self.axes, self.values, strict=True):
            low, high = axis.scale.limits(values)
            axes.append(
                {"name": axis.name, "marker": axis.marker, "low": low, "high": high}
                | {"ticks": [*axis.scale.ticks(low, high).items()]}
            )
        populations = {name: _packed(values) for name, values in self.populations.items()}
        return {
            "axes": axes,
            "values": _packed(self.values),
            "populations": populations,
            "counts": self.counts,
        }


def dots_of_tube(tube: PreprocessedSample, linear: NDArray, most: int = MOST) -> Dots:
    pairs = zip(tube.naming.names, tube.scales, strict=True)
    axes = [Axis(name.column, name.compared_as, scale) for name, scale in pairs]
    return Dots(axes, _scaled(axes, linear[:, :: -(-linear.shape[1] // most)]), {}, {})


def dots_of_sample(store: Store, sample_id: str, population: str = ALL, most: int = MOST) -> Dots:
    """`values` are of one population, if the sample has it."""
    own = f"JOIN stored.samples USING (key) WHERE sample_id = {literal(sample_id)}"
    with store.reading() as db:
        if not (sample := records(db, f"SELECT events_file, n_events FROM stored.derived {own}")):
            raise unknown("sample", sample_id, column(db, "SELECT sample_id FROM stored.samples"))
        channels = records(db, f"FROM stored.channels {own} ORDER BY position")
        populations = records(db, f"FROM stored.populations {own} ORDER BY population")
    axes = [Axis(c["name"], c["compared_as"], Scale(c["scale"], c["top"] or 1)) for c in channels]
    shares = {p["population"]: OF_A_POPULATION / max(p["count"], 1) for p in populations}
    shares[ALL] = most / max(sample[0]["n_events"], 1)
    shown = next((name for name in shares if name.lower() == population.lower()), ALL)
    drawn: dict[str, list[NDArray]] = {name: [np.empty((len(axes), 0), "f4")] for name in shares}
    rng, path = np.random.default_rng(0), store.folder / sample[0]["events_file"]
    try:
        for table in read_events(path):
            lots = rng.random(len(table))
            linear = np.array([table[axis.name].to_numpy() for axis in axes])
            drawn[ALL].append(linear[:, lots < shares[ALL]])
            for row in populations:
                inside = table[row["name"]].to_numpy() == (row["class"] or True)
                name = row["population"]
                drawn[name].append(linear[:, inside & (lots < shares[name])])
    except (OSError, pa.ArrowException) as error:
        raise StoreError(f"{path}: it cannot be read ({error}); `reindex` rebuilds it") from None
    scaled = {name: _scaled(axes, np.hstack(parts)) for name, parts in drawn.items()}
    return Dots(
        axes,
        scaled[shown],
        {name: own for name, own in scaled.items() if name != ALL},
        {row["population"]: row["count"] for row in populations},
    )


def _scaled(axes: list[Axis], linear: NDArray) -> NDArray:
    return np.array([axis.scale(row) for axis, row in zip(axes, linear, strict=True)])


def _packed(values: NDArray) -> str:
    return b64encode(values.astype("<f4").tobytes()).decode()
