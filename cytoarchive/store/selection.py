"""The samples and cases that a command is about."""

from collections.abc import Collection
from dataclasses import dataclass

from cytoarchive.errors import unknown
from cytoarchive.store.query import selected
from cytoarchive.store.sql import column, sql_list
from cytoarchive.store.store import Store

Ids = Collection[str] | None  # None: not narrowed; empty: nothing


def as_list(names: Collection[str] | None) -> list[str]:
    """Return the names as a list. A single string is one name, not a list of letters."""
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
        """Whether nothing narrows the selection."""
        return all(given is None for given in vars(self).values())

    def rows(self, store: Store) -> list[tuple[str | None, str | None, str]]:
        """Return each key, sample id and case id. A case without samples has only the last."""
        given = {"sample": self.samples, "case": self.cases, "patient": self.patients}
        named = {what: as_list(ids) for what, ids in given.items() if ids is not None}
        source = "FROM cases LEFT JOIN stored.samples USING (case_id)"
        with store.reading() as db:
            for what, ids in named.items():
                known = set(column(db, f"SELECT {what}_id {source}")) - {None}
                if missing := [id for id in ids if id not in known]:
                    raise unknown(what, missing[0], sorted(known))
            any_named = " OR ".join(f"{what}_id IN {sql_list(ids)}" for what, ids in named.items())
            query = (
                f"SELECT key, sample_id, case_id {source} WHERE {any_named or 'true'} ORDER BY 2, 3"
            )
            rows = db.execute(query).fetchall()
        if self.where is None:
            return rows
        matching = set(selected(store, self.where))
        return [row for row in rows if row[1:] in matching]

    def keys(self, store: Store) -> list[str]:
        """Return the keys of the selected samples."""
        return [key for key, _, _ in self.rows(store) if key]
