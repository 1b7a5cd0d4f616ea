"""Write a sheet's columns into `stored.cases` or `stored.tubes`, logging what they replace."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, time
from typing import Any

from cytoarchive.errors import listed
from cytoarchive.formats.columns import CLEAR, Column
from cytoarchive.formats.sheet import TEXT
from cytoarchive.store.change import Change
from cytoarchive.store.sql import Db, quoted, registered, sql_list, types

WIDER = {frozenset({"BIGINT", "DOUBLE"}): "DOUBLE", frozenset({"DATE", "TIMESTAMP"}): "TIMESTAMP"}


@dataclass(frozen=True)
class Table:
    name: str
    id: str


CASES = Table("stored.cases", "case_id")
TUBES = Table("stored.tubes", "key")


def ensure_rows(db: Db, table: Table, ids: list[str]) -> list[str]:
    """Add the rows that are missing, and return their ids."""
    missing = f"SELECT DISTINCT #1 FROM {sql_list(ids)} EXCEPT SELECT {table.id} FROM {table.name}"
    added = db.execute(
        f"INSERT INTO {table.name} ({table.id}) FROM ({missing}) ORDER BY 1 RETURNING {table.id}"
    )
    return [row[0] for row in added.fetchall()]


def update(
    change: Change, db: Db, table: Table, ids: list[str], columns: Mapping[str, Column]
) -> list[str]:
    """`columns` has a value for each id; None keeps the stored one. Returns any warnings."""
    if not columns or not ids:
        return []
    ensure_rows(db, table, ids)
    stored, warnings = _fit_types(change, db, table, columns)
    with registered(db, "wanted", {"id": ids, "position": range(len(ids))}):
        rows = (
            f"FROM {table.name} t JOIN wanted ON t.{table.id} = wanted.id ORDER BY wanted.position"
        )
        before = db.sql(f"SELECT t.* {rows}").to_arrow_table()
    after, touched, replaced = {}, set(), []
    for header, column in columns.items():
        name, kind = stored[header]
        old, new = before[name].to_pylist(), _as_type(column, kind)
        if before[name].null_count == len(ids) and name not in TEXT:  # nothing to keep or to log
            if given := [i for i, value in enumerate(new) if value is not None]:
                after[name] = new
                touched.update(given)
            continue
        new = [*map(_merged, old, new, column.texts)]
        if changed := [i for i, (a, b) in enumerate(zip(old, new, strict=True)) if a != b]:
            after[name] = new
            touched.update(changed)
            replaced += [name] if any(old[i] is not None for i in changed) else []
            for i in changed:
                if old[i] is not None or name in TEXT:
                    change.log("set", **{table.id: ids[i]}, field=name, old=old[i], new=new[i])
    for i in sorted(touched):
        change.log("annotate", **{table.id: ids[i]})
    if after:
        with registered(
            db, "merged", {name: after.get(name) or before[name] for name in before.column_names}
        ):
            db.execute(f"DELETE FROM {table.name} WHERE {table.id} IN {sql_list(ids)}")
            db.execute(f"INSERT INTO {table.name} BY NAME FROM merged")
    if replaced:
        warnings.append(f"values of {listed(replaced)} were replaced; the old ones are in `audit`")
    return warnings


def _merged(old: Any, new: Any, text: str) -> Any:
    return None if text == CLEAR else old if new is None else new


def _as_type(column: Column, kind: str) -> list[Any]:
    """Numbers and dates that join a column of text go in as they were written."""
    if kind == column.type:
        return column.values
    pairs = zip(column.values, column.texts, strict=True)
    if kind == "VARCHAR":
        return [None if value is None else text for value, text in pairs]
    if kind == "TIMESTAMP":
        return [value and datetime.combine(value, time()) for value in column.values]
    return [None if value is None else float(value) for value in column.values]


def _fit_types(
    change: Change, db: Db, table: Table, columns: Mapping[str, Column]
) -> tuple[dict[str, tuple[str, str]], list[str]]:
    """Add or widen columns. Returns each header's stored name and type, and any warnings."""
    now = types(db, table.name)
    spelled = {name.lower(): name for name in now}
    counts = db.execute(f"SELECT count(COLUMNS(*)) FROM {table.name}").fetchall()[0]
    filled = dict(zip(now, counts, strict=True))
    wanted, stored, warnings = dict(now), {}, []
    for header, column in columns.items():
        name = spelled.get(header.lower(), header)
        if not any(value is not None for value in column.values):
            wanted.setdefault(name, column.type)
        elif not filled.get(name):
            wanted[name] = column.type
        elif now[name] != column.type:
            wanted[name] = WIDER.get(frozenset({now[name], column.type}), "VARCHAR")
            if wanted[name] == "VARCHAR" != now[name]:
                warnings.append(f"column '{name}' held {now[name]} values, and is now text")
        stored[header] = name, wanted[name]
    if wanted != now:
        casts = (
            f"{quoted(name) if filled.get(name) else 'NULL'}::{kind} AS {quoted(name)}"
            for name, kind in wanted.items()
        )
        db.execute(
            f"CREATE OR REPLACE TABLE {table.name} AS SELECT {', '.join(casts)} FROM {table.name}"
        )
        change.log("set columns")
    return stored, warnings
