"""The log of who changed and exported what.

A line that is about a sample or a case says so in its `key` or `case_id`, and is erased with it.
No other line holds anything that could name a person: users' SQL is masked before it is logged.
So erasure never has to search the log's text.
"""

import getpass
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from cytoarchive.store.sql import Db, insert

# The actions that give data out, and change nothing.
EXPORTS = ("export", "export classifier", "export gate", "download", "report", "backup")


@dataclass(frozen=True)
class LogEntry:
    action: str
    key: str | None = None
    case_id: str | None = None
    field: str | None = None
    old_value: str | None = None
    new_value: str | None = None


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None, microsecond=0)


def write(db: Db, entries: list[LogEntry], actor: str | None) -> None:
    """Add lines to the log. By default the actor is the system's user."""
    with suppress(OSError, KeyError):  # An account may have no name.
        actor = actor or getpass.getuser()
    stamp = {"logged_at": now(), "actor": actor, "is_verbatim": False}
    insert(db, "stored.audit", [vars(entry) | stamp for entry in entries])
    if any(entry.action not in (*EXPORTS, "migrate") for entry in entries):
        db.execute(
            "INSERT INTO stored.history SELECT max(position) + 1, uuid() FROM stored.history"
        )
