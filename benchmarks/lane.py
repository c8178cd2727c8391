"""What happens at a lane, as scripts for composed videos, and how found items are scored against them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from benchmarks.composer import Actor, Film
from retail_uda.photos.reading import Pixels


class Lane:
    """Adds one event after another to a film. Hands are cut-outs with the wrist at the bottom."""

    def __init__(
        self, counter: Pixels, packs: Sequence[tuple[str, Pixels]], hands: Sequence[Pixels], seed: int
    ) -> None:
        self.film = Film(counter, seconds=0.5)
        self._packs, self._hands, self._rng = packs, hands, np.random.default_rng(seed)

    def play(self, event: Callable[[Lane], list[Actor]]) -> None:
        actors = event(self)
        self.film.actors += actors
        self.film.seconds = max(actor.path[-1][0] for actor in actors) + self._rng.uniform(0.1, 0.5)

    def slides(self) -> list[Actor]:
        return [self._crossing()]

    def in_a_hand(self) -> list[Actor]:
        item = self._shown(self._rng.uniform(0.3, 1.0))
        return [item, self._hand_on(item)]

    def hand_alone(self) -> list[Actor]:
        return [self._hand_on(self._shown(0.5))]

    def shadow_alone(self) -> list[Actor]:
        return [replace(self._crossing(), size=0.7, product=None, shadow_only=True)]

    def light_changes(self) -> list[Actor]:
        """A lamp is switched while an item crosses."""
        time = self.film.seconds + self._rng.uniform(0, 1)
        gain, warmth, slope = self._rng.uniform((0.6, -0.08, -0.2), (1.3, 0.08, 0.2))
        self.film.light += [(time, *self.film.light[-1][1:]), (time + 0.05, gain, warmth, slope)]
        return self.slides()

    def left_lying(self) -> list[Actor]:
        """It lies for six seconds, while another passes."""
        lying = self._shown(6, x=0.5, y=0.23, size=0.24, turn=0)
        path = [(time, x, min(y, -0.3) if y > 1 else y, degrees) for time, x, y, degrees in lying.path]
        return [replace(lying, path=path), self._crossing(y=0.76, size=0.24, delay=2)]

    def two_apart(self) -> list[Actor]:
        return [self._crossing(y=0.22, size=0.23), self._crossing(y=0.77, size=0.23, delay=0.1)]

    def two_touching(self) -> list[Actor]:
        one, other = (self._crossing(size=0.3) for _ in range(2))
        height, width = self.film.counter.shape[:2]
        apart = 0.4 * sum(pack.size * (pack.cutout.shape[1] / len(pack.cutout)) ** 0.5 for pack in (one, other))
        step, drop = apart * height / width, self._rng.uniform(-0.1, 0.1)
        path = [(time, 1.3 * x - 0.15, y, 0.0) for time, x, y, _ in one.path]
        beside = [(time, x + step, y + drop, 0.0) for time, x, y, _ in path]
        return [replace(one, path=path, touching=True), replace(other, path=beside, touching=True)]

    def _actor(self, size: float | None, path: list[tuple[float, float, float, float]]) -> Actor:
        product, cutout = self._packs[int(self._rng.integers(len(self._packs)))]
        return Actor(cutout, size or self._rng.uniform(0.22, 0.45), path, product)

    def _crossing(self, y: float | None = None, size: float | None = None, delay: float = 0) -> Actor:
        start, y = self.film.seconds + delay, y or self._rng.uniform(0.35, 0.65)
        side, degrees = self._rng.choice([-0.7, 0.7]), self._rng.uniform(0, 360)
        end = start + self._rng.uniform(1.0, 1.8), 0.5 + side, y, degrees + self._rng.uniform(-25, 25)
        return self._actor(size, [(start, 0.5 - side, y, degrees), end])

    def _shown(self, seconds: float, x: float = 0, y: float = 0, size: float | None = None, turn: float = 12) -> Actor:
        """It comes from below, stays, and goes back."""
        start, degrees = self.film.seconds, self._rng.uniform(-40, 40)
        x, y = x or self._rng.uniform(0.3, 0.7), y or self._rng.uniform(0.35, 0.5)
        steps = (0, 1.35, 0), (0.5, y, 0), (0.5 + seconds, y, turn), (1 + seconds, 1.35, turn)
        return self._actor(size, [(start + time, x, down, degrees + more) for time, down, more in steps])

    def _hand_on(self, item: Actor) -> Actor:
        lean = self._rng.uniform(-20, 20)
        path = [(time, x, y + 0.1 + 0.3 * item.size, lean) for time, x, y, _ in item.path]
        return Actor(self._hands[int(self._rng.integers(len(self._hands)))], 0.3, path, arm=1.5)


EVENTS = (
    *(Lane.slides, Lane.in_a_hand, Lane.hand_alone, Lane.light_changes, Lane.shadow_alone),
    *(Lane.two_apart, Lane.in_a_hand, Lane.two_touching, Lane.left_lying, Lane.slides),
)


def shown_in(film: Film, time: float, box: Sequence[int]) -> list[Actor]:
    """The items whose centre is in a box at that time."""
    size = np.array(film.counter.shape[1::-1])
    items = [actor for actor in film.actors if actor.product and actor.is_on(time)]
    return [item for item in items if ((box[:2] <= (at := item.pose(time)[:2] * size)) & (at <= box[2:])).all()]
