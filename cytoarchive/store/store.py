"""An archive's folder: create it, read it, change it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cytoarchive.errors import StoreError
from cytoarchive.store import audit
from cytoarchive.store.catalog import DISK_FAULTS, FORMAT, Catalog, attach, memory, migrate
from cytoarchive.store.locks import locked
from cytoarchive.store.masking import Masker
from cytoarchive.store.sql import Db, column

if TYPE_CHECKING:
    from cytoarchive.store.change import Change

WRITER_WAIT = 600  # seconds
# These are left in the folder if the creation of an archive is interrupted.
UNFINISHED = {"writer.lock", "catalog.lock", "incoming", "events"}


@dataclass(frozen=True)
class Limits:
    """The limits on each of a user's SQL queries.

    Attributes
    ----------
    seconds
        The longest time for one query.
    megabytes
        The most memory for one query.
    rows
        The most rows in a table of a report, or in an answer of the web service.
    """

    seconds: float = 30
    megabytes: int = 1000
    rows: int = 100_000


class Store:
    """An archive's folder. Opening it migrates an archive of an older format."""

    def __init__(
        self,
        folder: Path,
        *,
        create: bool = False,
        actor: str | None = None,
        limits: Limits | None = None,
        scheduler: str | None = None,
    ) -> None:
        self.folder, self.actor, self.limits = folder.resolve(), actor, limits
        self.catalog, self.scheduler = Catalog(self.folder), scheduler
        if not self.catalog.path.is_file():
            if (self.folder / "originals").is_dir() and not self.catalog.path.is_file():
                raise StoreError(
                    f"{folder}: it has lost its catalog.duckdb, or is an unfinished backup; use a "
                    "complete backup instead, and `add` this folder's originals to it"
                )
            if not create:
                cause = "it has no catalog.duckdb" if folder.exists() else "no such folder"
                raise StoreError(f"{folder}: not an archive ({cause}); `add` creates one")
            self._create()
        if self.catalog.format() < FORMAT:
            if not self.is_writable:
                raise StoreError(
                    f"{folder}: it has an older format, and is read-only, so it cannot be "
                    "migrated; open a copy of it that can be written"
                )
            from cytoarchive.store.diagnoses import update_meanings

            with self.writing() as change, change.commit() as db:
                done = column(db, "SELECT max(version) FROM stored.migrations")[0]
                if done < FORMAT:  # Another command may have migrated it meanwhile.
                    migrate(db, done)
                    update_meanings(db)
                    change.log("migrate", field="format", old=done, new=FORMAT)

    def reading(self) -> AbstractContextManager[Db]:
        """Open the catalog for the archive's own short queries. Writers wait while it is open."""
        return self.catalog.opened()

    @property
    def is_writable(self) -> bool:
        return all(os.access(path, os.W_OK) for path in (self.folder, self.catalog.path))

    def record(self, action: str, subject: str, detail: str, case_id: str | None = None) -> None:
        """Log an action that changes nothing. `detail` must not hold a person's name or id."""
        self.record_all([audit.LogEntry(action, case_id=case_id, field=subject, new_value=detail)])

    def record_query(
        self,
        action: str,
        subject: str,
        query: str | None,
        parameters: Mapping[str, object] | None = None,
        case_id: str | None = None,
    ) -> None:
        """Log that the result of a user's SQL was given out. Names in it are masked."""
        with self.reading() as db:
            masker = Masker(db)
        values = (f"{name}={masker.value(value)}" for name, value in (parameters or {}).items())
        detail = " ".join([masker.sql(query or ""), *values]).strip()
        self.record(action, subject, detail, case_id)

    def record_all(self, entries: list[audit.LogEntry]) -> None:
        """Log actions that change nothing, without waiting for a writer. Skip it if read-only."""
        if self.is_writable:
            with self.catalog.opened(write=True) as db:
                audit.write(db, entries, self.actor)

    def files_kept(self) -> AbstractContextManager[object]:
        """Make writers wait, so that no file is replaced or deleted within the context."""
        if self.is_writable or (self.folder / "writer.lock").exists():
            return locked(self.folder / "writer.lock", exclusive=False, wait=WRITER_WAIT)
        return nullcontext()

    @contextmanager
    def writing(self) -> Iterator["Change"]:
        """Hold the writer's lock for one change. Leftover files are cleared before and after."""
        from cytoarchive.store.change import Change

        if not self.is_writable:
            raise StoreError(
                f"{self.folder}: it is read-only, so it cannot be changed; work on a copy that can "
                "be written"
            )
        with writer(self.folder):
            change = Change(self.catalog, self.actor)
            change.clean_up()
            try:
                yield change
            finally:
                change.clean_up()

    def _create(self) -> None:
        from cytoarchive.store.change import Change
        from cytoarchive.store.files import sync
        from cytoarchive.store.views import update_views, write_no_events

        others = {path.name for path in self.folder.glob("[!.]*")} - UNFINISHED
        if self.folder.is_file() or (others and not self.catalog.path.is_file()):
            raise StoreError(
                f"{self.folder}: it holds something other than an archive; name a new or empty "
                "folder"
            )
        with writer(self.folder), closing(memory()) as db:
            if self.catalog.path.is_file():
                return
            change = Change(self.catalog, self.actor)
            fresh = change.scratch(".duckdb")
            write_no_events(change.scratch(), self.folder)
            attach(db, fresh, "fresh", write=True)
            db.execute("USE fresh; BEGIN")
            migrate(db, 0)
            update_views(db, self.folder)
            db.execute("COMMIT; CHECKPOINT fresh; USE memory; DETACH fresh")
            sync(fresh)
            (self.folder / "catalog.lock").touch()
            fresh.replace(self.catalog.path)
            sync(self.folder)
            change.clean_up()


@contextmanager
def writer(folder: Path) -> Iterator[None]:
    """Hold the writer's lock. Raise any error of the disk as a StoreError that names the file."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder / "writer.lock", exclusive=True, wait=WRITER_WAIT):
            yield
    except OSError as error:
        raise StoreError(f"{error.filename or folder}: {error.strerror or error}") from error
    except DISK_FAULTS as error:
        raise StoreError(f"{folder}: {error}") from error
