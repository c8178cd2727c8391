"""Videos composed from photos: cut-outs move over a still counter, with shadows, motion blur, light and noise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from retail_uda.photos.reading import Pixels


@dataclass(frozen=True)
class Actor:
    cutout: Pixels
    """RGBA."""
    size: float
    """The square root of its area, as a share of the frame's height."""
    path: Sequence[tuple[float, float, float, float]]
    """Seconds, the centre as shares of the frame's width and height, and degrees. It exists from first to last."""
    product: str | None = None
    """None for a hand, a passing shadow or anything else that is no item."""
    touching: bool = False
    shadow_only: bool = False
    arm: float = 0.0
    """How far its last row is drawn out, in lengths of the cut-out."""

    def pose(self, time: float) -> np.ndarray:
        times, *values = zip(*self.path, strict=True)
        return np.array([np.interp(time, times, value) for value in values])

    def is_on(self, time: float) -> bool:
        return self.path[0][0] <= time < self.path[-1][0]


@dataclass
class Film:
    counter: Pixels
    seconds: float
    actors: list[Actor] = field(default_factory=list)
    light: list[tuple[float, float, float, float]] = field(default_factory=lambda: [(0, 1, 0, 0)])
    """Seconds, brightness, warmth, and the slope of brightness from left to right."""

    def frames(self, rate: float, seed: int = 0) -> Iterator[tuple[Pixels, float]]:
        rng, (height, width) = np.random.default_rng(seed), self.counter.shape[:2]
        noise = rng.normal(0, 3, (height + 32, width, 3)).astype(np.float32)
        for time in np.arange(round(self.seconds * rate)) / rate:
            frame = self.counter.astype(np.float32)
            for actor in self.actors:
                if actor.is_on(time):
                    _draw(frame, actor, time)
            times, *values = zip(*self.light, strict=True)
            gain, warmth, slope = (np.interp(time, times, value) for value in values)
            across = gain * (1 + slope * np.linspace(-1, 1, width))[:, None] * (1 + warmth, 1, 1 - warmth)
            frame *= across.astype(np.float32)
            frame += noise[rng.integers(32) :][:height]
            yield cv2.convertScaleAbs(np.maximum(frame, 0)), float(time)

    def write(self, path: Path, rate: float) -> Path:
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), rate, self.counter.shape[1::-1])
        for frame, _ in self.frames(rate):
            writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
        writer.release()
        return path


def opaque(photo: Pixels) -> Pixels:
    return cv2.cvtColor(photo, cv2.COLOR_RGB2RGBA)


def _draw(frame: np.ndarray, actor: Actor, time: float) -> None:
    (height, width), (rows, columns) = frame.shape[:2], actor.cutout.shape[:2]
    x, y, degrees = actor.pose(time)
    scale = actor.size * height / (rows * columns) ** 0.5
    cutout = cv2.resize(actor.cutout, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    middle = np.array(cutout.shape[1::-1]) / 2
    cutout = cv2.copyMakeBorder(cutout, 0, round(actor.arm * len(cutout)), 0, 0, cv2.BORDER_REPLICATE)
    placing = cv2.getRotationMatrix2D(middle, degrees, 1)
    placing[:, 2] += np.array([x * width, y * height]) - middle
    corners = np.array([(a, b, 1) for a in (0, cutout.shape[1]) for b in (0, cutout.shape[0])]) @ placing.T
    margin = height // 7
    low = np.maximum(corners.min(axis=0) - margin, 0).astype(int)
    high = np.minimum(corners.max(axis=0) + margin, (width, height)).astype(int)
    if (high <= low).any():
        return
    placing[:, 2] -= low
    part, size = frame[low[1] : high[1], low[0] : high[0]], tuple(high - low)
    shade = cv2.warpAffine(cutout[..., 3], placing + np.array([[0, 0, 0.035], [0, 0, 0.025]]) * height, size)
    part *= 1 - cv2.blur(shade, (height // 25,) * 2)[..., None] * np.float32(0.45 / 255)
    if actor.shadow_only:
        return
    exposure = 1 / 150
    smear = np.abs(actor.pose(time + exposure) - (x, y, degrees))[:2] * (width, height)
    premultiplied = cv2.warpAffine(cv2.cvtColor(cutout, cv2.COLOR_RGBA2mRGBA), placing, size)
    drawn = cv2.blur(premultiplied, tuple(smear.astype(int) + 1))
    part *= 1 - drawn[..., 3:] * np.float32(1 / 255)
    part += drawn[..., :3]
