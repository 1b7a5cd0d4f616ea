"""Find a gate's dimensions in one sample: their channels, compensation and scales."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError, listed
from cytoarchive.methods.cytometry import transforms
from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.methods.cytometry.compensation import Compensation, channel_position
from cytoarchive.methods.gates.dimensions import Dimension, SpectrumMatrix
from cytoarchive.methods.gates.model import ShapeGate
from cytoarchive.methods.gates.scales import (
    LN10,
    ArcsinhScale,
    CommonScale,
    FixedScale,
    LinearScale,
    LogicleScale,
)

SAME_SPILLOVER = 9e-5  # Copies of one matrix are rounded; the least change by hand is 0.01%.


class MissingChannelError(InputError):
    """A gate or its matrix is on a channel that the sample lacks."""

    @classmethod
    def of(cls, channels: str) -> "MissingChannelError":
        return cls(f"a gate or matrix is on {channels}, which the sample lacks")


@dataclass(frozen=True)
class SampleChannels:
    """What the engine needs to know about a sample.

    common_scales: for each channel, its scale on the archive's plots.
    markers: the position of each marker or column of the archive, by its name in lower case.
    """

    channels: Sequence[Channel]
    compensation: Compensation
    common_scales: Sequence[transforms.Scale] = ()
    markers: Mapping[str, int] = field(default_factory=dict)
    _unmixings: dict[SpectrumMatrix, dict[str, NDArray]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def check(self, gate: ShapeGate) -> None:
        """Raise MissingChannelError if the gate cannot be applied to this sample."""
        for dimension in gate.dimensions:
            self.scale(dimension)
            for name in dimension.channels:
                self.weights(name, dimension)

    def position(self, name: str, dimension: Dimension) -> int:
        """Find a channel. A gate that was drawn in the archive names a marker, not a detector."""
        by_marker = self.markers.get(name.lower())
        if by_marker is not None and isinstance(dimension.scale, CommonScale):
            return by_marker
        by_detector = channel_position(name, list(self.channels))
        position = by_marker if by_detector is None else by_detector
        if position is None:
            raise MissingChannelError.of(name)
        return position

    def scale(self, dimension: Dimension) -> FixedScale | None:
        """Return the dimension's scale, with the common scale as it is for this sample."""
        if not isinstance(dimension.scale, CommonScale):
            return dimension.scale
        common = self.common_scales[self.position(dimension.channels[0], dimension)]
        if common.function == "arcsinh":
            decades = float(np.arcsinh(transforms.TOP_TO_COFACTOR_RATIO)) / LN10
            return ArcsinhScale(top=common.top, decades=decades)
        if common.function == "logicle":
            usual = transforms.LOGICLE
            return LogicleScale(common.top, usual["m"], width=usual["w"], negative=usual["a"])
        return LinearScale(top=common.top)

    def weights(self, name: str, dimension: Dimension) -> NDArray:
        """Return the factor for each uncompensated channel whose sum is the named one's value."""
        weights = np.zeros(len(self.channels))
        stated = dimension.compensation
        if isinstance(stated, SpectrumMatrix) and name in stated.dyes:
            weights += self._unmixing(stated, name)
        else:
            position, current = self.position(name, dimension), self.compensation
            if (
                stated == "sample"
                and current.spillover is not None
                and position in current.positions
            ):
                column = current.positions.index(position)
                weights[list(current.positions)] = np.linalg.inv(current.spillover)[:, column]
            else:
                weights[position] = 1
        if dimension.stored_unit is not None:
            gains = [1 if channel.decades else channel.gain for channel in self.channels]
            weights *= np.array(gains) * dimension.stored_unit
        return weights

    def following_sample_matrix(self, gate: ShapeGate) -> ShapeGate:
        """Where the gate states the matrix that this sample has, refer to the sample's instead.

        The gate then follows a corrected matrix, and uses each other sample's matrix there.
        """
        return gate.with_dimensions(self._following_sample_matrix)

    def _following_sample_matrix(self, dimension: Dimension) -> Dimension:
        stated = dimension.compensation
        if not isinstance(stated, SpectrumMatrix) or len(stated.dyes) != len(stated.detectors):
            return dimension
        detectors = dict(zip(stated.dyes, stated.detectors, strict=True))
        following = dimension.with_channels(lambda name: detectors.get(name, name))
        following = replace(following, compensation="sample")
        try:
            dyes = self.as_applied(stated).dyes
            before = [self.weights(dye, dimension) for dye in dyes]
            after = [self.weights(detectors[dye], following) for dye in dyes]
        except MissingChannelError:
            return dimension
        return following if np.allclose(before, after, atol=SAME_SPILLOVER) else dimension

    def as_applied(self, matrix: SpectrumMatrix) -> SpectrumMatrix:
        """Return a stated matrix for this sample's detectors, as the sample names them."""
        found = [channel_position(name, list(self.channels)) for name in matrix.detectors]
        present = {i: self.channels[at] for i, at in enumerate(found) if at is not None}
        rows, dyes = np.array(matrix.rows), matrix.dyes
        if len(present) < len(found):
            # A plain spillover matrix may name detectors that this tube did not record.
            if not present or matrix.dyes != matrix.detectors:
                absent = (name for i, name in enumerate(matrix.detectors) if i not in present)
                raise MissingChannelError.of(listed(absent))
            rows, dyes = rows[np.ix_([*present], [*present])], tuple(dyes[i] for i in present)
        was_exported_compensated = len(dyes) == len(present) and all(
            channel.detector.compensated and channel.name not in matrix.detectors
            for channel in present.values()
        )
        if was_exported_compensated:
            rows = np.eye(len(dyes))
        detectors = tuple(channel.name for channel in present.values())
        return SpectrumMatrix(dyes, detectors, tuple(map(tuple, rows.tolist())))

    def _unmixing(self, stated: SpectrumMatrix, dye: str) -> NDArray:
        """Return the factor of each channel for one dye."""
        if stated not in self._unmixings:
            matrix = self.as_applied(stated)
            names = [channel.name for channel in self.channels]
            factors = np.zeros((len(matrix.dyes), len(names)))
            positions = [names.index(name) for name in matrix.detectors]
            factors[:, positions] = np.linalg.pinv(matrix.rows).T
            self._unmixings[stated] = dict(zip(matrix.dyes, factors, strict=True))
        if dye not in self._unmixings[stated]:
            raise MissingChannelError.of(dye)
        return self._unmixings[stated][dye]
