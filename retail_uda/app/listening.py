"""The socket that the server listens on, and its connections."""

import asyncio
import logging
import socket
import ssl
import sys
from pathlib import Path
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from retail_uda.app import guard
from retail_uda.errors import UserError

_TURN_SECONDS = 0.001
log = logging.getLogger(__name__)


class ImpatientProtocol(HttpToolsProtocol):
    """Closes a connection whose headers stall. uvicorn would keep it for good, and `Guard` never sees it."""

    _hang_up: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._hang_up = self.loop.call_later(guard.STALL_SECONDS, transport.close)

    def on_message_begin(self) -> None:
        self._hang_up = self._hang_up or self.loop.call_later(guard.STALL_SECONDS, self.transport.close)
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if self._hang_up:
            self._hang_up.cancel()
        self._hang_up = None
        super().on_headers_complete()


def configure(app: ASGIApp, certificate: Path | None = None, key: Path | None = None) -> uvicorn.Config:
    if key and not certificate:
        raise UserError("--key needs --certificate.")
    config = uvicorn.Config(
        app,
        http=ImpatientProtocol,
        ws="none",
        log_level="warning",
        ssl_certfile=certificate,
        ssl_keyfile=key,
        timeout_graceful_shutdown=3,
    )
    try:
        config.load()
    except (ssl.SSLError, FileNotFoundError) as error:
        raise UserError(f"Cannot use the certificate '{certificate}' and its key: {error.strerror}.") from None
    return config


def serve(config: uvicorn.Config, host: str, port: int) -> None:
    if not 0 <= port < 2**16:
        raise UserError(f"There is no port {port}.")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None
    # Connections inherit this. Without it, every small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # An answer needs the interpreter a dozen times, and would wait 5 ms each time while an edit or a swap has it.
    sys.setswitchinterval(_TURN_SECONDS)
    scheme, name = "https" if config.is_ssl else "http", f"[{host}]" if ":" in host else host
    log.info("The staff page and the API are at %s://%s:%d", scheme, name, listener.getsockname()[1])
    uvicorn.Server(config).run([listener])
