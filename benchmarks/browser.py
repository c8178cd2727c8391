"""Chromium with a film for a camera, for the page's tests and measurements."""

import contextlib
import json
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
from playwright.sync_api import Browser, sync_playwright

from retail_uda.photos.reading import Pixels

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FRAMES_A_SECOND = 10


def write_film(path: Path, frames: Iterable[Pixels]) -> Path:
    """Chromium plays it in a loop."""
    with path.open("wb") as film:
        for frame in frames:
            if not film.tell():
                height, width = frame.shape[:2]
                film.write(f"YUV4MPEG2 W{width} H{height} F{FRAMES_A_SECOND}:1 Ip A1:1 C420jpeg\n".encode())
            film.write(b"FRAME\n" + cv2.cvtColor(frame, cv2.COLOR_RGB2YUV_I420).tobytes())
    return path


@contextlib.contextmanager
def browser_with_camera(film: Path | None) -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_flags(film))


@contextlib.contextmanager
def undriven_page(film: Path) -> Iterator[Callable[..., Any]]:
    """A function that sends a page one DevTools command. Playwright would have the browser record every request."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        # Chromium reads commands from descriptor 3, and replies on 4.
        piped = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", str(CHROMIUM)]
        flags = ["--headless", "--no-sandbox", "--remote-debugging-pipe", f"--user-data-dir={profile}", *_flags(film)]
        with subprocess.Popen([*piped, *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as browser:

            def send(method: str, session: str | None, **parameters: object) -> Any:
                assert browser.stdin and browser.stdout
                command = {"id": 1, "method": method, "params": parameters} | (
                    {"sessionId": session} if session else {}
                )
                browser.stdin.write(json.dumps(command).encode() + b"\0")
                browser.stdin.flush()
                while True:
                    reply = json.loads(b"".join(iter(lambda: browser.stdout.read(1).strip(b"\0"), b"")))  # type: ignore[union-attr]
                    if "id" in reply:
                        return reply["result"]

            try:
                target = send("Target.createTarget", None, url="about:blank")
                session = send("Target.attachToTarget", None, flatten=True, **target)["sessionId"]
                yield lambda method, **parameters: send(method, session, **parameters)
            finally:
                browser.terminate()


def _flags(film: Path | None) -> list[str]:
    camera = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={film}",
    ]
    quiet = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server", "--disable-gpu"]
    return [*quiet, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", *(camera if film else ())]
