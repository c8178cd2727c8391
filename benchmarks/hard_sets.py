"""Is `accepted` right? The default recipe on five shops, on strangers, and after staff's answers."""

import csv
import json
import statistics
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import tyro

from benchmarks.common import link_photos, markdown
from benchmarks.store_model import StoreModel
from retail_uda import find
from retail_uda.files import read_json, write_bytes
from retail_uda.photos.folders import PhotoSet, read_labelled, read_unlabelled
from retail_uda.photos.reading import read_square
from retail_uda.photos.synthesis.hands import load_hands, paste_hand
from retail_uda.photos.synthesis.scenes import clutter
from retail_uda.recordings.crops import write_crops

Figures = dict[str, dict[str, float]]
"""Shares, by table and then by column."""

_QUESTIONS = {"shelf": 200, "produce": 50, "counter": 10}
_LEFT_OUT, _SHOTS = 6, 5
_STEPS_FROM_A_RUN, _STEPS_BEFORE_SYNC, _STEPS_WITHOUT_TEACHER = 100, 150, 375


@dataclass(frozen=True)
class Bench:
    data: Path
    out: Path
    cache: Path
    scratch: Path

    def model(self, run: str, catalogue: Path, store: Path, **changes: object) -> StoreModel:
        (shop := self.scratch / run).mkdir()
        return StoreModel(catalogue, store, self.out / run / "run", shop, **{"machine.cache": self.cache}, **changes)

    def photos(self, *place: str) -> PhotoSet:
        return read_labelled(self.data.joinpath(*place))


def of_products(photos: PhotoSet, wanted: Sequence[str]) -> PhotoSet:
    return photos.pick([row for row, product in enumerate(photos.products) if product in wanted])


def shop(name: str, bench: Bench) -> Figures:
    model = bench.model(name, bench.data / name / "catalogue", bench.data / name / "store")
    test = bench.photos(name, "test")
    figures = {"test": model.scores(test) | {"teacher alone": model.teacher_alone(test)}, "store labels": model.parts}
    if name in ("shelf", "grocery"):
        figures["check"] = swaps(model, test)
    if name == "shelf":
        figures["strangers accepted"] = {"look-alikes": model.accepted(bench.photos(name, "strangers").paths)}
    if name == "grocery":
        figures |= harder_cartons(model, bench)
    if name in _QUESTIONS:
        for table, count in (
            ("after review", _QUESTIONS[name]),
            ("after every question", len(model.classifier.info.gallery.groups)),
        ):
            questions = model.classifier.review.questions(count)
            model.classifier.review.answer({own.group: Path(own.photos[0]).parent.name for own in questions})
            figures[table] = model.scores(test)
    return figures


def swaps(model: StoreModel, test: PhotoSet) -> dict[str, float]:
    products, rng = model.classifier.info.products, np.random.default_rng(0)
    others = [products[(products.index(own) + rng.integers(1, len(products))) % len(products)] for own in test.products]
    honest, swapped = (
        np.array(
            [model.classifier.check([path], product=own).verdict for path, own in zip(test.paths, scanned, strict=True)]
        )
        for scanned in (test.products, others)
    )
    return {
        "swaps caught": np.mean(swapped == "mismatch"),
        "swaps matched": np.mean(swapped == "match"),
        "false alarms": np.mean(honest == "mismatch"),
        "honest matched": np.mean(honest == "match"),
    }


def harder_cartons(model: StoreModel, bench: Bench) -> Figures:
    rng, test = np.random.default_rng(0), bench.photos("grocery", "test")
    counters = [clutter(224, rng) for _ in range(46)]
    hands = [
        paste_hand(one, hand, rng, 0.7, 0.85)
        for one, hand in zip(counters, load_hands(bench.data / "hands"), strict=False)
    ]
    strangers = {
        "Office-31 webcam": model.accepted(read_unlabelled(bench.data / "office31" / "webcam").paths[::3]),
        "hands and counters": model.accepted([*hands, *counters]),
    }
    hard = model.scores(bench.photos("grocery", "graded", "hard"))
    turned = {
        f"{degrees} degrees": model.scores(test, [turned_by(degrees, path) for path in test.paths])
        for degrees in (0, 45, 90, 180)
    }
    rightly = {turn: scores["accepted"] * scores["of those, right"] for turn, scores in turned.items()}
    return {"strangers accepted": strangers, "graded/hard": hard, "rightly accepted": rightly} | enrolled(model, bench)


def turned_by(degrees: int, path: str) -> np.ndarray:
    """About its middle, with the corners mirrored."""
    square = read_square(path, 348)
    turn = cv2.getRotationMatrix2D((173.5, 173.5), degrees, 1)
    return cv2.warpAffine(square, turn, (348, 348), borderMode=cv2.BORDER_REFLECT)


def enrolled(model: StoreModel, bench: Bench) -> Figures:
    """Kinds of produce are enrolled in the model, one at a time, and shown beside the other kinds."""
    store, test, rng = bench.photos("produce", "store"), bench.photos("produce", "test"), np.random.default_rng(0)
    test, own, others = test.pick(range(0, len(test), 4)), [], []
    kinds = sorted(set(store.products))
    for kind in kinds[::3]:
        model.classifier.enrol(kind, rng.permutation(of_products(store, [kind]).paths)[:_SHOTS].tolist(), confirm=True)
        own.append(model.scores(of_products(test, [kind])))
        others.append(model.accepted(of_products(test, [other for other in kinds if other != kind]).paths, [kind]))
        model.classifier.products.undo()
    found = {key: statistics.mean(scores[key] for scores in own) for key in ("accuracy", "accepted")}
    return {"enrolled produce": found | {"others rung up as it": statistics.mean(others), "at worst": max(others)}}


def counter(bench: Bench) -> Figures:
    """Its photos are whole frames."""
    if not (crops := bench.out / "counter" / "crops").exists():
        write_crops([bench.data / "counter" / "store"], crops)
    model, test = bench.model("counter", bench.data / "counter" / "catalogue", crops), bench.photos("counter", "test")
    figures = {"test": in_frames(model, test)}
    with (crops / "items.csv").open(encoding="utf-8-sig") as listed:
        truths = {Path(row["crop"]).name: Path(row["source"]).parent.name for row in csv.DictReader(listed)}
    questions = model.classifier.review.questions(_QUESTIONS["counter"])
    model.classifier.review.answer({own.group: truths[Path(own.photos[0]).name] for own in questions})
    return figures | {"after review": in_frames(model, test)}


def in_frames(model: StoreModel, test: PhotoSet) -> dict[str, float]:
    frames = find(model.classifier, test.paths)
    found = [items[0].result if isinstance(items, list) and len(items) == 1 else None for items in frames]
    right = np.array([bool(one and one.product == truth) for one, truth in zip(found, test.products, strict=True)])
    accepted = np.array([bool(one and one.status == "accepted") for one in found])
    return {"accuracy": right.mean(), "accepted": accepted.mean(), "of those, right": right[accepted].mean()}


def left_out(name: str, bench: Bench) -> Figures:
    """Six cartons are missing from the catalogue. Afterwards each is enrolled from five store photos.

    Their crops may be in the store. For `dropped`, the run also starts from one that knew them.
    """
    catalogue, store, test = (bench.photos("grocery", part) for part in ("catalogue", "store", "test"))
    products, in_store = sorted(set(catalogue.products)), name != "left-out"
    absent = products[2 :: len(products) // _LEFT_OUT][:_LEFT_OUT]
    kept = [product for product in products if product not in absent]
    source = link_photos(of_products(catalogue, kept).paths, bench.out / name / "catalogue")
    target = link_photos((store if in_store else of_products(store, kept)).paths, bench.out / name / "store")
    earlier = {"from_run": bench.out / "grocery" / "run", "steps": _STEPS_FROM_A_RUN} if name == "dropped" else {}
    model, rng = bench.model(name, source, target, **earlier), np.random.default_rng(0)
    # The two soy milks share their artwork.
    twins = [product for product in absent if "Soy-Milk" in product]
    figures = {
        "look-alikes accepted": model.accepted(of_products(test, [own for own in absent if own not in twins]).paths),
        "twin accepted": model.accepted(of_products(test, twins).paths),
        "the rest accepted": (before := model.scores(of_products(test, kept)))["accepted"],
        "the rest right": before["accuracy"],
    }
    for product in absent:
        photos = rng.permutation(of_products(store, [product]).paths)[:_SHOTS].tolist()
        model.classifier.enrol(product, photos, confirm=True)
    figures["right once enrolled"] = model.scores(of_products(test, absent))["accuracy"]
    figures["the rest then"] = model.scores(of_products(test, kept))["accuracy"]
    return {"left out": figures}


def synced(name: str, bench: Bench) -> Figures:
    """Every fifth product is missing from the catalogue and the store, until a sync brings its catalogue photos."""
    catalogue, store, test = (bench.photos(name, part) for part in ("catalogue", "store", "test"))
    products, job = sorted(set(catalogue.products)), f"{name}-synced"
    kept = sorted(set(products) - set(new := products[2::5]))
    source = link_photos(of_products(catalogue, kept).paths, bench.out / job / "catalogue")
    target = link_photos(of_products(store, kept).paths, bench.out / job / "store")
    model, rest = bench.model(job, source, target, steps=_STEPS_BEFORE_SYNC), of_products(test, kept)
    rest = rest.pick(range(0, len(rest), 3))
    before = model.scores(rest)
    model.classifier.products.sync(link_photos(catalogue.paths, bench.out / job / "next week"))
    return {"synced": model.scores(of_products(test, new)), "the rest before": before, "and after": model.scores(rest)}


def without_teacher(name: str, bench: Bench) -> Figures:
    folders = bench.data / name / "catalogue", bench.data / name / "store"
    model = bench.model(f"{name}-none", *folders, teacher="none", steps=_STEPS_WITHOUT_TEACHER)
    return {"test": model.scores(bench.photos(name, "test"))}


JOBS: dict[str, Callable[[Bench], Figures]] = {
    **{name: partial(shop, name) for name in ("shelf", "produce", "grocery", "grozi")},
    "counter": counter,
    **{f"{name}-none": partial(without_teacher, name) for name in ("shelf", "produce", "grocery")},
    **{name: partial(left_out, name) for name in ("left-out", "left-out-in-store", "dropped")},
    **{f"{name}-synced": partial(synced, name) for name in ("shelf", "produce", "grocery", "grozi")},
}


def main(data: Path, out: Path, only: Sequence[str] = tuple(JOBS), cache: Path | None = None) -> None:
    """Print the figures in percent.

    Args:
        data: Holds shelf, produce, grocery, grozi, counter, office31 and hands.
        out: For the runs and their figures. Finished ones are kept.
        only: The jobs to run.
        cache: For decoded photos and the teacher's descriptors. By default inside OUT.
    """
    tables: dict[str, dict[str, dict[str, float]]] = {}
    for job in only:
        if not (kept := out / job / "figures.json").exists():
            with tempfile.TemporaryDirectory() as scratch:
                figures = JOBS[job](Bench(data, out, cache or out / "cache", Path(scratch)))
            write_bytes(kept, json.dumps(figures, default=float).encode())
        for table, row in read_json(kept).items():
            tables.setdefault(table, {})[job] = row
    for table, rows in tables.items():
        columns = list(dict.fromkeys(column for row in rows.values() for column in row))
        cells = [
            [job, *(f"{100 * row[key]:.1f}" if key in row else "" for key in columns)] for job, row in rows.items()
        ]
        print(markdown((table, *columns), cells), end="\n\n", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
