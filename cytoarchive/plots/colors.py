"""The colours and shapes of all plots, in files and on the web pages."""

from dataclasses import dataclass
from typing import Any

# These are Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, RED, GREEN, PINK = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY_BLUE, BLACK = "#E69F00", "#56B4E9", "#000000"
COLORS = (BLUE, RED, GREEN, PINK, ORANGE, SKY_BLUE, BLACK)
GREY = "#A9B2BD"

SEARCHED_COLOR, NEIGHBOR_COLOR = RED, BLUE
POPULATION_COLORS = (RED, GREEN, PINK, ORANGE, SKY_BLUE, BLACK, BLUE)

# The pages know a shape by its name, and Matplotlib by its letter.
SHAPES = {"circle": "o", "square": "s", "triangle": "^", "diamond": "D", "inverted triangle": "v"}


@dataclass(frozen=True)
class Symbol:
    """How the points of one group are drawn."""

    color: str
    shape: str = "circle"

    @property
    def matplotlib_style(self) -> dict[str, Any]:
        return {"color": self.color, "marker": SHAPES[self.shape]}


def group_symbol(position: int) -> Symbol:
    """Return a group's symbol. Groups differ in shape too, so colour is never the only clue."""
    return Symbol(COLORS[position % len(COLORS)], list(SHAPES)[position % len(SHAPES)])
