"""Salted digests of files' names. A file can be found by them, but they give no surname away."""

import hashlib
import posixpath
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cytoarchive.store.sql import Db, setting, sql_list

MOST_FOLDERS = 6  # that a relative path is matched by, apart from the path under the added folder


@dataclass(frozen=True)
class NameDigests:
    secret: str

    @classmethod
    def load(cls, db: Db) -> "NameDigests":
        return cls(setting(db, "secret") or "")

    def digest(self, text: str) -> str:
        return hashlib.sha256(f"{self.secret}{text}".encode(errors="replace")).hexdigest()[:16]

    def of_file(self, path: Path, root: Path) -> list[str]:
        """Return the digests that are stored for a file. The first is `of_path`."""
        return [*map(self.digest, file_names(path, root))]

    def of_path(self, path: Path) -> str:
        return self.digest(f"whole:{normal_path(str(path.absolute()))}")

    def of_paths(self, paths: Iterable[str]) -> list[str]:
        """Return what `of_file` may hold for a file that another program names, best first."""
        tails = [
            "/".join(parts[-n:])
            for parts in (normal_path(path).split("/") for path in paths)
            for n in range(min(len(parts), MOST_FOLDERS), 0, -1)
        ]
        return [self.digest(f"{kind}:{tail}") for kind in ("tail", "bare") for tail in tails]

    def of_state(self, path: Path) -> str:
        """Return a digest that stays the same for as long as the file is not written to."""
        status = path.stat()
        return self.digest(f"{path.resolve()}:{status.st_size}:{status.st_mtime_ns}")


def file_names(path: Path, root: Path) -> list[str]:
    """Return the ways to name a file: by its whole path, its path under `root`, and the ends."""
    whole = normal_path(str(path.absolute()))
    parts = whole.split("/")
    tails = ["/".join(parts[-n:]) for n in range(1, min(len(parts), MOST_FOLDERS + 2))]
    under_root = normal_path(str(path.relative_to(root)))
    names = [f"whole:{whole}", f"root:{under_root}", *(f"tail:{tail}" for tail in tails)]
    return names + [f"bare:{posixpath.splitext(tail)[0]}" for tail in tails[:2]]


def normal_path(path: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", path).casefold().replace("\\", "/"))


def keys_by_file_name(db: Db, paths: Iterable[str]) -> list[set[str]]:
    """Return the samples whose file's path ends like one of these, the longest match first."""
    wanted = NameDigests.load(db).of_paths(paths)
    query = f"""SELECT name, list(key) FROM (SELECT unnest(names) AS name, key FROM stored.sources)
        WHERE name IN {sql_list(wanted)} GROUP BY name"""
    keys = dict(db.execute(query).fetchall())
    return [set(keys[digest]) for digest in wanted if digest in keys]
