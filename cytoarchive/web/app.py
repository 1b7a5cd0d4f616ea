"""The FastAPI application, and running it."""

import logging
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import anyio
import uvicorn
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from cytoarchive.errors import CytoarchiveError, InputError, StoreError
from cytoarchive.ingest.watch.inbox import Inbox
from cytoarchive.preprocess.options import SampleOptions
from cytoarchive.store.store import Limits, Store
from cytoarchive.web import read_routes, write_routes
from cytoarchive.web.access import Users
from cytoarchive.web.guard import LOOPBACK, Guard, cookie_name
from cytoarchive.web.service import Service, answer
from cytoarchive.web.watching import Watching

STATIC = Path(__file__).with_name("static")
WORKERS = 8  # requests that are worked on at once; each may use the limit of memory
REFUSALS = {
    400: "The input cannot be used; `detail` says why.",
    401: "The token is missing or wrong.",
    403: "The token can only read, or the request is from another site.",
    413: "The request is too large.",
    429: "The service is busy.",
    503: "The archive cannot be read or written now.",
}


@dataclass(frozen=True)
class Settings:
    users: Users
    limits: Limits = Limits()  # noqa: RUF009 - frozen
    upload_megabytes: int = 2000
    hosts: Sequence[str] = ()
    watch: Path | None = None
    options: SampleOptions | None = None  # for watched files
    date_order: str | None = None


def create_app(folder: Path, settings: Settings) -> FastAPI:
    """The archive is created if it is missing."""
    service = Service(folder, settings.limits)
    if settings.watch:
        inbox = Inbox(
            folder, settings.watch, settings.options or SampleOptions(), settings.date_order
        )
        service.watching = Watching(inbox, service.jobs)
    Store(folder, create=True)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        anyio.to_thread.current_default_thread_limiter().total_tokens = WORKERS
        if service.watching:
            service.watching.start()
        yield
        if service.watching:
            service.watching.stop()
        service.jobs.finish()

    # FastAPI's own pages of documentation load scripts from the internet.
    app = FastAPI(
        title="cytoarchive",
        version=version("cytoarchive"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
    )
    app.state.service = service
    bearer = [Depends(HTTPBearer(auto_error=False))]  # for OpenAPI; the guard checks it
    for router in (read_routes.router, write_routes.router):
        refusals = {status: {"description": text} for status, text in REFUSALS.items()}
        app.include_router(router, dependencies=bearer, responses=refusals)  # type: ignore[arg-type]
    app.get("/health")(health)
    app.get("/api/health", include_in_schema=False)(health)
    app.post("/api/logout", include_in_schema=False)(logout)
    app.get("/", include_in_schema=False)(lambda: FileResponse(STATIC / "index.html"))
    app.mount("/static", StaticFiles(directory=STATIC))
    app.exception_handler(CytoarchiveError)(_refused)
    app.exception_handler(UnicodeError)(_refused)
    app.exception_handler(RequestValidationError)(_malformed)
    hosts = [host.lower() for host in settings.hosts]
    app.add_middleware(Guard, settings.users, hosts, settings.upload_megabytes * 10**6)
    return app


async def health() -> dict[str, str]:
    """Needs no token, and tells nothing of the archive."""
    return {"status": "ok"}


async def logout(request: Request, response: Response) -> None:
    response.delete_cookie(cookie_name(request))


def serve(
    folder: Path, settings: Settings, host: str, port: int, ready: Callable[[str], None]
) -> None:
    """`ready` is given the address, once connections are accepted."""
    name = f"[{host}]" if ":" in host else host
    if name not in LOOPBACK and not settings.hosts:
        raise InputError(f"to listen on {host}, say with --allow-host what name users will type")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error}; see --port") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        app = create_app(folder, settings)
        _warm_up()
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("cytoarchive").setLevel(logging.INFO)
        ready(
            f"http://{name if name in LOOPBACK else settings.hosts[0]}:{listener.getsockname()[1]}/"
        )
        config = uvicorn.Config(
            app, access_log=False, log_level="warning", server_header=False, ws="none"
        )
        uvicorn.Server(config).run([listener])


def _warm_up() -> None:
    """So that the first file does not wait for imports and compilation."""
    import numpy as np

    import cytoarchive.ingest.add
    import cytoarchive.search.nearest  # noqa: F401
    from cytoarchive.methods.numerics.kernel import kernel_sum, kernel_sums, nearest

    points = np.zeros((1, 1))
    kernel_sum(points, points, [1])
    kernel_sums(points, [points], [np.ones(1)], np.ones((1, 1)))
    nearest(points, points)


async def _refused(_: Request, error: Exception) -> Response:
    return answer({"detail": str(error)}, 503 if isinstance(error, StoreError) else 400)


async def _malformed(_: Request, error: RequestValidationError) -> Response:
    """As FastAPI's own answer, but without the input, which may be large or not be text."""
    faults = [{name: own[name] for name in ("loc", "msg", "type")} for own in error.errors()]
    return answer({"detail": faults}, 422)
