"""Gates and their shapes. A tree is a sequence of gates that refer to each other by id."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from typing import Literal

import numpy as np

from cytoarchive.errors import InputError, listed
from cytoarchive.methods.gates.dimensions import Dimension, check_finite

MAX_VERTICES = 100_000
MAX_RESOLUTION = 2048


@dataclass(frozen=True)
class Rectangle:
    """A range, a rectangle or a box. It includes a minimum, but no maximum. None is no limit."""

    dimensions: tuple[Dimension, ...]
    minimums: tuple[float | None, ...]
    maximums: tuple[float | None, ...]

    def __post_init__(self) -> None:
        if not 0 < len(self.dimensions) == len(self.minimums) == len(self.maximums):
            raise InputError("a rectangle needs a minimum and a maximum for each dimension")
        check_finite(*self.minimums, *self.maximums)


@dataclass(frozen=True)
class Polygon:
    """An event is inside if a line from it crosses an odd number of edges.

    resolution: if given, each axis is cut into this many bins from 0 to 1, and the events of one
        bin are all inside or all outside, as in FlowJo.
    """

    dimensions: tuple[Dimension, ...]
    vertices: tuple[tuple[float, ...], ...]
    resolution: int | None = None

    def __post_init__(self) -> None:
        if not 3 <= len(self.vertices) <= MAX_VERTICES:
            raise InputError(
                f"a polygon needs 3 to {MAX_VERTICES:,} vertices, not {len(self.vertices):,}"
            )
        if {len(self.dimensions), *map(len, self.vertices)} != {2}:
            raise InputError("a polygon needs two dimensions, and two coordinates for each vertex")
        if self.resolution is not None and not 1 < self.resolution <= MAX_RESOLUTION:
            raise InputError(
                f"a polygon's resolution must be 2 to {MAX_RESOLUTION:,}, not {self.resolution:,}"
            )
        check_finite(*chain(*self.vertices))


@dataclass(frozen=True)
class Ellipsoid:
    """The events whose squared Mahalanobis distance from `mean` is at most `distance_square`."""

    dimensions: tuple[Dimension, ...]
    mean: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]
    distance_square: float = 1

    def __post_init__(self) -> None:
        sizes = {len(self.mean), len(self.covariance), *map(len, self.covariance)}
        if not self.dimensions or sizes != {len(self.dimensions)}:
            raise InputError("an ellipse needs a mean and covariances for each dimension")
        check_finite(*self.mean, *chain(*self.covariance), self.distance_square)
        if np.linalg.det(self.covariance) == 0:
            raise InputError("the ellipse has no area; draw it again")


@dataclass(frozen=True)
class Quadrant:
    """The part that holds `location`, when each dimension is cut at its `dividers`."""

    dimensions: tuple[Dimension, ...]
    dividers: tuple[tuple[float, ...], ...]
    location: tuple[float, ...]

    def __post_init__(self) -> None:
        if not 0 < len(self.dimensions) == len(self.dividers) == len(self.location):
            raise InputError("a quadrant needs dividers and a location for each dimension")
        check_finite(*chain(*self.dividers), *self.location)

    def as_rectangle(self) -> Rectangle:
        minimums, maximums = [], []
        for dividers, location in zip(self.dividers, self.location, strict=True):
            limits = [None, *sorted(dividers), None]
            part = bisect_right(sorted(dividers), location)
            minimums.append(limits[part])
            maximums.append(limits[part + 1])
        return Rectangle(self.dimensions, tuple(minimums), tuple(maximums))


@dataclass(frozen=True)
class Operand:
    """The population of the gate with this id or, with `complement`, all the other events."""

    gate: str
    complement: bool = False


@dataclass(frozen=True)
class Boolean:
    """All or any of other gates' populations. NOT is a single operand with `complement`."""

    operator: Literal["and", "or"]
    operands: tuple[Operand, ...]

    def __post_init__(self) -> None:
        if not self.operands:
            raise InputError("a Boolean gate needs at least one other gate")


Shape = Rectangle | Polygon | Ellipsoid | Quadrant | Boolean


@dataclass(frozen=True)
class ShapeGate:
    """A gate. Its population is the events of its parent that are in its shape.

    id: unique in its tree. `parent` and a Boolean gate's operands are ids.
    name: for display; several gates may have the same.
    outside: the population is the parent's events that are not in the shape.
    stated_count: the count that the gate's program gave, for the sample that it was made on.
    """

    id: str
    name: str
    shape: Shape
    parent: str | None = None
    outside: bool = False
    stated_count: int | None = None

    @property
    def needs(self) -> tuple[str, ...]:
        """Return the ids of the gates whose populations this one is computed from."""
        ids = [] if self.parent is None else [self.parent]
        if isinstance(self.shape, Boolean):
            ids += [operand.gate for operand in self.shape.operands]
        return tuple(dict.fromkeys(ids))

    @property
    def dimensions(self) -> tuple[Dimension, ...]:
        return () if isinstance(self.shape, Boolean) else self.shape.dimensions

    def with_ids(self, new_ids: Mapping[str, str]) -> "ShapeGate":
        """Replace the ids that `new_ids` has: this gate's, and those of the gates it needs."""
        shape = self.shape
        if isinstance(shape, Boolean):
            operands = (replace(o, gate=new_ids.get(o.gate, o.gate)) for o in shape.operands)
            shape = replace(shape, operands=tuple(operands))
        parent = self.parent and new_ids.get(self.parent, self.parent)
        return replace(self, id=new_ids.get(self.id, self.id), parent=parent, shape=shape)

    def with_dimensions(self, change: Callable[[Dimension], Dimension]) -> "ShapeGate":
        if isinstance(self.shape, Boolean):
            return self
        dimensions = tuple(map(change, self.shape.dimensions))
        return replace(self, shape=replace(self.shape, dimensions=dimensions))


def in_order(gates: Iterable[ShapeGate]) -> list[ShapeGate]:
    """Return the gates so that each comes after those of them that it needs."""
    by_id = {gate.id: gate for gate in gates}
    sorter = TopologicalSorter({gate.id: gate.needs for gate in by_id.values()})
    try:
        return [by_id[gate_id] for gate_id in sorter.static_order() if gate_id in by_id]
    except CycleError as error:
        raise InputError(
            f"these gates need each other: {listed(error.args[1][1:])}; a gate cannot depend on "
            "itself, so change one of them"
        ) from None
