"""Choose the symbol of each point on the map, and the legend that explains the symbols."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from cytoarchive.plots.colors import COLORS, GREY, Symbol, group_symbol

MAX_GROUPS = 14
COLOR_SCALE = "viridis"
SCALE_STEPS = (1, 0.75, 0.5, 0.25, 0)  # These shares of a scale are listed in its legend.
UNGROUPED = Symbol(GREY)


@dataclass(frozen=True)
class LegendEntry:
    label: str
    symbol: Symbol


@dataclass(frozen=True)
class MapColoring:
    symbols: list[Symbol]  # There is one for each point.
    legend: list[LegendEntry]


def color_points(values: Sequence[Any], column: str) -> MapColoring:
    """Colour many different numbers on a scale, and any other values by group."""
    values = [None if _is_number(value) and not math.isfinite(value) else value for value in values]
    distinct = {str(value) for value in values if value is not None}
    numeric = all(value is None or _is_number(value) for value in values)
    # A cluster's number is only a name, so near numbers must not get similar colours.
    if numeric and len(distinct) > len(COLORS) and column != "cluster":
        return _color_on_scale([None if value is None else float(value) for value in values])
    return _color_by_group([None if value is None else str(value) for value in values])


def _color_on_scale(values: list[float | None]) -> MapColoring:
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    scale = [Symbol(to_hex(color)) for color in colormaps[COLOR_SCALE](range(256))]
    numbers = [value for value in values if value is not None]
    low, span = min(numbers), max(numbers) - min(numbers) or 1

    def symbol_at(share: float) -> Symbol:
        return scale[round(share * (len(scale) - 1))]

    symbols = [UNGROUPED if value is None else symbol_at((value - low) / span) for value in values]
    legend = [LegendEntry(_label(low + share * span), symbol_at(share)) for share in SCALE_STEPS]
    if missing := values.count(None):
        legend.append(LegendEntry(f"not given ({missing})", UNGROUPED))
    return MapColoring(symbols, legend)


def _color_by_group(values: list[str | None]) -> MapColoring:
    counts = Counter(value for value in values if value is not None)
    largest = dict(counts.most_common(MAX_GROUPS))
    symbol_of: dict[str | None, Symbol] = {name: group_symbol(n) for n, name in enumerate(largest)}
    legend = [LegendEntry(f"{name} ({count})", symbol_of[name]) for name, count in largest.items()]
    if ungrouped := len(values) - sum(largest.values()):
        label = "other or not given" if len(counts) > len(largest) else "not given"
        legend.append(LegendEntry(f"{label} ({ungrouped})", UNGROUPED))
    return MapColoring([symbol_of.get(value, UNGROUPED) for value in values], legend)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal)


def _label(number: float) -> str:
    return f"{number:.4g}" if abs(number) < 1e4 else f"{number:.0f}"
