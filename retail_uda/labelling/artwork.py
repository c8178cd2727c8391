"""Labels for free: store crops in which a catalogue photo's artwork is found, point for point.

A pack's face is flat, so its SIFT points agree with the catalogue's under one homography, and hardly ever by chance.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np

from retail_uda.photos.reading import Pixels
from retail_uda.photos.training_data import TrainingData
from retail_uda.progress import progress_bar

_POINTS = 400
_MOST_REFERENCES = 1500
_SHORTLIST = 8
_FEWEST_INLIERS = 8
# Look-alikes share a logo, so the best product must clearly beat the next.
_LEAD = 1.4
# One word that two packs share is no match.
_LEAST_COVER = 0.05


class Keypoints(NamedTuple):
    places: np.ndarray
    descriptors: np.ndarray


def match_artwork(data: TrainingData, threads: int) -> np.ndarray:
    """Each crop's product, or -1."""
    per_product = max(1, _MOST_REFERENCES // len(data.products))
    rows = np.concatenate([own[:: -(-len(own) // per_product)] for own in data.rows_by_product])

    def catalogue_points(row: int) -> Keypoints:
        product = data.cut_out(row)
        return _keypoints(product.pixels, product.aspect, 224)

    # OpenCV lets go of the interpreter lock.
    with ThreadPoolExecutor(threads) as pool:
        matcher = _Matcher(list(pool.map(catalogue_points, rows)), data.labels[rows])
        crops = range(data.crop_count)
        found = pool.map(lambda row: matcher.find(_keypoints(data.crop(row), data.crop_aspect(row), 256)), crops)
        return np.array(list(progress_bar(found, desc="Matching artwork", total=len(crops))), dtype=np.int64)


class _Matcher:
    def __init__(self, references: list[Keypoints], products: np.ndarray) -> None:
        self.products = products
        self.places = [reference.places for reference in references]
        counts = [len(places) for places in self.places]
        self.owners = np.repeat(np.arange(len(references)), counts)
        # The index points into this array, and does not keep it alive.
        self.descriptors = np.concatenate([reference.descriptors for reference in references])
        self.by_reference = np.split(self.descriptors, np.cumsum(counts)[:-1])
        cv2.setRNGSeed(0)
        enough = len(self.descriptors) > 2 * _SHORTLIST
        self.index = cv2.flann_Index(self.descriptors, {"algorithm": 1, "trees": 4}) if enough else None

    def find(self, crop: Keypoints) -> int:
        if self.index is None or len(crop.places) < _FEWEST_INLIERS:
            return -1
        # Near neighbours vote for a shortlist, so that the cost does not grow with the range.
        nearest, distances = self.index.knnSearch(crop.descriptors, _SHORTLIST, params={"checks": 48})
        votes = np.bincount(self.owners[nearest].ravel(), (distances[:, -1:] - distances).ravel() ** 2)
        inliers: dict[int, int] = {}
        for reference in np.argsort(-votes, kind="stable")[:_SHORTLIST]:
            product = int(self.products[reference])
            count = _count_inliers(Keypoints(self.places[reference], self.by_reference[reference]), crop)
            inliers[product] = max(count, inliers.get(product, 0))
        best, second, *_ = *sorted(inliers.values(), reverse=True), 0
        return max(inliers, key=inliers.__getitem__) if best >= max(_FEWEST_INLIERS, _LEAD * second) else -1


def _keypoints(pixels: Pixels, aspect: float, longest: int) -> Keypoints:
    size = np.maximum(np.array([aspect, 1]) / max(aspect, 1) * longest, 32).astype(int)
    grey = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
    grey = cv2.normalize(grey, None, 0, 255, cv2.NORM_MINMAX)
    points, descriptors = cv2.SIFT_create(_POINTS, contrastThreshold=0.02).detectAndCompute(grey, None)
    if descriptors is None:
        return Keypoints(np.zeros((0, 2), np.float32), np.zeros((0, 128), np.float32))
    # RootSIFT: unit vectors whose dot product is the Hellinger kernel.
    descriptors = np.sqrt(descriptors / (descriptors.sum(axis=1, keepdims=True) + 1e-9))
    return Keypoints(cv2.KeyPoint_convert(points), descriptors)


def _count_inliers(reference: Keypoints, crop: Keypoints) -> int:
    if len(reference.places) < _FEWEST_INLIERS:
        return 0
    alike = cv2.gemm(reference.descriptors, crop.descriptors, 1, None, 0, flags=cv2.GEMM_2_T)
    rows, partners = np.arange(len(alike)), alike.argmax(axis=1)
    nearest = 1 - alike[rows, partners]
    alike[rows, partners] = -1
    distinct = nearest < 0.7 * (1 - alike.max(axis=1))
    partners, first = np.unique(partners[distinct], return_index=True)
    if len(partners) < 6:
        return 0
    pairs = reference.places[distinct][first], crop.places[partners]
    homography, agree = cv2.findHomography(*pairs, cv2.USAC_FAST, 4.0, maxIters=500)
    if homography is None:
        return 0
    covered, whole = (cv2.contourArea(cv2.convexHull(at)) for at in (pairs[0][agree.ravel() > 0], reference.places))
    return int(agree.sum()) if covered >= _LEAST_COVER * whole else 0
