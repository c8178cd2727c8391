"""One item over the frames in which it was seen."""

import numpy as np

from retail_uda.photos.reading import Pixels
from retail_uda.recognition.items import masks
from retail_uda.recognition.items.looks import Change, Look
from retail_uda.recognition.items.sightings import Sighting, View

_VIEWS = 5


class Track:
    def __init__(self, sighting: Sighting, frame: Pixels, time: float) -> None:
        self.start = self.end = self.still_since = self.lost_since = time
        self.last = self.alone = self.fullest = sighting
        """Its latest sighting, the latest in which it was apart from others, and the largest."""
        self.centre, self._speed, self._rest = sighting.centre, np.zeros(2), sighting.centre
        self.look = Look()
        self.look.change_to(sighting)
        self.after: Track | None = None
        """The track whose place this one took without the scene emptying."""
        self.change = Change.NONE
        """How it differs from that one."""
        self._views: dict[bool, list[View]] = {False: [], True: []}
        self._seems_two = 0.0
        """Positive if a fair share of its own outlines were those of two items."""
        self.visible = True
        self.merged = False
        """It shares one outline with another track."""
        self.confirmed = False
        """It has been there for long enough to be an item, and not a flicker or the tip of a sleeve."""
        self._was_whole = False
        self.see(sighting, frame, time)

    @property
    def touching(self) -> bool:
        return self.merged or self.last.touching

    @property
    def may_be_a_hand(self) -> bool:
        return self.fullest.may_be_a_hand

    def expected_at(self, time: float) -> np.ndarray:
        return self.centre + self._speed * min(time - self.end, 0.2)

    def see(self, sighting: Sighting, frame: Pixels, time: float) -> None:
        self._move(sighting.centre, time)
        self.last, self.box, self.merged = sighting, sighting.box_in(frame), False
        if not sighting.beside_another:
            self.alone, self.fullest = sighting, max(self.fullest, sighting, key=lambda seen: seen.area)
            self._seems_two += sighting.area * (2 if sighting.touching else -1 if sighting.whole else -0.3)
        self._was_whole |= sighting.whole
        large = sighting.area > masks.WORKING_PIXELS / 50
        self.confirmed |= time - self.start > (0.09 if self._was_whole else 0.29 if large else 1.0)
        self.latest = sighting.view(frame, time)
        self._keep(self.latest)

    def forget_views(self) -> None:
        self._views = {False: [], True: []}

    def move_within(self, shared: Sighting, frame: Pixels, time: float) -> None:
        """Go on as before, but stay inside the outline that it shares with others."""
        half = np.minimum(*(np.subtract(box[2:], box[:2]) / 2 for box in (self.alone.box, shared.box)))
        self._move(np.clip(self.expected_at(time), shared.box[:2] + half, shared.box[2:] - half), time)
        own = masks.Box(*np.concatenate([self.centre - half, self.centre + half]))
        self.box, self.merged = masks.enlarged(own, shared.mask, frame), True

    def _move(self, centre: np.ndarray, time: float) -> None:
        if time > self.end:
            self._speed = 0.4 * self._speed + 0.6 * (centre - self.centre) / (time - self.end)
        if np.linalg.norm(centre - self._rest) > 3:
            self._rest, self.still_since = centre, time
        self.centre, self.end, self.lost_since, self.visible = centre, time, time, True

    def _keep(self, view: View) -> None:
        kept = self._views[view.touching]
        alike = [other for other in kept if other.resembles(view)]
        # A view must be clearly better than its like, since each new one costs a recognition.
        if all(view.quality > 1.15 * other.quality for other in alike):
            others = [other for other in kept if other not in alike]
            kept[:] = sorted([*others, view], key=lambda view: -view.quality)[:_VIEWS]

    def best_views(self, most: int) -> list[View]:
        """A few that differ, the best first. They show the item apart from others, if it was ever well seen so."""
        apart, touching = self._views[False], self._views[True]
        glimpsed = not apart or (touching and not apart[0].whole and apart[0].quality < 0.3 * touching[0].quality)
        views = touching if glimpsed or (touching and self._seems_two > 0) else apart
        return [view for view in views if view.quality >= views[0].quality / 2][:most]
