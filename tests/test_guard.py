"""Passwords and stalled connections, in front of a stand-in for the API."""

import contextlib
import socket
import threading

import httpx
import pytest
import uvicorn
from fastapi import FastAPI, Request
from fastapi.testclient import TestClient

from retail_uda import UserError
from retail_uda.app import access, guard
from retail_uda.app.access import Access
from retail_uda.app.listening import configure

BOTH = Access("staff secret", "till secret")
STAFF, TILL, WRONG = (("anyone", password) for password in ("staff secret", "till secret", "a guess"))


def guarded(how):
    app = FastAPI()

    @app.api_route("/{path:path}", methods=["GET", "POST", "PUT", "PATCH", "DELETE"])
    async def length(request: Request):
        return len(await request.body())

    return guard.Guard(app, how)


def visitor(app, address="192.0.2.7", scheme="https"):
    return TestClient(app, f"{scheme}://till", client=(address, 1))


def test_what_would_expose_the_server_or_its_password_does_not_start():
    for how, host, https in ((Access(), "::1", False), (BOTH, "::", True), (Access("x" * 8, None, True), "::", False)):
        how.check(host, https)
    for how, host, message in (
        (Access(), "0.0.0.0", "Set a password"),
        (Access(tls_proxy=True), "127.0.0.1", "Set a password"),
        (BOTH, "0.0.0.0", "in the clear"),
        (Access("x" * 8, "x" * 8), "::1", "must differ"),
        (Access("x" * 8, "x"), "::1", "TILL_PASSWORD needs at least 8"),
    ):
        with pytest.raises(UserError, match=message):
            how.check(host, https=False)


def test_no_password_is_asked_for_or_taken_in_the_clear():
    for auth in (None, STAFF):
        refusal = visitor(guarded(BOTH), scheme="http").get("/", auth=auth)
        assert refusal.status_code == 403 and "www-authenticate" not in refusal.headers
    assert visitor(guarded(BOTH), "127.0.0.1", "http").get("/", auth=STAFF).status_code == 200
    assert visitor(guarded(Access(STAFF[1], tls_proxy=True)), scheme="http").get("/", auth=STAFF).status_code == 200


def test_a_till_recognises_and_corrects_but_cannot_change_the_range():
    client = visitor(guarded(BOTH))
    allowed = ["GET /v1/products", "POST /v1/classify", "POST /v1/corrections", "DELETE /v1/corrections/a"]
    refused = ["POST /v1/products/7", "PATCH /v1/products/7", "DELETE /v1/products/7", "POST /v1/undo", "PUT /v1/range"]
    for request in allowed + refused:
        codes = [client.request(*request.split(), auth=auth).status_code for auth in (STAFF, TILL)]
        assert codes == [200, 200 if request in allowed else 403]


def test_a_guesser_waits_and_tills_do_not(monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(round(seconds / 1000))

    monkeypatch.setattr(access, "SECONDS_A_GUESS", 1000)
    monkeypatch.setattr(access.anyio, "sleep", sleep)
    shared = visitor(app := guarded(BOTH))
    assert shared.get("/", auth=TILL).status_code == 200
    assert [shared.get("/", auth=WRONG).status_code for _ in range(12)] == [401] * 10 + [429] * 2
    assert shared.get("/", auth=STAFF).status_code == 429  # Else the guesser would learn of a hit without waiting.
    assert shared.get("/", auth=TILL).status_code == visitor(app, "192.0.2.8").get("/", auth=STAFF).status_code == 200
    assert waits == [1, 2, 3, 4, 5]

    proxy = visitor(guarded(Access(STAFF[1], tls_proxy=True)))
    codes = [proxy.get("/", auth=WRONG, headers={"X-Forwarded-For": f"{n}, 192.0.2.9"}).status_code for n in range(11)]
    assert codes[-1] == 429
    assert proxy.get("/", auth=STAFF, headers={"X-Forwarded-For": "192.0.2.10"}).status_code == 200


def test_stalled_uploads_and_headers_time_out_and_block_nobody(monkeypatch):
    monkeypatch.setattr(guard, "STALL_SECONDS", 1.5)
    monkeypatch.setattr(guard, "MAX_REQUESTS_IN_FLIGHT", 2)
    server = uvicorn.Server(configure(app := guarded(Access())))
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        address, thread = listener.getsockname(), threading.Thread(target=server.run, args=([listener],))
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        *uploads, headless, silent = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(6)]
        for upload in uploads:
            upload.sendall(b"POST /v1/classify HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\nhalf")
        headless.sendall(b"POST /v1/classify HTTP/1.1\r\nHo")
        assert httpx.post(f"http://127.0.0.1:{address[1]}/v1/classify", content=b"crop", trust_env=False).json() == 4
        assert {upload.recv(12) for upload in uploads} == {b"HTTP/1.1 408"}
        assert headless.recv(1) == silent.recv(1) == b""
    assert (app.requests, app.bytes) == (0, 0)
