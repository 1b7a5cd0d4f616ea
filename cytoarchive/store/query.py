"""Check and run users' SQL, which must be one statement that only reads."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, count, groupby
from typing import TYPE_CHECKING, Any

import duckdb

from cytoarchive.errors import QueryError
from cytoarchive.store.sandbox import sandbox
from cytoarchive.store.sql import Db, types
from cytoarchive.store.store import Limits, Store
from cytoarchive.store.syntax import MAX_QUERY, parse, tokens, without_explain

if TYPE_CHECKING:
    import pyarrow as pa

Rows = tuple[list[str], Iterator[tuple[Any, ...]]]  # the columns' names, and each row in turn
Parameters = Sequence[Any] | Mapping[str, Any] | None

ROWS_AT_A_TIME = 256
WRITING_WORDS = re.compile(r"\b(copy|insert|update|delete|merge)\b", re.IGNORECASE | re.ASCII)
# These functions run SQL that cannot be checked, extend DuckDB, or have it write a log file.
FORBIDDEN = (
    r"query|query_table|enable_logging|enable_profiling"
    r"|\w*(serialized_sql|external_resource|grammar_extension)\w*"
)
# DuckDB takes some characters outside ASCII for spaces, so any of them may precede the bracket.
FORBIDDEN_CALL = re.compile(rf"\b({FORBIDDEN})[^!#-~]*\(", re.IGNORECASE | re.ASCII)


def table(store: Store, query: str, parameters: Parameters = None) -> "pa.Table":
    """Run a query, and return its result as an Arrow table."""
    with sandbox(store, query) as db:
        check(db, query)
        return db.sql(query, params=parameters).to_arrow_table()


@contextmanager
def rows(store: Store, query: str, parameters: Parameters = None) -> Iterator[Rows]:
    """Run a query, and give its rows one by one while the context is open."""
    with sandbox(store, query) as db:
        yield run(db, query, parameters)


def run(db: Db, query: str, parameters: Parameters) -> Rows:
    """Check a query and run it on a sandbox's connection."""
    check(db, query)
    names = _distinct([name for name, *_ in db.execute(query, parameters).description])
    return names, chain.from_iterable(iter(lambda: db.fetchmany(ROWS_AT_A_TIME), []))


def _distinct(names: list[str]) -> list[str]:
    """Number the repeats of a column's name, since a JSON object would keep only one of them."""
    distinct: dict[str, None] = {}
    for name in names:
        candidates = chain([name], (f"{name}_{n}" for n in count(1)))
        distinct[next(candidate for candidate in candidates if candidate not in distinct)] = None
    return list(distinct)


def bounded(found: Iterator[tuple[Any, ...]], limits: Limits | None) -> list[tuple[Any, ...]]:
    """Return all the rows, or raise QueryError if they exceed the limits. None is ever left out."""
    if not limits:
        return list(found)
    kept, size = [], 0
    for row in found:
        kept.append(row)
        size += len(repr(row))
        if len(kept) > limits.rows or size > limits.megabytes * 1e6 / 20:  # Objects need more.
            most = f"{limits.rows:,} rows" if len(kept) > limits.rows else "size"
            raise QueryError(f"the result is over the limit of {most}; narrow it, or add a LIMIT")
    return kept


def statements(script: str) -> list[str]:
    """Split a script into its statements, each with the comments before it.

    Comments after a statement's last word are dropped, so that text can be appended to it.
    """
    raw, found, start = script.encode(), [], 0
    for is_semicolon, group in groupby(tokens(script), lambda token: token.text == ";"):
        *_, last = group
        end = last.start + len(last.text.encode())
        if not is_semicolon:
            found.append(raw[start:end].decode().strip())
        start = end
    return found


def columns(store: Store, view: str) -> dict[str, str]:
    """Return the SQL type of each column of a view."""
    with store.reading() as db:
        return types(db, view)


def selected(store: Store, where: str) -> list[tuple[str | None, str]]:
    """Return the sample and case of each row of `cohort` that meets a condition."""
    with rows(store, f"SELECT sample_id, case_id FROM cohort WHERE (\n{where}\n)") as (_, found):
        return list(found)


def check(db: Db, query: str) -> None:
    """Refuse all but one statement that only reads, since COPY could overwrite an events file."""
    if len(query) > MAX_QUERY:
        raise QueryError(f"the query is over the limit of {MAX_QUERY:,} characters; shorten it")
    if len(db.extract_statements(query)) != 1:  # It also raises the parser's own message.
        raise QueryError("give exactly one SQL statement")
    syntax = parse(query)
    if syntax.reads_only is None:
        text = " ".join(token.text for token in tokens(query))
        forbidden, reads_only = bool(FORBIDDEN_CALL.search(text)), _parses_as_reading(db, query)
    else:
        forbidden = any(re.fullmatch(FORBIDDEN, name) for name in syntax.functions)
        reads_only = syntax.reads_only
    if forbidden:
        raise QueryError(
            "SQL cannot run other SQL from a string, write logs, or extend DuckDB; use a plain "
            "SELECT"
        )
    if not reads_only:
        raise QueryError("SQL can only read the archive; use `annotate` to change it")


def _parses_as_reading(db: Db, query: str) -> bool:
    """Return whether a statement that has no syntax tree only reads.

    Its type does not tell: PIVOT is not a SELECT, and a WITH clause can hold a COPY. But once the
    words that write have been misspelled, only a statement that reads still parses as a subquery.
    """
    bodies = statements(without_explain(query))
    if len(bodies) != 1:
        return False
    try:
        db.extract_statements("FROM (\n" + WRITING_WORDS.sub(r"\g<0>_", bodies[0]) + "\n)")
    except duckdb.ParserException:
        return False
    return True
