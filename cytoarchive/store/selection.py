"""The samples and cases that a command is about."""

from collections.abc import Collection
from dataclasses import dataclass

from cytoarchive.errors import unknown
from cytoarchive.store.query import selected
from cytoarchive.store.sql import column, sql_list
from cytoarchive.store.store import Store

Ids = Collection[str] | None  # None: not narrowed; empty: nothing


def as_list(names: Collection[str] | None) -> list[str]:
    """A lone name is one name, not its letters."""
    if names is None or isinstance(names, str | int):
        return [] if names is None else [str(names)]
    return [str(name) for name in names]


@dataclass(frozen=True)
class Selection:
    """The samples, cases and patients named, or else all; narrowed by a condition on `cohort`."""

    samples: Ids = None
    cases: Ids = None
    patients: Ids = None
    where: str | None = None

    @property
    def everything(self) -> bool:
        return all(given is None for given in vars(self).values())

    def rows(self, store: Store) -> list[tuple[str | None, str | None, str]]:
        """Key, sample id and case id. A case without samples has only the last."""
        given = {"sample": self.samples, "case": self.cases, "patient": self.patients}
        named = {what: as_list(ids) for what, ids in given.items() if ids is not None}
        everyone = "FROM cases LEFT JOIN stored.samples USING (case_id)"
        with store.reading() as db:
            for what, ids in named.items():
                known = set(column(db, f"SELECT {what}_id {everyone}")) - {None}
                if missing := [id for id in ids if id not in known]:
                    raise unknown(what, missing[0], sorted(known))
            either = " OR ".join(f"{what}_id IN {sql_list(ids)}" for what, ids in named.items())
            query = (
                f"SELECT key, sample_id, case_id {everyone} WHERE {either or 'true'} ORDER BY 2, 3"
            )
            rows = db.execute(query).fetchall()
        if self.where is None:
            return rows
        meeting = set(selected(store, self.where))
        return [row for row in rows if row[1:] in meeting]

    def keys(self, store: Store) -> list[str]:
        return [key for key, _, _ in self.rows(store) if key]
