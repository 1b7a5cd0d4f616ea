"""Find the samples that a query selects when it joins events to `cohort`, before it is run.

DuckDB opens only the files of the joined samples, unless the view computes columns. `events` does
that for gates, and `scaled_events` for every channel.
"""

import json
from collections.abc import Iterator, Set
from typing import Any

import duckdb

from cytoarchive.store.sql import Db, column, literal, types
from cytoarchive.store.syntax import tree_nodes

Node = dict[str, Any]  # of DuckDB's syntax tree

EVENT_VIEWS, SAMPLE_VIEWS = {"events", "scaled_events"}, {"cohort", "samples"}
# These expressions give the same value each time, and read nothing but their operands.
PLAIN_CLASSES = {"CONSTANT", "COMPARISON", "CONJUNCTION", "OPERATOR", "BETWEEN", "CAST", "TYPE"}
PLAIN_FUNCTIONS = {"~~", "!~~", "~~*", "!~~*", "lower", "upper"}  # The first four are LIKE's forms.


def joined_samples(db: Db, sql: str) -> list[str] | None:
    """Return the ids of all samples whose events can be in the result, or None if it is unknown.

    They are known for `FROM events JOIN cohort USING (sample_id) WHERE a AND b`, if the query reads
    no other table, and `a` or `b` is a plain condition on `cohort` alone.
    """
    nodes = tree_nodes(sql)
    if not (table := _joined_table(nodes)):
        return None
    query = nodes[-1]["statements"][0]["node"]
    name = (table.get("alias") or table["table_name"]).lower()
    columns = {column.lower() for column in types(db, table["table_name"])}
    conditions = [c for c in _conditions(query) if _reads_only(c, name, columns)]
    if not conditions:
        return None
    selecting = tree_nodes("SELECT sample_id FROM cohort WHERE sample_id IS NOT NULL AND true")[-1]
    selecting["statements"][0]["node"]["from_table"] = table
    selecting["statements"][0]["node"]["where_clause"]["children"][1:] = conditions
    try:
        [text] = column(db, f"SELECT json_deserialize_sql({literal(json.dumps(selecting))})")
        return column(db, text)
    except duckdb.Error:  # The query itself will report what is wrong.
        return None


def _joined_table(nodes: list[Node]) -> Node | None:
    """Return the view of samples, if the query is one SELECT of its join with a view of events."""
    n_queries = sum("select_list" in node for node in nodes)
    if n_queries != 1 or any(node.keys() & {"sample", "column_name_alias"} for node in nodes):
        return None
    match nodes[-1]["statements"]:
        case [{"node": {"from_table": {"join_type": "INNER", "using_columns": [key]} as join}}]:
            sides = join["left"], join["right"]
            if key.lower() == "sample_id" and join["ref_type"] == "REGULAR":
                for events, samples in (sides, sides[::-1]):
                    if _is_view(events, EVENT_VIEWS) and _is_view(samples, SAMPLE_VIEWS):
                        return samples
    return None


def _is_view(table: Node, names: Set[str]) -> bool:
    is_plain = table["type"] == "BASE_TABLE" and len(table["qualified_name"]["path"]) == 1
    return is_plain and table["table_name"].lower() in names


def _conditions(query: Node) -> list[Node]:
    """Return the conditions that every row of the result must meet."""
    where = query.get("where_clause")
    if not where:
        return []
    return where["children"] if where["type"] == "CONJUNCTION_AND" else [where]


def _reads_only(condition: Node, table: str, columns: Set[str]) -> bool:
    """Return whether the condition's value follows from those columns of that table."""
    for node in _expressions(condition):
        if node["class"] == "COLUMN_REF":
            *qualifiers, name = map(str.lower, node["column_names"])
            if name not in columns or qualifiers not in ([], [table]):
                return False
        elif node["class"] == "FUNCTION":
            if ".".join(node["qualified_name"]["path"]) not in PLAIN_FUNCTIONS:
                return False
        elif node["class"] not in PLAIN_CLASSES:
            return False
    return True


def _expressions(tree: object) -> Iterator[Node]:
    if isinstance(tree, list):
        for part in tree:
            yield from _expressions(part)
    elif isinstance(tree, dict):
        if "class" in tree:
            yield tree
        yield from _expressions(list(tree.values()))
