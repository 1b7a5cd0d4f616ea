"""Open `catalog.duckdb`, briefly and in turn: DuckDB admits one writer, or else readers."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from queue import Empty, SimpleQueue

import duckdb

from cytoarchive.errors import StoreError
from cytoarchive.store.files import sync
from cytoarchive.store.locks import BusyError, locked
from cytoarchive.store.sql import SCHEMA, Db, column, literal

CATALOG = "catalog.duckdb"
MIGRATIONS = sorted(SCHEMA.glob("[0-9]*.sql"))
FORMAT = len(MIGRATIONS)
READABLE_BY = "v1.0.0"  # Laboratories keep data for ten years, and open it from R.
ROW_GROUP = 8192  # A commit writes each changed group again, and a signature is 2 kB.
DISK_FAULTS = (
    duckdb.IOException,
    duckdb.FatalException,
    duckdb.TransactionException,
    duckdb.SerializationException,
)
DAMAGE = re.compile("Corrupt database|not a valid DuckDB|Could not read (all|enough) bytes")
HEADER = 3 * 4096  # bytes
WAIT = 30  # seconds; a connection is held for a fraction of one
OTHER_PROGRAM_WAIT = 5  # seconds, for one that ignores our locks, such as DuckDB's own shell


def memory() -> Db:
    """Start a separate DuckDB instance, which loads no extension and writes no temporary file."""
    off = ("autoinstall_known_extensions", "autoload_known_extensions")
    return _configured(duckdb.connect(config={**dict.fromkeys(off, False), "temp_directory": ""}))


def _configured(db: Db) -> Db:
    db.execute("SET python_enable_replacements = false; SET enable_progress_bar = false")
    db.execute("SET lambda_syntax = 'ENABLE_SINGLE_ARROW'")  # the views' older, portable form
    return db


@contextmanager
def borrowed() -> Iterator[Db]:
    """Lend an idle DuckDB instance, since starting one takes longer than most queries.

    It is kept for the next caller, unless an error occurs.
    """
    idle = _idle(os.getpid())
    try:
        db = idle.get_nowait()
    except Empty:
        db = memory()
    try:
        yield db
    except BaseException:
        db.close()
        raise
    idle.put(db)


@contextmanager
def _session() -> Iterator[Db]:
    """Open a new connection to an idle instance. Its temporary tables and variables end with it."""
    with borrowed() as instance, closing(instance.cursor()) as db:
        yield _configured(db)


@cache
def _idle(process_id: int) -> SimpleQueue[Db]:
    """Return this process's idle instances. A forked child must not use its parent's."""
    return SimpleQueue()


def attach(db: Db, path: Path, name: str, *, write: bool) -> None:
    """Attach a database file as `name`, waiting briefly if another program has it open."""
    option = (
        f"STORAGE_VERSION '{READABLE_BY}', ROW_GROUP_SIZE {ROW_GROUP}" if write else "READ_ONLY"
    )
    deadline = time.monotonic() + OTHER_PROGRAM_WAIT
    while True:
        try:
            db.execute(f"ATTACH {literal(path)} AS {name} (TYPE duckdb, {option})")
            return
        except duckdb.Error as error:
            if not re.search(r"(?<![\w/.-])(lock|already|another process)\b", str(error)):
                raise
            if time.monotonic() > deadline:
                raise BusyError(f"{path}: another program has it open; close it there") from None
            time.sleep(0.05)


def damaged(path: Path, error: Exception) -> StoreError:
    return StoreError(f"{path}: it is damaged; use a backup instead ({str(error).splitlines()[0]})")


def read_through(db: Db, path: Path) -> None:
    """Read every stored value, which makes DuckDB check every block's checksum."""
    tables = "SELECT table_name FROM duckdb_tables() WHERE schema_name = 'stored'"
    try:
        for table in column(db, tables):
            db.execute(f"SELECT bit_xor(hash(t)) FROM stored.{table} t").fetchall()
    except duckdb.Error as error:
        raise damaged(path, error) from error


def migrate(db: Db, done: int) -> None:
    """Run the migrations that come after the first `done`."""
    for version, script in enumerate(MIGRATIONS[done:], done + 1):
        db.execute(script.read_text(encoding="utf-8"))
        db.execute(f"INSERT INTO stored.migrations VALUES ({version}, {literal(script.stem)})")


@dataclass(frozen=True)
class Catalog:
    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / CATALOG

    @property
    def log(self) -> Path:
        """DuckDB's write-ahead log, which holds the commits that are not yet in the file."""
        return self.folder / f"{CATALOG}.wal"

    @property
    def backup_mark(self) -> Path:
        """The file in which a backup records the last change that it copied here.

        It is deleted before the catalog is written to. So even if the catalog cannot be read, the
        mark shows that the folder holds no change of its own.
        """
        return self.folder / ".backup-mark"

    def paused(self) -> AbstractContextManager[None]:
        """Keep writers from committing while the context is open."""
        return locked(self.folder / "catalog.lock", exclusive=False, wait=WAIT)

    @contextmanager
    def opened(self, *, write: bool = False) -> Iterator[Db]:
        """Open a connection that has the catalog as its default database."""
        with _session() if write else borrowed() as db, self.attached(db, write=write):
            db.execute("USE archive")
            yield db

    @contextmanager
    def attached(self, db: Db, *, write: bool = False) -> Iterator[None]:
        """Lock the catalog, and attach it to `db` as the database `archive`."""
        with locked(self.folder / "catalog.lock", exclusive=write, wait=WAIT):
            if write and self.backup_mark.exists():
                self.backup_mark.unlink()
                sync(self.folder)
            try:
                attach(db, self.path, "archive", write=write)
                try:
                    yield
                finally:
                    db.execute("USE memory; DETACH DATABASE IF EXISTS archive")
            except duckdb.Error as error:
                if DAMAGE.search(str(error)):
                    raise damaged(self.path, error) from error
                if isinstance(error, DISK_FAULTS):
                    raise StoreError(f"{self.path}: {error}") from error
                raise

    def stamp(self) -> tuple[object, ...]:
        """Return a value that differs after every commit.

        A commit either raises a counter in the file's header or lengthens the log.
        """
        try:
            with self.path.open("rb") as file:
                status, header = os.fstat(file.fileno()), file.read(HEADER)
            with suppress(FileNotFoundError):
                header += b"%d" % self.log.stat().st_size
        except OSError as error:
            raise StoreError(f"{self.path}: {error.strerror}") from None
        return status.st_ino, status.st_mtime_ns, status.st_size, hash(header)

    def format(self) -> int:
        """Return the archive's format number, and refuse one that is too new."""
        try:
            version = _version(self, self.stamp())
        except duckdb.CatalogException:
            raise StoreError(
                f"{self.path}: it is not a cytoarchive catalog; check the archive's folder, or use "
                "a backup"
            ) from None
        if version > FORMAT:
            raise StoreError(
                f"{self.folder}: it has format {version}, and this release reads up to format "
                f"{FORMAT}; upgrade cytoarchive"
            )
        return version


@lru_cache(8)
def _version(catalog: Catalog, stamp: object) -> int:
    with catalog.opened() as db:
        return column(db, "SELECT max(version) FROM stored.migrations")[0]
