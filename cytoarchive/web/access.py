"""Who may use the service: users with named tokens, and their browsers' sessions."""

import hashlib
import hmac
import re
import secrets
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from cytoarchive.errors import InputError, reading

TOKEN = re.compile(r"[\w.~-]{20,200}", re.ASCII)
MAX_SESSIONS_PER_USER = 100


@dataclass(frozen=True)
class User:
    name: str
    may_write: bool
    token: str = field(repr=False)


def new_users() -> list[User]:
    """Return an owner, who may write, and a viewer, each with a new random token."""
    return [
        User("owner", may_write=True, token=secrets.token_urlsafe(24)),
        User("viewer", may_write=False, token=secrets.token_urlsafe(24)),
    ]


def read_users(path: Path) -> list[User]:
    """Read a TOML file whose tables `write` and `read` map names to tokens. Writers come first."""
    with reading(path):
        try:
            tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise InputError(str(error)) from None
        only_tables = all(isinstance(table, dict) for table in tables.values())
        if not only_tables or set(tables) - {"write", "read"}:
            raise InputError('it must have only [write] and [read], with lines of name = "token"')
        users = [
            User(name, may_write=access == "write", token=token)
            for access in ("write", "read")
            for name, token in tables.get(access, {}).items()
        ]
        for user in users:
            if not isinstance(user.token, str) or not TOKEN.fullmatch(user.token):
                raise InputError(f"the token of {user.name} must be 20 to 200 letters and digits")
        if not users:
            raise InputError('it has no token; add a line of name = "token" under [write]')
        if len({user.token for user in users}) < len(users):
            raise InputError("two names have the same token; give each name a different one")
    return users


def user_with_token(users: list[User], token: str) -> User | None:
    """Find a token's user, in a time that does not tell how much of a wrong token was right."""
    given = token.strip().encode(errors="replace")
    return next((user for user in users if hmac.compare_digest(user.token.encode(), given)), None)


class Sessions:
    """The browsers that are signed in. Each holds a random session id in a cookie.

    Browsers send a cookie to every port of a host, so the cookie must not be the token itself.
    Sessions are kept only in memory, and are used only from the event loop's thread.
    """

    def __init__(self) -> None:
        self._users: dict[bytes, User] = {}  # The least recently used session comes first.

    def start(self, user: User) -> str:
        """Return a new session's id. The limit is per user, so nobody can sign another out."""
        session_id = secrets.token_urlsafe(32)
        self._users[_digest(session_id)] = user
        keys_of_user = [key for key, holder in self._users.items() if holder == user]
        for key in keys_of_user[:-MAX_SESSIONS_PER_USER]:
            del self._users[key]
        return session_id

    def user(self, session_id: str) -> User | None:
        """Return a session's user, and mark the session as the most recently used."""
        key = _digest(session_id)
        if user := self._users.pop(key, None):
            self._users[key] = user
        return user

    def end(self, session_id: str) -> None:
        self._users.pop(_digest(session_id), None)


def _digest(session_id: str) -> bytes:
    """Hash an id, so that the time to look it up tells nothing about the valid ids."""
    return hashlib.sha256(session_id.encode(errors="replace")).digest()
