"""An archive's folder: create it, read it, change it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cytoarchive.errors import StoreError
from cytoarchive.store import audit
from cytoarchive.store.catalog import FORMAT, Catalog, attach, memory, migrate
from cytoarchive.store.locks import locked
from cytoarchive.store.sql import Db, column, literal

if TYPE_CHECKING:
    from cytoarchive.store.change import Change

WRITER_WAIT = 600  # seconds
OWN_NAMES = {"writer.lock", "catalog.lock", "incoming", "events"}  # of a creation that was cut off


@dataclass(frozen=True)
class Limits:
    """On each query of a user's."""

    seconds: float = 30
    megabytes: int = 1000
    rows: int = 100_000


class Store:
    def __init__(
        self,
        folder: Path,
        *,
        create: bool = False,
        actor: str | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.folder, self.actor, self.limits = folder.resolve(), actor, limits
        self.catalog = Catalog(self.folder)
        if not self.catalog.path.is_file():
            if not create:
                cause = "it has no catalog.duckdb" if folder.exists() else "no such folder"
                raise StoreError(f"{folder}: not an archive ({cause}); `add` creates one")
            self._create()
        if self.catalog.format() < FORMAT:
            with self.changing() as change, change.commit() as db:
                done = column(db, "SELECT max(version) FROM stored.migrations")[0]
                migrate(db, done)
                change.log("migrate", field="format", old=done, new=FORMAT)

    def reading(self) -> AbstractContextManager[Db]:
        """A connection for the archive's own short queries. Writers wait while it is open."""
        return self.catalog.opened()

    def record(self, action: str, subject: str, detail: str, case_id: str | None = None) -> None:
        """Log what changes nothing, such as an export, without waiting for a writer to finish."""
        entry = {"action": action, "field": subject, "new_value": detail, "case_id": case_id}
        with self.catalog.opened(write=True) as db:
            audit.write(db, [entry], self.actor)

    @contextmanager
    def changing(self) -> Iterator["Change"]:
        from cytoarchive.store.change import Change

        with self._writer():
            change = Change(self.catalog, self.actor)
            change.settle()
            try:
                yield change
            finally:
                change.settle()

    @contextmanager
    def _writer(self) -> Iterator[None]:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with locked(self.folder / "writer.lock", exclusive=True, wait=WRITER_WAIT):
                yield
        except OSError as error:
            where = error.filename or self.folder
            raise StoreError(f"{where}: {error.strerror or error}") from error

    def _create(self) -> None:
        from cytoarchive.store.change import Change
        from cytoarchive.store.files import sync
        from cytoarchive.store.views import NO_EVENTS, create_views, field_id

        others = {path.name for path in self.folder.glob("[!.]*")} - OWN_NAMES
        if self.folder.is_file() or (others and not self.catalog.path.is_file()):
            raise StoreError(f"{self.folder}: it holds something else; name a new or empty folder")
        with self._writer(), closing(memory()) as db:
            if self.catalog.path.is_file():
                return
            change = Change(self.catalog, self.actor)
            fresh, empty = change.scratch(".duckdb"), self.folder / NO_EVENTS
            empty.parent.mkdir(exist_ok=True)
            ids = f"FIELD_IDS {{event: {field_id('event')}}}"
            db.execute(f"COPY (SELECT 0::BIGINT AS event LIMIT 0) TO {literal(empty)} ({ids})")
            attach(db, fresh, "fresh", write=True)
            db.execute("USE fresh; BEGIN")
            migrate(db, 0)
            create_views(db, self.folder)
            db.execute("COMMIT; CHECKPOINT fresh; USE memory; DETACH fresh")
            for path in (empty, empty.parent, fresh):
                sync(path)
            (self.folder / "catalog.lock").touch()
            fresh.replace(self.catalog.path)
            sync(self.folder)
            change.settle()
