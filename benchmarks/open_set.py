"""What a model says about things that it was not trained on, and how well it learns them by enrolment."""

import tempfile
import time
from pathlib import Path

import numpy as np
import tyro
from sklearn.metrics import roc_auc_score

from benchmarks.common import link_photos, markdown, run
from retail_uda import Classifier
from retail_uda.photos.folders import PhotoSet, read_labelled, read_unlabelled
from retail_uda.photos.reading import Photo
from retail_uda.photos.synthesis.hands import load_hands, paste_hand
from retail_uda.photos.synthesis.scenes import clutter

_LEFT_OUT, _SHOTS = 6, 5


def non_products(model: Path, strangers: Path, hands: Path) -> None:
    """The share of non-products that a model accepts."""
    classifier, rng = Classifier(model), np.random.default_rng(0)
    counters = [clutter(224, rng) for _ in range(100)]
    kinds: dict[str, list[Photo]] = {
        "other things": [*read_unlabelled(strangers).paths[::4]],
        "empty counters (drawn)": [*counters],
        "bare hands": [
            paste_hand(counters[at], hand, rng, 0.7, 0.85) for at, hand in enumerate(load_hands(hands)[:100])
        ],
        "flat frames, black to white": [np.full((99, 99, 3), grey, np.uint8) for grey in range(0, 256, 15)],
    }
    rows = []
    for kind, photos in kinds.items():
        statuses = [result.status for result in classifier.predict(photos)]
        rows.append(
            (kind, len(photos), *(f"{statuses.count(status) / len(photos):.1%}" for status in ("accepted", "unknown")))
        )
    print(markdown(("photos", "count", "accepted", "unknown"), rows))


def left_out(shop: Path, out: Path, in_store: bool = False, steps: int = 300, side: int = 128) -> None:
    """Train without six products, measure how they stand out, then enrol them from five store photos each.

    Args:
        shop: Holds `catalogue`, `store` and `test`, each in product folders.
        out: For the run.
        in_store: Leave their crops among the unlabelled ones.
        steps: Of the run.
        side: Of its input.
    """
    catalogue, store, test = (read_labelled(shop / part) for part in ("catalogue", "store", "test"))
    products = sorted(set(catalogue.products))
    absent = products[2 :: len(products) // _LEFT_OUT][:_LEFT_OUT]

    def paths(photos: PhotoSet, wanted: set[str]) -> list[str]:
        return [path for path, product in zip(photos.paths, photos.products, strict=True) if product in wanted]

    kept = set(products).difference(absent)
    source = link_photos(paths(catalogue, kept), out / "catalogue")
    target = link_photos(store.paths if in_store else paths(store, kept), out / "store")
    run("train", "--source", source, "--target", target, "--out", out / "run", "--steps", steps, "--model.side", side)
    truths, is_absent, rng = np.array(test.products), np.isin(test.products, absent), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        classifier = Classifier(out / "run" / "model.onnx", shop=scratch)
        before, began = classifier.predict(test.paths), time.perf_counter()
        for product in absent:
            classifier.enrol(product, rng.permutation(paths(store, {product}))[:_SHOTS].tolist())
        seconds, after = (time.perf_counter() - began) / len(absent), classifier.predict(test.paths)
    was_right, is_right = (np.array([result.product for result in results]) == truths for results in (before, after))
    figures = {
        "AUROC of confidence": f"{roc_auc_score(~is_absent, [result.confidence for result in before]):.3f}",
        "left out, yet accepted": f"{np.mean([result.status == 'accepted' for result in before], where=is_absent):.1%}",
        "right once enrolled": f"{is_right[is_absent].mean():.1%}",
        "the rest, before and after": f"{was_right[~is_absent].mean():.1%}, {is_right[~is_absent].mean():.1%}",
        "seconds to enrol one": f"{seconds:.1f}",
    }
    print(markdown(("figure", "value"), figures.items()))


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"non-products": non_products, "left-out": left_out})
