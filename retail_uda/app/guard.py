"""What every request passes first, whether it is for the API or for the page."""

import base64
import binascii
import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 64_000_000
MAX_BYTES_IN_FLIGHT = 4 * MAX_BODY_BYTES
MAX_REQUESTS_IN_FLIGHT = 64
# The page needs none of Gradio's routes that store, serve or fetch files.
_GRADIO_ROUTES = ("queue/", "heartbeat/", "info", "app_id", "cancel", "reset", "startup-events")
_HEADERS = [(b"content-security-policy", b"frame-ancestors 'self'"), (b"x-content-type-options", b"nosniff")]
_TOO_LARGE = HTTPException(413, f"The request is larger than the limit of {MAX_BODY_BYTES // 1_000_000} MB.")
_BUSY = HTTPException(503, "The server is busy. Try again in a moment.", {"Retry-After": "1"})


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def error_response(error: HTTPException) -> JSONResponse:
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


class Guard:
    def __init__(self, app: ASGIApp, password: str | None) -> None:
        self.app, self.password = app, password
        self.requests = self.bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        if refusal := self._refusal(scope):
            return await error_response(refusal)(scope, receive, send)
        received, has_body = 0, scope["method"] in ("POST", "PUT")

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            size = len(message.get("body", b""))
            received, self.bytes = received + size, self.bytes + size
            if size and (received > MAX_BODY_BYTES or self.bytes > MAX_BYTES_IN_FLIGHT):
                refusal = _TOO_LARGE if received > MAX_BODY_BYTES else _BUSY
                raise HTTPException(refusal.status_code, refusal.detail, refusal.headers)
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        self.requests += has_body
        try:
            await self.app(scope, counted, marked)
        finally:
            self.requests, self.bytes = self.requests - has_body, self.bytes - received

    def _refusal(self, scope: Scope) -> HTTPException | None:
        headers, reads = Headers(scope=scope), scope["method"] in ("GET", "HEAD")
        host, origin = headers.get("host", ""), headers.get("origin")
        if self.password and not self._knows_password(headers.get("authorization", "")):
            return HTTPException(
                401, "This server needs its password.", {"WWW-Authenticate": 'Basic realm="Till", charset="UTF-8"'}
            )
        # Another site's name can be pointed at this machine, and its pages would then count as our own.
        if not self.password and not is_loopback(_host_name(host)):
            return HTTPException(403, "Without a password, this server answers to localhost alone.")
        foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if (origin and origin.partition("://")[2] != host) or (foreign and not reads):
            return HTTPException(403, "Pages from other sites may not use this server.")
        route = scope["path"].removeprefix("/gradio_api/")
        if route != scope["path"] and not route.startswith(_GRADIO_ROUTES):
            return HTTPException(404, "Not Found")
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return _TOO_LARGE
        return _BUSY if not reads and self.requests >= MAX_REQUESTS_IN_FLIGHT else None

    def _knows_password(self, authorization: str) -> bool:
        scheme, _, given = authorization.encode("latin-1").partition(b" ")
        if scheme.lower() == b"basic":
            try:
                given = base64.b64decode(given).partition(b":")[2]
            except binascii.Error:
                return False
        return hmac.compare_digest(given, str(self.password).encode())


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
