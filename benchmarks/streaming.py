"""The staff page with a film for a camera: frame-to-answer time, and memory and disk as it streams."""

import tempfile
from pathlib import Path

import numpy as np
import psutil
import tyro

from benchmarks.browser import browser_with_camera, write_film
from benchmarks.common import markdown, serving
from retail_uda.photos.folders import read_unlabelled
from retail_uda.photos.reading import read_square

_RECORD = "window.times = []; addEventListener('till-answer', (event) => times.push(event.detail))"


def main(model: Path, photos: Path, minutes: float = 10) -> None:
    """Show some of the photos to the camera in turn, with an empty counter between them."""
    paths, rows = read_unlabelled(photos).paths, []
    crops = [read_square(path, 360) for path in paths[:: max(1, len(paths) // 8)]]
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as written:
        film = write_film(Path(scratch, "film.y4m"), [scene for crop in crops for scene in ((crop, 2.0), (None, 1.0))])
        with (
            serving(model, "--shop", written, environment={"TMPDIR": written}) as (port, server),
            browser_with_camera(film) as browser,
        ):
            page = browser.new_page()
            page.add_init_script(_RECORD)
            page.goto(f"http://127.0.0.1:{port}/")
            page.wait_for_function("times.splice(0).length")
            for part in range(1, 5):
                page.wait_for_timeout(minutes * 15_000)
                times = page.evaluate("times.splice(0)")
                chromium = [child for child in psutil.Process().children(True) if "chrom" in child.name()]
                memory = server.memory_info().rss, sum(child.memory_full_info().uss for child in chromium)
                disk = sum(path.stat().st_size for path in Path(written).rglob("*") if path.is_file())
                speed = *np.percentile(times, [50, 99]).round().astype(int), f"{len(times) / (minutes * 15):.1f}"
                rows.append((part * minutes / 4, *speed, *(f"{size / 1e6:.0f}" for size in memory), disk))
    print(
        markdown(("minutes", "p50 ms", "p99 ms", "answers a second", "server MB", "browser MB", "bytes on disk"), rows)
    )


if __name__ == "__main__":
    tyro.cli(main)
