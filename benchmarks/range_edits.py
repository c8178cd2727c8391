"""How long answers take while a range with many enrolled products is edited, and while its model is swapped."""

import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import tyro

from benchmarks.common import markdown, run
from retail_uda import Classifier
from retail_uda.demo.packs import draw_pack
from retail_uda.demo.store import Checkout
from retail_uda.export.details import set_info
from retail_uda.photos.reading import to_jpeg
from retail_uda.recognition.editing import editing
from retail_uda.recognition.enrolment import Shot
from retail_uda.recognition.range import LiveRange
from retail_uda.recognition.runtime import Runtime
from retail_uda.shop.folder import Shop


def fill(model: Path, products: int, photos: int) -> None:
    """Random embeddings stand in for real ones, which take minutes to make and no longer to search."""
    live = LiveRange(Runtime(model, "cpu"), Shop.of_model(model))
    rng, camera = np.random.default_rng(0), Checkout()
    shots = [to_jpeg(camera.photograph(draw_pack(number), "O")) for number in range(photos)]
    with editing(live, "Filled") as edit:
        for product in (f"e{number}" for number in range(products)):
            names = live.shop.keep_photos([shot + product.encode() for shot in shots])
            for name in names:
                live.embeddings.keep(Shot(name), rng.standard_normal(live.runtime.info.gallery.width, np.float32))
            edit.put_on_sale(product)
            edit.set_photos(product, names, "staff")
            edit.set_detail(product, "name", f"Product {product}")


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main(model: Path, photo: Path, products: int = 1000, photos: int = 1, new_network: bool = True) -> None:
    """Answer `photo` over and over. `new_network` ends with a model that embeds every photo anew, for minutes."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as pool:
        own, other = Path(shutil.copy(model, Path(folder, "model.onnx"))), Path(folder, "other.onnx")
        fill(own, products, photos)
        till, camera = Classifier(own, "cpu"), Checkout(1)
        crop, shots = photo.read_bytes(), [camera.photograph(draw_pack(99), "O") for _ in range(3)]
        set_info(graph := onnx.load(own), replace(Runtime(own, "cpu").info, network="another"))
        onnx.save(graph, other)
        steps: dict[str, Callable[[], object]] = {
            "nothing": lambda: time.sleep(3),
            "a rename": lambda: till.products.rename("e1", "Renamed"),
            "a rename by another process": lambda: run("products", own, "--rename", "e2", "Renamed too"),
            "a new product": lambda: till.enrol("new", shots[:2], confirm=True),
            "another photo of a product": lambda: till.enrol("e3", shots[2:], confirm=True),
            "an undo": till.products.undo,
            "opening a file of the same network": lambda: Classifier(own, "cpu", replaces=till),
        }
        if new_network:
            steps["opening a new network"] = lambda: Classifier(other, "cpu", replaces=till)
        till.predict([crop])
        rows = []
        for name, step in steps.items():
            working, answers = pool.submit(timed, step), []
            while not working.done():
                answers.append(timed(lambda: till.predict([crop])))
            answers.append(timed(lambda: till.predict([crop])))
            figures = f"{1000 * np.median(answers):.0f}", f"{1000 * max(answers):.0f}"
            rows.append((name, f"{working.result():.2f}", *figures))
        print(markdown(("during", "seconds", "median answer, ms", "longest answer, ms"), rows))
        shutil.rmtree(till.shop.cache / "another", ignore_errors=True)
        seconds = timed(lambda: Classifier(other, "cpu", wait=False))
        print(f"\nWith wait=False, a new network answers after {seconds:.2f} s.")
        shutil.rmtree(till.shop.folder / "enrolled")  # Cuts the embedding short.
        for thread in threading.enumerate():
            if thread.name == "range":
                thread.join()


if __name__ == "__main__":
    tyro.cli(main)
