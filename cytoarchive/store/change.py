"""Change an archive's files and catalog together, so that a crash leaves it before or after.

New files wait in `incoming/`. A journal there lists every file that is about to be placed or
released; whenever it is found, those that the catalog does not name are deleted.
"""

import shutil
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cytoarchive.store import audit, files
from cytoarchive.store.calls import refresh_calls
from cytoarchive.store.catalog import Catalog, attach
from cytoarchive.store.sql import Db, among, column, insert
from cytoarchive.store.views import create_views
from cytoarchive.threads import spread

NAMED_FILES = """
    SELECT original AS name FROM stored.sources
    UNION ALL SELECT events_file FROM stored.derived
    UNION ALL SELECT sketch_file FROM stored.members
    UNION ALL SELECT file FROM stored.labels
"""


class Change:
    """The right to write, which one command holds at a time. Readers carry on meanwhile."""

    def __init__(self, catalog: Catalog, actor: str | None) -> None:
        self.catalog, self.folder, self._actor = catalog, catalog.folder, actor
        self.warnings: list[str] = []  # of what the commits did to other results
        self._incoming = self.folder / "incoming"
        self._journal = self._incoming / "journal"
        self._staged: dict[str, Path] = {}
        self._released: list[str] = []
        self._entries: list[dict[str, Any]] = []
        self._flusher = ThreadPoolExecutor(1)
        self._fault: BaseException | None = None

    def scratch(self, suffix: str = "") -> Path:
        """Where to write a file. Unless it is staged and committed, it is deleted."""
        self._incoming.mkdir(exist_ok=True)
        return self._incoming / f"{uuid.uuid4().hex}{suffix}"

    def flush(self, path: Path) -> Path:
        """Start a finished file on its way to the disk, so that the commit has less to wait for."""
        self._flusher.submit(files.sync, path).add_done_callback(self._flushed)
        return path

    def _flushed(self, done: Future[None]) -> None:
        """The system reports a failed write only once, so it is kept for the commit."""
        self._fault = self._fault or done.exception()

    def stage(self, path: Path, name: str) -> str:
        self._staged[name] = path
        return name

    def path(self, name: str) -> Path:
        return self._staged.get(name, self.folder / name)

    def release(self, names: Iterable[str]) -> None:
        """Have files deleted after the next commit, unless the catalog still names them."""
        self._released += names

    def log(
        self,
        action: str,
        *,
        key: str | None = None,
        case_id: str | None = None,
        field: str | None = None,
        old: object = None,
        new: object = None,
    ) -> None:
        old, new = (None if value is None else str(value) for value in (old, new))
        entry = {"action": action, "key": key, "case_id": case_id, "field": field}
        self._entries.append(entry | {"old_value": old, "new_value": new})

    def set(self, db: Db, name: str, value: object) -> None:
        """Change a setting, within a transaction."""
        old = column(db, f"DELETE FROM stored.settings WHERE name = '{name}' RETURNING value")
        insert(db, "stored.settings", [{"name": name, "value": str(value)}])
        self.log("setting", field=name, old=next(iter(old), None), new=value)

    @contextmanager
    def commit(self, *, erase: bool = False) -> Iterator[Db]:
        """A transaction, kept only if it logs something. `erase` leaves no trace of deletions."""
        self._await_flushes()
        if self._fault:
            raise self._fault
        spread(files.sync, self._staged.values())
        with self._rewritten() if erase else self._transaction() as db:
            yield db
        self.settle()

    def settle(self) -> None:
        """Finish or undo the moves of files, according to the catalog."""
        self._await_flushes()
        if self._journal.exists():
            doubtful = set(self._journal.read_text().split())
            with self.catalog.opened() as db:
                named = column(db, f"FROM ({NAMED_FILES}) WHERE name IN {among(doubtful)}")
            for name in doubtful - set(named):
                path = self.folder / name
                if path.is_file() and ".." not in name and not Path(name).is_absolute():
                    path.unlink()
        if self._incoming.exists():
            shutil.rmtree(self._incoming)
        self._staged, self._released, self._entries = {}, [], []

    def _await_flushes(self) -> None:
        self._flusher.shutdown()
        self._flusher = ThreadPoolExecutor(1)

    @contextmanager
    def _transaction(self) -> Iterator[Db]:
        self._place_files()
        with self.catalog.opened(write=True) as db:
            db.begin()
            try:
                yield db
                if self._entries:
                    self._finish(db)
                    db.commit()
            finally:
                with suppress(Exception):  # nothing is left to roll back after a commit
                    db.rollback()

    @contextmanager
    def _rewritten(self) -> Iterator[Db]:
        """Deleted text survives in DuckDB's free space, so the rest is copied to a new file."""
        fresh = self.scratch(".duckdb")
        self._place_files()
        with self.catalog.opened(write=True) as db:
            db.execute("CHECKPOINT archive; COPY FROM DATABASE archive TO memory; USE memory")
            db.execute("DETACH archive")
            yield db
            self._finish(db)
            attach(db, fresh, "fresh", write=True)
            db.execute("COPY FROM DATABASE memory TO fresh; CHECKPOINT fresh; DETACH fresh")
            files.sync(fresh)
            fresh.replace(self.catalog.path)
            files.sync(self.folder)

    def _finish(self, db: Db) -> None:
        audit.write(db, self._entries, self._actor)
        create_views(db, self.folder)
        self.warnings += refresh_calls(db)

    def _place_files(self) -> None:
        if not self._staged and not self._released:
            return
        self._incoming.mkdir(exist_ok=True)
        self._journal.write_text("\n".join([*self._staged, *self._released, ""]))
        spread(files.sync, [self._journal, self._incoming, self.folder])
        folders = {(self.folder / name).parent for name in self._staged}
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        for name, path in self._staged.items():
            path.replace(self.folder / name)
        spread(files.sync, {self.folder, *folders, *(folder.parent for folder in folders)})
        self._staged = {}
