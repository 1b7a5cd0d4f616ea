"""What the routes share: the service's state, the caller, and the forms of an answer."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import Depends, Request, Response

from cytoarchive.formats.rows import to_json
from cytoarchive.progress import Progress, silent
from cytoarchive.store.store import Limits
from cytoarchive.web.access import User
from cytoarchive.web.jobs import Jobs
from cytoarchive.web.watching import Watching

if TYPE_CHECKING:
    from cytoarchive.archive import Archive


@dataclass
class Service:
    """The state of a running service."""

    archive: "Archive"
    limits: Limits
    jobs: Jobs
    watching: Watching | None = None

    @property
    def folder(self) -> Path:
        return self.archive.path


@dataclass(frozen=True)
class Caller:
    """The user who sent a request, and the service that received it."""

    service: Service
    user: User

    def archive(self, progress: Progress = silent) -> "Archive":
        """Return the archive, with this user's name in its log and the service's limits on SQL."""
        return self.service.archive.for_user(
            self.user.name, progress=progress, limits=self.service.limits
        )


async def _caller_of(request: Request) -> Caller:
    return Caller(request.app.state.service, request.state.user)


CurrentCaller = Annotated[Caller, Depends(_caller_of)]


def answer(value: Any, status: int = 200) -> Response:
    """Return a value as JSON, written in the same way as the command line writes it."""
    return Response(to_json(value).encode(errors="replace"), status, media_type="application/json")


def download(content: bytes, name: str, media_type: str) -> Response:
    """Return a file that the browser saves under `name`."""
    disposition = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, media_type=media_type, headers=disposition)
