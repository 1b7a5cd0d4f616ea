"""Read from a SQL condition which columns it uses, and which numbers it compares them with."""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from cytoarchive.store.catalog import memory

UNIT_KEEPING_FUNCTIONS = ("+", "-", "abs", "greatest", "least")


@lru_cache(1024)
def columns_in(condition: str) -> frozenset[str]:
    """Return the columns that a SQL condition reads, in lower case."""
    return frozenset(_column_names(_parse(condition)))


def numbers_in(condition: str) -> dict[str, list[float]]:
    """Return the numbers that each column is compared with, by the column's name in lower case."""
    numbers: dict[str, list[float]] = {name: [] for name in columns_in(condition)}
    for sides in _comparisons(_parse(condition)):
        values = [value for side in sides if (value := _number(side)) is not None]
        for name in (name for side in sides for name in _columns_in_own_units(side)):
            numbers.setdefault(name, []).extend(values)
    return numbers


def with_columns_renamed(condition: str, names: Mapping[str, str]) -> str:
    """Rename a condition's columns. `names` has the new names by the old ones in lower case."""
    if not columns_in(condition) & names.keys():
        return condition

    def renamed(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("class") == "COLUMN_REF":
            first = node["column_names"][0]
            node["column_names"][0] = names.get(first.lower(), first)
        return node

    tree = json.loads(json.dumps(_parse(condition)), object_hook=renamed)
    with memory() as db:
        query = "SELECT json_deserialize_sql(?::JSON)"
        [(text,)] = db.execute(query, [json.dumps(tree)]).fetchall()
    return text.removeprefix("SELECT ")


def _parse(condition: str) -> Any:
    with memory() as db:
        query = "SELECT json_serialize_sql(?::VARCHAR)"
        [(tree,)] = db.execute(query, [f"SELECT (\n{condition}\n)"]).fetchall()
    return json.loads(tree)


def _column_names(node: Any) -> Iterator[str]:
    if isinstance(node, list):
        for child in node:
            yield from _column_names(child)
    elif isinstance(node, dict):
        if node.get("class") == "COLUMN_REF":
            yield node["column_names"][0].lower()
        elif node.get("class") == "LAMBDA":
            yield from set(_column_names(node["expr"])) - set(_column_names(node["lhs"]))
        else:
            yield from _column_names(list(node.values()))


def _comparisons(node: Any) -> Iterator[list[Any]]:
    """Yield the sides of each comparison."""
    if isinstance(node, list):
        for child in node:
            yield from _comparisons(child)
    elif isinstance(node, dict):
        if node.get("class") in ("COMPARISON", "BETWEEN"):
            yield [
                node[side] for side in ("left", "right", "input", "lower", "upper") if side in node
            ]
        yield from _comparisons(list(node.values()))


def _columns_in_own_units(node: Any) -> list[str]:
    """Return the columns of an expression whose result has their units, as a sum has."""
    if node["class"] == "COLUMN_REF":
        return [node["column_names"][0].lower()]
    if node.get("function_name") in UNIT_KEEPING_FUNCTIONS:
        return [name for child in _arguments(node) for name in _columns_in_own_units(child)]
    return []


def _arguments(function: Any) -> list[Any]:
    return [argument["expression"] for argument in function["arguments"]]


def _number(node: Any) -> float | None:
    if node["class"] == "CONSTANT" and node["literal"]["kind"] in ("INTEGER", "NUMERIC"):
        return float(node["literal"]["text"])
    return None
