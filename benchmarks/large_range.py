"""The default recipe on a supermarket's range: a real shop's products among drawn ones."""

import shlex
import shutil
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import cv2
import numpy as np
import tyro

from benchmarks.common import link_photos, markdown, run
from retail_uda import Classifier
from retail_uda.demo.packs import draw_pack
from retail_uda.demo.store import Checkout, draw_store
from retail_uda.files import write_bytes
from retail_uda.photos.folders import read_labelled, read_unlabelled
from retail_uda.photos.reading import to_jpeg
from retail_uda.photos.synthesis.levels import LEVEL_OF_DIFFICULTY
from retail_uda.recognition.crop import read_crop
from retail_uda.recognition.scoring import score_crops
from retail_uda.rows import stride_for

_MOST_SCORED = 1200
_TEST_CAMERA = 2


def scores(classifier: Classifier, folder: Path, prefix: str = "") -> str:
    photos = read_labelled(folder)
    photos = photos.pick(range(0, len(photos), stride_for(len(photos), _MOST_SCORED)))
    results = classifier.predict(photos.paths)
    right = np.array([result.product == prefix + truth for result, truth in zip(results, photos.products, strict=True)])
    accepted = np.array([result.status == "accepted" for result in results])
    return f"accuracy {right.mean():.1%}, {accepted.mean():.1%} accepted, {(accepted & ~right).sum()} of them wrongly"


def photograph(packs: range, seed: int, folder: Path) -> Path:
    """An easy test photo of each of these packs."""
    camera = Checkout(_TEST_CAMERA)
    for number in packs:
        write_bytes(folder / f"{number + 1:03}" / "0.jpg", to_jpeg(camera.photograph(draw_pack(number, seed), "E")))
    return folder


def film(number: int, crops: int, folder: Path) -> None:
    """One pack's store crops, of any difficulty. Their names say nothing."""
    pack, camera = draw_pack(number), Checkout(_TEST_CAMERA + 1 + number)
    for level in camera.rng.choice(list(LEVEL_OF_DIFFICULTY.values()), crops):
        write_bytes(folder / f"{camera.rng.bytes(6).hex()}.jpg", to_jpeg(camera.photograph(pack, level)))


def look_seconds(classifier: Classifier, photos: Sequence[str], second: bool) -> float:
    """Without turns, which a model would try on every crop of another range."""
    info, runtime, times = classifier.info, classifier.live.runtime, []
    info = replace(info, calibration=replace(info.calibration, turns=False))
    for jpeg in (Path(path).read_bytes() for path in photos[: 30 if second else 300]):
        began = time.perf_counter()
        score_crops(runtime, info, [read_crop(jpeg, info)], quick=not second, thorough=second)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def main(
    shop: Path,
    small: Path,
    out: Path,
    products: int = 10_000,
    filmed: int | None = None,
    crops: int = 10,
    new: int = 200,
    flags: str = "",
) -> None:
    """Train, time an answer, and take in a week's new products.

    Args:
        shop: Holds the real `catalogue`, `store` and `test`, in product folders.
        small: A model of a small range, to compare an answer's time with.
        out: A new folder, for the photos and the run.
        products: Real and drawn ones together.
        filmed: The drawn products that have store crops. By default all.
        crops: Of each of those.
        new: The products that `sync` adds.
        flags: More for `train`, as one text.
    """
    real, listed, filmed_crops, later = read_labelled(shop / "catalogue"), out / "listed", out / "crops", out / "later"
    draw_store(listed, count := products - len(set(real.products)), crops=0, tests=0)
    with Pool(initializer=cv2.setNumThreads, initargs=(0,)) as pool:
        pool.map(partial(film, crops=crops, folder=filmed_crops), range(filmed or count))
    draw_store(later, new, crops=0, tests=0, seed=1)
    catalogue = link_photos(real.paths, out / "catalogue")
    link_photos(read_labelled(listed / "catalogue").paths, catalogue, "drawn-")
    model, store = out / "run" / "model.onnx", (shop / "store", filmed_crops)
    took = run("train", "--source", catalogue, "--target", *store, "--out", model.parent, *shlex.split(flags))
    next_week = shutil.copytree(catalogue, out / "next week", symlinks=True)
    link_photos(read_labelled(later / "catalogue").paths, next_week, "new-")

    photos, began = read_unlabelled(filmed_crops).paths, time.perf_counter()
    classifier = Classifier(model)
    opened = time.perf_counter() - began
    classifier.predict(photos[:1])
    answered = time.perf_counter() - began
    figures = {
        "first model": f"{took.seconds / 60:.0f} minutes, {took.megabytes / 1000:.1f} GB",
        "model file": f"{model.stat().st_size / 1e6:.0f} MB, open in {opened:.1f} s, first answer at {answered:.1f} s",
    }
    for name, second in {"a first look": False, "with a second look": True}.items():
        answer, yardstick = (look_seconds(own, photos, second) for own in (classifier, Classifier(small)))
        figures[name] = f"{1000 * answer:.1f} ms, {answer / yardstick:.2f} times the small range's"
    first, last = photograph(range(100), 0, out / "first"), photograph(range(count - new, count), 0, out / "last")
    figures |= {
        "the real products": scores(classifier, shop / "test"),
        "the first 100 drawn products": scores(classifier, first, prefix="drawn-"),
        f"the last {new} drawn products": scores(classifier, last, prefix="drawn-"),
        f"`sync` of {new} products": f"{run('sync', model, next_week).seconds:.0f} s",
        "those products": scores(classifier, photograph(range(new), 1, out / "new"), prefix="new-"),
    }
    print(markdown((f"{products} products", ""), figures.items()))


if __name__ == "__main__":
    tyro.cli(main)
