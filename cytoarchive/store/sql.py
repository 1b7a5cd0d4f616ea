"""Small tools for writing SQL."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

Db = DuckDBPyConnection

_PACKAGE = Path(__file__).resolve().parent.parent
# In the package once installed; beside it in a checkout.
SCHEMA = _PACKAGE / "schema" if (_PACKAGE / "schema").is_dir() else _PACKAGE.parent / "schema"


def view_script() -> str:
    return (SCHEMA / "views.sql").read_text(encoding="utf-8")


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def sql_list(texts: Iterable[str]) -> str:
    """Return the right side of `IN`, as one literal, which stays quick for 100,000 ids."""
    return f"(SELECT unnest(from_json({literal(json.dumps(list(texts)))}, '[\"VARCHAR\"]')))"


def column(db: Db, query: str) -> list[Any]:
    return [row[0] for row in db.execute(query).fetchall()]


def records(db: Db, query: str) -> list[dict[str, Any]]:
    rows = db.execute(query).fetchall()
    names = [description[0] for description in db.description]
    return [dict(zip(names, row, strict=True)) for row in rows]


def setting(db: Db, name: str) -> str | None:
    return next(iter(column(db, f"SELECT value FROM stored.settings WHERE name = '{name}'")), None)


def set_setting(db: Db, name: str, value: object) -> None:
    db.execute(f"DELETE FROM stored.settings WHERE name = {literal(name)}")
    db.execute(f"INSERT INTO stored.settings VALUES ({literal(name)}, {literal(value)})")


def types(db: Db, table: str) -> dict[str, str]:
    """Each column's SQL type."""
    return {row[0]: row[1] for row in db.execute(f"DESCRIBE {table}").fetchall()}


@contextmanager
def registered(db: Db, name: str, columns: Mapping[str, Any]) -> Iterator[None]:
    """Let SQL read columns of Python or Arrow values as a table, within a `with` block."""
    import pyarrow as pa

    db.register(name, pa.table(dict(columns)))
    yield
    db.unregister(name)


def insert(db: Db, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        with registered(db, "new_rows", {name: [row[name] for row in rows] for name in rows[0]}):
            db.execute(f"INSERT INTO {table} BY NAME FROM new_rows")
