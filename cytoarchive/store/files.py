"""Name files by the hash of their content, check them, and sync them to the disk."""

import hashlib
import os
import re
from pathlib import Path

from cytoarchive.errors import DamageError

BLOCK = 1 << 20
FOLDERS = ("originals", "labels", "events", "memberships", "sketches")
NO_EVENTS = "events/none.parquet"
NAMED = re.compile(r"[0-9a-f]{64}|[0-9a-f]{32}-[0-9a-f]{16}\.\w+")
MISSING, ALTERED = "it is missing", "it does not match its hash"


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(BLOCK):
            digest.update(block)
    return digest.hexdigest()


def original_name(digest: str) -> str:
    return f"originals/{digest[:2]}/{digest}"


def derived_name(kind: str, key: str, content: Path) -> str:
    return f"{kind}/{key[:2]}/{key}-{sha256(content)[:16]}{content.suffix}"


def matches(name: str, content: Path) -> bool:
    """Check a file against its name, which ends with the file's hash or the start of it."""
    return sha256(content).startswith(Path(name).stem.rpartition("-")[2])


def fault(folder: Path, name: str) -> str | None:
    """Return what is wrong with one of the archive's files, or None if it is intact."""
    try:
        return None if matches(name, folder / name) else ALTERED
    except OSError as error:
        return MISSING if isinstance(error, FileNotFoundError) else error.strerror


def intact(folder: Path, name: str) -> Path:
    """Return the path of one of the archive's files, or raise DamageError if it is damaged."""
    if cause := fault(folder, name):
        raise DamageError(f"{folder / name}: {cause}; run `verify`")
    return folder / name


def listed(folder: Path) -> set[str]:
    """List the data files on the disk, whether the catalog has them or not. Skip hidden files."""
    walks = (found for kind in FOLDERS for found in os.walk(folder / kind))
    names = {
        f"{Path(parent).relative_to(folder).as_posix()}/{name}"
        for parent, _, file_names in walks
        for name in file_names
        if not name.startswith(".") and name.lower() not in ("thumbs.db", "desktop.ini")
    }
    return names - {NO_EVENTS}


def sync(path: Path) -> None:
    """Write a file's bytes, or a folder's entries, to the disk. Windows cannot sync a folder."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
