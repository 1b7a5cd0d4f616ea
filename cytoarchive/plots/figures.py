"""Create and save Matplotlib figures, in the same way for every plot."""

from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from threading import RLock

from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from cytoarchive.errors import InputError, listed, reading
from cytoarchive.tabular import html_image

FILE_TYPES = (".png", ".svg", ".pdf")

_matplotlib_lock = RLock()  # Matplotlib's settings and fonts are shared by all threads.


class NotebookFigure(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_html_(self) -> str:
        return html_image(as_data_url(self))


@contextmanager
def new_figure(width: float, height: float) -> Iterator[Figure]:
    """Yield an empty figure, sized in inches. Its text is never read as a formula."""
    with _settings():
        figure = NotebookFigure((width, height), layout="constrained")
        yield figure
        # Tick labels are made on first use, which must be while these settings hold.
        figure.findobj(Text)


def save_figure(figure: Figure, path: Path) -> None:
    """Write a figure as PNG, SVG or PDF, according to the file's extension."""
    with reading(path), _settings():
        if path.suffix.lower() not in FILE_TYPES:
            raise InputError(f"the name of a picture must end in one of {listed(FILE_TYPES)}")
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=130)


def as_data_url(figure: Figure) -> str:
    """Return a figure as a PNG that can be embedded in a page."""
    picture = BytesIO()
    with _settings():
        figure.savefig(picture, format="png", dpi=150)
    return "data:image/png;base64," + b64encode(picture.getvalue()).decode()


def add_top_legend(figure: Figure, title: str, keys: Mapping[str, Artist]) -> None:
    figure.legend(
        list(keys.values()),
        list(keys),
        title=title,
        loc="outside upper left",
        alignment="left",
        ncols=4,
        frameon=False,
    )


def remove_frame(axes: Axes) -> None:
    """Hide the top and right lines of a plot."""
    axes.spines[["top", "right"]].set_visible(False)


def shortened(value: object, max_length: int) -> str:
    """Return a value as one line of text, which ends in an ellipsis if it was too long."""
    text = " ".join(str(value).split())
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


@contextmanager
def _settings() -> Iterator[None]:
    with _matplotlib_lock, rc_context({"text.parse_math": False, "font.size": 10}):
        yield
