"""Find the files under the paths given, and match them with a sheet's rows."""

import hashlib
import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from cytoarchive.errors import InputError, listed
from cytoarchive.formats.sheet import Sheet
from cytoarchive.store.catalog import CATALOG

ABSOLUTE = re.compile(r"/|[a-z]:/")
TAILS = 6  # the most folders that a relative path in a sheet is matched by, the root's aside


@dataclass(frozen=True)
class Found:
    path: Path
    root: Path  # the folder that was given, or the file's own
    named: bool  # it was given by name, not met in a folder
    error: str | None = None  # why a folder cannot be listed


@dataclass(frozen=True)
class Names:
    """Digests of a file's names. A sheet can find it by them, but they give no surname away."""

    secret: str

    def of_file(self, found: Found) -> list[str]:
        whole = _normal(str(found.path.absolute()))
        parts = whole.split("/")
        tails = ["/".join(parts[-n:]) for n in range(1, min(len(parts), TAILS + 2))]
        under_root = _normal(str(found.path.relative_to(found.root)))
        names = [f"whole:{whole}", f"root:{under_root}", *(f"tail:{tail}" for tail in tails)]
        names += [f"bare:{posixpath.splitext(tail)[0]}" for tail in tails[:2]]
        stamps = [self.stamp(found.path)] if os.path.isfile(found.path) else []  # noqa: PTH113
        return [*map(self.digest, names), *stamps]

    def of_paths(self, paths: Iterable[str]) -> list[str]:
        """What `of_file` may hold for a file that another program names, most specific first."""
        parts = [_normal(path).split("/") for path in paths]
        tails = ["/".join(own[-n:]) for own in parts for n in range(min(len(own), TAILS), 0, -1)]
        return [self.digest(f"{kind}:{tail}") for kind in ("tail", "bare") for tail in tails]

    def stamp(self, path: Path) -> str:
        """While this stays the same, the file need not be read to know that it is unchanged."""
        status = path.stat()
        return self.digest(f"{path.resolve()}:{status.st_size}:{status.st_mtime_ns}")

    def match(
        self, sheet: Sheet, files: Mapping[str, list[str]], same: Callable[[str, Path], bool]
    ) -> dict[int, list[str]]:
        """For each row that names a file, those of `files` (by their digests) that it may mean.

        Names recur, so where the row's file is there to be seen, it has to be the `same`.
        """
        known: dict[str, list[str]] = {}
        for file, digests in files.items():
            for digest in digests:
                known.setdefault(digest, []).append(file)
        cells = {row: _normal(cell) for row, cell in enumerate(sheet.ids["file"]) if cell}
        # Paths from another machine count from the folder that they share.
        folders = [cell.split("/")[:-1] for cell in cells.values() if ABSOLUTE.match(cell)]
        shared = len(os.path.commonprefix(folders)) if folders else 0
        base = _normal(str(sheet.path.absolute().parent))
        matches = {}
        for row, cell in cells.items():
            absolute = ABSOLUTE.match(cell)
            whole = cell if absolute else posixpath.normpath(f"{base}/{cell}")
            tail = (
                "/".join(cell.split("/")[shared:]) if absolute else re.sub(r"^(\.\./)+", "", cell)
            )
            names = [f"whole:{whole}", f"root:{tail}", f"tail:{tail}", f"bare:{tail}"]
            hits = (known.get(self.digest(name), []) for name in names)
            if beside := file_beside(sheet, row):
                hits = ([file for file in some if same(file, beside)] for some in hits)
            matches[row] = next(filter(None, hits), [])
        return matches

    def digest(self, name: str) -> str:
        return hashlib.sha256(f"{self.secret}{name}".encode(errors="replace")).hexdigest()[:16]


def discover(paths: Iterable[Path]) -> list[Found]:
    """Each file once, in a fixed order. Hidden files, and archives within a folder, are left."""
    found: dict[str, Found] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        for file in walk(path) if path.is_dir() else [Found(path, path.parent, named=True)]:
            found.setdefault(os.path.normpath(file.path.absolute()), file)
    return list(found.values())


def file_beside(sheet: Sheet, row: int) -> Path | None:
    """The file that a row names, counting from the sheet's folder, if it is there."""
    path = sheet.path.parent / (sheet.ids["file"][row] or "").replace("\\", "/")
    return path if os.path.isfile(path) else None  # noqa: PTH113 - this raises on no bad name


def ambiguous(sheet: Sheet, row: int, candidates: Iterable[object]) -> InputError:
    return InputError(
        f"{sheet.path}: row {sheet.rows[row]}: '{sheet.ids['file'][row]}' could be any of "
        f"{listed(candidates)}; give its folder too"
    )


def walk(root: Path) -> Iterator[Found]:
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
            yield Found(Path(folder, name), root, named=False)
    for error in errors:
        yield Found(Path(error.filename), root, named=True, error=error.strerror)


def _normal(path: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", path).casefold().replace("\\", "/"))
