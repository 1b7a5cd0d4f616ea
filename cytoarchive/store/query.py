"""Users' SQL. It runs on a copy of the catalog in memory, so it cannot hold up a writer."""

import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from typing import TYPE_CHECKING, Any

import duckdb

from cytoarchive.errors import QueryError
from cytoarchive.store.catalog import memory
from cytoarchive.store.sql import Db, literal, types
from cytoarchive.store.store import Store

if TYPE_CHECKING:
    import pyarrow as pa

Rows = tuple[list[str], Iterator[tuple[Any, ...]]]  # the columns' names, and each row in turn
Parameters = Sequence[Any] | Mapping[str, Any] | None

MAX_QUERY = 1_000_000  # characters
EXPLAIN = re.compile(r"^\s*explain(\s+analy[sz]e)?\b", re.IGNORECASE)
WRITING = re.compile(r"\b(copy|insert|update|delete|merge)\b", re.IGNORECASE | re.ASCII)
UNCHECKABLE = re.compile(
    r"serialized_sql|external_resource|grammar_extension|\bquery(_table)?[^!#-~]*(\(|/\*|--)",
    re.IGNORECASE | re.ASCII,
)


def table(store: Store, query: str, parameters: Parameters = None) -> "pa.Table":
    with sandbox(store) as db:
        _check(db, query)
        return db.sql(query, params=parameters).to_arrow_table()


@contextmanager
def rows(store: Store, query: str, parameters: Parameters = None) -> Iterator[Rows]:
    with sandbox(store) as db:
        _check(db, query)
        names = [column[0] for column in db.execute(query, parameters).description]
        yield names, chain.from_iterable(iter(lambda: db.fetchmany(2048), []))


def columns(store: Store, view: str) -> dict[str, str]:
    with store.reading() as db:
        return types(db, view)


def selected(store: Store, where: str) -> list[tuple[str | None, str]]:
    """The sample and case of each row of `cohort` that meets a condition."""
    with rows(store, f"SELECT sample_id, case_id FROM cohort WHERE (\n{where}\n)") as (_, found):
        return list(found)


@contextmanager
def sandbox(store: Store) -> Iterator[Db]:
    """It can open the events' files and nothing else, not even the originals."""
    with tempfile.TemporaryDirectory() as spill, closing(memory()) as db:
        with store.catalog.attached(db):
            db.execute("COPY FROM DATABASE archive TO memory")
        db.execute(f"""
            DELETE FROM stored.settings WHERE name = 'secret';
            SET VARIABLE event_files = event_files({literal(store.folder.as_posix())});
            SET temp_directory = {literal(spill)};
            SET allowed_directories = [{literal(store.folder / "events")}];
            SET enable_external_access = false;
            SET lock_configuration = true;
        """)
        try:
            yield db
        except duckdb.PermissionException:
            raise QueryError(
                "SQL cannot read or write files outside the archive's tables"
            ) from None
        except (duckdb.Error, OSError) as error:
            raise QueryError(str(error).split("\n\nLINE")[0].strip()) from None


def _check(db: Db, query: str) -> None:
    """Refuse all but one statement that only reads, since COPY could overwrite an events file."""
    if len(query) > MAX_QUERY:
        raise QueryError(f"the query is over the limit of {MAX_QUERY:,} characters")
    db.extract_statements(query)  # for the parser's own message
    if UNCHECKABLE.search(query):
        raise QueryError("SQL cannot run other SQL from a string, nor extend DuckDB")
    body = _one_statement(EXPLAIN.sub("", query))
    # A statement's type does not tell: PIVOT is no SELECT, and a SELECT's WITH can hold a COPY. But
    # only what reads still parses as a subquery once the words that write have been misspelled.
    try:
        db.extract_statements("FROM (\n" + WRITING.sub(r"\g<0>_", body) + "\n)")
    except duckdb.ParserException:
        raise QueryError("SQL can only read the archive; use `annotate` to change it") from None


def _one_statement(query: str) -> str:
    """Without its final semicolons."""
    raw = query.encode()
    starts = [start for start, kind in duckdb.tokenize(query) if kind != duckdb.token_type.comment]
    ends = [start for start in starts if raw[start : start + 1] == b";"]
    if len(ends) == len(starts) or starts[len(starts) - len(ends) :] != ends:
        raise QueryError("give one SQL statement")
    return raw[: ends[0] if ends else None].decode()
