"""A server in this process whose model goes by colour, and what its camera may see."""

import contextlib
import socket
import subprocess
import threading
from dataclasses import replace
from functools import cache
from unittest import mock

import anyio
import uvicorn
from fastapi.testclient import TestClient

from retail_uda import Candidate
from retail_uda.app import server
from retail_uda.app.listening import configure
from retail_uda.app.service import Service
from retail_uda.photos.reading import to_jpeg
from tests.camera import ByColour, film, lying

IDS = {"juice": "007", "look-alike": "milk", "yoghurt": "우유"}


def service_by_colour(model):
    """The tracker's answers then depend on no training. Whole photos still go to the real model."""
    service, by_colour = Service(model), ByColour()

    def named(result):
        own = service.classifier.products.get(IDS[result.product])
        others = [service.classifier.products.get(product) for product in IDS.values() if product != own.product]
        candidates = [Candidate(one.product, 0.3, one.name) for one in (own, *others)]
        return replace(result, product=own.product, name=own.name, details=own.details, candidates=candidates)

    service.classifier.predict = lambda crops, **_: [named(result) for result in by_colour.predict(crops)]
    return service


def client_without_page(service, **options):
    """Building Gradio's page takes longer than most tests of the API."""
    with mock.patch.object(server, "build_page"), mock.patch.object(server.gr, "mount_gradio_app") as mount:
        mount.side_effect = lambda app, *_, **__: app
        return TestClient(server.create_app(service, **options), "http://localhost")


@cache
def scene(pack=None, x=0.5, beside=None):
    """A JPEG of a counter with a keyboard on it, and a pack or two on that."""
    packs = [lying(own, 0, 1, x=place) for own, place in ((pack, x), (beside, 1 - x)) if own]
    return to_jpeg(next(film(1, *packs, keyboard=True).frames(1))[0])


class Network:
    """What lies between the page and the server. It can hang, and it strips a proxy's `/till`."""

    def __init__(self, app, prefix=""):
        self.app, self.prefix, self.hung = app, prefix, False

    async def __call__(self, scope, receive, send):
        while self.hung:
            await anyio.sleep(0.05)
        if scope["type"] == "http" and self.prefix:
            path = scope["path"].removeprefix(self.prefix) if scope["path"].startswith(self.prefix) else "/elsewhere/"
            scope = scope | {"path": path, "raw_path": scope["raw_path"].removeprefix(self.prefix.encode())}
        await self.app(scope, receive, send)


@contextlib.contextmanager
def listening(app, *certificate):
    """Yields the port."""
    serving = uvicorn.Server(configure(app, *certificate))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=serving.run, args=([listener],))
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            serving.should_exit = True
            thread.join()


def write_certificate(folder):
    """As app/README.md says."""
    certificate, key = folder / "till.crt", folder / "till.key"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=till -addext subjectAltName=IP:127.0.0.1"
    words = ["openssl", *request.split(), "-addext", "extendedKeyUsage=serverAuth", "-keyout", key, "-out", certificate]
    subprocess.run(words, check=True, capture_output=True)
    return certificate, key
