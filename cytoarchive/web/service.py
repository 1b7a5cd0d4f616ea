"""What the routes share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, Request, Response

from cytoarchive.archive import Archive
from cytoarchive.formats.rows import to_json
from cytoarchive.progress import Progress, silent
from cytoarchive.store.store import Limits
from cytoarchive.web.access import User
from cytoarchive.web.jobs import Jobs
from cytoarchive.web.watching import Watching


@dataclass
class Service:
    folder: Path
    limits: Limits
    jobs: Jobs = field(default_factory=Jobs)
    watching: Watching | None = None


@dataclass(frozen=True)
class Caller:
    service: Service
    user: User

    def archive(self, progress: Progress = silent) -> Archive:
        folder, limits = self.service.folder, self.service.limits
        return Archive(folder, progress=progress, actor=self.user.name, limits=limits)


async def _visit(request: Request) -> Caller:
    return Caller(request.app.state.service, request.state.user)


CurrentCaller = Annotated[Caller, Depends(_visit)]


def answer(value: Any, status: int = 200) -> Response:
    """As the command line prints JSON."""
    return Response(to_json(value).encode(errors="replace"), status, media_type="application/json")


def download(content: bytes, name: str, media_type: str) -> Response:
    disposition = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, media_type=media_type, headers=disposition)
