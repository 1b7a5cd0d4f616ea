"""What every request must pass before it is read: its host, origin, token and size."""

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

from cytoarchive.web.access import User, Users

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
OPEN = ("/health", "/api/health")
UPLOADS = ("/api/add", "/api/lookup")
READING_POSTS = ("/api/lookup", "/api/sql", "/api/report", "/api/logout")
OTHER_BODIES = 2_000_000  # bytes
MOST_AT_ONCE = 200  # requests
SIGN_IN = Path(__file__).with_name("sign-in.html")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; "
    "style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
log = logging.getLogger("cytoarchive")


@dataclass
class Guard:
    app: ASGIApp
    users: Users
    hosts: Collection[str]  # besides loopback's names
    most_uploaded: int  # bytes in one request
    busy: int = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        request, start = Request(scope), time.monotonic()
        user = request.state.user = self._user(request)
        most = self.most_uploaded if scope["path"] in UPLOADS else OTHER_BODIES
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > most:
                raise HTTPException(413, _too_large(most))
            return message

        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
                # Not the query string: it may hold a token or a patient's id.
                asked = user.name if user else "-", request.method, scope["path"][:80]
                log.info("%s %s %r %d %.2f s", *asked, message["status"], time.monotonic() - start)
            await send(message)

        answer = self._refusal(request, user, most) or self.app
        self.busy += 1
        try:
            await answer(scope, counted, guarded)
        finally:
            self.busy -= 1

    def _user(self, request: Request) -> User | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self.users.with_token(token.strip())
        return self.users.with_cookie(request.cookies.get(cookie_name(request), ""))

    def _refusal(self, request: Request, user: User | None, most: int) -> Response | None:
        """Or the exchange of a token for a cookie."""
        headers, path = request.headers, request.scope["path"]
        host = headers.get("host", "").lower()
        name, _, port = host.rpartition(":")
        if (name if port.isdecimal() else host) not in (*LOOPBACK, *self.hosts):
            return _refused(400, "the service is not known by this name; see --allow-host")
        foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and path != "/"
        origin = headers.get("origin", f"http://{host}").lower()
        if foreign or origin not in (f"http://{host}", f"https://{host}"):
            return _refused(403, "requests from other sites are refused")
        if path in OPEN:
            return None
        token = request.query_params.get("token", "") if path == "/" else ""
        if arriving := self.users.with_token(token.strip()):
            return _signed_in(request, arriving)
        if not user:
            if path == "/":
                return HTMLResponse(SIGN_IN.read_bytes(), 401, {"WWW-Authenticate": "Bearer"})
            return _refused(
                401, "send the token as `Authorization: Bearer`", {"WWW-Authenticate": "Bearer"}
            )
        if (
            not user.may_write
            and request.method not in ("GET", "HEAD")
            and path not in READING_POSTS
        ):
            return _refused(403, "this token can only read")
        if (size := headers.get("content-length", "")).isdecimal() and int(size) > most:
            return _refused(413, _too_large(most))
        if self.busy >= MOST_AT_ONCE:
            return _refused(429, "the service is busy; try again shortly", {"Retry-After": "5"})
        return None


def cookie_name(request: Request) -> str:
    """Two services on one machine must not overwrite each other's."""
    return f"cytoarchive-{(request.scope.get('server') or ('', 0))[1]}"


def _signed_in(request: Request, user: User) -> Response:
    """The redirection takes the token out of the address bar."""
    response = RedirectResponse("/", 303)
    secure = request.scope["scheme"] == "https"
    response.set_cookie(cookie_name(request), user.cookie, secure=secure, httponly=True)
    return response


def _refused(status: int, cause: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": cause}, status, headers)


def _too_large(most: int) -> str:
    return f"the request is over the limit of {most / 1e6:,g} MB"
