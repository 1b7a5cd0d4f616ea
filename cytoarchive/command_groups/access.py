"""What the Archive and its groups of commands share."""

from __future__ import annotations

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cytoarchive.progress import Progress, silent
from cytoarchive.results import Figure, Report
from cytoarchive.store.store import Limits, Store

if TYPE_CHECKING:
    from cytoarchive.store.edit import Edit

File = str | PathLike[str]


class ArchiveAccess:
    """Opens an archive's store for each call. `Archive` describes the parameters."""

    def __init__(
        self,
        path: File,
        *,
        progress: Progress = silent,
        actor: str | None = None,
        limits: Limits | None = None,
        scheduler: str | None = None,
    ) -> None:
        self.path, self._progress = Path(path).expanduser().absolute(), progress
        self._use: dict[str, Any] = {"actor": actor, "limits": limits, "scheduler": scheduler}

    def _store(self, create: bool = False) -> Store:
        return Store(self.path, create=create, **self._use)

    def _edit(self, command: Callable[..., Edit], *arguments: Any) -> Report:
        """Carry out the edit that `command(store, change, *arguments)` returns."""
        from cytoarchive.derived.update import run_edit

        store = self._store()
        return run_edit(store, lambda change: command(store, change, *arguments), self._progress)

    def _indexed(self, population: str) -> Store:
        """Return the store, after building the population's search index if it has none yet."""
        from cytoarchive.derived.indexing import index_if_needed

        store = self._store()
        index_if_needed(store, [population], self._progress)
        return store


class CommandGroup:
    """A group of commands, such as `gate`."""

    def __init__(self, archive: ArchiveAccess) -> None:
        self._store, self._progress = archive._store, archive._progress
        self._edit, self._indexed = archive._edit, archive._indexed


def kept_or_saved(figure: Figure, plot: File | bool) -> Figure | None:
    """Write the figure if `plot` names a file. Otherwise return it, for the result to hold."""
    if isinstance(plot, bool):
        return figure
    from cytoarchive.plots.figures import save_figure

    save_figure(figure, Path(plot))
    return None
