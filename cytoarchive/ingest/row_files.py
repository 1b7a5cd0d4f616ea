"""Find the file that came with each row of a sheet."""

import filecmp
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cytoarchive.ingest.discover import InputFile, may_hold_events
from cytoarchive.ingest.rows import SheetRow, SheetRows
from cytoarchive.store.files import original_name, sha256
from cytoarchive.store.identities import Keys, archived_originals, files_by_name
from cytoarchive.store.names import file_names, normal_path
from cytoarchive.store.sql import Db

ABSOLUTE = re.compile(r"/|[a-z]:/")


@dataclass(frozen=True)
class RowFile:
    """A file that was given with a row, or lies where the row says."""

    name: str
    path: str  # a digest of its whole path
    keys: Keys  # none if it is neither in the archive nor being added
    was_removed: bool = False


def names_in_rows(rows: SheetRows) -> dict[int, list[str]]:
    """For each row that names a file, return which of `file_names` it may mean, the best first."""
    cells = {row.position: normal_path(row.file) for row in rows.all if row.file}
    # Paths from another machine count from the folder that they share.
    folders = [cell.split("/")[:-1] for cell in cells.values() if ABSOLUTE.match(cell)]
    n_shared = len(os.path.commonprefix(folders)) if folders else 0
    base = normal_path(str(rows.sheet.path.absolute().parent))
    names = {}
    for position, cell in cells.items():
        if ABSOLUTE.match(cell):
            whole, tail = cell, "/".join(cell.split("/")[n_shared:])
        else:
            whole, tail = posixpath.normpath(f"{base}/{cell}"), re.sub(r"^(\.\./)+", "", cell)
        names[position] = [f"whole:{whole}", f"root:{tail}", f"tail:{tail}", f"bare:{tail}"]
    return names


def file_beside(rows: SheetRows, row: SheetRow) -> Path | None:
    """Return the file that a row names, counting from the sheet's folder, if it is there."""
    if rows.is_upload or not row.file:
        return None
    path = rows.sheet.path.parent / row.file.replace("\\", "/")
    # Unlike Path.is_file, this raises no error for an impossible name.
    return path if os.path.isfile(path) else None  # noqa: PTH113


def match_files(rows: SheetRows, files: Sequence[InputFile]) -> dict[int, list[int]]:
    """For each row, return the positions of the files that it may mean.

    Names recur, so a file that lies where the row says has to be that very file. A row without a
    file means the files that are named like its sample or case.
    """
    by_name: dict[str, list[int]] = {}
    for position, file in enumerate(files):
        for name in file_names(file.path, file.root):
            by_name.setdefault(name, []).append(position)
    wanted, matches = names_in_rows(rows), {}
    for row in rows.all:
        if row.file:
            hits: Iterable[list[int]] = (by_name.get(name, []) for name in wanted[row.position])
            if beside := file_beside(rows, row):
                hits = ([i for i in some if _is_same(files[i].path, beside)] for some in hits)
            found = next(filter(None, hits), [])
            if len(found) > 1:
                found = [i for i in found if may_hold_events(files[i].path)] or found
        else:
            named = by_name.get(f"bare:{normal_path(row.sample_id or row.case_id or '')}", [])
            found = [i for i in named if may_hold_events(files[i].path)]
            folder = rows.sheet.path.absolute().parent
            found = [i for i in found if files[i].path.absolute().parent == folder] or found
        if found:
            matches[row.position] = found
    return matches


def files_beside(db: Db, rows: SheetRows, some: Collection[SheetRow]) -> dict[int, list[RowFile]]:
    """Return the files that lie where some rows say, or beside the sheet under a sample's name."""
    paths = {row.position: [path] for row in some if (path := file_beside(rows, row))}
    if not rows.is_upload and (fileless := [row for row in some if not row.file]):
        by_stem: dict[str, list[Path]] = {}
        for path in sorted(rows.sheet.path.parent.glob("[!.]*")):
            by_stem.setdefault(normal_path(path.stem), []).append(path)
        for row in fileless:
            named = by_stem.get(normal_path(row.sample_id or row.case_id or ""), ())
            if found := [path for path in named if may_hold_events(path)]:
                paths[row.position] = found
    keys = _archived_keys(db, rows, {path for found in paths.values() for path in found})
    return {
        position: [RowFile(path.name, rows.names.of_path(path), keys[path]) for path in found]
        for position, found in paths.items()
    }


def keys_of_contents(db: Db, digests: Mapping[Path, str]) -> dict[Path, Keys]:
    """Return the archived samples in each file, from the SHA-256 of its bytes."""
    originals = archived_originals(db, map(original_name, digests.values()))
    return {
        path: tuple(originals.get(original_name(digest), {}).values())
        for path, digest in digests.items()
    }


def _archived_keys(db: Db, rows: SheetRows, paths: Collection[Path]) -> dict[Path, Keys]:
    """Return the archived samples in each file. An unchanged file is not read again."""
    if not paths:
        return {}
    states = {path: rows.names.of_state(path) for path in paths}
    unchanged = files_by_name(db, states.values())
    known = {path: unchanged[s][0] for path, s in states.items() if len(unchanged.get(s, ())) == 1}
    return known | keys_of_contents(db, {path: sha256(path) for path in paths if path not in known})


def _is_same(path: Path, other: Path) -> bool:
    return path.is_file() and (path.samefile(other) or filecmp.cmp(path, other, shallow=False))
