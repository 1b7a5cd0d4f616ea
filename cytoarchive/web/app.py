"""Build the FastAPI application, and run it."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
import uvicorn
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from cytoarchive.errors import CytoarchiveError, InputError, StoreError
from cytoarchive.ingest.inbox import Inbox
from cytoarchive.preprocess.options import GivenOptions, choices
from cytoarchive.store.store import Limits, Store
from cytoarchive.web import read_routes, write_routes
from cytoarchive.web.access import Sessions, User, new_users, read_users
from cytoarchive.web.guard import LOOPBACK, Guard, cookie_name, session_id
from cytoarchive.web.jobs import Jobs
from cytoarchive.web.service import Service, answer
from cytoarchive.web.uploads import clear_uploads
from cytoarchive.web.watching import Watching

if TYPE_CHECKING:
    from cytoarchive.archive import Archive

STATIC = Path(__file__).with_name("static")
WORKER_THREADS = 8  # Each thread works on one request, and may use the whole limit of memory.
REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "The input cannot be used; `detail` says why."},
    401: {"description": "The token is missing or wrong."},
    403: {"description": "The token can only read, or the request is from another site."},
    413: {"description": "The request is too large."},
    429: {"description": "The service is busy."},
    503: {"description": "The archive cannot be read or written now."},
}


@dataclass(frozen=True)
class Addresses:
    """The addresses that sign a browser in. Each includes a token."""

    owner: str  # With a file of tokens, this has the first one.
    viewer: str | None  # This is read-only. With a file of tokens, it is None.

    def __str__(self) -> str:
        return f"{self.owner}\nRead-only, for viewers: {self.viewer}" if self.viewer else self.owner


@dataclass(frozen=True, kw_only=True)
class ServiceSettings:
    users: list[User]
    limits: Limits
    max_upload_bytes: int
    hosts: Sequence[str]
    watch: Path | None
    watch_options: GivenOptions
    watch_date_order: str | None


def serve(
    archive: "Archive",
    *,
    watch: str | PathLike[str] | None,
    port: int,
    host: str,
    hosts: Sequence[str],
    tokens: str | PathLike[str] | None,
    transform: str | None,
    spillover: str | PathLike[str] | None,
    date_order: str | None,
    max_upload: int,
    max_seconds: int,
    max_memory: int,
    max_rows: int,
    ready: Callable[[Addresses], None],
) -> None:
    """Serve an archive until the process is interrupted. `Archive.serve` describes the options."""
    for option, limit in (
        ("max_upload", max_upload),
        ("max_seconds", max_seconds),
        ("max_memory", max_memory),
        ("max_rows", max_rows),
    ):
        if limit < 1:
            raise InputError(f"{option} must be at least 1, not {limit}")
    settings = ServiceSettings(
        users=read_users(Path(tokens)) if tokens else new_users(),
        limits=Limits(max_seconds, max_memory, max_rows),
        max_upload_bytes=max_upload * 10**6,
        hosts=[hosts] if isinstance(hosts, str) else hosts,
        watch=Path(watch) if watch else None,
        watch_options=GivenOptions(**choices(transform, spillover)),
        watch_date_order=date_order,
    )
    public_name = _public_name(host, settings.hosts)
    with _listen(host, port) as listener:
        app = create_app(archive, settings)
        _warm_up()
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("cytoarchive").setLevel(logging.INFO)
        url = f"http://{public_name}:{listener.getsockname()[1]}/"
        addresses = [f"{url}?token={user.token}" for user in settings.users]
        ready(Addresses(owner=addresses[0], viewer=None if tokens else addresses[1]))
        config = uvicorn.Config(
            app, access_log=False, log_level="warning", server_header=False, ws="none"
        )
        _run(uvicorn.Server(config), listener)


def _run(server: uvicorn.Server, listener: socket.socket) -> None:
    """Run the server. A notebook's thread has an event loop already, so there it needs another."""
    if not _has_event_loop():
        server.run([listener])
        return
    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(server.run, [listener]).result()
        finally:
            server.should_exit = True


def _has_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def create_app(archive: "Archive", settings: ServiceSettings) -> FastAPI:
    """Build the application, and create the archive if it does not exist."""
    service, sessions = Service(archive, settings.limits, Jobs(archive.path)), Sessions()
    if settings.watch:
        inbox = Inbox(
            service.folder, settings.watch, settings.watch_options, settings.watch_date_order
        )
        service.watching = Watching(inbox, service.jobs)
    Store(service.folder, create=True)
    clear_uploads(service.folder)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        anyio.to_thread.current_default_thread_limiter().total_tokens = WORKER_THREADS
        if service.watching:
            service.watching.start()
        yield
        if service.watching:
            service.watching.stop()
        service.jobs.finish()

    # FastAPI's documentation pages are turned off, because they load scripts from the internet.
    app = FastAPI(
        title="cytoarchive",
        version=version("cytoarchive"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
    )
    app.state.service, app.state.sessions = service, sessions
    # This only describes the token in OpenAPI. The guard checks it.
    bearer = Depends(HTTPBearer(auto_error=False))
    for router in (read_routes.router, write_routes.router):
        app.include_router(router, dependencies=[bearer], responses=REFUSALS)
    app.get("/health")(health)
    app.get("/api/health", include_in_schema=False)(health)
    app.post("/api/logout", include_in_schema=False)(sign_out)
    app.get("/", include_in_schema=False)(lambda: FileResponse(STATIC / "index.html"))
    app.mount("/static", StaticFiles(directory=STATIC))
    app.exception_handler(CytoarchiveError)(_answer_refusal)
    app.exception_handler(UnicodeError)(_answer_refusal)
    app.exception_handler(RequestValidationError)(_answer_malformed_request)
    app.add_middleware(
        Guard,
        users=settings.users,
        sessions=sessions,
        hosts=[host.lower() for host in settings.hosts],
        max_upload_bytes=settings.max_upload_bytes,
    )
    return app


async def health() -> dict[str, str]:
    """Tell that the service is running. This needs no token, and tells nothing of the archive."""
    return {"status": "ok"}


async def sign_out(request: Request, response: Response) -> None:
    """End this browser's session, so that a copy of its cookie stops working too."""
    request.app.state.sessions.end(session_id(request))
    response.delete_cookie(cookie_name(request))


def _public_name(host: str, allowed_hosts: Sequence[str]) -> str:
    """Return the host name for the addresses that users open."""
    name = f"[{host}]" if ":" in host else host
    if name in LOOPBACK:
        return name
    if not allowed_hosts:
        raise InputError(f"to listen on {host}, give the name that users type with --allow-host")
    return allowed_hosts[0]


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"cannot listen on {host}, port {port}: {error}; choose another with --port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def _warm_up() -> None:
    """Import and compile now what the first file would otherwise have to wait for."""
    import numpy as np

    import cytoarchive.ingest.add
    import cytoarchive.search.nearest
    import cytoarchive.search.new_files  # noqa: F401
    from cytoarchive.methods.numerics.kernel import kernel_sum, kernel_sums, nearest

    points = np.zeros((1, 1))
    kernel_sum(points, points, [1])
    kernel_sums(points, [points], [np.ones(1)], np.ones((1, 1)))
    nearest(points, points)


async def _answer_refusal(_: Request, error: Exception) -> Response:
    return answer({"detail": str(error)}, 503 if isinstance(error, StoreError) else 400)


async def _answer_malformed_request(_: Request, error: RequestValidationError) -> Response:
    """Answer as FastAPI does, but leave out the input, which may be large or not be text."""
    faults = [{name: fault[name] for name in ("loc", "msg", "type")} for fault in error.errors()]
    return answer({"detail": faults}, 422)
