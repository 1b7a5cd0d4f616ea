"""Preprocess one sample: name its channels, compensate it, and choose its scale."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError, listed
from cytoarchive.formats import spillover
from cytoarchive.formats.keywords import STATE, acquisition
from cytoarchive.methods.classif1.features import POSITIVE_FROM, quadrant_statistics
from cytoarchive.methods.cytometry import transforms
from cytoarchive.methods.cytometry.channels import Channel, linearise
from cytoarchive.methods.cytometry.compensation import Compensation, Spillover, compensation
from cytoarchive.methods.cytometry.markers import SCATTER, Naming, Rules, name_channels
from cytoarchive.methods.cytometry.shape import Form
from cytoarchive.methods.cytometry.transforms import Scale, Transform
from cytoarchive.methods.fine.sketch import MIN_EVENTS, Sketch, sketch
from cytoarchive.preprocess.form import (
    likeliest_form,
    stain_positions,
    stain_shape,
    stain_size,
    stated_form,
)
from cytoarchive.preprocess.options import SampleOptions
from cytoarchive.preprocess.panel_scale import OVERSHOOT
from cytoarchive.preprocess.raw import RawSample
from cytoarchive.store.scales import ScaleFacts

# Raise this with any change that gives a file other channel names, values or scales. Samples are
# then built again as a whole, so that no gate is computed on other events than the stored ones.
VERSION = 1

BY_DETECTOR = "no marker is named, so channels are matched by detector; `markers` can name them"
TRANSFORMED = "the values look transformed already, and are kept as they are (transform: none)"
FARTHEST_TOP = 8  # A top that is given for transformed values is within this ratio of their size.
SUPPLY_MATRIX = "`correct --spillover` or `lookup --spillover` can supply one"


@dataclass(frozen=True)
class PreprocessedSample:
    raw: RawSample
    channels: list[Channel]
    naming: Naming
    transform: Transform
    compensation: Compensation
    scales: list[Scale]
    subsample: NDArray  # compensated and linear, as channels by events
    notes: list[str]
    scale_facts: ScaleFacts
    top: float | None  # of the transformed values, or the range that is assumed for raw ones

    @property
    def transformed_top(self) -> float | None:
        return self.top if self.transform == "none" else None

    @property
    def scale(self) -> str:
        return transforms.scale_name(self.transform, self.top)

    @property
    def has_doubtful_scale(self) -> bool:
        """Tell whether the values are read as raw but clearly look transformed, or the reverse."""
        if any(channel.decades for channel in self.raw.channels):  # These can be read in either.
            return False
        return {self.scale_facts.shape, self.scale_facts.form} == {"raw", "transformed"}

    @property
    def markers(self) -> list[str]:
        return list(self.naming.compared)

    def chunks(self) -> Iterator[NDArray]:
        """Yield chunks of compensated, linear values, as channels by events."""
        return map(self.linear, self.raw.chunks())

    def linear(self, stored: NDArray) -> NDArray:
        """Return the compensated, linear values of some of the file's events."""
        return _linear(stored, self.channels, self.compensation)

    def has(self, names: Iterable[str]) -> bool:
        return all(name.lower() in self._positions for name in names)

    def scaled(self, linear: NDArray, names: Iterable[str]) -> NDArray:
        """Return the named markers or channels on the common scale, as events by channels."""
        at = (self._positions[name.lower()] for name in names)
        return np.column_stack([self.scales[i](linear[i]) for i in at])

    def sketch(self, linear: NDArray) -> Sketch | None:
        """Return the FINE sketch of these events, or None if there are too few or no markers."""
        if not self.markers:
            return None
        return sketch(self.scaled(linear, self.markers), int(self.raw.key, 16))

    def features(self) -> dict[str, float]:
        """Return the subsample's quadrant statistics. Intensities are in percent of the range."""
        at = self.naming.compared
        linear = self.subsample[:, np.isfinite(self.subsample[list(at.values())]).all(axis=0)]
        stains = [marker for marker in at if marker not in SCATTER]
        if not stains or linear.shape[1] < MIN_EVENTS:
            return {}
        levels = {
            m: linear[i] * np.float32(1 if self.transformed_top else 100 / self.scales[i].top)
            for m, i in at.items()
        }
        stain_levels = np.array([levels.pop(marker) for marker in stains])
        top = self.transformed_top or 100
        share = POSITIVE_FROM if self.transformed_top else transforms.share_of_range(POSITIVE_FROM)
        found = quadrant_statistics(stains, stain_levels, stain_levels > top * share, levels)
        # The suffix also keeps these apart from a sheet's column such as `CD19+ %`.
        suffixes = {"none": f"scale {top:.10g}", "mass": "mass"}
        scale = suffixes.get(self.transform, "events")
        return {f"{name} ({scale})": value for name, value in found.items()}

    @cached_property
    def _positions(self) -> dict[str, int]:
        columns = {name.column.lower(): i for i, name in enumerate(self.naming.names)}
        return columns | {marker.lower(): i for marker, i in self.naming.compared.items()}


def panel_id(markers: list[str]) -> str:
    return hashlib.sha256("\n".join(markers).lower().encode()).hexdigest()[:8]


def preprocess(raw: RawSample, options: SampleOptions, rules: Rules) -> PreprocessedSample:
    notes = list(raw.data_set.notes)
    channels = raw.channels
    naming = name_channels(channels, rules, options.markers)
    if naming.by_detector:
        notes.append(BY_DETECTOR)
    elif name_channels(channels, {}).by_detector:
        spare = [n.column for n in naming.names if n.kind == "fluorescence" and not n.compared_as]
        if spare:
            notes.append(f"these have no marker, and are not compared: {listed(spare)}")
    shape, stated = stain_shape(raw, naming), stated_form(raw, options)
    form = stated or options.form or likeliest_form(shape)
    transform = _transform(form, naming, options)
    if form == "transformed":
        if not stated:
            notes.append(TRANSFORMED)
        channels = [replace(channel, decades=0, gain=1) for channel in channels]
    compensated = _compensation(raw, naming, options, transform, notes)
    linear = _linear(raw.subsample, channels, compensated)

    ranges = _stated_ranges(raw, channels, linear, options, transform)
    stains, unstated = (
        stain_positions(naming),
        [i for i in naming.compared.values() if not ranges[i]],
    )
    size = stain_size(raw, naming)
    stated_top, reach, top = options.range, None, None
    if form == "transformed":
        if stated_top and not stated_top / FARTHEST_TOP <= size <= stated_top * FARTHEST_TOP:
            stated_top = None  # It is the instrument's range, which says nothing about these.
        top = stated_top or options.assumed_top or transforms.transformed_top(size)
    elif unstated:
        reach = float(f"{max(map(transforms.bulk_maximum, linear[unstated])):.2g}")
        top = options.assumed_top or transforms.assumed_range(reach)
        notes.append(f"the instrument's range is not stated; {top:,.0f} is assumed")
    if transform in ("arcsinh", "logicle") and not unstated:
        stated_top = max((ranges[i] or 0 for i in stains), default=None)
    scale_facts = ScaleFacts(
        instrument=acquisition(raw.data_set.keywords).instrument,
        form=form,
        is_form_stated=stated is not None,
        shape=shape,
        size=size,
        reach=reach,
        stated_top=stated_top,
    )
    scales = [
        transforms.scale_for(
            name.kind, stated_range or top or transforms.USUAL_RANGES[0], transform
        )
        for name, stated_range in zip(naming.names, ranges, strict=True)
    ]
    return PreprocessedSample(
        raw=raw,
        channels=channels,
        naming=naming,
        transform=transform,
        compensation=compensated,
        scales=scales,
        subsample=linear,
        notes=notes,
        scale_facts=scale_facts,
        top=top,
    )


def _transform(form: Form, naming: Naming, options: SampleOptions) -> Transform:
    if form == "transformed":
        return "none"
    if any(naming.names[i].kind == "mass" for i in stain_positions(naming)):
        return "mass"
    return "logicle" if options.transform == "logicle" else "arcsinh"


def _linear(stored: NDArray, channels: list[Channel], compensated: Compensation) -> NDArray:
    with np.errstate(over="ignore", invalid="ignore"):
        linear = linearise(stored, channels)
        compensated.apply(linear)
    return linear


def _compensation(
    raw: RawSample, naming: Naming, options: SampleOptions, transform: Transform, notes: list[str]
) -> Compensation:
    channels, keywords = raw.channels, raw.data_set.keywords
    if spillover.is_marked_compensated(raw.data_set, channels):
        if isinstance(options.spillover, Spillover):
            notes.append("the values are compensated already, so the given matrix is not applied")
        return Compensation("already")
    if isinstance(options.spillover, Spillover):
        if fault := _uncovered(options.spillover, channels, stain_positions(naming)):
            raise InputError(fault)
        return compensation(options.spillover, channels, "supplied")
    if options.spillover == "none":
        return Compensation("off")
    if transform == "none":
        return Compensation("not needed")
    if spillover.was_compensated_by_instrument(keywords, channels):
        return Compensation("already")
    if keywords.get(STATE) in ("identity", "not needed"):
        return Compensation("not needed")
    if raw.data_set.version is None and STATE not in keywords:  # tables are mostly compensated
        return Compensation("unknown")
    needed = transform != "mass" and len(stain_positions(naming)) > 1
    try:
        if matrix := spillover.spillover_in(keywords, channels):
            applied = compensation(matrix, channels, "from file")
            if applied.positions and (
                fault := _uncovered(matrix, channels, stain_positions(naming))
            ):
                notes.append(f"{fault}, left uncompensated")
            return applied
    except InputError as error:
        if needed:
            notes.append(f"{error}, so none is applied; {SUPPLY_MATRIX}")
            return Compensation("unusable")
    if needed:
        notes.append(f"there is no spillover matrix; {SUPPLY_MATRIX}")
    return Compensation("missing" if needed else "not needed")


def _uncovered(matrix: Spillover, channels: list[Channel], stains: list[int]) -> str | None:
    """Describe a detector that the matrix seems to misspell, if there is one.

    A matrix may name more detectors than a tube has, but then it must cover all the tube's stains.
    """
    positions = matrix.positions(channels)
    absent = [name for name, at in zip(matrix.names, positions, strict=True) if at is None]
    uncovered = [channels[i].name for i in stains if i not in positions]
    if absent and uncovered:
        return f"the spillover matrix names {listed(absent)}, where it has {listed(uncovered)}"
    return None


def _stated_ranges(
    raw: RawSample,
    channels: list[Channel],
    linear: NDArray,
    options: SampleOptions,
    transform: Transform,
) -> list[float | None]:
    """Return the top of each channel's range: the user's, or the file's if it is credible."""
    if transform in ("none", "mass"):  # These need no range.
        return [1] * len(channels)
    if options.range:
        return [options.range] * len(channels)
    if STATE in raw.data_set.keywords:  # An archive's exports state the ranges that it used.
        return [channel.top or 1 for channel in channels]
    return [_stated_top(channel, row) for channel, row in zip(channels, linear, strict=True)]


def _stated_top(channel: Channel, linear: NDArray) -> float | None:
    if channel.decades or not channel.top or not channel.range:
        return channel.top
    holds = transforms.bulk_maximum(linear[::16]) <= OVERSHOOT * channel.top
    return channel.top if holds and transforms.is_instrument_range(channel.range) else None
