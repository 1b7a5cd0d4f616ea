"""Run changes one after another on a separate thread, and keep their progress and results."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Literal

from cytoarchive.errors import CytoarchiveError
from cytoarchive.progress import Progress
from cytoarchive.results import Outcome, Overwrite, PartlyRefused, Report
from cytoarchive.store.catalog import Catalog
from cytoarchive.store.erasure import erasure_count

MOST_KEPT = 200  # finished jobs
log = logging.getLogger("cytoarchive")


@dataclass
class Job:
    id: int
    title: str
    actor: str
    state: Literal["waiting", "running", "done", "failed"] = "waiting"
    step: str | None = None
    done: int = 0
    total: int = 0
    outcomes: list[Outcome] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    overwritten: list[Overwrite] = field(default_factory=list)
    error: str | None = None

    @property
    def is_finished(self) -> bool:
        return self.state in ("done", "failed")

    def progress(self, what: str, done: int, total: int) -> None:
        self.step, self.done, self.total = what, done, total


class Jobs:
    """The service's jobs. Their messages hold ids, so they are forgotten after any removal."""

    def __init__(self, archive: Path) -> None:
        self._catalog = Catalog(archive.resolve())
        self._jobs: dict[int, tuple[Job, int]] = {}  # each with the number of removals before it
        self._ids, self._thread = count(1), ThreadPoolExecutor(1)

    @property
    def waiting(self) -> int:
        return sum(job.state == "waiting" for job, _ in [*self._jobs.values()])

    def by_id(self) -> dict[int, Job]:
        """Return the jobs that are kept, the oldest first."""
        erasures = erasure_count(self._catalog)
        for job, before in [*self._jobs.values()]:
            if before != erasures and job.is_finished:
                self._jobs.pop(job.id, None)
        return {job.id: job for job, _ in [*self._jobs.values()]}

    def start(
        self, title: str, actor: str, work: Callable[[Progress], Report]
    ) -> tuple[Job, Future[None]]:
        job = Job(next(self._ids), title, actor)
        finished = [id for id, old in self.by_id().items() if old.is_finished]
        for id in finished[:-MOST_KEPT]:
            self._jobs.pop(id, None)
        self._jobs[job.id] = job, erasure_count(self._catalog)
        return job, self._thread.submit(_run, job, work)

    def finish(self) -> None:
        self._thread.shutdown()


def _run(job: Job, work: Callable[[Progress], Report]) -> None:
    job.state = "running"
    try:
        report = work(job.progress)
    except PartlyRefused as refused:
        report = refused.report
    except Exception as error:
        if not isinstance(error, CytoarchiveError):
            log.exception("job %d failed", job.id)
        job.error, job.state = str(error) or type(error).__name__, "failed"
        return
    job.outcomes, job.warnings = report.outcomes, report.warnings
    job.overwritten, job.state = report.overwritten, "done"
