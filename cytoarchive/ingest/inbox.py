"""Notice new files and sheets in a watched folder, and add them. The folder is only ever read."""

import errno
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from cytoarchive.errors import InputError, printable
from cytoarchive.formats.arriving import SHEET_SUFFIXES, is_scratch, settling_time
from cytoarchive.formats.sheet import read_sheet
from cytoarchive.ingest.add import AddRequest, add
from cytoarchive.ingest.annotate import annotate
from cytoarchive.ingest.discover import InputFile, may_hold_events, walk
from cytoarchive.ingest.row_files import RowFile, file_beside, keys_of_contents, match_files
from cytoarchive.ingest.rows import SheetOptions, SheetRows
from cytoarchive.preprocess.options import GivenOptions
from cytoarchive.progress import Progress
from cytoarchive.results import Outcome, Report
from cytoarchive.store.erasure import erasure_count
from cytoarchive.store.files import sha256
from cytoarchive.store.sql import Db
from cytoarchive.store.store import Store
from cytoarchive.store.watched import WatchedFiles

FILES_PER_TURN = 200  # so that a backlog can be searched while it is being added
SYSTEM_ERRORS = set(map(os.strerror, errno.errorcode))
RETRY = 60  # seconds, for a file that could not be opened
MOST_CAUSES = 10  # that are shown for one sheet


@dataclass
class SeenFile:
    state: tuple[int, int]  # its size and its time of change
    since: float
    wait: float | None = None  # how long it has to stay the same
    is_done: bool = False
    was_applied: bool = False  # It is a sheet whose rows were applied, but not remembered.
    content: str | None = None  # its SHA-256, once that is needed
    refusals: list[str] = field(default_factory=list)
    retry_at: float = float("inf")

    @property
    def is_taken(self) -> bool:
        return self.is_done and not self.refusals


class Inbox:
    def __init__(
        self, archive: Path, folder: Path, given: GivenOptions, date_order: str | None
    ) -> None:
        if not folder.is_dir():
            raise InputError(
                f"{folder}: there is no such folder to watch; create it, or name another"
            )
        first, second = archive.resolve(), folder.resolve()
        if first.is_relative_to(second) or second.is_relative_to(first):
            raise InputError(
                f"{folder}: the archive and the watched folder must be apart, with neither inside "
                "the other"
            )
        self.folder, self._given, self._date_order = folder.absolute(), given, date_order
        self._store = Store(archive, create=True, actor="watch")
        self._taken = WatchedFiles(self._store)
        self._erasures = erasure_count(self._store.catalog)
        self._seen: dict[Path, SeenFile] = {}
        self._unlisted: list[tuple[str, str]] = []

    @property
    def waiting(self) -> int:
        return sum(not seen.is_done for seen in [*self._seen.values()])

    def refusals(self) -> list[tuple[str, str]]:
        """Return each refused file with the cause, which stands until the file changes or goes."""
        if erasure_count(self._store.catalog) != self._erasures:
            return []  # A cause may name the erased person, so `look` has each file tried again.
        return self._unlisted + [
            (self._shown(path), "; ".join(seen.refusals[:MOST_CAUSES]))
            for path, seen in [*self._seen.items()]
            if seen.refusals
        ]

    def look(self) -> list[Path]:
        """Return the files that are new, and have stayed the same for long enough."""
        if not self.folder.is_dir():
            raise InputError(
                f"{self.folder}: the watched folder is not there; check that its disk is connected"
            )
        if (erasures := erasure_count(self._store.catalog)) != self._erasures:
            self._seen = {path: seen for path, seen in self._seen.items() if not seen.refusals}
            self._erasures = erasures
        now, present, ready = time.monotonic(), {}, []
        for path, state in self._states():
            seen = self._seen.get(path)
            if not seen or seen.state != state or seen.retry_at < now:
                seen = self._first_seen(path, state, now)
            elif not seen.is_done:
                seen.wait = seen.wait or settling_time(path)
                if now - seen.since >= seen.wait:
                    ready.append(path)
            present[path] = seen
        self._seen = present
        return sorted(ready, key=lambda path: -present[path].since)[:FILES_PER_TURN]

    def _first_seen(self, path: Path, state: tuple[int, int], now: float) -> SeenFile:
        """Return the record for a file that this process sees for the first time.

        A sheet that an older release applied is read once more, to remember its rows.
        """
        if not self._taken.has(self._shown(path), state):
            return SeenFile(state, now)
        if _is_sheet(path) and not self._taken.has(("rows", self._shown(path)), state):
            return SeenFile(state, now, was_applied=True)
        return SeenFile(state, now, is_done=True)

    def take(self, ready: list[Path], progress: Progress) -> Report:
        """Add the events. Then apply the new sheets, and those with rows that wait for a file."""
        sheets, reports = {path for path in ready if _is_sheet(path)}, []
        if files := [path for path in ready if path not in sheets]:
            reports.append(self._add(files, progress))
            sheets |= {
                path for path, seen in self._seen.items() if seen.refusals and _is_sheet(path)
            }
        for path in sorted(sheets, key=lambda path: self._seen[path].state[1]):
            reports.append(self._apply(path, progress))
        return Report(
            [o for report in reports for o in report.outcomes if o.status != "skipped"],
            [warning for report in reports for warning in report.warnings],
            [value for report in reports for value in report.overwritten],
        )

    def _add(self, paths: list[Path], progress: Progress) -> Report:
        """Add the files, except those that were added and then removed, under any name."""
        contents = {path: self._content(path) for path in paths if may_hold_events(path)}
        with self._store.reading() as db:
            keys = keys_of_contents(db, contents)
        new = [
            InputFile(path, self.folder, is_named=False)
            for path, content in contents.items()
            if keys[path] or not self._taken.has(content)
        ]
        request = AddRequest(new, given=self._given, options=SheetOptions(unattended=True))
        report = add(self._store, request, progress) if new else Report([], [])
        refused = {outcome.source: [outcome.detail or ""] for outcome in report.having("refused")}
        causes = {path: refused.get(printable(path), []) for path in paths}
        self._taken.remember({c: None for path, c in contents.items() if c and not causes[path]})
        self._finish(causes)
        return report

    def _apply(self, path: Path, progress: Progress) -> Report:
        try:
            sheet = read_sheet(path, self._date_order)
            options = SheetOptions(unattended=True, record_only=self._seen[path].was_applied)
            report = annotate(self._store, sheet, options, progress, self._files_of_rows)
            causes = [f"{outcome.source}: {outcome.detail}" for outcome in report.having("refused")]
        except InputError as error:
            causes = [str(error)]
            report = Report([Outcome(str(path), "refused", None, str(error))], [])
        self._taken.remember({("rows", self._shown(path)): self._seen[path].state})
        self._finish({path: [cause.removeprefix(f"{path}: ") for cause in causes]})
        return report

    def _files_of_rows(self, db: Db, rows: SheetRows) -> dict[int, list[RowFile]]:
        """Find each row's files: at the path that the row gives, or below the sheet's folder."""
        folder = rows.sheet.path.parent
        below = [InputFile(p, folder, False) for p in self._seen if p.is_relative_to(folder)]
        paths = {i: [below[n].path for n in found] for i, found in match_files(rows, below).items()}
        for row in rows.all:
            if beside := file_beside(rows, row):
                paths[row.position] = [Path(os.path.normpath(beside))]
        named = {path for found in paths.values() for path in found}
        keys = keys_of_contents(db, {p: self._content(p) for p in named if self._is_taken(p)})
        files = {
            path: RowFile(
                name=path.name,
                path=rows.names.of_path(path),
                keys=keys.get(path, ()),
                was_removed=path in keys and not keys[path] and may_hold_events(path),
            )
            for path in named
        }
        return {position: [files[path] for path in found] for position, found in paths.items()}

    def _is_taken(self, path: Path) -> bool:
        """Tell whether a file was added, and has not changed since the folder was listed."""
        with suppress(OSError):
            seen = self._seen.get(path)
            return bool(seen and seen.is_taken and seen.state == _state(path))
        return False

    def _content(self, path: Path) -> str:
        """Return a file's SHA-256, or nothing if it cannot be read. `add` gives the cause."""
        seen = self._seen[path]
        with suppress(OSError):
            seen.content = seen.content or (sha256(path) if path.is_file() else None)
        return seen.content or ""

    def _finish(self, refusals: Mapping[Path, list[str]]) -> None:
        """Record that these files were handled, and why any were refused.

        A file that changed while it was read has another state now, and is taken again.
        """
        self._taken.remember(
            {self._shown(p): self._seen[p].state for p, causes in refusals.items() if not causes}
        )
        for path, causes in refusals.items():
            seen = self._seen[path]
            seen.is_done, seen.refusals = True, causes
            if SYSTEM_ERRORS.intersection(causes):
                seen.retry_at = time.monotonic() + RETRY

    def _states(self) -> Iterator[tuple[Path, tuple[int, int]]]:
        unlisted = []
        for file in walk(self.folder):
            if file.error:
                unlisted.append((self._shown(file.path), file.error))
            elif not is_scratch(file.path):
                with suppress(OSError):  # It has gone since it was listed.
                    yield file.path, _state(file.path)
        self._unlisted = unlisted

    def _shown(self, path: Path) -> str:
        return printable(path.relative_to(self.folder))


def _state(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _is_sheet(path: Path) -> bool:
    return path.suffix.lower() in SHEET_SUFFIXES and not may_hold_events(path)
