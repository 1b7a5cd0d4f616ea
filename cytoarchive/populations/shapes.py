"""Find a shape's channels in a sample, and tell which samples have them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.methods.cytometry.compensation import Compensation
from cytoarchive.methods.gates.dimensions import Dimension, SpectrumMatrix
from cytoarchive.methods.gates.model import ShapeGate
from cytoarchive.methods.gates.sample_channels import MissingChannelError, SampleChannels
from cytoarchive.methods.gates.scales import CommonScale
from cytoarchive.preprocess.sample import PreprocessedSample
from cytoarchive.store.definitions import Definition, Definitions, StoredShape
from cytoarchive.store.derived import ChannelNames, SampleLayout, SampleState


def channels_of(sample: PreprocessedSample) -> SampleChannels:
    columns = {name.column.lower(): i for i, name in enumerate(sample.naming.names)}
    return SampleChannels(sample.channels, sample.compensation, sample.scales, columns)


def catalog_channels(layout: SampleLayout) -> SampleChannels:
    """Return enough to find a gate's channels by their names, without reading the sample's file."""
    channels = [Channel(channel.detector, channel.label) for channel in layout.channels]
    columns = {channel.column.lower(): i for i, channel in enumerate(layout.channels)}
    return SampleChannels(channels, Compensation("off"), markers=columns)


def drawn_columns(shape: StoredShape) -> list[str]:
    """Return the columns of `events` that a shape reads on the common scale."""
    return [name for d in shape.gate.dimensions if _is_drawn(d) for name in d.channels]


def missing_detectors(shape: StoredShape, layout: SampleLayout) -> list[str]:
    """Describe the shape's detectors that a sample lacks, or has another marker on."""
    if shape.key is not None:  # It was checked against this sample when it was stored.
        return []
    present = {channel.detector: channel for channel in layout.channels}
    return [
        wanted.detector
        if wanted.column == wanted.detector
        else f"{wanted.column} on {wanted.detector}"
        for wanted in shape.channels
        if not (found := present.get(wanted.detector)) or not _measure_the_same(wanted, found)
    ]


def on_detectors(gate: ShapeGate, layout: SampleLayout) -> ShapeGate:
    """Name a gate's channels as one sample does, so that they mean the same in any other sample.

    Raises MissingChannelError if the sample lacks one.
    """
    sample = catalog_channels(layout)

    def renamed(dimension: Dimension) -> Dimension:
        names, matrix = {}, dimension.compensation
        for name in dimension.channels:
            sample.weights(name, dimension)
            if _is_drawn(dimension):
                if name.lower() not in sample.markers:
                    raise MissingChannelError.of(name)
            elif not (isinstance(matrix, SpectrumMatrix) and name in matrix.dyes):
                names[name] = sample.channels[sample.position(name, dimension)].name
        return _with_channels(dimension, names)

    return gate.with_dimensions(renamed)


def detectors_used(gates: Iterable[ShapeGate], layout: SampleLayout) -> tuple[ChannelNames, ...]:
    """Return the channels of a sample that gates read by detector, or through a stated matrix."""
    sample = catalog_channels(layout)
    positions = {
        int(position)
        for gate in gates
        for dimension in gate.dimensions
        if not _is_drawn(dimension)
        for name in dimension.channels
        for position in np.flatnonzero(sample.weights(name, dimension))
    }
    return tuple(sorted((layout.channels[i] for i in positions), key=lambda c: c.detector))


def with_sample_matrices(
    definitions: Definitions, states: Mapping[str, SampleState]
) -> Definitions:
    """In these samples, use the sample's matrix where a gate states a spillover matrix."""
    changed: dict[str, dict[str | None, Definition]] = {}
    for key, state in states.items():
        for shape in definitions.computed_gates(key):
            if not isinstance(shape, StoredShape) or missing_detectors(shape, state.layout):
                continue
            gate = with_sample_matrix(shape.gate)
            if gate != shape.gate:
                by_sample = changed.setdefault(shape.name, dict(definitions.by_name[shape.name]))
                by_sample[key] = replace(shape, gate=on_detectors(gate, state.layout), key=key)
    return definitions.with_definitions(changed) if changed else definitions


def with_sample_matrix(gate: ShapeGate) -> ShapeGate:
    return gate.with_dimensions(_with_sample_matrix)


def _with_sample_matrix(dimension: Dimension) -> Dimension:
    matrix = dimension.compensation
    if not isinstance(matrix, SpectrumMatrix) or len(matrix.dyes) != len(matrix.detectors):
        return dimension
    detectors = dict(zip(matrix.dyes, matrix.detectors, strict=True))
    return replace(_with_channels(dimension, detectors), compensation="sample")


def _with_channels(dimension: Dimension, names: Mapping[str, str]) -> Dimension:
    new = [names.get(name, name) for name in dimension.channels]
    if isinstance(dimension.channel, str):
        return replace(dimension, channel=new[0])
    ratio = replace(dimension.channel, numerator=new[0], denominator=new[1])
    return replace(dimension, channel=ratio)


def _is_drawn(dimension: Dimension) -> bool:
    return isinstance(dimension.scale, CommonScale)


def _measure_the_same(first: ChannelNames, second: ChannelNames) -> bool:
    """A marker rule changes a column's name, and another spelling changes a label."""
    return first.column.lower() == second.column.lower() or first.label == second.label != ""
