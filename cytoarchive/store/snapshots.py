"""Copy a catalog for a backup, and tell whether one catalog is an earlier state of another."""

import shutil
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb

from cytoarchive.store import files
from cytoarchive.store.catalog import DAMAGE, Catalog, attach, damaged, memory, read_through
from cytoarchive.store.change import NAMED_FILES
from cytoarchive.store.sql import Db, column, literal, setting, sql_list


@dataclass(frozen=True)
class Snapshot:
    """A checked copy of a catalog."""

    path: Path
    files: frozenset[str]  # the names of the files that it needs
    last_change: str


@dataclass(frozen=True)
class CatalogState:
    secret: str | None  # An archive and its copies have the same one.
    last_change: str | None  # a random id; None in format 1, which kept no history


def take_snapshot(catalog: Catalog, path: Path) -> Snapshot:
    """Copy the catalog to `path`, and check the copy for damage."""
    with catalog.paused():
        shutil.copyfile(catalog.path, path)
        with suppress(FileNotFoundError):  # There is a log only after a crash.
            shutil.copyfile(catalog.log, path.with_suffix(".duckdb.wal"))
    with closing(memory()) as db:
        try:
            attach(db, path, "copy", write=True)
            db.execute("USE copy")
            read_through(db, catalog.path)
            names = frozenset(column(db, f"SELECT name FROM ({NAMED_FILES})"))
            snapshot = Snapshot(path, names, _last_change(db))
            db.execute("CHECKPOINT copy; USE memory; DETACH copy")
        except duckdb.Error as error:
            if DAMAGE.search(str(error)):
                raise damaged(catalog.path, error) from None
            raise
    files.sync(path)
    return snapshot


def catalog_state(catalog: Catalog) -> CatalogState:
    """Return which archive the catalog belongs to, and its last change."""
    with catalog.opened() as db:
        has_history = column(db, "FROM duckdb_tables() WHERE table_name = 'history'")
        return CatalogState(setting(db, "secret"), _last_change(db) if has_history else None)


def check_for_damage(catalog: Catalog) -> None:
    """Read the whole catalog, and raise StoreError if it is damaged."""
    with catalog.opened() as db:
        read_through(db, catalog.path)


def has_change(catalog: Catalog, change: str | None) -> bool:
    """Return whether the catalog's history holds the change with this id."""
    with catalog.opened() as db:
        return bool(column(db, f"FROM stored.history WHERE id::VARCHAR = {literal(change)}"))


def still_needed(catalog: Catalog, names: set[str]) -> list[str]:
    """Return those of the files that the catalog names now."""
    with catalog.opened() as db:
        return column(db, f"SELECT name FROM ({NAMED_FILES}) WHERE name IN {sql_list(names)}")


def _last_change(db: Db) -> str:
    return column(db, "SELECT arg_max(id, position)::VARCHAR FROM stored.history")[0]
