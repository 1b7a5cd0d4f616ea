"""Change an archive's files and catalog together, so that a crash leaves it before or after.

New files wait in `incoming/`. A journal there lists every file that is about to be placed or
released; whenever it is found, those that the catalog does not name are deleted.
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cytoarchive.methods.numerics.threads import parallel_map
from cytoarchive.store import audit, files
from cytoarchive.store.calls import refresh_calls
from cytoarchive.store.catalog import Catalog, attach
from cytoarchive.store.sql import Db, column, insert, sql_list
from cytoarchive.store.staging import INCOMING, StagingArea
from cytoarchive.store.views import create_views

JOURNAL = f"{INCOMING}/journal"
NAMED_FILES = """
    SELECT original AS name, key FROM stored.sources
    UNION ALL SELECT events_file, key FROM stored.derived
    UNION ALL SELECT sketch_file, key FROM stored.members
    UNION ALL SELECT file, key FROM stored.labels
"""


def journalled(folder: Path) -> set[str]:
    try:
        return set((folder / JOURNAL).read_text().split())
    except FileNotFoundError:
        return set()


class Change(StagingArea):
    """The right to write, which one command holds at a time. Readers carry on meanwhile."""

    def __init__(self, catalog: Catalog, actor: str | None) -> None:
        super().__init__(catalog.folder, {})
        self.catalog, self._actor = catalog, actor
        self.warnings: list[str] = []  # of what the commits did to other results
        self._incoming, self._journal = self.folder / INCOMING, self.folder / JOURNAL
        self._released: list[str] = []
        self._entries: list[dict[str, Any]] = []

    def stage(self, path: Path, name: str) -> str:
        self.staged[name] = path
        return name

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
        if fault := self.await_flushes():
            raise fault
        parallel_map(files.sync, self.staged.values())
        with self._rewritten() if erase else self._transaction() as db:
            yield db
        self.settle()

    def settle(self) -> None:
        """Finish or undo the moves of files, according to the catalog."""
        self.await_flushes()
        if doubtful := journalled(self.folder):
            with self.catalog.opened() as db:
                named = column(
                    db, f"SELECT name FROM ({NAMED_FILES}) WHERE name IN {sql_list(doubtful)}"
                )
            for name in doubtful - set(named):
                path = self.folder / name
                if path.is_file() and ".." not in name and not Path(name).is_absolute():
                    path.unlink()
        if self._incoming.exists():
            shutil.rmtree(self._incoming)
        self.staged, self._released, self._entries = {}, [], []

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
        self.warnings += refresh_calls(db, self._entries)

    def _place_files(self) -> None:
        if not self.staged and not self._released:
            return
        self._incoming.mkdir(exist_ok=True)
        self._journal.write_text("\n".join([*self.staged, *self._released, ""]))
        parallel_map(files.sync, [self._journal, self._incoming, self.folder])
        folders = {(self.folder / name).parent for name in self.staged}
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        for name, path in self.staged.items():
            path.replace(self.folder / name)
        parallel_map(files.sync, {self.folder, *folders, *(folder.parent for folder in folders)})
        self.staged = {}
