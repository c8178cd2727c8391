"""Frames at the small size at which items are found, and masks over them."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from retail_uda.photos.reading import Photo, Pixels, read_photo

WORKING_PIXELS = 36_000
"""Every length in pixels in this package is meant for a frame of this area."""


class Box(NamedTuple):
    """In pixels. `frame[top:bottom, left:right]` is what it holds."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def around(cls, mask: np.ndarray) -> Box:
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        return cls(left, top, left + width, top + height)

    @property
    def area(self) -> int:
        return (self.right - self.left) * (self.bottom - self.top)

    def shared_area(self, other: Box) -> int:
        width = min(self.right, other.right) - max(self.left, other.left)
        height = min(self.bottom, other.bottom) - max(self.top, other.top)
        return max(width, 0) * max(height, 0)

    def cut(self, image: np.ndarray) -> np.ndarray:
        return image[self.top : self.bottom, self.left : self.right]


def read_frame(frame: Photo, bgr: bool = False) -> Pixels:
    """A camera's array is not taken through Pillow, which would cost more than finding its items."""
    if isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.shape[2:] == (3,) and frame.size:
        return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) if bgr else frame
    return np.asarray(read_photo(frame, bgr=bgr))


def shrink(frame: Pixels) -> np.ndarray:
    height, width = frame.shape[:2]
    scale = (WORKING_PIXELS / (height * width)) ** 0.5
    size = max(round(width * scale), 16), max(round(height * scale), 16)
    while frame.shape[1] >= 2 * size[0] and frame.shape[0] >= 2 * size[1]:  # Halving is many times quicker.
        frame = cv2.resize(frame, (frame.shape[1] // 2, frame.shape[0] // 2), interpolation=cv2.INTER_AREA)
    return cv2.resize(frame, size, interpolation=cv2.INTER_AREA).astype(np.float32)


def enlarged(box: Box, small: np.ndarray, frame: Pixels) -> Box:
    """The box of the whole frame that `box` of the small one stands for."""
    scale = np.array(frame.shape[1::-1]) / small.shape[1::-1]
    low, high = np.floor(scale * box[:2]), np.minimum(np.ceil(scale * box[2:]), frame.shape[1::-1])
    return Box(*map(int, (*low, *high)))


def strongest(image: np.ndarray) -> np.ndarray:
    """The largest magnitude among the channels."""
    red, green, blue = cv2.split(np.abs(image))
    return cv2.max(cv2.max(red, green), blue)


def detail_of(small: np.ndarray) -> np.ndarray:
    """Print and outlines have fine detail. Shadows and pools of light are coarser, and grain is finer."""
    smooth = cv2.GaussianBlur(small, (5, 5), 0.9)
    return smooth - cv2.GaussianBlur(smooth, (5, 5), 1.2)


@cache
def disc(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))


def grown(mask: np.ndarray, radius: int) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), disc(radius)).view(bool)


def shrunk(mask: np.ndarray, radius: int) -> np.ndarray:
    return cv2.erode(mask.view(np.uint8), disc(radius)).view(bool)


def closed(mask: np.ndarray, radius: int) -> np.ndarray:
    return shrunk(grown(mask, radius), radius)


def opened(mask: np.ndarray, radius: int) -> np.ndarray:
    """Without what is thin, also along the frame's edge."""
    return grown(cv2.erode(mask.view(np.uint8), disc(radius), borderValue=0).view(bool), radius)


def outlines(mask: np.ndarray) -> list[np.ndarray]:
    return list(cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])


def painted(contours: list[np.ndarray], like: np.ndarray) -> np.ndarray:
    return cv2.drawContours(np.zeros(like.shape[:2], np.uint8), contours, -1, 1, cv2.FILLED).view(bool)


def pieces(mask: np.ndarray, smallest: float) -> list[np.ndarray]:
    """Each connected part of at least that area, with its holes filled."""
    return [painted([outline], mask) for outline in outlines(mask) if cv2.contourArea(outline) >= smallest]


def hull(mask: np.ndarray) -> np.ndarray:
    return painted([cv2.convexHull(np.concatenate(outlines(mask)))], mask) if mask.any() else mask


def area(mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask))


def share(mask: np.ndarray, of: np.ndarray) -> float:
    return area(mask & of) / max(area(of), 1)


def reaches_edge(mask: np.ndarray) -> bool:
    return bool(mask[:2].any() or mask[-2:].any() or mask[:, :2].any() or mask[:, -2:].any())
