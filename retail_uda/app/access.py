"""Who may use the server, and for what."""

import base64
import binascii
import hmac
import ipaddress
import time
from dataclasses import dataclass, field
from typing import Literal

import anyio
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import Scope

from retail_uda.errors import UserError

Role = Literal["staff", "till"]

FREE_GUESSES = 5
SECONDS_A_GUESS = 1.0
_MOST_WAITING = 5
_MOST_CLIENTS = 10_000
_SHORTEST_PASSWORD = 8
# Anything else that writes is for staff, so a new route is closed to tills until it is named here.
_TILL_ROUTES = (
    *("/v1/classify", "/v1/check", "/v1/corrections"),
    *("/staff/tills", "/staff/preview", "/staff/collected", "/staff/uploads", "/gradio_api"),
)


@dataclass(frozen=True)
class Access:
    password: str | None = field(default=None, repr=False)
    till_password: str | None = field(default=None, repr=False)
    tls_proxy: bool = False
    """A reverse proxy ends TLS, and names each client in `X-Forwarded-For`."""

    @property
    def guarded(self) -> bool:
        return bool(self.password or self.till_password)

    def check(self, host: str, https: bool) -> None:
        """Refuse to serve on this address if that would let strangers in, or give the password away."""
        for name, password in (("PASSWORD", self.password), ("TILL_PASSWORD", self.till_password)):
            if password and len(password) < _SHORTEST_PASSWORD:
                raise UserError(f"RETAIL_UDA_{name} needs at least {_SHORTEST_PASSWORD} characters.")
        if self.password and self.password == self.till_password:
            raise UserError("RETAIL_UDA_TILL_PASSWORD must differ from RETAIL_UDA_PASSWORD.")
        if not self.guarded and (self.tls_proxy or not is_loopback(host)):
            way_in = "A proxy" if self.tls_proxy else f"Serving on {host}"
            raise UserError(f"{way_in} lets other machines in. Set a password in RETAIL_UDA_PASSWORD first.")
        if not (is_loopback(host) or https or self.tls_proxy):
            raise UserError(
                f"On {host} the password would cross the network in the clear. Give --certificate and --key, "
                "or --tls-proxy if a reverse proxy in front of this server ends TLS."
            )

    def role_of(self, authorization: str) -> Role | None:
        scheme, _, given = authorization.encode("latin-1").partition(b" ")
        if scheme.lower() == b"basic":
            try:
                given = base64.b64decode(given).partition(b":")[2]
            except binascii.Error:
                return None
        staff, till = (own and hmac.compare_digest(given, own.encode()) for own in (self.password, self.till_password))
        return "staff" if staff else "till" if till else None


class Doorkeeper:
    """Checks passwords. An address that has guessed wrong waits its turn, even for a guess that is right: were
    only the refusals slow, a guesser would not wait for them. A password that it has used before never waits."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._admitted: dict[tuple[str, Role], None] = {}
        self._paid_at: dict[str, float] = {}
        """When each address will have waited off its wrong guesses."""

    async def admit(self, scope: Scope) -> None:
        headers, client = Headers(scope=scope), (scope.get("client") or [""])[0]
        if self._access.tls_proxy:
            # The proxy appends the last entry. The client may have made up the others.
            client = ",".join(headers.getlist("x-forwarded-for")).rpartition(",")[2].strip() or client
        elif scope["scheme"] != "https" and _is_another_machine(client):
            raise HTTPException(403, "This server takes no password over plain HTTP from another machine. Use HTTPS.")
        if authorization := headers.get("authorization"):
            role = self._access.role_of(authorization)
            if (client, role) not in self._admitted:
                await self._take_turn(client, wrong=role is None)
        if not authorization or not role:
            raise HTTPException(
                401, "This server needs its password.", {"WWW-Authenticate": 'Basic realm="Till", charset="UTF-8"'}
            )
        _remember(self._admitted, (client, role), None)
        scope["role"] = role
        for_tills = f"{scope['path']}/".startswith(tuple(f"{route}/" for route in _TILL_ROUTES))
        if role == "till" and scope["method"] not in ("GET", "HEAD") and not for_tills:
            raise HTTPException(403, "The tills' password cannot change the range. That takes the staff password.")

    async def _take_turn(self, client: str, wrong: bool) -> None:
        now = time.monotonic()
        owed = max(self._paid_at.get(client, now) - now, 0)
        wait = owed - (FREE_GUESSES - 1) * SECONDS_A_GUESS
        if wait > _MOST_WAITING * SECONDS_A_GUESS:
            raise HTTPException(429, "Too many wrong passwords. Try again in a moment.", {"Retry-After": "5"})
        if wrong:
            _remember(self._paid_at, client, now + owed + SECONDS_A_GUESS)
        if wait > 0:
            await anyio.sleep(wait)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _is_another_machine(client: str) -> bool:
    try:
        return not ipaddress.ip_address(client).is_loopback
    except ValueError:  # No network lies between, as on a Unix socket.
        return False


def _remember(table: dict, key: object, value: object) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > _MOST_CLIENTS:
        del table[next(iter(table))]
