"""Look at the watched folder again and again, on a thread of its own."""

import logging
import time
from threading import Event, Thread
from typing import Any

from cytoarchive.errors import CytoarchiveError
from cytoarchive.ingest.inbox import Inbox
from cytoarchive.web.jobs import Jobs

PAUSE = 0.4  # seconds between looks, at least
REST = 10  # times as long as a look took, so that a large share is not kept busy
AFTER_A_FAULT = 5  # seconds
log = logging.getLogger("cytoarchive")


class Watching:
    """It polls, because a network share sends no notice of changes."""

    def __init__(self, inbox: Inbox, jobs: Jobs) -> None:
        self._inbox, self._jobs, self._stop = inbox, jobs, Event()
        self._thread = Thread(target=self._run, daemon=True)
        self._fault: str | None = None
        self._told: dict[str, str] = {}

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        self._thread.join()

    def status(self) -> dict[str, Any]:
        refused = [{"file": name, "cause": cause} for name, cause in self._inbox.refusals()]
        folder, waiting = str(self._inbox.folder), self._inbox.waiting
        return {"folder": folder, "fault": self._fault, "waiting": waiting, "refused": refused}

    def _run(self) -> None:
        pause = 0.0
        while not self._stop.wait(pause):
            try:
                pause, fault = self._look()
            except Exception as error:  # the share or the archive may come back
                if not isinstance(error, CytoarchiveError):
                    log.exception("watching failed")
                pause, fault = AFTER_A_FAULT, str(error)
            if fault and fault != self._fault:
                log.warning("watching: %r", fault)
            self._fault, refusals = fault, dict(self._inbox.refusals())
            for name, cause in refusals.items() - self._told.items():
                log.warning("refused %r: %r", name, cause)
            self._told = refusals

    def _look(self) -> tuple[float, str | None]:
        start = time.monotonic()
        ready = self._inbox.look()
        if not ready:
            rest = 1 if self._inbox.waiting else REST
            return max(PAUSE, rest * (time.monotonic() - start)), None
        job, future = self._jobs.start(
            "Watched folder", "watch", lambda p: self._inbox.take(ready, p)
        )
        future.result()
        return AFTER_A_FAULT if job.error else 0, job.error
