"""Serving the page at a path such as `/till/`, which a proxy strips and only the browser knows of."""

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_AFTER_CONFIG = b"<script data-gradio-mode>"
_OWN_ROOT = b"<script>gradio_config.root = location.origin + location.pathname.replace(/[/]$/, '')</script>"


class AtAnyPath:
    """Has Gradio call the address that the page came from, and not the one at which the server believes itself."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") != "/":
            return await self.app(scope, receive, send)
        del MutableHeaders(scope=scope)["accept-encoding"]

        async def rewritten(message: Message) -> None:
            if message["type"] == "http.response.start":
                del MutableHeaders(scope=message)["content-length"]
            elif body := message.get("body"):
                message["body"] = body.replace(_AFTER_CONFIG, _OWN_ROOT + _AFTER_CONFIG, 1)
            await send(message)

        await self.app(scope, receive, rewritten)
