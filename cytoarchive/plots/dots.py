"""The events of a dot plot, which markers are plotted together, and the populations' colours."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import cycle
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from cytoarchive.methods.cytometry.markers import SCATTER, marker_order
from cytoarchive.methods.cytometry.transforms import Scale
from cytoarchive.plots.colors import GREY, POPULATION_COLORS
from cytoarchive.results import Tube
from cytoarchive.tabular import data_frame, html_block, html_heading, html_table

if TYPE_CHECKING:
    import pandas as pd

MAX_PAIRS_PER_NEIGHBOR = 4
MarkerPair = tuple[str, str]  # The first marker is on the x axis.


@dataclass(frozen=True)
class Axis:
    """A channel that can be plotted.

    Attributes
    ----------
    name
        Its column in `events`.
    marker
        The marker that it is compared as, if any.
    scale
        The function that puts its linear values on the common scale.
    """

    name: str
    marker: str | None
    scale: Scale


@dataclass(frozen=True)
class PopulationLayer:
    """A population that can be drawn over all the events of its sample.

    Attributes
    ----------
    name, color
        The population, and its colour.
    shown
        Whether a report draws it, and a web page starts with it.
    """

    name: str
    color: str
    shown: bool


@dataclass(frozen=True, repr=False)
class Dots:
    """A selection of one sample's events on the common scale, for plotting.

    Attributes
    ----------
    axes
        The sample's channels.
    values
        The selected events, with a row for each axis and a column for each event.
    populations
        A separate selection from each population, in the same shape as `values`.
    counts
        The number of events in each population, whether they were selected or not.
    cleanup
        The populations that the archive's rules made: debris, doublets and dead cells.
    """

    axes: list[Axis]
    values: NDArray
    populations: dict[str, NDArray] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    cleanup: frozenset[str] = frozenset()

    def __repr__(self) -> str:
        return f"Dots(<{self.values.shape[1]:,} events>, <{len(self.axes)} channels>)"

    def _repr_html_(self) -> str:
        names = [axis.name for axis in self.axes]
        return html_block([html_heading("Dots"), html_table(names, self.values.T.tolist())])

    def to_pandas(self) -> "pd.DataFrame":
        """Convert `values` to a data frame.

        Returns
        -------
        pandas.DataFrame
            A row for each selected event, and a column for each channel.

        Raises
        ------
        InputError
            If pandas is not installed.
        """
        return data_frame([axis.name for axis in self.axes], self.values.T.tolist())

    def position(self, name: str) -> int | None:
        """Find a channel among the axes.

        Parameters
        ----------
        name : str
            A marker, or a channel's name.

        Returns
        -------
        int or None
            Its position in `axes` and its row in `values`, if the sample has it.
        """
        for position, axis in enumerate(self.axes):
            if name.lower() in (axis.name.lower(), (axis.marker or "").lower()):
                return position
        return None

    def pairs(self) -> list[MarkerPair]:
        """Pair the markers for an overview of the sample, or the channels if it has no markers.

        Returns
        -------
        list of pairs of str
            The names on the x axis and the y axis of each plot.
        """
        markers = sorted((axis.marker for axis in self.axes if axis.marker), key=marker_order)
        return marker_pairs(markers or [axis.name for axis in self.axes])

    def layers(self) -> list[PopulationLayer]:
        """List the populations in drawing order: largest first, then the cleanup populations.

        Returns
        -------
        list of PopulationLayer
            The smallest are marked as shown, as many as there are colours. Cleanup ones are not.
        """
        names = sorted(self.counts, key=lambda name: (name in self.cleanup, -self.counts[name]))
        shown = [name for name in names if name not in self.cleanup][-len(POPULATION_COLORS) :]
        return [
            PopulationLayer(name, color, shown=name in shown)
            for name, color in zip(names, cycle(POPULATION_COLORS))
        ]

    def plain(self) -> dict[str, Any]:
        """Convert the dots for a web page.

        Returns
        -------
        dict
            Values that JSON can hold. The events are little-endian float32 in base64.
        """
        return {
            "axes": [*map(_plain_axis, self.axes, self.values)],
            "values": _as_base64(self.values),
            "populations": {name: _as_base64(values) for name, values in self.populations.items()},
            "counts": self.counts,
            "pairs": self.pairs(),
            "layers": [asdict(layer) for layer in self.layers()],
            "background": GREY,
        }


def marker_pairs(markers: Sequence[str]) -> list[MarkerPair]:
    """Pair markers for plots: CD45 against SSC, then the others in their order, and scatter last.

    If FSC is left over, it is paired with SSC. Any other marker is paired with the first one.
    """
    first = ["CD45", "SSC"] if "CD45" in markers and "SSC" in markers else []
    others = [marker for marker in markers if marker not in first]
    ordered = first + sorted(others, key=lambda marker: marker in SCATTER)
    if len(ordered) % 2:
        ordered.append("SSC" if ordered[-1] == "FSC" and "SSC" in ordered else ordered[0])
    return list(zip(ordered[::2], ordered[1::2], strict=True))


def neighbor_pairs(tube: Tube) -> list[MarkerPair]:
    """Pair the markers that a neighbour's tube was compared on, the most different ones first."""
    differing = list(tube.reasons.differ) if tube.reasons else []
    others = [marker for marker in tube.markers if marker not in differing]
    return marker_pairs(differing + others)[:MAX_PAIRS_PER_NEIGHBOR]


def _plain_axis(axis: Axis, values: NDArray) -> dict[str, Any]:
    low, high = axis.scale.limits(values)
    ticks = list(axis.scale.ticks(low, high).items())
    return {"name": axis.name, "marker": axis.marker, "low": low, "high": high, "ticks": ticks}


def _as_base64(values: NDArray) -> str:
    return b64encode(values.astype("<f4").tobytes()).decode()
