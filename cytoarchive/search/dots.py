"""Select some of a sample's events for plotting, and put them on the common scale."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cytoarchive.errors import StoreError
from cytoarchive.plots.dots import Axis, Dots
from cytoarchive.preprocess.sample import PreprocessedSample
from cytoarchive.store.indexes import ALL
from cytoarchive.store.parquet import read_events
from cytoarchive.store.plotting import PlottedSample, sample_to_plot
from cytoarchive.store.store import Store

MAX_DOTS = 20_000
# Each population is sampled separately, so that every event of a small one is plotted.
MAX_POPULATION_DOTS = 3_000


def dots_of_tube(tube: PreprocessedSample, linear: NDArray) -> Dots:
    """Select evenly from the events of a tube that is not archived, as channels by events."""
    axes = [
        Axis(name.column, name.compared_as, scale)
        for name, scale in zip(tube.naming.names, tube.scales, strict=True)
    ]
    step = math.ceil(linear.shape[1] / MAX_DOTS)
    return Dots(axes, _scaled(axes, linear[:, ::step]))


def dots_of_sample(store: Store, sample_id: str, population: str = ALL) -> Dots:
    """Select at random from an archived sample's events, and from each of its populations.

    The result's `values` come from `population`, or from all events if the sample does not have it.
    """
    with store.reading() as db:
        sample = sample_to_plot(db, sample_id)
    axes = [Axis(channel.name, channel.marker, channel.scale) for channel in sample.channels]
    selected = _select_events(sample, _event_tables(store, sample))
    scaled = {name: _scaled(axes, linear) for name, linear in selected.items()}
    shown = next((name for name in scaled if name.lower() == population.lower()), ALL)
    return Dots(
        axes,
        values=scaled[shown],
        populations={name: values for name, values in scaled.items() if name != ALL},
        counts={counted.name: counted.count for counted in sample.populations},
        cleanup=frozenset(counted.name for counted in sample.populations if counted.by_rule),
    )


def _event_tables(store: Store, sample: PlottedSample) -> Iterator[pa.Table]:
    """Read a sample's events in parts, with a column for each channel and each gate."""
    path = store.folder / sample.events_file
    memberships = store.folder / sample.memberships_file if sample.memberships_file else None
    try:
        yield from read_events(path, memberships)
    except (OSError, pa.ArrowException) as error:
        raise StoreError(f"{path}: it cannot be read ({error}); `reindex` rebuilds it") from None


def _select_events(sample: PlottedSample, tables: Iterator[pa.Table]) -> dict[str, NDArray]:
    """Return linear values, as channels by events, for all events and for each population."""
    no_events = np.empty((len(sample.channels), 0), np.float32)
    parts = {ALL: [no_events]} | {population.name: [no_events] for population in sample.populations}
    rng = np.random.default_rng(0)
    for table in tables:
        chance = rng.random(len(table))
        linear = np.array([table[channel.name].to_numpy() for channel in sample.channels])
        parts[ALL].append(linear[:, chance < MAX_DOTS / max(sample.n_events, 1)])
        for population in sample.populations:
            inside = table[population.column].to_numpy() == population.member_value
            chosen = chance < MAX_POPULATION_DOTS / max(population.count, 1)
            parts[population.name].append(linear[:, inside & chosen])
    return {name: np.hstack(arrays) for name, arrays in parts.items()}


def _scaled(axes: list[Axis], linear: NDArray) -> NDArray:
    return np.array([axis.scale(values) for axis, values in zip(axes, linear, strict=True)])
