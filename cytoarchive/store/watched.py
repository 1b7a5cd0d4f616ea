"""What a watched folder has given the archive, as salted digests that outlast `remove`."""

from collections.abc import Mapping
from typing import Any

from cytoarchive.store.names import NameDigests
from cytoarchive.store.sql import insert, sql_list
from cytoarchive.store.store import Store


class WatchedFiles:
    """Remembers files by their path, with their size and time, and by their content."""

    def __init__(self, store: Store) -> None:
        self._store = store
        with store.reading() as db:
            self._digest = NameDigests.load(db).digest
            self._known = dict(db.execute("SELECT thing, state FROM stored.watched").fetchall())

    def has(self, thing: object, state: object = None) -> bool:
        return self._known.get(self._digest(repr(thing))) == self._digest(repr((thing, state)))

    def remember(self, states: Mapping[Any, object]) -> None:
        new = {self._digest(repr(t)): self._digest(repr((t, state))) for t, state in states.items()}
        if new:
            with self._store.catalog.opened(write=True) as db:
                db.execute(f"BEGIN; DELETE FROM stored.watched WHERE thing IN {sql_list(set(new))}")
                insert(db, "stored.watched", [{"thing": t, "state": s} for t, s in new.items()])
                db.commit()
            self._known |= new
