"""What a watched folder has given the archive, as salted digests that outlast `remove`."""

from collections.abc import Mapping
from typing import Any

from cytoarchive.ingest.discover import Names
from cytoarchive.store.sql import insert, setting, sql_list
from cytoarchive.store.store import Store

Notes = Mapping[Any, object]  # for each thing, what it was when it was taken


class Memory:
    def __init__(self, store: Store) -> None:
        self._store = store
        with store.reading() as db:
            self._digest = Names(setting(db, "secret") or "").digest
            self._known = dict(db.execute("SELECT thing, state FROM stored.watched").fetchall())

    def has(self, thing: object, state: object = None) -> bool:
        return self._known.get(self._digest(repr(thing))) == self._digest(repr((thing, state)))

    def keep(self, notes: Notes) -> None:
        new = {self._digest(repr(t)): self._digest(repr((t, state))) for t, state in notes.items()}
        if new:
            with self._store.catalog.opened(write=True) as db:
                db.execute(f"BEGIN; DELETE FROM stored.watched WHERE thing IN {sql_list(set(new))}")
                insert(db, "stored.watched", [{"thing": t, "state": s} for t, s in new.items()])
                db.commit()
            self._known |= new
