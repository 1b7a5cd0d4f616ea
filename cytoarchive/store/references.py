"""Find the tables and views that a query reads, itself or through views and macros."""

import re
from dataclasses import dataclass, replace
from functools import cache, lru_cache

from cytoarchive.store.sql import Db, column, view_script
from cytoarchive.store.syntax import Syntax, parse, tokens

EVENT_FILES = "event_files"  # the variable that lists the events' files, and the macro that sets it
TABLES = "SELECT table_name FROM duckdb_tables() WHERE database_name = 'archive'"
VIEWS = """
    SELECT lower(if(schema_name = 'stored', 'stored.', '') || view_name), sql
    FROM duckdb_views() WHERE database_name = 'archive'
"""
MACRO = re.compile(r"^CREATE OR REPLACE MACRO (\w+)(.*?);$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class References:
    """What a query reaches. Where the parser cannot tell, these hold too much, never too little."""

    views: frozenset[str]  # in lower case; an internal view is `stored.NAME`
    tables: frozenset[str]  # of the schema `stored`, without that prefix
    strings: frozenset[str]  # the string constants in the query itself
    reads_events: bool


def references(db: Db, sql: str) -> References:
    """Return the views and tables that `sql` reaches, and its string constants.

    `db` has the catalog attached, as a connection from `Store.reading` does.
    """
    query, tables = parse(sql), column(db, TABLES)
    views = dict(db.execute(VIEWS).fetchall())
    macros = _macros()
    everything = {*views, *(f"stored.{table}" for table in tables)}
    relations, functions, pending = set[str](), set[str](), [query]
    while pending:
        syntax = pending.pop()
        named = everything if syntax.relations is None else syntax.relations
        called = set(syntax.functions)
        if EVENT_FILES in map(str.lower, syntax.strings):  # It calls getvariable('event_files').
            called.add(EVENT_FILES)
        pending += [_view(views[name]) for name in views.keys() & named - relations]
        pending += [parse(macros[name]) for name in macros.keys() & called - functions]
        relations |= named
        functions |= called
    return References(
        views=frozenset(relations & views.keys()),
        tables=frozenset(table for table in tables if f"stored.{table}" in relations),
        strings=query.strings,
        reads_events=EVENT_FILES in functions,
    )


@cache
def _macros() -> dict[str, str]:
    """Return the text of each macro, in which every word will count as a name.

    It is read from the schema's file, because DuckDB takes 10 ms to list its functions.
    """
    return dict(MACRO.findall(re.sub(r"\s*--.*", "", view_script())))


@lru_cache(128)
def _view(statement: str) -> Syntax:
    """Parse the query in `CREATE VIEW name AS query`."""
    words = tokens(statement)
    after_as = 1 + next(i for i, word in enumerate(words) if word.text == "AS")
    query = parse(statement.encode()[words[after_as].start :].decode())
    if query.relations is None or not any("stored" in word.text for word in words[:after_as]):
        return query
    # Inside a view of the schema `stored`, a name without a schema is looked up there first.
    return replace(query, relations=query.relations | {f"stored.{n}" for n in query.relations})
