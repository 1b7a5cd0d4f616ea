"""Where users' SQL runs: on a copy of the catalog in memory, so it cannot hold up a writer."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from threading import Event, Thread

import duckdb

from cytoarchive.errors import QueryError
from cytoarchive.store.catalog import memory
from cytoarchive.store.sql import Db, column, literal, sql_list, view_scripts
from cytoarchive.store.store import Store

Selected = Sequence[tuple[str | None, str]]  # rows of `cohort`, by sample and case

TABLES = "SELECT table_name FROM duckdb_tables() WHERE database_name = 'memory'"
WORD = re.compile(r"\w+")
# A join with up to half the samples, within these bounds, opens only their files. DuckDB checks a
# longer list more slowly than it reads the other files.
PRUNED = 50, 2000
NAGGING = 0.05  # seconds between interruptions, since one between two statements is lost


@contextmanager
def sandbox(store: Store, sql: str, only: Selected | None = None) -> Iterator[Db]:
    """For running `sql`: it has the tables that this reaches, and `only` those samples and cases.

    It can open the events' files and nothing else, not even the originals.
    """
    limits = store.limits
    with tempfile.TemporaryDirectory() as spill, closing(memory()) as db:
        with store.catalog.attached(db):
            reached = _copy(db, sql + " samples cases" * (only is not None))
        if only is not None:
            samples, cases = (sql_list({row[n] or "" for row in only}) for n in (0, 1))
            db.execute(f"""
                DELETE FROM stored.samples WHERE sample_id NOT IN {samples};
                DELETE FROM stored.cases WHERE case_id NOT IN {cases};
                DELETE FROM stored.calls WHERE case_id NOT IN {cases};
            """)
        if "event_files" in reached:
            folder = literal(store.folder.as_posix())
            db.execute(f"SET VARIABLE event_files = event_files({folder})")
            [half] = column(db, "SELECT count(*) // 2 FROM stored.samples")
            db.execute(f"SET dynamic_or_filter_threshold = {min(max(half, PRUNED[0]), PRUNED[1])}")
        if limits:
            size = f"'{limits.megabytes}MB'"
            db.execute(f"SET memory_limit = {size}; SET max_temp_directory_size = {size}")
        db.execute(f"""
            DELETE FROM stored.settings WHERE name = 'secret';
            SET temp_directory = {literal(spill)};
            SET allowed_directories = [{literal(store.folder / "events")}];
            SET enable_external_access = false;
            SET lock_configuration = true;
        """)
        try:
            with _interrupted_after(db, limits.seconds if limits else None):
                yield db
        except duckdb.PermissionException:
            raise QueryError(
                "SQL cannot read or write files outside the archive's tables"
            ) from None
        except (duckdb.Error, OSError) as error:
            cause = str(error).split("\n\nLINE")[0].strip()
            if limits and isinstance(error, duckdb.OutOfMemoryException):
                cause = f"the query needs more than the limit of {limits.megabytes:,} MB"
            raise QueryError(cause) from None


def _copy(db: Db, sql: str) -> set[str]:
    """Every table and view, but the rows only of what `sql` names, or those name in turn."""
    db.execute("COPY FROM DATABASE archive TO memory (SCHEMA)")
    defined = _definitions()
    reached, todo = set[str](), set(WORD.findall(sql.lower()))
    if "u&" in sql.lower() or "\\" in sql:  # an escape can spell any name
        todo |= {*defined, *(name for (name,) in db.execute(TABLES).fetchall())}
    while todo:
        reached |= todo
        todo = {word for name in todo for word in defined.get(name, ())} - reached
    tables = [name for (name,) in db.execute(TABLES).fetchall() if name in reached]
    db.execute("".join(f"INSERT INTO stored.{t} FROM archive.stored.{t};" for t in tables))
    return reached


@cache
def _definitions() -> dict[str, set[str]]:
    """The words in each view and macro."""
    statements = re.sub(r"--.*", "", view_scripts().lower()).split("create or replace ")[1:]
    return {
        re.findall(r"[\w.]+", text)[1].removeprefix("stored."): set(WORD.findall(text))
        for text in statements
    }


@contextmanager
def _interrupted_after(db: Db, seconds: float | None) -> Iterator[None]:
    finished, late = Event(), Event()

    def watch() -> None:
        while not finished.wait(NAGGING if late.is_set() else seconds):
            late.set()
            db.interrupt()

    (watcher := Thread(target=watch, daemon=True)).start()
    try:
        yield
    except (duckdb.Error, OSError):
        if late.is_set():
            raise QueryError(f"the query took more than the limit of {seconds:g} s") from None
        raise
    finally:
        finished.set()
        watcher.join()
