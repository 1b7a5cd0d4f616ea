"""Ask DuckDB's parser what a piece of SQL names. Nothing is run."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import duckdb

from cytoarchive.store.catalog import borrowed
from cytoarchive.store.sql import column, literal

MAX_QUERY = 1_000_000  # characters
STRING = duckdb.token_type.string_const
READING_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "CTE_NODE", "RECURSIVE_CTE_NODE"}
# These table functions read the table that their first argument names.
TABLE_AS_ARGUMENT = {"histogram", "histogram_values", "duckdb_table_sample", "pragma_storage_info"}
READS_UNNAMED_COLUMNS = {"STAR", "POSITIONAL_REFERENCE", "PIVOT", "SHOW_REF"}
# The parts that the tree of every SELECT has. A WHERE or GROUP BY would add more.
PLAIN_QUERY = {"type", "select_list", "from_table", "modifiers", "cte_map", "aggregate_handling"}


@dataclass(frozen=True)
class Token:
    start: int  # in bytes of UTF-8
    kind: duckdb.token_type
    text: str


@dataclass(frozen=True)
class Syntax:
    """What some SQL names. Names are in lower case, and have no schema unless that is `stored`."""

    relations: frozenset[str] | None  # tables and views; None if it could read any of them
    functions: frozenset[str]
    strings: frozenset[str]  # the string constants
    reads_only: bool | None  # None if DuckDB gives no syntax tree for it
    # If the query only lists the first rows of one table or view, that many are enough for it.
    first_rows: int | None = None
    names_its_columns: bool = False  # It reads no column whose name is not in its text.


@lru_cache(128)
def parse(sql: str) -> Syntax:
    """Return what the statements name. Without a syntax tree, every word counts as a name.

    DuckDB gives no tree for a PIVOT without IN, for a statement that is not a query, or for SQL
    that is wrong.
    """
    if nodes := tree_nodes(without_explain(sql)):
        return _from_tree(nodes)
    words = frozenset(re.findall(r"\w+", sql.lower()))
    has_escapes = "\\" in sql  # An escape sequence can spell any name.
    relations = None if has_escapes else words | {f"stored.{word}" for word in words}
    constants = [token.text for token in tokens(sql) if token.kind == STRING]
    strings = _strings(tree_nodes(f"SELECT {', '.join(constants)}")) if constants else frozenset()
    return Syntax(relations, words, strings, reads_only=None)


def tokens(sql: str) -> list[Token]:
    """Split SQL into its tokens, without the comments."""
    raw, found = sql.encode(), duckdb.tokenize(sql)
    return [
        Token(start, kind, raw[start:end].decode().strip())
        for (start, kind), (end, _) in pairwise([*found, (len(raw), duckdb.token_type.comment)])
        if kind != duckdb.token_type.comment
    ]


def without_explain(sql: str) -> str:
    """Return the statement after a leading EXPLAIN or EXPLAIN ANALYZE, or else `sql` itself."""
    if "explain" not in sql.lower():
        return sql
    words = tokens(sql)
    if not words or words[0].text.lower() != "explain":
        return sql
    rest = words[1:]
    if rest and rest[0].text.lower() in ("analyze", "analyse"):
        rest = rest[1:]
    return sql.encode()[rest[0].start :].decode() if rest else sql


def tree_nodes(sql: str) -> list[dict[str, Any]]:
    """Return every node of the syntax tree, with its root last. There are none without a tree."""
    if len(sql) > MAX_QUERY:
        return []
    nodes: list[dict[str, Any]] = []

    def collect(node: dict[str, Any]) -> dict[str, Any]:
        nodes.append(node)
        return node

    try:
        with borrowed() as db:
            [tree] = column(db, f"SELECT json_serialize_sql({literal(sql)}, skip_default := true)")
        failed = json.loads(tree, object_hook=collect)["error"]
    except (duckdb.Error, RecursionError):
        return []
    return [] if failed else nodes


def _from_tree(nodes: list[dict[str, Any]]) -> Syntax:
    relations: set[str | None] = set()
    functions, reads_only = set(), True
    for node in nodes:
        kind = node.get("type")
        if "function_name" in node:
            functions.add(node["function_name"].lower())
        elif kind in ("BASE_TABLE", "SHOW_REF") and node.get("table_name"):
            relations.add(_relation(node["qualified_name"]["path"]))
        elif kind == "TABLE_FUNCTION":
            if node["function"]["function_name"].lower() in TABLE_AS_ARGUMENT:
                relations.add(_named_by_first_argument(node["function"]))
        elif isinstance(kind, str) and kind.endswith("_NODE") and kind not in READING_NODES:
            reads_only = False  # A WITH clause can hold COPY, INSERT, UPDATE or DELETE.
    known = None if None in relations else frozenset(filter(None, relations))
    return Syntax(
        relations=known,
        functions=frozenset(functions),
        strings=_strings(nodes),
        reads_only=reads_only,
        first_rows=_first_rows(nodes),
        names_its_columns=_names_its_columns(nodes),
    )


def _names_its_columns(nodes: list[dict[str, Any]]) -> bool:
    """Return False for `*`, `#2`, a natural join, a table used as a value, and the like."""
    tables = [node for node in nodes if node.get("type") == "BASE_TABLE"]
    table_names = {node.get(key, "").lower() for node in tables for key in ("alias", "table_name")}
    for node in nodes:
        as_values = node.get("column_names", [])[-1:]
        if "function_name" in node:  # In `e.to_json()`, the table `e` is an argument.
            as_values = node.get("qualified_name", {}).get("path", [])[:-1]
        if (
            str(node.get("type")) in READS_UNNAMED_COLUMNS
            or node.get("ref_type") == "NATURAL"
            or "column_name_alias" in node
            or table_names.intersection(map(str.lower, as_values))
        ):
            return False
    return True


def _first_rows(nodes: list[dict[str, Any]]) -> int | None:
    """Return N if the query is `SELECT columns FROM table LIMIT N`, with no other clause."""
    queries = [node for node in nodes if "select_list" in node]
    is_plain = all(
        node.get("class", "STAR") in ("STAR", "COLUMN_REF", "CONSTANT")
        and not node.keys() & {"offset", "sample", "limit_type"}
        for node in nodes
    )
    if len(queries) != 1 or not is_plain or queries[0].keys() != PLAIN_QUERY:
        return None
    match queries[0]:
        case {
            "from_table": {"type": "BASE_TABLE"},
            "aggregate_handling": "STANDARD_HANDLING",
            "modifiers": [{"type": "LIMIT_MODIFIER", "limit": {"literal": {"text": str(limit)}}}],
        } if limit.isdecimal():
            return int(limit)
    return None


def _relation(path: list[str]) -> str:
    *schemas, name = (part.strip('" ').lower() for part in path)
    return f"stored.{name}" if "stored" in schemas else name


def _named_by_first_argument(call: dict[str, Any]) -> str | None:
    """Return the table that the first argument names, or None if that is not a plain name."""
    match call.get("arguments"):
        case [{"name": name}, *_] if name:  # Named arguments can come in any order.
            return None
        case [{"expression": {"column_names": path}}, *_]:
            return _relation(path)
        case [{"expression": {"literal": {"text": text}}}, *_]:
            return _relation(text.split("."))
    return None


def _strings(nodes: list[dict[str, Any]]) -> frozenset[str]:
    return frozenset(node.get("text", "") for node in nodes if node.get("kind") == "STRING")
