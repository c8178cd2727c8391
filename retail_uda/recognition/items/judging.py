"""One answer from an item's best views, which is never `accepted` where they leave room for doubt."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from retail_uda.photos.reading import Pixels
from retail_uda.recognition.answers import Result
from retail_uda.recognition.classifier import Classifier
from retail_uda.recognition.items.masks import detail_of
from retail_uda.recognition.items.sightings import View

_REMEMBERED = 12


class Judgement(NamedTuple):
    result: Result
    touching: bool
    """It seems to be two items."""


def doubted(result: Result) -> Result:
    return replace(result, status="unsure") if result.status == "accepted" else result


class Judge:
    """Keeps what the model said of one item, so that no view is recognised twice."""

    def __init__(self, classifier: Classifier, only: Collection[str] | None = None) -> None:
        self._classifier, self._only = classifier, only
        self._opinions: dict[View, Result] = {}
        self._halved: View | None = None
        self._halves: list[Result] = []

    def verdict(self, views: Sequence[View]) -> Judgement:
        """`views` has the best first. Fair views that were judged earlier still count."""
        new = [view for view in views if view not in self._opinions]
        self._opinions |= zip(new, self._recognise([view.crop for view in new]), strict=True)
        best = views[0]
        earlier = [
            view
            for view in self._opinions
            if view not in views and view.touching == best.touching and view.quality >= best.quality / 2
        ]
        self._opinions = {view: self._opinions[view] for view in [*earlier[-_REMEMBERED:], *views]}
        known = [result for result in self._opinions.values() if result.status != "unknown"]
        if not known:
            return Judgement(self._opinions[best], best.touching)
        votes: Counter[str] = Counter()
        for result in known:
            votes[result.product] += round(1000 * result.confidence)
        result = max(known, key=lambda result: (votes[result.product], result.confidence))
        if best.touching or len(votes) > 1 or result.status != "accepted":
            return Judgement(doubted(result), best.touching)
        two = _repeats_itself(best.crop) or self._shows_another(best, result.product)
        return Judgement(doubted(result) if two else result, two)

    def _shows_another(self, view: View, product: str) -> bool:
        """Two packs side by side can have the outline of one. Then a half of the crop is another product."""
        if self._halved is None or view.quality > 1.5 * self._halved.quality:
            self._halved, self._halves = view, self._recognise(_halves(view.crop), quick=True)
        return any(
            half.product != product and half.status != "unknown" and half.confidence > 0.5 for half in self._halves
        )

    def _recognise(self, crops: list[Pixels], quick: bool = False) -> list[Result]:
        return self._classifier.predict(crops, only=self._only, quick=quick) if crops else []


def _repeats_itself(crop: Pixels) -> bool:
    """Two packs of one product: the crop's print matches itself, shifted by about a pack's width and by that alone."""
    side = 64
    small = cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA).astype(np.float32)
    spectrum = np.fft.rfft2(detail_of(small).sum(axis=2), (2 * side, 2 * side))
    match = np.fft.irfft2(np.abs(spectrum) ** 2)
    shifts = np.mgrid[-side // 2 - 8 : side // 2 + 9, : side // 2 + 9]
    nearer, at, further = (match[tuple(np.round(shifts * share).astype(int))] for share in (0.8, 1, 1.2))
    peaks = (at - np.maximum(np.maximum(nearer, further), 0))[np.hypot(*shifts) > 0.3 * side]
    return bool(peaks.max() > 0.2 * match[0, 0])


def _halves(crop: Pixels) -> list[Pixels]:
    """A long crop is not halved lengthways: that would cost two recognitions, of slivers."""
    height, width = crop.shape[:2]
    sides = [crop[:, : width // 2], crop[:, width // 2 :]] if width > max(1, 0.6 * height) else []
    return sides + ([crop[: height // 2], crop[height // 2 :]] if height > max(1, 0.6 * width) else [])
