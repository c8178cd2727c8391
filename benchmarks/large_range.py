"""The default recipe on a large drawn range, whose products come in look-alike families of four."""

from pathlib import Path

import tyro

from benchmarks.common import markdown, run
from retail_uda import Classifier, evaluate
from retail_uda.demo.store import draw_store


def main(out: Path, products: int = 1000, crops: int = 2, steps: int = 600, side: int = 128) -> None:
    """`crops` is the number of store crops of each product."""
    store = out / "store"
    draw_store(store, products, crops, tests=1)
    photos = "--source", store / "catalogue", "--target", store / "crops"
    took = run("train", *photos, "--out", out / "run", "--steps", steps, "--model.side", side)
    levels = evaluate(Classifier(out / "run" / "model.onnx"), store / "test").scores["levels"]
    row = products, products * crops, steps, f"{took.seconds:.0f}", f"{took.megabytes:.0f}"
    accuracies = [f"{100 * level['accuracy']:.1f}" for level in levels.values()]
    print(markdown(("products", "crops", "steps", "seconds", "peak MB", *levels), [(*row, *accuracies)]))


if __name__ == "__main__":
    tyro.cli(main)
