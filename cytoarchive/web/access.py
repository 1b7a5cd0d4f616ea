"""Who may use the service: named tokens, to write with or only to read."""

import hashlib
import hmac
import re
import secrets
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from cytoarchive.errors import InputError, reading

TOKEN = re.compile(r"[\w.~-]{20,200}", re.ASCII)


@dataclass(frozen=True)
class User:
    name: str
    may_write: bool
    token: str = field(repr=False)

    @property
    def cookie(self) -> str:
        """Browsers send a cookie to every port of a host, so it is not the token itself."""
        return hmac.new(self.token.encode(), b"cookie", hashlib.sha256).hexdigest()


@dataclass(frozen=True)
class Users:
    everyone: list[User]

    @classmethod
    def fresh(cls) -> "Users":
        names = {"owner": True, "viewer": False}
        return cls(
            [User(name, writes, secrets.token_urlsafe(24)) for name, writes in names.items()]
        )

    @classmethod
    def read(cls, path: Path) -> "Users":
        """TOML with the tables `write` and `read`, each from names to tokens."""
        with reading(path):
            try:
                tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            except ValueError as error:
                raise InputError(str(error)) from None
            if set(tables) - {"write", "read"} or not all(type(t) is dict for t in tables.values()):
                raise InputError('it needs [write] or [read], each with lines of name = "token"')
            users = [
                User(name, access == "write", token)
                for access in ("write", "read")
                for name, token in tables.get(access, {}).items()
            ]
            for user in users:
                if not isinstance(user.token, str) or not TOKEN.fullmatch(user.token):
                    raise InputError(f"{user.name}'s token needs 20 to 200 letters and digits")
            if not users or len({user.token for user in users}) < len(users):
                raise InputError("it needs at least one token, and another for each name")
        return cls(users)

    def with_token(self, token: str) -> User | None:
        return next((user for user in self.everyone if _same(user.token, token)), None)

    def with_cookie(self, cookie: str) -> User | None:
        return next((user for user in self.everyone if _same(user.cookie, cookie)), None)


def _same(secret: str, given: str) -> bool:
    return hmac.compare_digest(secret.encode(), given.encode(errors="replace"))
