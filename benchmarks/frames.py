"""From whole frames to items: real stills, composed videos, and speed.

python -m benchmarks.frames --data DATA [--model MODEL]

DATA holds `counter`, `shelf`, `hands` and `office31`, and MODEL knows the packs of `counter`. Without a model, only
finding is measured. Settings were chosen with `--split store`, which has other packs, counters, hands and seeds.
"""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import tyro

from benchmarks.common import markdown
from benchmarks.composer import Film, opaque
from benchmarks.lane import EVENTS, Lane, shown_in
from retail_uda import Classifier, PhotoError, Result, find, watch
from retail_uda.photos.folders import read_labelled, walk_photos
from retail_uda.photos.reading import Pixels, read_photo
from retail_uda.recognition.items.following import Follower
from retail_uda.recognition.items.stills import sight_stills
from retail_uda.recognition.items.video import Video

_SIZE, _RATE = (640, 360), 15


@dataclass(frozen=True)
class Props:
    counters: list[Pixels]
    known: list[tuple[str, Pixels]]
    """Packs of `counter`, cut out of its frames."""
    others: list[tuple[str, Pixels]]
    """Crops of `shelf`, which the model does not know."""
    hands: list[Pixels]


@dataclass(frozen=True)
class Line:
    """An item that was reported, with the times and box of its best view."""

    times: Sequence[float]
    box: Sequence[int]
    result: Result | None = None


def main(
    data: Path, model: Path | None = None, split: Literal["store", "test"] = "test", videos: int = 8, seed: int = 0
) -> None:
    classifier, props = Classifier(model) if model else None, read_props(data, split)
    print(stills(data / "counter" / split, classifier), end="\n\n")
    totals = {"finding": Counter[str]()} | ({"watch": Counter[str]()} if classifier else {})
    with tempfile.TemporaryDirectory() as folder:
        for lane in lanes(props, videos, seed + 1000 * (split == "test")):
            video = lane.film.write(Path(folder, "composed.mp4"), _RATE)
            totals["finding"] += score(lane.film, list(followed(video)))
            if classifier:
                items = watch(classifier, video)
                lines = [
                    Line(np.arange(it.start, it.end + 0.01, 1 / _RATE).tolist(), it.box, it.result) for it in items
                ]
                totals["watch"] += score(lane.film, lines)
        columns = ["items", "missed", "extra", "touching pairs"]
        columns += ["pairs accepted", "accepted", "wrong among accepted"] * bool(classifier)
        rows = [[name, f"{f1(counts):.3f}", *(counts[column] for column in columns)] for name, counts in totals.items()]
        print(markdown(["composed videos", "item F1", *columns], rows), end="\n\n")
        print(speed(props, classifier, Path(folder)))


def stills(folder: Path, classifier: Classifier | None) -> str:
    """Each frame shows one pack. It is right if it gives one line, and that line names the pack."""
    photos = read_labelled(folder)
    if not classifier:
        once = sum(
            not isinstance(still, PhotoError) and len(still.sightings) == 1 for still in sight_stills(photos.paths)
        )
        return markdown(["frames", "with exactly one item found"], [[len(photos), once]])
    counts = Counter[str]()
    for product, found in zip(photos.products, find(classifier, photos.paths), strict=True):
        assert not isinstance(found, PhotoError)
        accepted = [item.result.product for item in found if item.result.status == "accepted"]
        counts["right"] += [item.result.product for item in found] == [product]
        counts["accepted"] += bool(accepted)
        counts["wrong"] += accepted not in ([], [product])
    row = [len(photos), *(f"{counts[name] / len(photos):.1%}" for name in ("right", "accepted")), counts["wrong"]]
    return markdown(["frames", "right", "accepted", "wrong among accepted"], [row])


def lanes(props: Props, count: int, seed: int, size: tuple[int, int] = _SIZE) -> Iterator[Lane]:
    for number in range(count):
        counter = cv2.resize(props.counters[number // 2 % len(props.counters)], size, interpolation=cv2.INTER_CUBIC)
        lane = Lane(counter, props.others if number % 2 else props.known, props.hands, seed + number)
        for event in np.random.default_rng(seed + number).permutation(len(EVENTS)):
            lane.play(EVENTS[event])
        yield lane


def followed(video: Path) -> Iterator[Line]:
    follower = Follower()
    tracks = [track for frame, seconds in Video(video) for track in follower.push(frame, seconds)]
    for track in tracks + follower.finish():
        if not track.may_be_a_hand:
            yield Line([track.best_views(1)[0].time], track.best_views(1)[0].box)


def score(film: Film, lines: Sequence[Line]) -> Counter[str]:
    """A line counts for an item whose centre is in its box, once. A touching pair is one item, and may give two."""
    counts, seen = Counter[str](), set()
    items = [actor for actor in film.actors if actor.product]
    passing = {id(item): item.path[0][0] if item.touching else id(item) for item in items}
    for line in lines:
        sets = [shown_in(film, moment, line.box) for moment in line.times]
        shown = [item for some in sets for item in some]
        item = next((item for item in shown if id(item) not in seen), None)
        counts["extra"] += item is None
        seen.add(id(item))
        if line.result and line.result.status == "accepted":
            counts["accepted"] += 1
            counts["wrong among accepted"] += item is None or item.product != line.result.product
            counts["pairs accepted"] += item is not None and item.touching
    counts["items"] = len(set(passing.values()))
    counts["missed"] = counts["items"] - len({passing[key] for key in seen if key in passing})
    counts["touching pairs"] = sum(item.touching for item in items) // 2
    return counts


def f1(counts: Counter[str]) -> float:
    found = counts["items"] - counts["missed"]
    return 2 * found / (2 * found + counts["missed"] + counts["extra"])


def speed(props: Props, classifier: Classifier | None, folder: Path) -> str:
    film = next(lanes(props, 1, seed=0, size=(1280, 720))).film
    film.seconds = 15
    video = film.write(folder / "720p.mp4", 30)
    began = time.perf_counter()
    items = len(list(watch(classifier, video) if classifier else followed(video)))
    rate = 30 * film.seconds / (time.perf_counter() - began)
    name = "watch" if classifier else "finding"
    return markdown(["720p MPEG-4, decoding included", "items", "frames a second"], [[name, items, f"{rate:.0f}"]])


def read_props(data: Path, split: str) -> Props:
    half = slice(split == "test", None, 2)
    photos, known = read_labelled(data / "counter" / split), []
    for product, still in zip(photos.products, sight_stills(photos.paths), strict=True):
        for sighting in [] if isinstance(still, PhotoError) else still.sightings:
            if sighting.whole and not isinstance(still, PhotoError):
                alpha = cv2.resize(sighting.mask.astype(np.uint8) * 255, still.frame.shape[1::-1])
                known.append((product, sighting.box_in(still.frame).cut(np.dstack([still.frame, alpha]))))
    shelf = read_labelled(data / "shelf" / split)
    others = [(shelf.products[row], opaque(_pixels(shelf.paths[row]))) for row in range(0, len(shelf), 11)]
    wood = np.median([_pixels(path) for path in photos.paths[::4]], axis=0).astype(np.uint8)
    desks = [
        _pixels(sorted(walk_photos(next((data / "office31" / "dslr").rglob(thing))))[half][0])
        for thing in ("keyboard", "ruler", "calculator")
    ]
    # These hands reach in from the right, and are cut off where the wrist is still whole.
    hands = [np.asarray(read_photo(path, alpha=True)) for path in sorted(walk_photos(data / "hands"))[half]]
    hands = [np.rot90(hand[:, : int(0.85 * hand.shape[1])], -1).copy() for hand in hands]
    return Props([wood, *desks], known, others, hands)


def _pixels(path: str) -> Pixels:
    return np.asarray(read_photo(path))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
