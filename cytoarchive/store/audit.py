"""The log of who changed and exported what."""

import getpass
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from cytoarchive.store.sql import Db, insert

EXPORTS = (
    "export",
    "export classifier",
    "export gate",
    "download",
    "report",
    "backup",
)  # change nothing


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None, microsecond=0)


def write(db: Db, entries: list[dict[str, Any]], actor: str | None) -> None:
    """By default the actor is the system's user."""
    with suppress(OSError, KeyError):  # an account without a name
        actor = actor or getpass.getuser()
    stamp = {"logged_at": now(), "actor": actor}
    insert(db, "stored.audit", [entry | stamp for entry in entries])
    if any(entry["action"] not in (*EXPORTS, "migrate") for entry in entries):
        db.execute(
            "INSERT INTO stored.history SELECT max(position) + 1, uuid() FROM stored.history"
        )
