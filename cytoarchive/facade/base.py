"""What every part of the Archive knows: the folder, and who is using it how."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from cytoarchive.errors import InputError
from cytoarchive.progress import Progress, silent
from cytoarchive.store.store import Limits, Store

File = str | PathLike[str]


class Folder:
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


class Part:
    """A group of commands, such as `gate`."""

    def __init__(self, folder: Folder) -> None:
        self._store, self._progress = folder._store, folder._progress


def flat(arguments: Sequence[Any]) -> list[Any]:
    many = list | tuple | set | Iterator
    items = [item for a in arguments for item in (a if isinstance(a, many) else [a])]
    if not items:
        raise InputError("no file was given")
    return items
