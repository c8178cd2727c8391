"""The HTTP API under load on loopback, beside the library, and the server's memory as it goes."""

import http.client
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tyro

from benchmarks.common import markdown, serving
from retail_uda import Classifier


def post(port: int, path: str, body: bytes, times: int = 1) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    for _ in range(times):
        connection.request("POST", path, body)
        response = connection.getresponse()
        content = response.read()
        if response.status >= 300:
            raise RuntimeError(content)


def main(model: Path, photo: Path, requests: int = 10_000, clients: int = 4) -> None:
    """Each request carries one photo. The clients share the machine with the server."""
    jpeg, classifier = photo.read_bytes(), Classifier(model)

    def rate(count: int, ask: Callable[[int], object], threads: int = clients) -> float:
        began = time.perf_counter()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(ask, [count // threads] * threads))
        return count / (time.perf_counter() - began)

    library = max(
        rate(400, lambda times: [classifier.predict([jpeg]) for _ in range(times)], threads) for threads in (1, clients)
    )
    rows = []
    with serving(model) as (port, server):
        for part in range(1, 5):
            served = rate(requests // 4, lambda times: post(port, "/v1/classify", jpeg, times))
            rows.append(
                (
                    part * requests // 4,
                    f"{served:.0f}",
                    f"{served / library:.0%}",
                    f"{server.memory_info().rss / 1e6:.0f}",
                )
            )
    print(markdown(("requests so far", "a second", f"of the library's {library:.0f}", "server MB"), rows))


if __name__ == "__main__":
    tyro.cli(main)
