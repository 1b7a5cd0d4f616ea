"""Files named by their content, and making them durable."""

import hashlib
import os
from pathlib import Path

BLOCK = 1 << 20


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(BLOCK):
            digest.update(block)
    return digest.hexdigest()


def original_name(digest: str) -> str:
    return f"originals/{digest[:2]}/{digest}"


def derived_name(kind: str, key: str, content: Path) -> str:
    return f"{kind}/{key[:2]}/{key}-{sha256(content)[:16]}{content.suffix}"


def sync(path: Path) -> None:
    """A file's bytes or a folder's entries. Windows has no way, or need, to sync a folder."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
