"""Change an archive's files and catalog together, so that a crash leaves it before or after.

New files wait in `incoming/`. A journal there lists every file that is about to be placed or
deleted. Whenever a journal is found, its files that the catalog does not name are deleted.
"""

import shutil
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from cytoarchive.methods.numerics.threads import parallel_map
from cytoarchive.store import audit, files
from cytoarchive.store.catalog import Catalog, attach, memory
from cytoarchive.store.sql import Db, column, set_setting, setting, sql_list
from cytoarchive.store.staging import INCOMING, StagingArea
from cytoarchive.store.views import update_views

JOURNAL = f"{INCOMING}/journal"
NAMED_FILES = """
    SELECT original AS name, key FROM stored.sources
    UNION ALL SELECT events_file, key FROM stored.derived
    UNION ALL SELECT file, key FROM stored.memberships
    UNION ALL SELECT sketch_file, key FROM stored.members
    UNION ALL SELECT file, key FROM stored.labels
"""


def journalled(folder: Path) -> set[str]:
    """Return the names of the files that the journal lists."""
    try:
        return set((folder / JOURNAL).read_text().split())
    except FileNotFoundError:
        return set()


class Change(StagingArea):
    """The right to write, which one command holds at a time. Readers carry on meanwhile."""

    def __init__(self, catalog: Catalog, actor: str | None) -> None:
        super().__init__(catalog.folder, {})
        self.catalog, self._actor = catalog, actor
        self._incoming, self._journal = self.folder / INCOMING, self.folder / JOURNAL
        self._to_delete: list[str] = []  # after the commit, unless the catalog still names them
        self._entries: list[audit.LogEntry] = []

    @property
    def author(self) -> str | None:
        return audit.user_name(self._actor)

    def stage(self, path: Path, name: str) -> str:
        """Have a file moved into the archive at the next commit, under this name."""
        self.staged[name] = path
        return name

    def release_files_of(self, keys: Collection[str]) -> None:
        """Have samples' files deleted after the next commit, unless they are still in use."""
        if not keys:
            return
        with self.catalog.opened() as db:
            query = f"SELECT name FROM ({NAMED_FILES}) WHERE key IN {sql_list(keys)}"
            self._to_delete += column(db, query)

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
        """Add a line to the log at the next commit. It must hold no free text: see `audit`."""
        old_value = None if old is None else str(old)
        new_value = None if new is None else str(new)
        self._entries.append(audit.LogEntry(action, key, case_id, field, old_value, new_value))

    def set(self, db: Db, name: str, value: object) -> None:
        """Change a setting and log that, within a transaction."""
        self.log("setting", field=name, old=setting(db, name), new=value)
        set_setting(db, name, value)

    @contextmanager
    def commit(self, *, erase: bool = False) -> Iterator[Db]:
        """A transaction. With `erase`, what it deletes leaves no trace in the catalog's file."""
        if fault := self.await_flushes():
            raise fault
        parallel_map(files.sync, self.staged.values())
        self._place_files()
        with self._rewritten() if erase else self._transaction() as db:
            yield db
        self.clean_up()

    @contextmanager
    def rehearsal(self) -> Iterator[Db]:
        """A transaction that is always undone, for a dry run."""
        with self.catalog.opened(write=True) as db:
            db.begin()
            try:
                yield db
            finally:
                db.rollback()
        self.clean_up()

    def clean_up(self) -> None:
        """Delete the journal's files that the catalog does not name, and empty `incoming/`."""
        self.await_flushes()
        if listed := journalled(self.folder):
            with self.catalog.opened() as db:
                query = f"SELECT name FROM ({NAMED_FILES}) WHERE name IN {sql_list(listed)}"
                named = column(db, query)
            for name in listed - set(named):
                path = self.folder / name
                if path.is_file() and ".." not in name and not Path(name).is_absolute():
                    path.unlink()
        if self._incoming.exists():
            shutil.rmtree(self._incoming)
        self.staged, self._to_delete, self._entries = {}, [], []

    @contextmanager
    def _transaction(self) -> Iterator[Db]:
        with self.catalog.opened(write=True) as db:
            db.begin()
            try:
                yield db
                self._finish(db)
                db.commit()
            finally:
                with suppress(Exception):  # Nothing is left to roll back after a commit.
                    db.rollback()

    @contextmanager
    def _rewritten(self) -> Iterator[Db]:
        """Deleted text survives in DuckDB's free space, so the rest is copied to a new file."""
        fresh = self.scratch(".duckdb")
        with closing(memory()) as db, self.catalog.attached(db, write=True):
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
        update_views(db, self.folder)

    def _place_files(self) -> None:
        """Move the staged files into the archive, after listing them in the journal.

        The journal also lists the files to delete after the commit.
        """
        if not self.staged and not self._to_delete:
            return
        self._incoming.mkdir(exist_ok=True)
        self._journal.write_text("\n".join([*self.staged, *self._to_delete, ""]))
        parallel_map(files.sync, [self._journal, self._incoming, self.folder])
        folders = {(self.folder / name).parent for name in self.staged}
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        for name, path in self.staged.items():
            path.replace(self.folder / name)
        parallel_map(files.sync, {self.folder, *folders, *(folder.parent for folder in folders)})
        self.staged = {}
