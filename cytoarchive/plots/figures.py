"""What all figures share."""

from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from threading import RLock

from matplotlib import rc_context
from matplotlib.figure import Figure

from cytoarchive.errors import InputError, listed, reading

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
SHAPES = "os^Dv"  # they repeat the difference between colours
GREY = "#B0B0B0"
FORMATS = (".png", ".svg", ".pdf")


_drawing = RLock()  # Matplotlib's settings and fonts are shared by all threads


@contextmanager
def figure_at(path: Path, width: float, height: float) -> Iterator[Figure]:
    """A figure that is saved at the end."""
    with reading(path):
        if path.suffix.lower() not in FORMATS:
            raise InputError(f"a picture is written as {listed(FORMATS)}")
        with _figure(width, height) as figure:
            yield figure
            path.parent.mkdir(parents=True, exist_ok=True)
            figure.savefig(path, dpi=130)


def as_data_url(draw: Callable[[Figure], object], width: float, height: float) -> str:
    """A picture that a page can hold within itself."""
    with _figure(width, height) as figure:
        draw(figure)
        figure.savefig(picture := BytesIO(), format="png", dpi=150)
    return "data:image/png;base64," + b64encode(picture.getvalue()).decode()


@contextmanager
def _figure(width: float, height: float) -> Iterator[Figure]:
    """Users' text in it is never read as mathematics."""
    with _drawing, rc_context({"text.parse_math": False, "font.size": 10}):
        yield Figure((width, height), layout="constrained")
