"""What every request passes first, whether it is for the API or for the page."""

import time
from html import escape
from pathlib import Path
from urllib.parse import urlsplit

import anyio
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from retail_uda.app.access import Access, Doorkeeper, is_loopback
from retail_uda.app.wire import Json, path_to_route_on

MAX_BODY_BYTES = 64_000_000
MAX_BYTES_IN_FLIGHT = 4 * MAX_BODY_BYTES
MAX_REQUESTS_IN_FLIGHT = 64
STALL_SECONDS = 10.0
_SLOWEST_BYTES_A_SECOND = 20_000
_CROP_BYTES = 1_000_000
"""Requests up to this size have room of their own, which large uploads cannot fill."""
# The page needs none of Gradio's routes that store, serve or fetch files.
_GRADIO_ROUTES = ("queue/", "heartbeat/", "info", "app_id", "cancel", "reset", "startup-events")
_HEADERS = [(b"content-security-policy", b"frame-ancestors 'self'"), (b"x-content-type-options", b"nosniff")]


def error_response(error: HTTPException) -> Json:
    return Json({"error": error.detail}, error.status_code, error.headers)


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self._doorkeeper = app, Doorkeeper(access) if access.guarded else None
        self.requests = self.bytes = 0
        """A request counts once its body is whole, so one that stalls takes no other's place."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        if scope["path"].startswith(("/v1/", "/staff/")):
            scope = {**scope, "path": path_to_route_on(scope["raw_path"])}
        try:
            await self._admit(scope)
        except HTTPException as refusal:
            return await _refused(scope, refusal)(scope, receive, send)
        received, whole, began = 0, False, time.monotonic()

        async def counted() -> Message:
            nonlocal received, whole
            if whole or scope["method"] in ("GET", "HEAD"):
                return await receive()  # It only listens for the client to leave.
            behind = time.monotonic() - began - received / _SLOWEST_BYTES_A_SECOND
            message = await _within(STALL_SECONDS - max(behind, 0), receive)
            size = len(message.get("body", b""))
            received, self.bytes = received + size, self.bytes + size
            if received > MAX_BODY_BYTES:
                raise _too_large()
            if self.bytes > MAX_BYTES_IN_FLIGHT + MAX_BODY_BYTES * (received <= _CROP_BYTES):
                raise _busy()
            if not message.get("more_body"):
                if self.requests >= MAX_REQUESTS_IN_FLIGHT:
                    raise _busy()
                whole, self.requests = True, self.requests + 1
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        try:
            await self.app(scope, counted, marked)
        finally:
            self.requests, self.bytes = self.requests - whole, self.bytes - received

    async def _admit(self, scope: Scope) -> None:
        headers, reads = Headers(scope=scope), scope["method"] in ("GET", "HEAD")
        host, origin = headers.get("host", ""), headers.get("origin")
        if self._doorkeeper:
            await self._doorkeeper.admit(scope)
        elif not is_loopback(_host_name(host)):
            # Another site's name can be pointed at this machine, and its pages would then count as our own.
            raise HTTPException(403, "Without a password, this server answers to localhost alone.")
        foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if (origin and origin.partition("://")[2] != host) or (foreign and not reads):
            raise HTTPException(403, "Pages from other sites may not use this server.")
        route = scope["path"].removeprefix("/gradio_api/")
        if route != scope["path"] and not route.startswith(_GRADIO_ROUTES):
            raise HTTPException(404, "Not Found")
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise _too_large()


def _refused(scope: Scope, error: HTTPException) -> Response:
    """A person at a browser gets a page, and a program its JSON."""
    if "text/html" not in Headers(scope=scope).get("accept", ""):
        return error_response(error)
    page = (Path(__file__).with_name("static") / "refused.html").read_text("utf-8")
    return HTMLResponse(page.replace("CAUSE", escape(error.detail)), error.status_code, error.headers)


async def _within(seconds: float, receive: Receive) -> Message:
    with anyio.move_on_after(seconds):
        return await receive()
    raise HTTPException(408, "The upload has stalled. Send it again.", {"Connection": "close"})


def _too_large() -> HTTPException:
    return HTTPException(413, f"The request is larger than the limit of {MAX_BODY_BYTES // 1_000_000} MB.")


def _busy() -> HTTPException:
    return HTTPException(503, "The server is busy. Try again in a moment.", {"Retry-After": "1"})


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
