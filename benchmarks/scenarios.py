"""Does adapting ever hurt, and what does each part of the default recipe add? All products are always scored."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tyro
from PIL import Image

from benchmarks.common import link_photos, markdown, run
from retail_uda import Classifier, evaluate
from retail_uda.files import write_bytes
from retail_uda.photos.folders import read_labelled, read_unlabelled
from retail_uda.photos.reading import read_photo, read_square, to_jpeg
from retail_uda.photos.synthesis.hands import blend
from retail_uda.photos.synthesis.scenes import cut_out, jiggle

ABLATIONS: dict[str, list[str]] = {
    "whole store": [],
    "no artwork matching": ["--warm-start.no-match-artwork"],
    "no warm start": ["--warm-start.no-enabled"],
    "no self-training": ["--self-training.weight", "0"],
    "with NVC": ["--nvc.weight", "0.5"],
    "with SAM": ["--sam.rho", "0.02"],
    "with self-refinement": ["--refinement.weight", "0.2", "--refinement.no-safe"],
}
STORES = ("no store crops", "half never seen", "long tail", "a third outside", "50 crops", "video runs")
BUSY = ("busy catalogue, no store crops", "busy catalogue")


def skewed_store(name: str, store: Path, strangers: Path, folder: Path) -> Path:
    photos, rng = read_labelled(store), np.random.default_rng(0)
    ranks = {product: rank for rank, product in enumerate(rng.permutation(sorted(set(photos.products))))}
    ranked = [(ranks[product], path) for product, path in zip(photos.products, photos.paths, strict=True)]
    if name == "half never seen":
        return link_photos([path for rank, path in ranked if rank % 2], folder)
    if name == "long tail":
        return link_photos([path for rank, path in ranked if rng.random() < min(1, 2 / (rank + 1))], folder)
    if name == "a third outside":
        others = rng.permutation(read_unlabelled(strangers).paths)[: len(photos) // 2]
        return link_photos([*photos.paths, *others], folder)
    few = rng.permutation(photos.paths)[:50]
    if name == "50 crops":
        return link_photos(few, folder)
    for item, path in enumerate(few):
        square = np.pad(jiggle(read_square(path, 256), 256, rng), ((0, 16), (0, 16), (0, 0)), "reflect")
        for frame in range(16):
            write_bytes(folder / f"{item}-{frame}.jpg", to_jpeg(square[frame : frame + 256, frame : frame + 256]))
    return folder


def busy_catalogue(catalogue: Path, strangers: Path, folder: Path) -> Path:
    photos, rng = read_labelled(catalogue), np.random.default_rng(0)
    backgrounds = read_unlabelled(strangers).paths
    for number, (path, product) in enumerate(zip(photos.paths, photos.products, strict=True)):
        photo, layer = read_photo(path), Image.new("RGBA", (320, 320))
        pack = Image.fromarray(cut_out(read_square(path, 256), photo.width / photo.height).pixels)
        layer.paste(pack, ((320 - pack.width) // 2, (320 - pack.height) // 2))
        scene = blend(read_square(backgrounds[rng.integers(len(backgrounds))], 320), np.asarray(layer))
        write_bytes(folder / product / f"{number}.jpg", to_jpeg(scene))
    return folder


def main(shop: Path, strangers: Path, out: Path, only: Sequence[str] = (), steps: int = 150, side: int = 128) -> None:
    """Train and score each scenario.

    Args:
        shop: Holds `catalogue`, `test`, and `store` in product folders, which only skew the store.
        strangers: Photos of other things, on busy backgrounds.
        out: For the runs. Finished ones are kept.
        only: The scenarios to run. By default all.
        steps: Of each run.
        side: Of each run's input.
    """
    rows = []
    for name in only or (*STORES, *BUSY, *ABLATIONS):
        folder, source, target = out / name.replace(",", "").replace(" ", "-"), shop / "catalogue", shop / "store"
        if name in BUSY:
            source = busy_catalogue(source, strangers, folder / "catalogue")
        if name in STORES[1:]:
            target = skewed_store(name, target, strangers, folder / "store")
        flags = [*ABLATIONS.get(name, ()), *(() if "no store crops" in name else ("--target", target))]
        took = run("train", "--source", source, "--out", folder / "run", "--steps", steps, "--model.side", side, *flags)
        scores = evaluate(Classifier(folder / "run" / "model.onnx"), shop / "test").scores
        rows.append((name, f"{100 * scores['accuracy']:.1f}", f"{took.seconds:.0f}"))
    print(markdown(("scenario", "accuracy", "seconds"), rows), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
