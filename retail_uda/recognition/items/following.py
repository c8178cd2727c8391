"""Following items from frame to frame, without a model."""

from dataclasses import replace

import numpy as np

from retail_uda.errors import UserError
from retail_uda.photos.reading import Pixels
from retail_uda.recognition.items import masks
from retail_uda.recognition.items.counter import SMALLEST_ITEM, Counter, Scene
from retail_uda.recognition.items.looks import Change
from retail_uda.recognition.items.sightings import Sighting, sightings_in
from retail_uda.recognition.items.tracks import Track

_LOST_SECONDS = 0.35
_HIDDEN_SECONDS = 5.0
PAUSE_SECONDS = 2.0
_FURNITURE_SECONDS = 600.0
_BLACK = 8


class Follower:
    """Turns frames into tracks. The first frame is taken for the counter, and corrected as things leave it.

    A change of look of at least `split_at` ends a track, and starts another in its place.
    """

    def __init__(self, split_at: Change = Change.PLAIN) -> None:
        self.tracks: list[Track] = []
        self.standing: list[Sighting] = []
        """Items in the first frame. They are sighted for as long as nothing about them changes."""
        self._split_at = split_at
        self._counter: Counter | None = None
        self._began_dark = False
        self._shape: tuple[int, ...] = ()
        self._time = -np.inf

    def starts_anew(self, frame: Pixels) -> bool:
        """A camera's first frames may be black, and show nothing of the counter."""
        return frame.shape != self._shape or (self._began_dark and _brightness(frame) > 3 * _BLACK)

    def push(self, frame: Pixels, time: float) -> list[Track]:
        """Returns the confirmed tracks that have ended."""
        if not (np.isfinite(time) and time >= self._time):
            raise UserError(f"A frame's time is in seconds and never goes back, but {time} came after {self._time}.")
        small, seconds = masks.shrink(frame), time - self._time
        before = self.tracks
        if self._counter is None or self.starts_anew(frame):
            self._counter, self._shape, self.tracks = Counter(small), frame.shape, []
            self._began_dark = _brightness(frame) < _BLACK
            for product in self.standing:
                self._counter.products |= product.mask
        if seconds > PAUSE_SECONDS:  # Anything may have happened unseen.
            self.tracks = []
        scene = self._counter.compare(small)
        self._follow(self._set_apart(self._with_standing(sightings_in(scene), scene)), scene, frame, time)
        self._counter.learn(scene, seconds)
        for track in self.tracks:
            if track.end - track.still_since > _FURNITURE_SECONDS:
                self._counter.adopt(scene.small, masks.grown(track.last.mask, 4))
        self._time = time
        return [track for track in before if track.confirmed and track not in self.tracks]

    def interrupt(self) -> None:
        """The next frame counts as one after a pause."""
        self._time = -np.inf

    def finish(self) -> list[Track]:
        """End every track, and forget the counter."""
        ended = [track for track in self.tracks if track.confirmed]
        self.tracks, self.standing, self._shape, self._time = [], [], (), -np.inf
        return ended

    def _follow(self, sightings: list[Sighting], scene: Scene, frame: Pixels, time: float) -> None:
        pairs = _paired(self.tracks, sightings, time)
        unpaired = [track for track in self.tracks if track not in pairs.values()]
        tracks = []
        for sighting in sightings:
            track = pairs.get(sighting)
            group = [other for other in unpaired if _lies_in(other, sighting, time)]
            group += [track] if track and track.confirmed else []
            if _share_an_outline(group, sighting):
                for member in group:
                    member.move_within(sighting, frame, time)
                unpaired = [other for other in unpaired if other not in group]
                tracks += group
            else:
                tracks.append(self._continued(track, sighting, frame, time) if track else Track(sighting, frame, time))
        for track in unpaired:
            hidden = track.last.whole and any(masks.share(thing, of=track.last.mask) > 0.5 for thing in scene.things)
            if hidden and time - track.end < _HIDDEN_SECONDS:
                track.lost_since = time
            track.visible = False
            if time - track.lost_since <= _LOST_SECONDS:
                tracks.append(track)
        self.tracks = tracks

    def _continued(self, track: Track, sighting: Sighting, frame: Pixels, time: float) -> Track:
        change = Change.NONE if sighting.beside_another else track.look.change_to(sighting)
        if not track.visible:
            change = max(change, Change.SLIGHT)
        if change < self._split_at:
            track.see(sighting, frame, time)
            return track
        if not track.confirmed:  # Starting over would keep an item that never rests from being confirmed.
            track.forget_views()
            track.see(sighting, frame, time)
            return track
        successor = Track(sighting, frame, time)
        successor.after, successor.change, successor.look = track, change, track.look
        track.after = None  # Lets go of the frames of a long line of tracks.
        return successor

    def _with_standing(self, sightings: list[Sighting], scene: Scene) -> list[Sighting]:
        if not self.standing:
            return sightings
        items = np.any([np.zeros_like(scene.changed), *(sighting.mask for sighting in sightings)], axis=0)
        hands = np.any([np.zeros_like(items), *scene.things], axis=0) & ~items
        moved = scene.changed & ~masks.grown(hands, 3)
        self.standing = [one for one in self.standing if masks.share(moved, of=one.mask) < 0.02]
        return sightings + [replace(one, scene=scene) for one in self.standing if not (hands & one.mask).any()]

    def _set_apart(self, sightings: list[Sighting]) -> list[Sighting]:
        """An item that lies where it lay is taken out of an outline that it now shares with another."""
        for track in self.tracks:
            if track.end - track.still_since > 0.25:
                sightings = [part for sighting in sightings for part in _parted(sighting, track.alone)]
        return sightings


def _brightness(frame: Pixels) -> float:
    return float(np.median(frame[::16, ::16]))


def _parted(sighting: Sighting, lying: Sighting) -> list[Sighting]:
    if sighting.area < lying.area + SMALLEST_ITEM or masks.share(sighting.mask, of=lying.mask) < 0.8:
        return [sighting]
    same = lying.mask & (masks.strongest(sighting.scene.small - lying.scene.small) < 30)
    if masks.share(same, of=lying.mask) < 0.6:
        return [sighting]
    rest = masks.opened(sighting.mask & ~masks.closed(same, 2), 3)
    if masks.area(rest & ~lying.mask) < max(SMALLEST_ITEM, 0.15 * lying.area):
        return [sighting]
    return [replace(sighting, mask=mask, beside_another=True) for mask in (lying.mask, rest)]


def _paired(tracks: list[Track], sightings: list[Sighting], time: float) -> dict[Sighting, Track]:
    """The closest and likest first."""
    options = []
    for track in tracks:
        for sighting in sightings:
            reach = max(40, 1.1 * max(track.last.area, sighting.area) ** 0.5)
            if (distance := np.linalg.norm(sighting.centre - track.expected_at(time)) / reach) < 1:
                cost = distance + sighting.colour_distance(track.alone) + 0.3 * (not track.visible)
                options.append((cost, sighting, track))
    pairs: dict[Sighting, Track] = {}
    for _, sighting, track in sorted(options, key=lambda option: option[0]):
        if sighting not in pairs and track not in pairs.values():
            pairs[sighting] = track
    return pairs


def _lies_in(track: Track, sighting: Sighting, time: float) -> bool:
    centre = track.centre if track.merged else track.expected_at(time)
    inside = (np.subtract(sighting.box[:2], 8) <= centre).all() and (centre <= np.add(sighting.box[2:], 8)).all()
    return bool(track.confirmed and track.visible and inside)


def _share_an_outline(group: list[Track], sighting: Sighting) -> bool:
    if len(group) < 2:
        return False
    leaving_together = all(track.merged for track in group) and not sighting.whole
    return leaving_together or sighting.area > 1.15 * max(track.alone.area for track in group)
