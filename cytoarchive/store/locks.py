"""Locks between threads and processes, released by the system if their holder dies.

They are SQLite's, on empty files: shared or exclusive, on every platform, with a bounded wait.
A waiting writer keeps new readers out, so readers cannot starve it.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from cytoarchive.errors import StoreError

GLANCE = 1.0  # seconds; Ctrl-C is noticed between glances


@contextmanager
def locked(path: Path, *, exclusive: bool, wait: float) -> Iterator[None]:
    try:
        lock = sqlite3.connect(path, timeout=min(wait, GLANCE), isolation_level=None)
    except sqlite3.Error as error:
        raise StoreError(f"{path}: {error}") from None
    with closing(lock):
        for left in reversed(range(max(round(wait / GLANCE), 1))):
            try:
                _acquire(lock, exclusive)
                break
            except sqlite3.Error as error:
                lock.rollback()
                if "locked" not in str(error):
                    raise StoreError(f"{path}: {error}") from None
                if not left:
                    raise StoreError(
                        f"{path.parent}: another command has kept the archive busy for "
                        f"{wait:g} s; try again when it has finished"
                    ) from None
        yield


def _acquire(lock: sqlite3.Connection, exclusive: bool) -> None:
    lock.execute("PRAGMA journal_mode = OFF")
    lock.execute("BEGIN EXCLUSIVE" if exclusive else "BEGIN")
    lock.execute("SELECT * FROM sqlite_master")
