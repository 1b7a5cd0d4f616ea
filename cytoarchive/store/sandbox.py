"""Run users' SQL on a copy of the catalog in memory, so that it cannot hold up a writer."""

import glob
import re
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from threading import Event, Thread

import duckdb

from cytoarchive.errors import QueryError
from cytoarchive.store.catalog import memory
from cytoarchive.store.joined_samples import joined_samples
from cytoarchive.store.narrowing import Selected, add_unfiltered_views, narrow
from cytoarchive.store.references import references
from cytoarchive.store.sql import Db, column, literal, sql_list
from cytoarchive.store.store import Store
from cytoarchive.store.syntax import Syntax, parse

# A join with up to half the samples, within these bounds, opens only their files. DuckDB checks a
# longer list more slowly than it reads the other files.
LEAST_PRUNED, MOST_PRUNED = 50, 2000
INTERRUPT_EVERY = 0.05  # seconds; an interruption between two statements is lost, so it is repeated


@contextmanager
def sandbox(store: Store, sql: str, only: Selected | None = None) -> Iterator[Db]:
    """Open a connection for running `sql`, with the rows of the tables that it reaches.

    `only` narrows the archive to those samples and cases. The connection can open the events'
    files and nothing else, not even the originals.
    """
    limits = store.limits
    with tempfile.TemporaryDirectory() as spill, closing(memory()) as db:
        with store.catalog.attached(db):
            reached = references(db, sql)
            db.execute("COPY FROM DATABASE archive TO memory (SCHEMA)")
            for table in reached.tables:
                db.execute(f"INSERT INTO stored.{table} FROM archive.stored.{table}")
            needs_no_gates = "events" in reached.views and not _may_read_gates(db, sql)
        if "unfiltered" in sql.lower():
            add_unfiltered_views(db, reached.views, copy=only is not None)
        if only is not None:
            narrow(db, only, reached.views)
        if reached.reads_events:
            _keep_first_samples(db, parse(sql))
            if not needs_no_gates or "scaled_events" in reached.views:
                _keep_joined_samples(db, sql)
            _bind_event_files(db, store)
        if needs_no_gates:  # Then no membership file is opened, and a join opens fewer files.
            db.execute("CREATE OR REPLACE VIEW events AS FROM stored.ungated_events")
        _confine(db, store, spill)
        try:
            with _interrupted_after(db, limits.seconds if limits else None):
                yield db
        except duckdb.PermissionException:
            raise QueryError(
                "SQL cannot read or write files; query only the archive's tables, and use `add` "
                "or `annotate` to bring in a file"
            ) from None
        except (duckdb.Error, OSError) as error:
            cause = str(error).split("\n\nLINE")[0].strip()
            if limits and isinstance(error, duckdb.OutOfMemoryException):
                cause = (
                    f"the query needs more than the limit of {limits.megabytes:,} MB; select fewer "
                    "rows or columns"
                )
            raise QueryError(cause) from None


def _may_read_gates(db: Db, sql: str) -> bool:
    """Return False only if the query certainly reads no column of a gate."""
    if not parse(sql).names_its_columns or "\\" in sql:  # An escape sequence can spell any name.
        return True
    gates = column(
        db, "SELECT DISTINCT name FROM archive.stored.populations WHERE source <> 'rule'"
    )
    # A name is in the text as it is, or with its quotes doubled.
    text = re.sub("[\"']", "", sql).lower()
    return any(re.sub("[\"']", "", gate).lower() in text for gate in gates)


def _keep_first_samples(db: Db, query: Syntax) -> None:
    """For `FROM events LIMIT 5`, keep only enough samples. DuckDB would read all memberships."""
    if query.first_rows is not None and query.relations in ({"events"}, {"scaled_events"}):
        db.execute(f"""
            DELETE FROM stored.derived WHERE rowid > (
                SELECT min(rowid) FROM (
                    SELECT rowid, sum(n_events) OVER (ORDER BY rowid) AS n FROM stored.derived
                    SEMI JOIN stored.samples USING (key)
                ) WHERE n >= {query.first_rows}
            )""")


def _keep_joined_samples(db: Db, sql: str) -> None:
    """Keep only the samples that a join selects, where DuckDB would open every sample's files."""
    if (ids := joined_samples(db, sql)) is not None:
        db.execute(f"""DELETE FROM stored.derived
            WHERE key NOT IN (SELECT key FROM stored.samples WHERE sample_id IN {sql_list(ids)})""")


def _bind_event_files(db: Db, store: Store) -> None:
    db.execute(f"SET VARIABLE event_files = event_files({literal(store.folder.as_posix())})")
    [half] = column(db, "SELECT count(*) // 2 FROM stored.samples")
    db.execute(f"SET dynamic_or_filter_threshold = {min(max(half, LEAST_PRUNED), MOST_PRUNED)}")


def _confine(db: Db, store: Store, spill: str) -> None:
    """Set the limits, hide the archive's secret, and lock the settings."""
    if store.limits:
        size = f"'{store.limits.megabytes}MB'"
        db.execute(f"SET memory_limit = {size}; SET max_temp_directory_size = {size}")
    folders = [(store.folder / name).as_posix() for name in ("events", "memberships")]
    readable = map(literal, {*folders, *map(glob.escape, folders)})
    db.execute(f"""
        DELETE FROM stored.settings WHERE name = 'secret';
        SET temp_directory = {literal(spill)};
        SET allowed_directories = [{", ".join(readable)}];
        SET enable_external_access = false;
        SET lock_configuration = true;
    """)


@contextmanager
def _interrupted_after(db: Db, seconds: float | None) -> Iterator[None]:
    """Interrupt the connection's queries once `seconds` have passed, and raise QueryError."""
    finished, late = Event(), Event()

    def watch() -> None:
        while not finished.wait(INTERRUPT_EVERY if late.is_set() else seconds):
            late.set()
            db.interrupt()

    (watcher := Thread(target=watch, daemon=True)).start()
    try:
        yield
    except (duckdb.Error, OSError):
        if late.is_set():
            raise QueryError(
                f"the query took more than the limit of {seconds:g} s; select fewer samples or "
                "events"
            ) from None
        raise
    finally:
        finished.set()
        watcher.join()
