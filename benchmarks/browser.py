"""Chromium with a film for a camera, for the page's tests and measurements."""

import contextlib
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import Browser, sync_playwright

from retail_uda.photos.reading import Pixels

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FRAMES_A_SECOND = 5
_WIDTH, _HEIGHT = 640, 480
# Left, top, width and height of the page's marked area before anybody moves it.
_AREA = (140, 58, 360, 364)


def write_film(path: Path, scenes: Iterable[tuple[Pixels | None, float]]) -> Path:
    """Each crop fills the marked area for some seconds. None is an empty counter."""
    left, top, width, height = _AREA
    with path.open("wb") as film:
        film.write(f"YUV4MPEG2 W{_WIDTH} H{_HEIGHT} F{FRAMES_A_SECOND}:1 Ip A1:1 C420jpeg\n".encode())
        for crop, seconds in scenes:
            frame = np.full((_HEIGHT, _WIDTH, 3), 150, np.uint8)
            if crop is not None:
                margins = (top, _HEIGHT - top - height, left, _WIDTH - left - width)
                frame = cv2.copyMakeBorder(cv2.resize(crop, (width, height)), *margins, cv2.BORDER_REPLICATE)
            film.write(
                (b"FRAME\n" + cv2.cvtColor(frame, cv2.COLOR_RGB2YUV_I420).tobytes()) * round(seconds * FRAMES_A_SECOND)
            )
    return path


@contextlib.contextmanager
def browser_with_camera(film: Path | None) -> Iterator[Browser]:
    camera = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={film}",
    ]
    quiet = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server", "--disable-gpu"]
    loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=[*quiet, loopback_only, *(camera if film else ())]
        )
