"""Find the files under the paths that a user gives."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cytoarchive.errors import InputError
from cytoarchive.formats.sources import holds_events
from cytoarchive.store.catalog import CATALOG


@dataclass(frozen=True)
class InputFile:
    path: Path
    root: Path  # the folder that was given, or else the file's folder
    is_named: bool  # It was given by name, and not found in a folder.
    error: str | None = None  # why a folder cannot be listed


def discover(paths: Iterable[Path]) -> list[InputFile]:
    """Return each file once, in a fixed order, without hidden files and other archives' files."""
    found: dict[str, InputFile] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        for file in walk(path) if path.is_dir() else [InputFile(path, path.parent, is_named=True)]:
            found.setdefault(os.path.normpath(file.path.absolute()), file)
    return list(found.values())


def walk(root: Path) -> Iterator[InputFile]:
    errors: list[OSError] = []
    seen: set[Path] = set()
    for folder, folders, names in os.walk(root, onerror=errors.append, followlinks=True):
        real = Path(folder).resolve()
        if real in seen or CATALOG in names:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(name for name in names if not name.startswith(".")):
            yield InputFile(Path(folder, name), root, is_named=False)
    for error in errors:
        yield InputFile(Path(error.filename), root, is_named=True, error=error.strerror)


def may_hold_events(path: Path) -> bool:
    """A file that cannot be read counts too, so that `add` gives the cause."""
    try:
        return holds_events(path)
    except (InputError, OSError):
        return True
