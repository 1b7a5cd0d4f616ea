"""A folder that feeds the archive. It is only ever read."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cytoarchive.errors import InputError
from cytoarchive.formats.arriving import SHEET_SUFFIXES, is_scratch, settling_time
from cytoarchive.formats.sheet import Sheet, read_sheet
from cytoarchive.formats.sources import holds_events
from cytoarchive.progress import Progress
from cytoarchive.results import Outcome, Report
from cytoarchive.store.sql import column, insert, setting
from cytoarchive.store.store import Store
from cytoarchive.workflows.annotate import annotate
from cytoarchive.workflows.discover import Found, Names, file_beside, walk
from cytoarchive.workflows.ingest import Job
from cytoarchive.workflows.recipe import Recipe

AT_A_TIME = 200  # files, so that a backlog is searchable as it goes
RETRY = 60  # seconds, for a file that could not be opened


@dataclass
class Seen:
    state: tuple[int, int]  # its size and time of change
    since: float
    wait: float | None = None  # how long it has to stay the same
    done: bool = False
    stored: bool = False
    refusals: list[str] = field(default_factory=list)
    retry_at: float = float("inf")


class Inbox:
    def __init__(self, archive: Path, folder: Path, recipe: Recipe, date_order: str | None) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder}: there is no such folder to watch")
        if archive.resolve().is_relative_to(folder.resolve()) or folder.resolve().is_relative_to(
            archive.resolve()
        ):
            raise InputError(f"{folder}: the archive and the watched folder must be apart")
        self.folder, self._recipe, self._date_order = folder.absolute(), recipe, date_order
        self._store = Store(archive, create=True, actor="watch")
        with self._store.reading() as db:
            self._names = Names(setting(db, "secret") or "")
            self._taken = set(column(db, "SELECT stamp FROM stored.watched"))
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
                taken = self._stamp(path, state) in self._taken
                seen = Seen(state, now, done=taken, stored=taken)
            elif not seen.done:
                seen.wait = seen.wait or settling_time(path)
                ready += [path] if now - seen.since >= seen.wait else []
            present[path] = seen
        self._seen = present
        return sorted(ready, key=lambda path: -present[path].since)[:AT_A_TIME]

    def take(self, ready: list[Path], progress: Progress) -> Report:
        """Events first; then these sheets, and those with rows that were waiting for a file."""
        sheets = [path for path in ready if _is_sheet(path)]
        files = [Found(path, self.folder, named=False) for path in ready if path not in sheets]
        outcomes, warnings = list[Outcome](), list[str]()
        if files:
            report = Job(files, None, self._recipe, None, progress).run(self._store)
            outcomes, warnings = report.outcomes, report.warnings
            refused = {own.source: own.detail or "" for own in report.having("refused")}
            causes = (
                (f.path, refused.get(str(f.path).encode(errors="replace").decode())) for f in files
            )
            self._settle({path: [cause] if cause else [] for path, cause in causes})
            sheets += [p for p, seen in self._seen.items() if seen.refusals and _is_sheet(p)]
        for path in sorted(set(sheets), key=lambda path: self._seen[path].state[1]):
            report = self._apply(path, progress)
            outcomes, warnings = outcomes + report.outcomes, warnings + report.warnings
        return Report(outcomes, warnings)

    def _apply(self, path: Path, progress: Progress) -> Report:
        """Each row once, so that a later correction in the archive is not undone."""
        try:
            sheet = read_sheet(path, self._date_order)
            stamp = self._stamp(path, self._seen[path].state)
            stamps = {n: f"{stamp}:{n}" for n in sheet.rows if f"{stamp}:{n}" not in self._taken}
            early = {n: name for n, name in self._without_their_files(sheet) if n in stamps}
            due = sheet.only(stamps.keys() - early.keys())
            report = annotate(self._store, due, progress) if due.rows else Report([], [])
        except InputError as error:
            cause = str(error).removeprefix(f"{path}: ")
            self._settle({path: [cause]})
            return Report([Outcome(str(path), "refused", None, cause)], [])
        applied = {own.source for own in report.having("annotated")}
        self._remember([stamps[n] for n in due.rows if f"row {n}" in applied])
        causes = [
            f"{o.source.removeprefix(f'{path}: ')}: {o.detail}" for o in report.having("refused")
        ]
        self._settle({path: causes + [f"row {n}: waiting for {name}" for n, name in early.items()]})
        return report

    def _without_their_files(self, sheet: Sheet) -> Iterator[tuple[int, str]]:
        """Names recur, so a row must not be given to an earlier file of that name meanwhile."""
        stored: dict[str, bool] = {}
        for path, seen in self._seen.items():
            if path.is_relative_to(sheet.path.parent):
                for name in {path.name.casefold(), path.stem.casefold()}:
                    stored[name] = stored.get(name, True) and seen.stored
        for row, cell in enumerate(sheet.ids["file"]):
            beside = file_beside(sheet, row) if cell else None
            seen_beside = beside and self._seen.get(Path(os.path.normpath(beside)))
            name = (cell or "").replace("\\", "/").rpartition("/")[2].casefold()
            if cell and not (seen_beside.stored if seen_beside else stored.get(name)):
                yield sheet.rows[row], cell

    def _settle(self, refusals: dict[Path, list[str]]) -> None:
        """A file that changed while it was read has another stamp now, and is taken again."""
        self._remember(
            [self._stamp(p, self._seen[p].state) for p, own in refusals.items() if not own]
        )
        for path, causes in refusals.items():
            seen = self._seen[path]
            seen.done, seen.stored, seen.refusals = True, not causes, causes
            if any(cause in map(os.strerror, range(1, 135)) for cause in causes):
                seen.retry_at = time.monotonic() + RETRY

    def _remember(self, stamps: list[str]) -> None:
        if stamps:
            with self._store.catalog.opened(write=True) as db:
                insert(db, "stored.watched", [{"stamp": stamp} for stamp in stamps])
            self._taken.update(stamps)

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

    def _stamp(self, path: Path, state: tuple[int, int]) -> str:
        return self._names.digest(f"watched:{path.relative_to(self.folder).as_posix()}:{state}")

    def _shown(self, path: Path) -> str:
        return str(path.relative_to(self.folder)).encode(errors="replace").decode()


def _is_sheet(path: Path) -> bool:
    try:
        return path.suffix.lower() in SHEET_SUFFIXES and not holds_events(path)
    except (InputError, OSError):  # `add` will give the cause
        return False
