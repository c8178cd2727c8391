"""Frames from a recording, a camera or a stream."""

import logging
import os
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from retail_uda.errors import UserError
from retail_uda.photos.reading import Pixels

Source = str | os.PathLike[str] | int
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".wmv", ".flv"),
    *(".3gp", ".mjpeg", ".mjpg", ".y4m", ".h264", ".h265", ".dav", ".asf"),
)
_PATIENCE_SECONDS = 10
_USUAL_RATE = 25.0
log = logging.getLogger(__name__)

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # Its messages would bury ours, and print a stream's password.


def is_video(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(VIDEO_SUFFIXES)


class Video:
    """Yields RGB frames with their time in seconds. A live source yields its newest frame, and skips the rest."""

    def __init__(self, source: Source) -> None:
        text = str(source) if isinstance(source, int) else os.fspath(source)
        camera = text.isdecimal() and not os.path.isfile(text)
        self.live = camera or "://" in text or Path(text).is_char_device() or Path(text).is_fifo()
        self.name = f"camera {text}" if camera else "'{}'".format(re.sub(r"(?<=://).*@|(?<=\w)\?\w+=.*", "", text))
        """Without a stream's password."""
        if not self.live and not os.path.isfile(text):
            what = "is a folder" if os.path.isdir(text) else "does not exist"
            raise UserError(f"{self.name} {what}. Give a video file, a camera's number such as 0, or a stream's URL.")
        self._capture = _open(int(text) if camera else text if self.live else os.path.abspath(text))
        if not self._capture.isOpened():
            cause = "check that it is connected and not in use" if self.live else "it is not a video, or it is damaged"
            raise UserError(f"Cannot open {self.name}: {cause}.")
        self.frames = 0 if self.live else max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        """How many a recording says that it has."""

    def __iter__(self) -> Iterator[tuple[Pixels, float]]:
        for frame, seconds in self._newest() if self.live else self._recorded():
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), seconds

    def _recorded(self) -> Iterator[tuple[np.ndarray, float]]:
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        step, seconds, count = 1 / (rate if rate > 0 else _USUAL_RATE), 0.0, 0
        try:
            while (frame := self._capture.read()[1]) is not None:
                # Cameras vary their rate, so a frame's own stamp is used wherever it has one.
                stamp = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                seconds, count = stamp if stamp > seconds else seconds + step * (count > 0), count + 1
                yield frame, seconds
        finally:
            self._capture.release()
        if not count:
            raise UserError(f"Cannot read any frame of {self.name}.")
        if count == 1:
            raise UserError(f"{self.name} is a single picture. For stills, use `predict --find`.")
        if self.frames * step - seconds > 1 + 0.05 * seconds:
            log.warning("%s breaks off after %.1f of its %.1f seconds.", self.name, seconds, self.frames * step)

    def _newest(self) -> Iterator[tuple[np.ndarray, float]]:
        waiting: list[tuple[np.ndarray, float]] = []
        arrived, over = threading.Condition(), threading.Event()

        def read() -> None:
            began = time.monotonic()
            while not over.is_set() and (frame := self._capture.read()[1]) is not None:
                with arrived:
                    waiting[:] = [(frame, time.monotonic() - began)]
                    arrived.notify()
            self._capture.release()
            with arrived:
                over.set()
                arrived.notify()

        reader = threading.Thread(target=read, daemon=True)
        reader.start()
        try:
            while True:
                with arrived:
                    arrived.wait_for(lambda: waiting or over.is_set(), _PATIENCE_SECONDS)
                    if not waiting:
                        raise UserError(f"No more frames come from {self.name}.")
                    newest = waiting.pop()
                yield newest
        finally:
            over.set()
            reader.join(1)


def _open(source: str | int) -> cv2.VideoCapture:
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        if isinstance(source, int) or Path(source).is_char_device():
            return cv2.VideoCapture(source if isinstance(source, str) else min(source, 99))
        patience = 1000 * _PATIENCE_SECONDS
        limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, patience, cv2.CAP_PROP_READ_TIMEOUT_MSEC, patience]
        return cv2.VideoCapture(source, cv2.CAP_FFMPEG, limits)
    finally:
        cv2.utils.logging.setLogLevel(level)
