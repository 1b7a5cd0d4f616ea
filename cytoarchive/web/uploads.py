"""Keep a request's files until it is done. The name that a client gives is never a path."""

import re
import shutil
from contextlib import ExitStack
from pathlib import Path

from fastapi import UploadFile

from cytoarchive.store.uploads import clear_uploads, upload_folder

__all__ = ["Uploads", "clear_uploads"]

UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"|?*\ud800-\udfff]')
MAX_NAME_BYTES = 200


class Uploads:
    def __init__(self, archive: Path) -> None:
        self._cleanup, self._count = ExitStack(), 0
        self._folder = self._cleanup.enter_context(upload_folder(archive))

    def save(self, upload: UploadFile) -> Path:
        """Write a file into a folder of its own, since two may have the same name."""
        name = UNSAFE.sub("_", re.split(r"[/\\]", upload.filename or "")[-1])
        name = name.encode()[-MAX_NAME_BYTES:].decode(errors="ignore").strip(". ") or "upload"
        self._count += 1
        path = self._folder / str(self._count) / name
        path.parent.mkdir()
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        return path

    def shown(self, text: str) -> str:
        """Return a message with each file under the name that its sender knows."""
        return re.sub(re.escape(str(self._folder)) + r"[/\\]\d+[/\\]", "", text)

    def close(self) -> None:
        self._cleanup.close()
