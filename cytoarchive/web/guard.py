"""Check each request's host, origin, user and size before any route sees it."""

import logging
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cytoarchive.web.access import Sessions, User, user_with_token

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
PUBLIC_PATHS = ("/health", "/api/health")
UPLOAD_PATHS = ("/api/add", "/api/lookup")
READ_ONLY_POSTS = ("/api/lookup", "/api/sql", "/api/report", "/api/logout")
MAX_BODY_BYTES = 2_000_000  # This applies to every request that is not an upload.
MAX_ACTIVE_REQUESTS = 200
SIGN_IN_PAGE = Path(__file__).with_name("sign-in.html")
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; "
    "style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
log = logging.getLogger("cytoarchive")


@dataclass
class Guard:
    """Middleware that refuses what is not allowed, signs browsers in, and logs each request."""

    app: ASGIApp
    users: list[User]
    sessions: Sessions
    hosts: Collection[str]  # The loopback names are always allowed too.
    max_upload_bytes: int
    active_requests: int = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        request, start = Request(scope), time.monotonic()
        user = request.state.user = self._user(request)
        max_bytes = self.max_upload_bytes if scope["path"] in UPLOAD_PATHS else MAX_BODY_BYTES
        received_bytes = 0

        async def receive_within_limit() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            if received_bytes > max_bytes:
                raise HTTPException(413, _too_large(max_bytes))
            return message

        async def send_and_log(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
                # The query string is not logged, because it may hold a token or a patient's id.
                name, path = user.name if user else "-", scope["path"][:80]
                seconds = time.monotonic() - start
                log.info(
                    "%s %s %r %d %.2f s", name, request.method, path, message["status"], seconds
                )
            await send(message)

        handler = self._early_response(request, user, max_bytes) or self.app
        self.active_requests += 1
        try:
            await handler(scope, receive_within_limit, send_and_log)
        finally:
            self.active_requests -= 1

    def _user(self, request: Request) -> User | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return user_with_token(self.users, token)
        return self.sessions.user(session_id(request))

    def _early_response(
        self, request: Request, user: User | None, max_bytes: int
    ) -> Response | None:
        """Return a refusal or a sign-in, or None if the request may go on to its route."""
        path = request.scope["path"]
        if refusal := self._check_host_and_origin(request):
            return refusal
        if path in PUBLIC_PATHS:
            return None
        token = request.query_params.get("token", "") if path == "/" else ""
        if signing_in := user_with_token(self.users, token):
            return self._sign_in(request, signing_in)
        if not user:
            challenge = {"WWW-Authenticate": "Bearer"}
            if path == "/":
                return HTMLResponse(SIGN_IN_PAGE.read_bytes(), 401, challenge)
            return _refusal(401, "send a valid token as `Authorization: Bearer TOKEN`", challenge)
        only_reads = request.method in ("GET", "HEAD") or path in READ_ONLY_POSTS
        if not only_reads and not user.may_write:
            return _refusal(
                403,
                "this token can only read; to change the archive, use a token that is listed "
                "under [write]",
            )
        size = request.headers.get("content-length", "")
        if size.isdecimal() and int(size) > max_bytes:
            return _refusal(413, _too_large(max_bytes))
        if self.active_requests >= MAX_ACTIVE_REQUESTS:
            return _refusal(429, "the service is busy; try again shortly", {"Retry-After": "5"})
        return None

    def _check_host_and_origin(self, request: Request) -> Response | None:
        headers = request.headers
        host = headers.get("host", "").lower()
        name, _, port = host.rpartition(":")
        if (name if port.isdecimal() else host) not in (*LOOPBACK, *self.hosts):
            return _refusal(400, "this host name is not allowed; add it with `serve --allow-host`")
        # A link on another site may lead to the front page, but to nothing else.
        from_other_site = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        origin = headers.get("origin", f"http://{host}").lower()
        same_origin = origin in (f"http://{host}", f"https://{host}")
        if not same_origin or (from_other_site and request.scope["path"] != "/"):
            return _refusal(403, "requests from other sites are refused")
        return None

    def _sign_in(self, request: Request, user: User) -> Response:
        """Start a session, and redirect so that the token leaves the address bar."""
        # The browser forgets its earlier cookie now, so Sign out could never end that session.
        self.sessions.end(session_id(request))
        response = RedirectResponse("/", 303)
        response.set_cookie(
            cookie_name(request),
            self.sessions.start(user),
            secure=request.scope["scheme"] == "https",
            httponly=True,
        )
        return response


def cookie_name(request: Request) -> str:
    """Name the cookie after the port, so that two services on one machine do not share it."""
    _, port = request.scope.get("server") or ("", 0)
    return f"cytoarchive-{port}"


def session_id(request: Request) -> str:
    return request.cookies.get(cookie_name(request), "")


def _refusal(status: int, cause: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": cause}, status, headers)


def _too_large(max_bytes: int) -> str:
    return (
        f"the request is over the limit of {max_bytes / 1000000.0:,g} MB; send fewer files at a "
        "time"
    )
