"""Locks between threads and processes, released by the system if their holder dies.

They are SQLite's, on empty files: shared or exclusive, on every platform, with a bounded wait.
A waiting writer keeps new readers out, so readers cannot starve it.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from cytoarchive.errors import StoreError

ATTEMPT = 1.0  # seconds that one attempt waits; Ctrl-C is noticed only between attempts


class BusyError(StoreError):
    """Another command or program has kept the archive for too long."""


@contextmanager
def locked(path: Path, *, exclusive: bool, wait: float) -> Iterator[None]:
    """Hold a lock on the file at `path`, after waiting up to `wait` seconds for it."""
    if not exclusive and not path.exists() and not os.access(path.parent, os.W_OK):
        yield  # A writer would have made the file, and a reader of this folder cannot.
        return
    try:
        # An upload takes its lock in one thread, and its job releases it in another.
        lock = sqlite3.connect(
            path, timeout=min(wait, ATTEMPT), isolation_level=None, check_same_thread=False
        )
    except sqlite3.Error as error:
        raise StoreError(f"{path}: {error}") from None
    with closing(lock):
        for attempts_left in reversed(range(max(round(wait / ATTEMPT), 1))):
            try:
                _acquire(lock, exclusive)
                break
            except sqlite3.Error as error:
                lock.rollback()
                if "locked" not in str(error):
                    raise StoreError(f"{path}: {error}") from None
                if not attempts_left:
                    raise BusyError(
                        f"{path.parent}: another command has kept the archive busy for "
                        f"{wait:g} s; try again when it has finished"
                    ) from None
        yield


def _acquire(lock: sqlite3.Connection, exclusive: bool) -> None:
    lock.execute("PRAGMA journal_mode = OFF")
    lock.execute("BEGIN EXCLUSIVE" if exclusive else "BEGIN")
    lock.execute("SELECT * FROM sqlite_master")
