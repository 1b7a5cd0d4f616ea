"""Preprocess one sample: name its channels, compensate it, and choose its scale."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError, listed
from cytoarchive.formats import spillover
from cytoarchive.formats.keywords import STATE
from cytoarchive.methods.classif1.features import POSITIVE_FROM, final_top, quadrant_statistics
from cytoarchive.methods.cytometry import transforms
from cytoarchive.methods.cytometry.channels import Channel, linearise
from cytoarchive.methods.cytometry.compensation import Compensation, Spillover, compensation
from cytoarchive.methods.cytometry.markers import SCATTER, Naming, Rules, name_channels
from cytoarchive.methods.cytometry.transforms import Scale, Transform
from cytoarchive.methods.fine.sketch import MIN_EVENTS, Sketch, sketch
from cytoarchive.preprocess.options import SampleOptions
from cytoarchive.preprocess.raw import RawSample

BY_DETECTOR = "no marker is named, so channels are matched by detector; `markers` can name them"
FINAL = "the values look transformed already, and are kept as they are (transform: none)"
SUPPLY_MATRIX = "`correct --spillover` or `lookup --spillover` can supply one"
OVERSHOOT = 4  # If values exceed a range by more than this ratio, the range is wrong.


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

    @property
    def markers(self) -> list[str]:
        return list(self.naming.compared)

    def chunks(self) -> Iterator[NDArray]:
        """Yield chunks of compensated, linear values, as channels by events."""
        return (_linear(chunk, self.channels, self.compensation) for chunk in self.raw.chunks())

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
        final = self.transform == "none"
        levels = {
            m: linear[i] * np.float32(1 if final else 100 / self.scales[i].top)
            for m, i in at.items()
        }
        stain_levels = np.array([levels.pop(marker) for marker in stains])
        top = final_top(stain_levels) if final else 100
        cut = top * (POSITIVE_FROM if final else transforms.share_of_range(POSITIVE_FROM))
        found = quadrant_statistics(stains, stain_levels, stain_levels > cut, levels)
        # The suffix also keeps these apart from a sheet's column such as `CD19+ %`.
        scale = f"scale {top}" if final else "mass" if self.transform == "mass" else "events"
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
    transform = choose_transform(raw, naming, options)
    if transform == "none":
        if options.transform != "none" and STATE not in raw.data_set.keywords:
            notes.append(FINAL)
        channels = [replace(channel, decades=0, gain=1) for channel in channels]
    compensated = _compensation(raw, naming, options, transform, notes)
    linear = _linear(raw.subsample, channels, compensated)
    if STATE in raw.data_set.keywords and transform != "none" and not options.range:
        tops = [channel.top or 1 for channel in channels]  # This archive's exports state them.
    else:
        tops = _tops(channels, naming, linear, options, transform, notes)
    pairs = zip(naming.names, tops, strict=True)
    scales = [transforms.scale_for(name.kind, top, transform) for name, top in pairs]
    return PreprocessedSample(raw, channels, naming, transform, compensated, scales, linear, notes)


def choose_transform(raw: RawSample, naming: Naming, options: SampleOptions) -> Transform:
    """Return the transform that the options ask for, or else the one that the values need."""
    if options.transform == "none" or raw.data_set.keywords.get(STATE) == "final":
        return "none"
    if options.transform == "auto" and options.range is None and looks_transformed(raw, naming):
        return "none"
    if any(naming.names[i].kind == "mass" for i in _stains(naming)):
        return "mass"
    return "logicle" if options.transform == "logicle" else "arcsinh"


def looks_transformed(raw: RawSample, naming: Naming, top: float | None = None) -> bool:
    """Tell whether the stored values have been transformed. `top` replaces the file's range."""
    if STATE in raw.data_set.keywords:
        return False
    stains = _stains(naming)
    channels = [raw.channels[i] for i in stains]
    if any(channel.decades for channel in channels):
        return False
    top = top or max((channel.range for channel in channels if channel.range), default=None)
    return transforms.looks_final(raw.subsample[stains], top)


def _linear(stored: NDArray, channels: list[Channel], compensated: Compensation) -> NDArray:
    with np.errstate(over="ignore", invalid="ignore"):
        linear = linearise(stored, channels)
        compensated.apply(linear)
    return linear


def _stains(naming: Naming) -> list[int]:
    """Return the positions of the panel's channels that are not scatter."""
    return [i for i in naming.compared.values() if naming.names[i].kind != "scatter"]


def _compensation(
    raw: RawSample, naming: Naming, options: SampleOptions, transform: Transform, notes: list[str]
) -> Compensation:
    channels, keywords = raw.channels, raw.data_set.keywords
    if spillover.is_marked_compensated(raw.data_set, channels):
        if isinstance(options.spillover, Spillover):
            notes.append("the values are compensated already, so the given matrix is not applied")
        return Compensation("already")
    if isinstance(options.spillover, Spillover):
        if fault := _uncovered(options.spillover, channels, _stains(naming)):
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
    needed = transform != "mass" and len(_stains(naming)) > 1
    try:
        if matrix := spillover.spillover_in(keywords, channels):
            applied = compensation(matrix, channels, "from file")
            if applied.positions and (fault := _uncovered(matrix, channels, _stains(naming))):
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


def _tops(
    channels: list[Channel],
    naming: Naming,
    linear: NDArray,
    options: SampleOptions,
    transform: Transform,
    notes: list[str],
) -> list[float]:
    """Return the top of each channel's range: the user's, the file's if credible, or a guess."""
    if transform in ("none", "mass"):
        return [1] * len(channels)
    if options.range:
        return [options.range] * len(channels)
    compared = list(naming.compared.values())
    stated = [_stated_top(channel, row) for channel, row in zip(channels, linear, strict=True)]
    unknown = [i for i in compared if stated[i] is None]
    assumed = transforms.assumed_range(linear[unknown])
    if unknown:
        notes.append(f"the instrument's range is not stated; {assumed:,} is assumed (see --range)")
    return [top or assumed for top in stated]


def _stated_top(channel: Channel, linear: NDArray) -> float | None:
    if channel.decades or not channel.top or not channel.range:
        return channel.top
    holds = transforms.bulk_maximum(linear[::16]) <= OVERSHOOT * channel.top
    return channel.top if holds and transforms.is_instrument_range(channel.range) else None
