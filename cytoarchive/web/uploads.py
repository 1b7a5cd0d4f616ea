"""Keep uploaded files for the while. The name that a client gives is never a path."""

import re
import shutil
import tempfile
from pathlib import Path

from fastapi import UploadFile

UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"|?*\ud800-\udfff]')
LONGEST = 200  # bytes


class Uploads:
    def __init__(self) -> None:
        self._folder, self._n = tempfile.TemporaryDirectory(prefix="cytoarchive-"), 0

    def save(self, upload: UploadFile) -> Path:
        """Each in a folder of its own, since names recur."""
        name = UNSAFE.sub("_", re.split(r"[/\\]", upload.filename or "")[-1])
        name = name.encode()[-LONGEST:].decode(errors="ignore").strip(". ") or "upload"
        self._n += 1
        path = Path(self._folder.name, str(self._n), name)
        path.parent.mkdir()
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        return path

    def shown(self, text: str) -> str:
        """With the files under the names that their sender knows."""
        return re.sub(re.escape(self._folder.name) + r"[/\\]\d+[/\\]", "", text)

    def close(self) -> None:
        self._folder.cleanup()
