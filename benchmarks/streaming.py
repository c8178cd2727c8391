"""The staff page with a film for a camera: the time from a frame to its reply, and memory and disk as it streams."""

import contextlib
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import tyro

from benchmarks.browser import FRAMES_A_SECOND, undriven_page, write_film
from benchmarks.common import markdown, serving
from benchmarks.composer import Actor, Film, opaque
from retail_uda.photos.folders import read_unlabelled
from retail_uda.photos.reading import read_square

_RECORD = "window.times = []; addEventListener('till-answer', (event) => times.push(event.detail))"
_COLUMNS = (
    *("minutes", "frames", "items", "p50 ms", "p99 ms", "JS heap MB", "DOM nodes"),
    *("page MB", "browser MB", "server MB", "bytes on disk"),
)


def main(model: Path, photos: Path, minutes: float = 60, samples: int = 12, height: int = 240) -> None:
    """Lay some of the photos before the camera in turn. Only the last row follows a forced garbage collection."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as written:
        film = write_film(
            Path(scratch, "film.y4m"), (frame for frame, _ in _film(photos, height).frames(FRAMES_A_SECOND))
        )
        with (
            serving(model, "--shop", written, environment={"TMPDIR": written}) as (port, server),
            undriven_page(film) as page,
        ):
            page("Page.navigate", url=f"http://127.0.0.1:{port}/")
            time.sleep(20)
            page("Runtime.evaluate", expression=_RECORD)
            page("Performance.enable")
            print(markdown(_COLUMNS, []), flush=True)
            for sample in range(1, samples + 2):
                if sample > samples:
                    page("HeapProfiler.collectGarbage")
                time.sleep(5 if sample > samples else 60 * minutes / samples)
                disk = sum(path.stat().st_size for path in Path(written).rglob("*") if path.is_file())
                when = "collected" if sample > samples else f"{sample * minutes / samples:g}"
                row = when, *_of_page(page), *_browser_megabytes(), round(server.memory_info().rss / 1e6), disk
                print(markdown(_COLUMNS, [row]).splitlines()[-1], flush=True)


def _film(photos: Path, height: int) -> Film:
    paths = read_unlabelled(photos).paths
    actors = [
        Actor(opaque(read_square(path, 360)), 0.4, [(3 * turn + 1, 0.45, 0.5, 0), (3 * turn + 3, 0.55, 0.5, 0)])
        for turn, path in enumerate(paths[:: max(1, len(paths) // 8)])
    ]
    return Film(np.full((height, height * 4 // 3, 3), 150, np.uint8), 3 * len(actors), actors)


def _of_page(page: Callable[..., Any]) -> tuple[object, ...]:
    """The frames since the last row, the day's items, and so on."""

    def value(expression: str) -> Any:
        return page("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)["result"]["value"]

    times, today = value("times.splice(0)"), value("fetch('v1/today').then((reply) => reply.json())")
    metrics = {metric["name"]: metric["value"] for metric in page("Performance.getMetrics")["metrics"]}
    speed = np.percentile(times or [0], [50, 99]).round().astype(int)
    return len(times), today["total"]["items"], *speed, f"{metrics['JSHeapUsedSize'] / 1e6:.1f}", metrics["Nodes"]


def _browser_megabytes() -> tuple[int, int]:
    """The memory of its renderers, and of all its processes."""
    page = whole = 0
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            own = child.memory_full_info().uss * ("chrom" in child.name())
            page, whole = page + own * ("--type=renderer" in " ".join(child.cmdline())), whole + own
    return round(page / 1e6), round(whole / 1e6)


if __name__ == "__main__":
    tyro.cli(main)
