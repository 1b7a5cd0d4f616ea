"""Where the work on one sample reads and writes. It can be sent to another machine."""

import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from cytoarchive.store import files

INCOMING = "incoming"


class StagingArea:
    def __init__(self, folder: Path, staged: dict[str, Path], remote: bool = False) -> None:
        self.folder, self.staged = folder, staged
        self._flusher = None if remote else ThreadPoolExecutor(1)
        self._fault: BaseException | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return StagingArea, (self.folder, self.staged, True)

    def scratch(self, suffix: str = "") -> Path:
        """Where to write a file. Unless it is staged and committed, it is deleted."""
        (self.folder / INCOMING).mkdir(exist_ok=True)
        return self.folder / INCOMING / f"{uuid.uuid4().hex}{suffix}"

    def path(self, name: str) -> Path:
        return self.staged.get(name, self.folder / name)

    def flush(self, path: Path) -> Path:
        """Start a finished file on its way to the disk; from another machine, see it there."""
        if self._flusher:
            self._flusher.submit(files.sync, path).add_done_callback(self._flushed)
        else:
            files.sync(path)
        return path

    def keep(self, path: Path, kind: str, key: str) -> tuple[str, Path | None]:
        """A derived file's name, and where it waits; None if the archive has it already."""
        name = files.derived_name(kind, key, path)
        if files.fault(self.folder, name):
            return name, self.flush(path)
        path.unlink()
        return name, None

    def await_flushes(self) -> BaseException | None:
        """Returns any failure, since the system reports a failed write only once."""
        if self._flusher:
            self._flusher.shutdown()
            self._flusher = ThreadPoolExecutor(1)
        return self._fault

    def _flushed(self, done: Future[None]) -> None:
        self._fault = self._fault or done.exception()
