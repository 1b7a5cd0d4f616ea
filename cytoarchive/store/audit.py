"""The log of who changed and exported what.

A line that is about a sample or a case says so in its `key` or `case_id`, and is erased with it.
No other line holds anything that could name a person: users' SQL is masked before it is logged.
So erasure never has to search the log's text.
"""

import getpass
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from cytoarchive.store.sql import Db, registered

# The actions that give data out, and change nothing.
EXPORTS = ("export", "export classifier", "export gate", "download", "report", "backup")


class LogEntry(NamedTuple):
    action: str
    key: str | None = None
    case_id: str | None = None
    field: str | None = None
    old_value: str | None = None
    new_value: str | None = None


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None, microsecond=0)


def user_name(actor: str | None) -> str | None:
    """Return the actor, who by default is the system's user."""
    with suppress(OSError, KeyError):  # An account may have no name.
        return actor or getpass.getuser()
    return None


def write(db: Db, entries: list[LogEntry], actor: str | None) -> None:
    """Add lines to the log."""
    if entries:
        with registered(
            db, "entries", dict(zip(LogEntry._fields, zip(*entries, strict=True), strict=True))
        ):
            query = """INSERT INTO stored.audit BY NAME
                SELECT *, ? AS logged_at, ?::VARCHAR AS actor, false AS is_verbatim FROM entries"""
            db.execute(query, [now(), user_name(actor)])
    if any(entry.action not in (*EXPORTS, "migrate") for entry in entries):
        db.execute(
            "INSERT INTO stored.history SELECT max(position) + 1, uuid() FROM stored.history"
        )
