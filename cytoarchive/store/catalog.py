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
from cytoarchive.store.locks import locked
from cytoarchive.store.sql import SCHEMA, Db, column, literal

CATALOG = "catalog.duckdb"
MIGRATIONS = sorted(SCHEMA.glob("[0-9]*.sql"))
FORMAT = len(MIGRATIONS)
READABLE_BY = "v1.0.0"  # laboratories keep data for ten years, and open it from R
ROW_GROUP = 8192  # a commit writes each changed group again, and a signature is 2 kB
DISK_FAULTS = (
    duckdb.IOException,
    duckdb.FatalException,
    duckdb.TransactionException,
    duckdb.SerializationException,
)
DAMAGE = re.compile("Corrupt database|not a valid DuckDB|Could not read (all|enough) bytes")
HEADER = 3 * 4096  # bytes
WAIT = 30  # seconds; a connection is held for a fraction of one
FOREIGN_WAIT = 5  # for a program that does not queue, such as DuckDB's own shell


def memory() -> Db:
    """A DuckDB instance of its own, which loads nothing and spills nothing by itself."""
    off = ("autoinstall_known_extensions", "autoload_known_extensions")
    db = duckdb.connect(config={**dict.fromkeys(off, False), "temp_directory": ""})
    db.execute("SET python_enable_replacements = false; SET enable_progress_bar = false")
    db.execute("SET lambda_syntax = 'ENABLE_SINGLE_ARROW'")  # the views' older, portable form
    return db


@contextmanager
def _borrowed() -> Iterator[Db]:
    """Starting an instance takes longer than most readings, so one that ended well is kept."""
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


@cache
def _idle(process_id: int) -> SimpleQueue[Db]:
    """A forked child must not use its parent's instances."""
    return SimpleQueue()


def attach(db: Db, path: Path, name: str, *, write: bool) -> None:
    option = (
        f"STORAGE_VERSION '{READABLE_BY}', ROW_GROUP_SIZE {ROW_GROUP}" if write else "READ_ONLY"
    )
    deadline = time.monotonic() + FOREIGN_WAIT
    while True:
        try:
            db.execute(f"ATTACH {literal(path)} AS {name} (TYPE duckdb, {option})")
            return
        except duckdb.Error as error:
            if not re.search(r"(?<![\w/.-])(lock|already|another process)\b", str(error)):
                raise
            if time.monotonic() > deadline:
                raise StoreError(f"{path}: another program has it open; close it there") from None
            time.sleep(0.05)


def damaged(path: Path, error: Exception) -> StoreError:
    return StoreError(f"{path}: it is damaged; go on with a backup ({str(error).splitlines()[0]})")


def read_through(db: Db, path: Path) -> None:
    """Reading every value makes DuckDB check every block's checksum."""
    tables = "SELECT table_name FROM duckdb_tables() WHERE schema_name = 'stored'"
    try:
        for table in column(db, tables):
            db.execute(f"SELECT bit_xor(hash(t)) FROM stored.{table} t").fetchall()
    except duckdb.Error as error:
        raise damaged(path, error) from error


def migrate(db: Db, done: int) -> None:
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
        """DuckDB's own, of commits that are not yet in the file."""
        return self.folder / f"{CATALOG}.wal"

    def paused(self) -> AbstractContextManager[None]:
        """No commit happens meanwhile."""
        return locked(self.folder / "catalog.lock", exclusive=False, wait=WAIT)

    @contextmanager
    def opened(self, *, write: bool = False) -> Iterator[Db]:
        with closing(memory()) if write else _borrowed() as db, self.attached(db, write=write):
            db.execute("USE archive")
            yield db

    @contextmanager
    def attached(self, db: Db, *, write: bool = False) -> Iterator[None]:
        """As the database `archive`."""
        with locked(self.folder / "catalog.lock", exclusive=write, wait=WAIT):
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
        """Differs after every commit, which counts up in the file's header or lengthens its log."""
        try:
            with self.path.open("rb") as file:
                status, header = os.fstat(file.fileno()), file.read(HEADER)
            with suppress(FileNotFoundError):
                header += b"%d" % self.log.stat().st_size
        except OSError as error:
            raise StoreError(f"{self.path}: {error.strerror}") from None
        return status.st_ino, status.st_mtime_ns, status.st_size, hash(header)

    def format(self) -> int:
        try:
            version = _version(self, self.stamp())
        except duckdb.CatalogException:
            raise StoreError(f"{self.path}: it is not a cytoarchive catalog") from None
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
