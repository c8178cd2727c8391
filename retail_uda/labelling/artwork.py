"""The artwork as a witness: whether a catalogue photo's print shows in a store crop, point for point.

A pack's face is flat, so SIFT points align the crop with the photo. They prove nothing, since they are grey and
look-alikes share a logo. The aligned pictures are then compared all over, in pattern and in colour.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from retail_uda.photos.reading import Pixels
from retail_uda.photos.training_data import TrainingData
from retail_uda.progress import progress_bar

_POINTS = 400
_SHORTLIST = 6
_FEWEST_INLIERS = 6
_COMPARED_SIDE = 64
_COLOUR_TOLERANCE = 0.3
_SAME_ARTWORK = 0.4
# At most 70 kB each.
_REFERENCES_KEPT = 6000


class Keypoints(NamedTuple):
    places: np.ndarray
    """As shares of the picture's width and height."""
    descriptors: np.ndarray
    size: np.ndarray

    def rooted(self) -> Keypoints:
        """RootSIFT: unit vectors whose dot product is the Hellinger kernel."""
        values = self.descriptors.astype(np.float32)
        return self._replace(descriptors=np.sqrt(values / (values.sum(axis=1, keepdims=True) + 1e-9)))


class ArtworkMatcher:
    """The blocks of a large store share most of their catalogue photos, so it keeps the latest ones' points."""

    def __init__(self, data: TrainingData, threads: int) -> None:
        self._data, self._threads = data, threads
        self._reference = lru_cache(_REFERENCES_KEPT)(partial(_reference, data))

    def shares(self, crops: np.ndarray, photos: np.ndarray, suggested: np.ndarray) -> np.ndarray:
        """For these crops and catalogue photos, the share of the artwork that shows. `suggested` ranks the photos."""

        def match(number: int) -> np.ndarray:
            pixels, shares = self._data.crop(crops[number]), np.zeros(len(photos), np.float32)
            points = _keypoints(pixels, self._data.crop_aspect(crops[number]), 256).rooted()
            layer = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)
            for row in {*index.shortlist(points), *np.argsort(-suggested[number], kind="stable")[:_SHORTLIST]}:
                if (homography := _alignment(references[row], points)) is not None:
                    shares[row] = agreement(faces[row], _warped(layer, homography))
            return shares

        # OpenCV lets go of the interpreter lock.
        with ThreadPoolExecutor(self._threads) as pool:
            kept, faces = zip(*pool.map(self._reference, photos.tolist()), strict=True)
            index = _Index(references := tuple(points.rooted() for points in kept))
            found = pool.map(match, range(len(crops)))
            return np.array(list(progress_bar(found, desc="Matching artwork", total=len(crops))))


def share_artwork(data: TrainingData, one: int, other: int) -> bool:
    """Whether two products have a catalogue photo each that shows the same print in the same place."""
    rows = (data.references[data.labels[data.references] == product] for product in (one, other))
    ours, theirs = ([_small(data.cut_out(row).pixels) for row in own] for own in rows)
    return any(agreement(face, seen) >= _SAME_ARTWORK for face in ours for seen in theirs)


def agreement(face: Pixels, seen: Pixels) -> float:
    """The share of a face's print that an aligned picture repeats in pattern and colour. Both are RGBA."""

    def nearby(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values, (0, 0), 2.5)

    inside = face[..., 3] > 250
    if not (both := inside & (seen[..., 3] > 250)).any():
        return 0.0
    ours, theirs = (cv2.GaussianBlur(picture[..., :3] / np.float32(255), (0, 0), 0.6) for picture in (face, seen))
    our_grey, their_grey = ours.mean(axis=2), theirs.mean(axis=2)
    our_mean, their_mean = nearby(our_grey), nearby(their_grey)
    our_variance = (nearby(our_grey**2) - our_mean**2).clip(0)
    their_variance = (nearby(their_grey**2) - their_mean**2).clip(0)
    covariance = nearby(our_grey * their_grey) - our_mean * their_mean
    pattern = (covariance / np.sqrt((our_variance + 2e-4) * (their_variance + 1e-4))).clip(0, 1) ** 2 * both
    printed = np.minimum(np.sqrt(our_variance) / 0.08, 1) * inside

    exposure = np.percentile(our_grey[inside], 95) / max(np.percentile(their_grey[both], 95), 0.1)
    shift = np.log((theirs * exposure + 0.06) / (ours + 0.06))
    shift -= shift.mean(axis=2, keepdims=True)
    # What the colours are shifted by wherever the pattern fits is the store's lamps.
    lamp = np.average(shift, axis=(0, 1), weights=printed * pattern**2 + 1e-12)
    colour = np.exp(-(((shift - lamp) / _COLOUR_TOLERANCE) ** 2).sum(axis=2))
    return float((printed * pattern * colour).sum() / (printed.sum() + 1e-6))


class _Index:
    """Near neighbours among all references' points vote for a shortlist, at a cost that hardly grows with the range."""

    def __init__(self, references: tuple[Keypoints, ...]) -> None:
        self.owners = np.repeat(np.arange(len(references)), [len(reference.places) for reference in references])
        # The index points into this array, and does not keep it alive.
        self.descriptors = np.concatenate([reference.descriptors for reference in references])
        cv2.setRNGSeed(0)
        enough = len(self.descriptors) > 2 * _SHORTLIST
        self.index = cv2.flann_Index(self.descriptors, {"algorithm": 1, "trees": 4}) if enough else None

    def shortlist(self, crop: Keypoints) -> list[int]:
        if self.index is None or len(crop.places) < _FEWEST_INLIERS:
            return []
        nearest, distances = self.index.knnSearch(crop.descriptors, _SHORTLIST, params={"checks": 48})
        votes = np.bincount(self.owners[nearest].ravel(), (distances[:, -1:] - distances).ravel() ** 2)
        return np.argsort(-votes, kind="stable")[:_SHORTLIST].tolist()


def _reference(data: TrainingData, row: int) -> tuple[Keypoints, Pixels]:
    product = data.cut_out(row)
    return _keypoints(product.pixels, product.aspect, 224), _small(product.pixels)


def _keypoints(pixels: Pixels, aspect: float, longest: int) -> Keypoints:
    size = np.maximum(np.array([aspect, 1]) / max(aspect, 1) * longest, 32).astype(int)
    grey = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
    grey = cv2.normalize(grey, None, 0, 255, cv2.NORM_MINMAX)
    points, descriptors = cv2.SIFT_create(_POINTS, contrastThreshold=0.02).detectAndCompute(grey, None)
    if not points:
        return Keypoints(np.zeros((0, 2), np.float32), np.zeros((0, 128), np.uint8), size)
    # OpenCV has rounded them to bytes already.
    return Keypoints(cv2.KeyPoint_convert(points) / size, descriptors.astype(np.uint8), size)


def _alignment(reference: Keypoints, crop: Keypoints) -> np.ndarray | None:
    """The homography from the reference to the crop, both as unit squares."""
    if min(len(reference.places), len(crop.places)) < _FEWEST_INLIERS:
        return None
    alike = cv2.gemm(reference.descriptors, crop.descriptors, 1, None, 0, flags=cv2.GEMM_2_T)
    rows, partners = np.arange(len(alike)), alike.argmax(axis=1)
    nearest = 1 - alike[rows, partners]
    alike[rows, partners] = -1
    distinct = nearest < 0.75 * (1 - alike.max(axis=1))
    partners, first = np.unique(partners[distinct], return_index=True)
    if len(partners) < _FEWEST_INLIERS:
        return None
    pairs = reference.places[distinct][first] * reference.size, crop.places[partners] * crop.size
    homography, agree = cv2.findHomography(*pairs, cv2.USAC_FAST, 4.0, maxIters=500)
    if homography is None or agree.sum() < _FEWEST_INLIERS:
        return None
    return np.diag([*(1 / crop.size), 1]) @ homography @ np.diag([*reference.size, 1])


def _warped(layer: Pixels, homography: np.ndarray) -> Pixels:
    side = 2 * _COMPARED_SIDE  # Shrinking afterwards keeps fine print from aliasing.
    in_pixels = np.diag([len(layer), len(layer), 1]) @ homography @ np.diag([1 / side, 1 / side, 1])
    warped = cv2.warpPerspective(layer, in_pixels, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return _small(warped)


def _small(picture: Pixels) -> Pixels:
    return cv2.resize(picture, (_COMPARED_SIDE,) * 2, interpolation=cv2.INTER_AREA)
