"""The samples and cases that a command is about."""

from collections.abc import Sequence
from dataclasses import dataclass

from cytoarchive.errors import unknown
from cytoarchive.store.query import selected
from cytoarchive.store.sql import among, column
from cytoarchive.store.store import Store


@dataclass(frozen=True)
class Selection:
    """The samples, cases and patients named, or else all; narrowed by a condition on `cohort`."""

    samples: Sequence[str] = ()
    cases: Sequence[str] = ()
    patients: Sequence[str] = ()
    where: str | None = None

    @property
    def everything(self) -> bool:
        return not (self.samples or self.cases or self.patients) and self.where is None

    def rows(self, store: Store) -> list[tuple[str | None, str | None, str]]:
        """Key, sample id and case id. A case without samples has only the last."""
        named = {"sample": self.samples, "case": self.cases, "patient": self.patients}
        named = {what: [ids] if isinstance(ids, str) else ids for what, ids in named.items() if ids}
        everyone = "FROM cases LEFT JOIN stored.samples USING (case_id)"
        with store.reading() as db:
            for what, ids in named.items():
                known = set(column(db, f"SELECT {what}_id {everyone}")) - {None}
                if missing := [id for id in ids if id not in known]:
                    raise unknown(what, missing[0], sorted(known))
            either = " OR ".join(f"{what}_id IN {among(ids)}" for what, ids in named.items())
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
