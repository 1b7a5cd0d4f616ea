"""Hold new files in `incoming/` until a change is committed."""

import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from cytoarchive.store import files

INCOMING = "incoming"


class StagingArea:
    """The place for the new files of one change. It can be pickled, for a Dask worker.

    `staged` has the temporary path of each file that will get a name in the archive at the commit.
    """

    def __init__(self, folder: Path, staged: dict[str, Path], remote: bool = False) -> None:
        self.folder, self.staged = folder, staged
        self._flusher = None if remote else ThreadPoolExecutor(1)
        self._fault: BaseException | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return StagingArea, (self.folder, self.staged, True)

    def scratch(self, suffix: str = "") -> Path:
        """Return a path for a new file. The file is deleted unless it is staged and committed."""
        (self.folder / INCOMING).mkdir(exist_ok=True)
        return self.folder / INCOMING / f"{uuid.uuid4().hex}{suffix}"

    def path(self, name: str) -> Path:
        """Return where a file is now, whether it is staged or already in the archive."""
        return self.staged.get(name, self.folder / name)

    def flush(self, path: Path) -> Path:
        """Sync a finished file to the disk: in the background, or at once on a Dask worker."""
        if self._flusher:
            self._flusher.submit(files.sync, path).add_done_callback(self._flushed)
        else:
            files.sync(path)
        return path

    def keep(self, path: Path, kind: str, key: str) -> tuple[str, Path | None]:
        """Return a derived file's name in the archive, and its temporary path.

        If the archive has the same file already, the new one is deleted and the path is None.
        """
        name = files.derived_name(kind, key, path)
        if files.fault(self.folder, name):
            return name, self.flush(path)
        path.unlink()
        return name, None

    def await_flushes(self) -> BaseException | None:
        """Wait for all syncs. Return the first error, since the system reports it only once."""
        if self._flusher:
            self._flusher.shutdown()
            self._flusher = ThreadPoolExecutor(1)
        return self._fault

    def _flushed(self, done: Future[None]) -> None:
        self._fault = self._fault or done.exception()
