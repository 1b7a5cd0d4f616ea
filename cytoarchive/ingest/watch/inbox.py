"""Notice new files in a folder, and take them in. The folder is only ever read."""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from cytoarchive.errors import InputError, printable
from cytoarchive.formats.arriving import SHEET_SUFFIXES, is_scratch, settling_time
from cytoarchive.formats.sheet import read_sheet
from cytoarchive.formats.sources import holds_events
from cytoarchive.ingest.add import Job
from cytoarchive.ingest.discover import Found, file_beside, walk
from cytoarchive.ingest.watch.memory import Memory, Notes
from cytoarchive.ingest.watch.sheets import apply_new_rows
from cytoarchive.preprocess.options import SampleOptions
from cytoarchive.progress import Progress
from cytoarchive.results import Outcome, Report
from cytoarchive.store.files import original_name, sha256
from cytoarchive.store.sql import column, sql_list
from cytoarchive.store.store import Store

AT_A_TIME = 200  # files, so that a backlog is searchable as it goes
SYSTEM_ERRORS = set(map(os.strerror, errno.errorcode))
RETRY = 60  # seconds, for a file that could not be opened


@dataclass
class Seen:
    state: tuple[int, int]  # its size and time of change
    since: float
    wait: float | None = None  # how long it has to stay the same
    done: bool = False
    content: str | None = None  # its SHA-256, once that is needed
    refusals: list[str] = field(default_factory=list)
    retry_at: float = float("inf")

    @property
    def is_taken(self) -> bool:
        return self.done and not self.refusals


class Inbox:
    def __init__(
        self, archive: Path, folder: Path, options: SampleOptions, date_order: str | None
    ) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder}: there is no such folder to watch")
        if archive.resolve().is_relative_to(folder.resolve()) or folder.resolve().is_relative_to(
            archive.resolve()
        ):
            raise InputError(f"{folder}: the archive and the watched folder must be apart")
        self.folder, self._recipe, self._date_order = folder.absolute(), options, date_order
        self._store = Store(archive, create=True, actor="watch")
        self._memory = Memory(self._store)
        self._seen: dict[Path, Seen] = {}
        self._unlisted: list[tuple[str, str]] = []

    @property
    def waiting(self) -> int:
        return sum(not seen.done for seen in [*self._seen.values()])

    def refusals(self) -> list[tuple[str, str]]:
        """Each stands until its file changes or goes."""
        own = ((path, seen.refusals) for path, seen in [*self._seen.items()] if seen.refusals)
        return self._unlisted + [(self._shown(p), "; ".join(causes[:10])) for p, causes in own]

    def look(self) -> list[Path]:
        """The files that are new, and have stayed the same for long enough."""
        if not self.folder.is_dir():
            raise InputError(f"{self.folder}: the watched folder is not there")
        now, before, ready = time.monotonic(), self._seen, []
        present = {}
        for path, state in self._states():
            seen = before.get(path)
            if not seen or seen.state != state or seen.retry_at < now:
                seen = Seen(state, now, done=self._memory.has(self._shown(path), state))
            elif not seen.done:
                seen.wait = seen.wait or settling_time(path)
                ready += [path] if now - seen.since >= seen.wait else []
            present[path] = seen
        self._seen = present
        return sorted(ready, key=lambda path: -present[path].since)[:AT_A_TIME]

    def take(self, ready: list[Path], progress: Progress) -> Report:
        """Events first; then these sheets, and those with rows that were waiting for a file."""
        sheets, reports = {path for path in ready if _is_sheet(path)}, []
        if files := [path for path in ready if path not in sheets]:
            reports.append(self._add(files, progress))
            sheets |= {
                path for path, seen in self._seen.items() if seen.refusals and _is_sheet(path)
            }
        for path in sorted(sheets, key=lambda path: self._seen[path].state[1]):
            reports.append(self._apply(path, progress))
        return Report(
            [o for r in reports for o in r.outcomes], [w for r in reports for w in r.warnings]
        )

    def _add(self, paths: list[Path], progress: Progress) -> Report:
        """A file that was taken and then erased is left, however it is named now."""
        contents = {path: self._content(path) for path in paths if _has_events(path)}
        with self._store.reading() as db:
            names = sql_list({original_name(digest) for digest in contents.values() if digest})
            held = column(db, f"SELECT original FROM stored.sources WHERE original IN {names}")
        new = [
            Found(path, self.folder, named=False)
            for path, own in contents.items()
            if not (own and self._memory.has(own)) or original_name(own) in held
        ]
        report = (
            Job(new, None, self._recipe, None, progress).run(self._store) if new else Report([], [])
        )
        refused = {own.source: [own.detail or ""] for own in report.having("refused")}
        causes = {p: refused.get(printable(p), []) for p in paths}
        self._settle(
            causes, {own: None for path, own in contents.items() if own and not causes[path]}
        )
        return report

    def _apply(self, path: Path, progress: Progress) -> Report:
        below: dict[str, list[Path]] = {}
        for own in (own for own in self._seen if own.is_relative_to(path.parent)):
            for name in {own.name.casefold(), own.stem.casefold()}:
                below.setdefault(name, []).append(own)

        def content_of(row: int) -> str | None:
            beside, cell = file_beside(sheet, row), sheet.ids["file"][row] or ""
            named = below.get(cell.replace("\\", "/").rpartition("/")[2].casefold(), [])
            meant = [Path(os.path.normpath(beside))] if beside else [*filter(_has_events, named)]
            taken = (own in self._seen and self._seen[own].is_taken for own in meant)
            return " ".join(self._content(own) or "" for own in meant) if all(taken) else None

        try:
            sheet = read_sheet(path, self._date_order)
            report = apply_new_rows(self._store, sheet, content_of, self._memory, progress)
            causes = [f"{own.source}: {own.detail}" for own in report.having("refused")]
        except InputError as error:
            report, causes = (
                Report([Outcome(str(path), "refused", None, str(error))], []),
                [str(error)],
            )
        self._settle({path: [cause.removeprefix(f"{path}: ") for cause in causes]}, {})
        return report

    def _content(self, path: Path) -> str | None:
        seen = self._seen[path]
        with suppress(OSError):  # `add` gives the cause
            seen.content = seen.content or (sha256(path) if path.is_file() else None)
        return seen.content

    def _settle(self, refusals: dict[Path, list[str]], more: Notes) -> None:
        """A file that changed while it was read has another state now, and is taken again."""
        taken = {self._shown(p): self._seen[p].state for p, own in refusals.items() if not own}
        self._memory.keep({**more, **taken})
        for path, causes in refusals.items():
            seen = self._seen[path]
            seen.done, seen.refusals = True, causes
            if SYSTEM_ERRORS.intersection(causes):
                seen.retry_at = time.monotonic() + RETRY

    def _states(self) -> Iterator[tuple[Path, tuple[int, int]]]:
        unlisted = []
        for found in walk(self.folder):
            try:
                if found.error:
                    unlisted.append((self._shown(found.path), found.error))
                elif not is_scratch(found.path):
                    status = found.path.stat()
                    yield found.path, (status.st_size, status.st_mtime_ns)
            except OSError:  # it has gone since it was listed
                continue
        self._unlisted = unlisted

    def _shown(self, path: Path) -> str:
        return printable(path.relative_to(self.folder))


def _has_events(path: Path) -> bool:
    try:
        return holds_events(path)
    except (InputError, OSError):  # `add` gives the cause
        return True


def _is_sheet(path: Path) -> bool:
    return path.suffix.lower() in SHEET_SUFFIXES and not _has_events(path)
