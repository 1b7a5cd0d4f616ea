"""Write a sheet's columns into `stored.cases` or `stored.tubes`, and log what they replace."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, time
from typing import Any

from cytoarchive.formats.columns import CLEAR, Column
from cytoarchive.formats.sheet import TEXT
from cytoarchive.results import Overwrite
from cytoarchive.store.change import Change
from cytoarchive.store.sql import Db, quoted, registered, sql_list, types

WIDER = {frozenset({"BIGINT", "DOUBLE"}): "DOUBLE", frozenset({"DATE", "TIMESTAMP"}): "TIMESTAMP"}


@dataclass(frozen=True)
class Table:
    name: str
    id: str  # the column that tells its rows apart


CASES = Table("stored.cases", "case_id")
TUBES = Table("stored.tubes", "key")


@dataclass
class MetadataWriter:
    """Changes the cases' and samples' values within a transaction, and collects what to report."""

    change: Change
    db: Db
    overwritten: list[Overwrite] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def ensure_rows(self, table: Table, ids: list[str]) -> list[str]:
        """Add the rows that are missing, and return their ids."""
        missing = f"FROM {sql_list(set(ids))} EXCEPT SELECT {table.id} FROM {table.name}"
        query = f"""INSERT INTO {table.name} ({table.id}) FROM ({missing}) ORDER BY 1
            RETURNING {table.id}"""
        return [id for (id,) in self.db.execute(query).fetchall()]

    def update(self, table: Table, ids: list[str], columns: Mapping[str, Column]) -> None:
        """Each column has a value for each id. None keeps the stored value."""
        if not columns or not ids:
            return
        self.ensure_rows(table, ids)
        stored_as = self._fit_types(table, columns)
        with registered(self.db, "wanted", {"id": ids, "position": range(len(ids))}):
            query = f"""SELECT t.* FROM {table.name} t
                JOIN wanted ON t.{table.id} = wanted.id ORDER BY wanted.position"""
            before = self.db.sql(query).to_arrow_table()
        after, touched, replaced = {}, set(), []
        for header, column in columns.items():
            name, kind = stored_as[header]
            new = _as_type(column, kind)
            if before[name].null_count == len(ids) and name not in TEXT:  # Nothing is replaced.
                changed = [i for i, value in enumerate(new) if value is not None]
            else:
                old = before[name].to_pylist()
                new = [*map(_merged, old, new, column.texts)]
                changed = [i for i in range(len(ids)) if old[i] != new[i]]
                replaced += [
                    (ids[i], name, old[i], new[i])
                    for i in changed
                    if old[i] is not None or name in TEXT
                ]
            if changed:
                after[name] = new
                touched.update(changed)
        self._log(table, replaced)
        for i in sorted(touched):
            self.change.log("annotate", **{table.id: ids[i]})
        if after:
            merged = {name: after.get(name) or before[name] for name in before.column_names}
            with registered(self.db, "merged", merged):
                self.db.execute(f"DELETE FROM {table.name} WHERE {table.id} IN {sql_list(ids)}")
                self.db.execute(f"INSERT INTO {table.name} BY NAME FROM merged")

    def report(self, case_id: str, sample_id: str | None, name: str, old: Any, new: Any) -> None:
        """Note an overwritten value."""
        self.overwritten.append(
            Overwrite(case_id, sample_id, name, str(old), None if new is None else str(new))
        )

    def _log(self, table: Table, changes: list[tuple[str, str, Any, Any]]) -> None:
        """Each change is a row's id, a column, the old value and the new one."""
        ids: dict[str, tuple[str, str | None]] = {}
        if table == TUBES:
            keys = sql_list({key for key, *_ in changes})
            query = f"SELECT key, case_id, sample_id FROM stored.samples WHERE key IN {keys}"
            ids = {key: (case, sample) for key, case, sample in self.db.execute(query).fetchall()}
        for id, name, old, new in changes:
            self.change.log("set", **{table.id: id}, field=name, old=old, new=new)
            if old is not None:
                self.report(*ids.get(id, (id, None)), name, old, new)

    def _fit_types(self, table: Table, columns: Mapping[str, Column]) -> dict[str, tuple[str, str]]:
        """Add or widen the table's columns. Returns each header's stored name and type."""
        present = types(self.db, table.name)
        spelled = {name.lower(): name for name in present}
        [counts] = self.db.execute(f"SELECT count(COLUMNS(*)) FROM {table.name}").fetchall()
        n_values = dict(zip(present, counts, strict=True))
        wanted, stored_as = dict(present), {}
        for header, column in columns.items():
            name = spelled.get(header.lower(), header)
            if not any(value is not None for value in column.values):
                wanted.setdefault(name, column.type)
            elif not n_values.get(name):
                wanted[name] = column.type
            elif present[name] != column.type:
                wanted[name] = WIDER.get(frozenset({present[name], column.type}), "VARCHAR")
                if wanted[name] == "VARCHAR" != present[name]:
                    self.warnings.append(
                        f"column '{name}' held {present[name]} values, and is now text"
                    )
            stored_as[header] = name, wanted[name]
        if wanted != present:
            casts = ", ".join(
                f"{quoted(name) if n_values.get(name) else 'NULL'}::{kind} AS {quoted(name)}"
                for name, kind in wanted.items()
            )
            self.db.execute(
                f"CREATE OR REPLACE TABLE {table.name} AS SELECT {casts} FROM {table.name}"
            )
            self.change.log("set columns")
        return stored_as


def _merged(old: Any, new: Any, text: str) -> Any:
    if text == CLEAR:
        return None
    return old if new is None else new


def _as_type(column: Column, kind: str) -> list[Any]:
    """Convert a column's values. Numbers and dates that become text stay as they were written."""
    if kind == column.type:
        return column.values
    if kind == "VARCHAR":
        pairs = zip(column.values, column.texts, strict=True)
        return [None if value is None else text for value, text in pairs]
    if kind == "TIMESTAMP":
        return [value and datetime.combine(value, time()) for value in column.values]
    return [None if value is None else float(value) for value in column.values]
