"""An item from its first sighting to its last answer."""

from collections.abc import Iterator
from concurrent.futures import Executor, Future

from retail_uda.recognition.items.item import Item
from retail_uda.recognition.items.judging import Judge, Judgement, doubted
from retail_uda.recognition.items.looks import Change
from retail_uda.recognition.items.sightings import View
from retail_uda.recognition.items.tracks import Track

_VIEWS = 3
_LYING_SECONDS = 5.0
_BRIEF_SECONDS = 0.6
_ASKING_SECONDS = 0.7


class Passage:
    """A track with its answer.

    A sudden change of look starts a new passage, so that no answer outlives its item. If the model then names the
    same product, the item was only turned or covered, and the two passages become one again.
    """

    def __init__(self, number: int, track: Track, judge: Judge, before: Passage | None) -> None:
        self.id, self.start, self.track, self.before = number, track.start, track, before
        self.verdict: Judgement | None = None
        self.ended = self.reported = False
        self._accepted_before: Judgement | None = None
        self._judge = judge
        self._job: Future[Judgement] | None = None
        self._asked: list[View] = []
        self._asked_at = -float("inf")

    @property
    def due(self) -> bool:
        """Its last answer is wanted."""
        return self.ended or (not self.reported and self.track.end - self.track.still_since > _LYING_SECONDS)

    @property
    def settled(self) -> bool:
        """It has an answer from all its best views, and so have the passages before it."""
        return not (self._job or self._unjudged()) and (self.before is None or self.before.settled)

    @property
    def accepted(self) -> bool:
        return self.verdict is not None and self._last_verdict().result.status == "accepted"

    @property
    def is_an_item(self) -> bool:
        return self.accepted or not self.track.may_be_a_hand

    @property
    def in_view(self) -> bool:
        return self.track.visible and not self.ended and self.is_an_item

    def judge(self, worker: Executor, early: bool, wait: bool) -> None:
        self._collect(wait)
        if not self._job and (views := self._to_ask(early)):
            self._asked, self._asked_at = [*self._asked[-20:], *views], self.track.end
            self._job = worker.submit(self._judge.verdict, views)
            self._collect(wait)

    def rejoin(self) -> None:
        """Take over an earlier passage of the same item. What showed in between was its back, or a hand."""
        between: list[Passage] = []
        for earlier in self.line()[-2::-1]:
            if self._is_same_as(earlier):
                self.id, self.start, self.reported = earlier.id, earlier.start, earlier.reported
                self._accepted_before = earlier._last_verdict() if earlier.accepted else None
                self.before = earlier.before
                for pair in reversed(between):
                    pair.before, self.before = self.before, pair
                return
            between += [earlier] * earlier._last_verdict().touching

    def line(self) -> list[Passage]:
        """The passages that followed one another in one place, up to this one."""
        return [*self.before.line(), self] if self.before else [self]

    def report(self, among: list[Passage]) -> Iterator[Item]:
        """A brief, doubtful passage beside a better one is only the moment of a turn or a swap."""
        seconds = self.track.end - self.start
        outdone = any(other.accepted or other.track.end - other.start > seconds for other in among)
        if self.is_an_item and not self.reported and (self.accepted or seconds > _BRIEF_SECONDS or not outdone):
            views, (result, touching) = self.track.best_views(_VIEWS), self._last_verdict()
            yield Item(self.id, self.start, self.track.end, views[0].box, result, touching, [v.crop for v in views])
        self.reported = True

    def present(self) -> Item:
        track, verdict = self.track, self.verdict
        touching = track.touching or bool(verdict and verdict.touching)
        result = verdict and (doubted(verdict.result) if touching else verdict.result)
        crops = [view.crop for view in track.best_views(_VIEWS)]
        return Item(self.id, self.start, track.end, track.box, result or None, touching, crops)

    def _to_ask(self, early: bool) -> list[View]:
        track, best = self.track, self.track.best_views(_VIEWS)
        if self.due:
            return best if self._unjudged() else []
        if not early:
            return []
        if not self._asked:  # One view, so that the first answer is quick; and not of an item that is half in.
            return best[:1] if best[0].whole or track.end - track.start > 0.4 else []
        if track.end - self._asked_at < _ASKING_SECONDS:
            return []
        # The latest view catches a change that came too slowly to be noticed.
        fair = not track.touching and track.latest.quality >= best[0].quality / 2
        if fair and track.latest not in best and not any(map(track.latest.resembles, self._asked)):
            return [*best, track.latest]
        return best if self._unjudged() else []

    def _unjudged(self) -> bool:
        return any(view not in self._asked for view in self.track.best_views(_VIEWS))

    def _collect(self, wait: bool) -> None:
        if self._job and (wait or self._job.done()):
            job, self._job = self._job, None
            if job.exception():
                self._asked = []  # The next frame asks again.
            self.verdict = job.result()

    def _last_verdict(self) -> Judgement:
        assert self.verdict
        earlier = self._accepted_before
        return earlier if earlier and earlier.result.product == self.verdict.result.product else self.verdict

    def _is_same_as(self, earlier: Passage) -> bool:
        mine, theirs = self._last_verdict(), earlier._last_verdict()
        if mine.touching != theirs.touching:
            return False
        strangers = mine.result.status == theirs.result.status == "unknown"
        return self.track.change < Change.PLAIN if strangers else mine.result.product == theirs.result.product
