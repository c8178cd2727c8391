"""One answer for each item that passes a fixed camera."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from retail_uda.photos.reading import Photo, Pixels
from retail_uda.recognition.classifier import Classifier
from retail_uda.recognition.items.following import Follower
from retail_uda.recognition.items.item import Item, Update
from retail_uda.recognition.items.judging import Judge
from retail_uda.recognition.items.looks import Change
from retail_uda.recognition.items.masks import read_frame
from retail_uda.recognition.items.passage import Passage
from retail_uda.recognition.items.sightings import Sighting
from retail_uda.recognition.items.stills import sight_alone
from retail_uda.recognition.items.tracks import Track


class Tracker:
    """Follows the items in one camera's frames. It serves one thread at a time.

    >>> tracker = Tracker(classifier)  # doctest: +SKIP
    >>> for item in tracker.push(frame, time.monotonic(), bgr=True).finished:  # doctest: +SKIP
    ...     print(item.result.product, item.result.status)
    """

    def __init__(
        self, classifier: Classifier, *, only: Collection[str] | None = None, wait: bool = False, early: bool = True
    ) -> None:
        """The model runs in the background, and its answers come with later frames, unless `push` is to `wait`.

        Without `early`, only finished items are recognised, which takes less work.
        """
        classifier.predict([], only=only)  # A mistake in `only` shows now, and not at the first item.
        self.classifier = classifier
        """May be replaced. Items that come afterwards get the new one's answers."""
        self._only, self._wait, self._early = only, wait, early
        self._follower = Follower(split_at=Change.SLIGHT)
        self._worker = ThreadPoolExecutor(1)
        self._passages: dict[Track, Passage] = {}
        self._ids = count(1)

    def push(self, frame: Photo, time: float, *, bgr: bool = False) -> Update:
        """Take the next frame. `time` is in seconds, by any clock that never goes back."""
        pixels = read_frame(frame, bgr)
        if self._follower.starts_anew(pixels):
            self._follower.standing = self._products_in(pixels)
        finished = self._advance(self._follower.push(pixels, time), self._wait)
        return Update([passage.present() for passage in self._passages.values() if passage.in_view], finished)

    def look_again(self) -> None:
        """End every item at the next frame, and recognise afresh what is still there. The counter is kept."""
        self._follower.interrupt()

    def finish(self) -> list[Item]:
        """Wait for the last answers, and start afresh: the next frame is taken for the counter."""
        return self._advance(self._follower.finish(), wait=True)

    def _products_in(self, first: Pixels) -> list[Sighting]:
        """In a first frame, only the model can tell a product from a keyboard."""
        largest = sorted(sight_alone(first), key=lambda sighting: -sighting.area)[:3]
        results = self.classifier.predict([sighting.view(first).crop for sighting in largest], only=self._only)
        return [sighting for sighting, result in zip(largest, results, strict=True) if result.status == "accepted"]

    def _advance(self, ended: list[Track], wait: bool) -> list[Item]:
        for track in ended:
            self._passages[track].ended = True
        for track in self._follower.tracks:
            if track.confirmed and track not in self._passages:
                before = self._passages.pop(track.after, None) if track.after else None
                self._passages[track] = Passage(next(self._ids), track, Judge(self.classifier, self._only), before)
        awaited = {track.after for track in self._follower.tracks if not track.confirmed}
        finished: list[Item] = []
        for track, passage in list(self._passages.items()):
            finished += self._settle(passage, wait, may_go_on=track in awaited)
            if passage.ended and passage.reported and passage.settled and track not in awaited:
                del self._passages[track]
        return sorted(finished, key=lambda item: item.start)

    def _settle(self, passage: Passage, wait: bool, may_go_on: bool) -> list[Item]:
        done = []
        for step in passage.line():
            step.judge(self._worker, self._early, wait)
            if step.verdict and step.before and step.before.settled:
                step.rejoin()
                if step.accepted:  # Another product has taken the place, so those before it have left.
                    done += [item for earlier in step.line()[:-1] for item in earlier.report(step.line())]
                    step.before = None
        if passage.due and passage.settled and not may_go_on:
            done += [item for step in passage.line() for item in step.report(passage.line())]
        return done
