"""Match a spillover matrix to a sample's channels, and compensate them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError
from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.methods.cytometry.detectors import fold, parse_detector

MAX_CONDITION = 1e6  # A matrix with a larger condition number leaves no correct float32 digit.
CACHED_EVENTS = 4096  # at a time, so that their float64 copies stay in the processor's cache
EXACT_DIAGONAL = 1e-4  # A diagonal this close to 1 is 1, as written with few digits.
DIAGONAL_TOLERANCE = 0.01  # A diagonal farther from 1 than this is refused.

State = Literal[
    "from file",
    "supplied",
    "already",
    "identity",
    "not needed",
    "off",
    "unknown",
    "missing",
    "unusable",
]


@dataclass(frozen=True)
class Spillover:
    """`rows[i][j]` is the share of channel i's dye that channel j sees."""

    names: tuple[str, ...]
    rows: tuple[tuple[float, ...], ...]

    @classmethod
    def checked(cls, names: list[str], matrix: NDArray, may_subtract: bool = False) -> "Spillover":
        """Check a matrix of fractions or percentages, or its inverse, which some programs write.

        The inverse is recognised by its diagonal or, with `may_subtract`, by negative spillover.
        """
        if not np.isfinite(matrix).all():
            raise InputError("the spillover matrix holds something other than numbers")
        if np.allclose(np.diag(matrix), 100):
            matrix = matrix / 100
        if np.linalg.cond(matrix) > MAX_CONDITION:
            raise InputError("the spillover matrix is singular, so it cannot be inverted")
        inverse = np.linalg.inv(matrix)
        error, inverse_error = (np.abs(np.diag(m) - 1).max() for m in (matrix, inverse))
        subtracts = may_subtract and matrix.sum() < np.trace(matrix)
        if error > max(EXACT_DIAGONAL, 2 * inverse_error) or (
            subtracts and inverse_error < DIAGONAL_TOLERANCE
        ):
            matrix, error = inverse, inverse_error
        if error > DIAGONAL_TOLERANCE:
            raise InputError("the spillover matrix does not have 1 or 100 all along its diagonal")
        return cls(tuple(names), tuple(map(tuple, matrix.tolist())))

    def positions(self, channels: list[Channel]) -> list[int | None]:
        """Return the position of the channel with each name, or None if the sample lacks it."""
        return [channel_position(name, channels) for name in self.names]


@dataclass(frozen=True)
class Compensation:
    state: State
    positions: tuple[int, ...] = ()
    spillover: NDArray | None = None  # between the channels at `positions`

    def apply(self, linear: NDArray) -> None:
        """Compensate `linear` (channels by events) in place."""
        if self.spillover is not None:
            rows, unmixing = list(self.positions), np.linalg.inv(self.spillover).T
            for start in range(0, linear.shape[1], CACHED_EVENTS):
                chunk = linear[:, start : start + CACHED_EVENTS]
                chunk[rows] = unmixing @ chunk[rows].astype(float)


def compensation(spillover: Spillover, channels: list[Channel], state: State) -> Compensation:
    """Return the compensation for those of the matrix's channels that the sample has."""
    found = {i: at for i, at in enumerate(spillover.positions(channels)) if at is not None}
    if len(set(found.values())) < len(found):
        raise InputError("the spillover matrix names one channel twice")
    if len(found) < min(2, len(spillover.names)):
        raise InputError("the spillover matrix names fewer than two of its channels")
    matrix = np.array(spillover.rows)[np.ix_(list(found), list(found))]
    if np.array_equal(matrix, np.eye(len(matrix))):
        return Compensation("identity")
    if np.linalg.cond(matrix) > MAX_CONDITION:
        raise InputError("the spillover matrix is singular, so it cannot be inverted")
    return Compensation(state, tuple(found.values()), matrix)


def channel_position(name: str, channels: list[Channel]) -> int | None:
    """Find the one channel with this name in any spelling, or this detector, label or number."""
    name = name.split(" :: ")[0].strip()  # FlowJo adds the label.
    wanted = parse_detector(name)
    for is_match in (
        lambda c: c.name == name,
        lambda c: fold(c.detector.name) == fold(wanted.name),
        lambda c: (c.detector.key, c.detector.signal or "A") == (wanted.key, wanted.signal or "A"),
        lambda c: c.detector.key == wanted.key and not wanted.signal,
        lambda c: fold(c.label) == fold(name) != "",
    ):
        matches = [i for i, channel in enumerate(channels) if is_match(channel)]
        if len(matches) == 1:
            return matches[0]
    return int(name) - 1 if name.isdecimal() and 0 < float(name) <= len(channels) else None
