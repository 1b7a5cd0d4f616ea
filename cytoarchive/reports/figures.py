"""What all figures share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from cytoarchive.errors import InputError, listed, reading

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#B0B0B0"
FORMATS = (".png", ".svg", ".pdf")


@contextmanager
def figure_at(path: Path, width: float, height: float) -> Iterator[Figure]:
    """A figure that is saved at the end. Users' text in it is never read as mathematics."""
    with rc_context({"text.parse_math": False, "font.size": 10}), reading(path):
        if path.suffix.lower() not in FORMATS:
            raise InputError(f"a picture is written as {listed(FORMATS)}")
        yield (figure := Figure((width, height), layout="constrained"))
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=130)
