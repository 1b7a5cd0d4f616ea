"""Changes run one after another on a thread of their own, and can be watched meanwhile."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

from cytoarchive.errors import CytoarchiveError
from cytoarchive.progress import Progress
from cytoarchive.results import Outcome, PartlyRefused, Report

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
    error: str | None = None

    def progress(self, what: str, done: int, total: int) -> None:
        self.step, self.done, self.total = what, done, total


class Jobs:
    def __init__(self) -> None:
        self.by_id: dict[int, Job] = {}
        self._ids, self._thread = count(1), ThreadPoolExecutor(1)

    @property
    def waiting(self) -> int:
        return sum(job.state == "waiting" for job in [*self.by_id.values()])

    def start(
        self, title: str, actor: str, work: Callable[[Progress], Report]
    ) -> tuple[Job, Future[None]]:
        job = Job(next(self._ids), title, actor)
        finished = [own.id for own in [*self.by_id.values()] if own.state in ("done", "failed")]
        for old in finished[:-MOST_KEPT]:
            self.by_id.pop(old, None)
        self.by_id[job.id] = job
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
    job.outcomes, job.warnings, job.state = report.outcomes, report.warnings, "done"
