"""Folders for files that were sent to the archive, and are not stored yet.

They lie inside the archive, so that a crash leaves no patient's file anywhere else. Each is locked
while it is in use, which tells it from one that a dead process has left.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cytoarchive.errors import StoreError
from cytoarchive.store.locks import locked

UPLOADS = "uploads"


@contextmanager
def upload_folder(archive: Path) -> Iterator[Path]:
    """A new folder, which is deleted afterwards. A read-only archive uses the system's."""
    if not os.access(archive, os.W_OK):
        with tempfile.TemporaryDirectory(prefix="cytoarchive-") as elsewhere:
            yield Path(elsewhere)
        return
    (parent := archive.resolve() / UPLOADS).mkdir(exist_ok=True)
    descriptor, lock = tempfile.mkstemp(".lock", dir=parent)
    os.close(descriptor)
    try:
        with locked(Path(lock), exclusive=True, wait=1):
            (folder := Path(lock).with_suffix("")).mkdir()
            try:
                yield folder
            finally:
                shutil.rmtree(folder)
    finally:
        Path(lock).unlink(missing_ok=True)


def is_upload(archive: Path, path: Path) -> bool:
    return path.is_relative_to(archive / UPLOADS)


def clear_uploads(archive: Path) -> None:
    """Delete the folders that no running process is using."""
    for folder in archive.glob(f"{UPLOADS}/*/"):
        lock = folder.with_suffix(".lock")
        with suppress(StoreError):  # It is in use, or the archive is read-only.
            with locked(lock, exclusive=True, wait=0):
                shutil.rmtree(folder, ignore_errors=True)
            lock.unlink(missing_ok=True)
