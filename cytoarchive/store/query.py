"""Users' SQL: one statement that only reads."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, count, pairwise
from typing import TYPE_CHECKING, Any

import duckdb

from cytoarchive.errors import QueryError
from cytoarchive.store.sandbox import sandbox
from cytoarchive.store.sql import Db, types
from cytoarchive.store.store import Limits, Store

if TYPE_CHECKING:
    import pyarrow as pa

Rows = tuple[list[str], Iterator[tuple[Any, ...]]]  # the columns' names, and each row in turn
Parameters = Sequence[Any] | Mapping[str, Any] | None

MAX_QUERY = 1_000_000  # characters
FETCHED = 256  # rows at a time
EXPLAIN = re.compile(r"^\s*explain(\s+analy[sz]e)?\b", re.IGNORECASE)
WRITING = re.compile(r"\b(copy|insert|update|delete|merge)\b", re.IGNORECASE | re.ASCII)
UNCHECKABLE = re.compile(
    r"serialized_sql|external_resource|grammar_extension|\bquery(_table)?[^!#-~]*(\(|/\*|--)",
    re.IGNORECASE | re.ASCII,
)


def table(store: Store, query: str, parameters: Parameters = None) -> "pa.Table":
    with sandbox(store, query) as db:
        check(db, query)
        return db.sql(query, params=parameters).to_arrow_table()


@contextmanager
def rows(store: Store, query: str, parameters: Parameters = None) -> Iterator[Rows]:
    with sandbox(store, query) as db:
        yield run(db, query, parameters)


def run(db: Db, query: str, parameters: Parameters) -> Rows:
    """In a sandbox."""
    check(db, query)
    names: dict[str, None] = {}
    for name, *_ in db.execute(query, parameters).description:  # in JSON, a twin would be lost
        names[
            next(n for n in chain([name], (f"{name}_{i}" for i in count(1))) if n not in names)
        ] = None
    return [*names], chain.from_iterable(iter(lambda: db.fetchmany(FETCHED), []))


def bounded(found: Iterator[tuple[Any, ...]], limits: Limits | None) -> list[tuple[Any, ...]]:
    """All the rows, or a refusal: a result is never cut short."""
    if not limits:
        return list(found)
    kept, size = [], 0
    for row in found:
        kept.append(row)
        size += len(repr(row))
        if len(kept) > limits.rows or size > limits.megabytes * 1e6 / 20:  # as objects, it is more
            most = f"{limits.rows:,} rows" if len(kept) > limits.rows else "size"
            raise QueryError(f"the result is over the limit of {most}; narrow it, or add a LIMIT")
    return kept


def statements(script: str) -> list[str]:
    """Each with the comments before it."""
    raw = script.encode()
    ends = [start for start, _ in duckdb.tokenize(script) if raw[start : start + 1] == b";"]
    parts = (raw[a + 1 : b].decode() for a, b in pairwise([-1, *ends, len(raw)]))
    return [part.strip() for part in parts if _starts(part)]


def columns(store: Store, view: str) -> dict[str, str]:
    with store.reading() as db:
        return types(db, view)


def selected(store: Store, where: str) -> list[tuple[str | None, str]]:
    """The sample and case of each row of `cohort` that meets a condition."""
    with rows(store, f"SELECT sample_id, case_id FROM cohort WHERE (\n{where}\n)") as (_, found):
        return list(found)


def check(db: Db, query: str) -> None:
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
    starts = _starts(query)
    ends = [start for start in starts if raw[start : start + 1] == b";"]
    if len(ends) == len(starts) or starts[len(starts) - len(ends) :] != ends:
        raise QueryError("give one SQL statement")
    return raw[: ends[0] if ends else None].decode()


def _starts(sql: str) -> list[int]:
    """Of its tokens, in bytes."""
    return [start for start, kind in duckdb.tokenize(sql) if kind != duckdb.token_type.comment]
