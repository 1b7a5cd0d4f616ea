"""Show the progress of long work on standard error."""

import sys
import time
from threading import Lock
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

CLEAR_LINE = "\r\x1b[K"
TERMINAL_INTERVAL = 0.1  # These are the seconds between updates.
LOG_INTERVAL = 3


class ProgressLine:
    """A bar on a terminal, and otherwise a line every few seconds. Quick work shows nothing."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._interval = TERMINAL_INTERVAL if self._terminal else LOG_INTERVAL
        self._next_update = time.monotonic() + self._interval
        self._bar: Progress | None = None
        self._lock = Lock()  # Several threads report on the same work.

    def __call__(self, step: str, done: int, total: int) -> None:
        with self._lock:
            if self._terminal and done == total:
                sys.stderr.write(CLEAR_LINE)
            elif time.monotonic() >= self._next_update:
                if self._terminal:
                    sys.stderr.write(CLEAR_LINE + self._rendered_bar(step, done, total))
                else:
                    sys.stderr.write(f"{step}: {done:,} of {total:,}\n")
                self._next_update = time.monotonic() + self._interval
            sys.stderr.flush()

    def _rendered_bar(self, step: str, done: int, total: int) -> str:
        """Return the bar as one line.

        Rich's live display is not started, because it would erase a result that is printed while
        a step is unfinished.
        """
        bar = self._bar = self._bar or _new_bar()
        [task] = bar.tasks
        if task.description != step:
            bar.reset(task.id, description=step)
        bar.update(task.id, completed=done, total=total)
        with bar.console.capture() as rendered:
            bar.console.print(bar.get_renderable())
        return rendered.get().partition("\n")[0]


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(30),
        TextColumn("{task.completed:,} of {task.total:,}"),
        TimeRemainingColumn(compact=True),
        console=Console(stderr=True),
    )
    bar.add_task("")
    return bar
