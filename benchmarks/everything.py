"""Each feature through each interface, on a drawn store and on one ten times as large, with peak memory."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil
import tyro

from benchmarks.browser import CHROMIUM, browser_with_camera
from benchmarks.common import markdown, run, serving
from benchmarks.http_load import post
from benchmarks.lane import Lane
from retail_uda import Classifier, evaluate, watch
from retail_uda.demo.packs import draw_pack
from retail_uda.demo.store import draw_store
from retail_uda.photos.folders import read_labelled, read_unlabelled


def record_lane(path: Path, items: int) -> Path:
    """A composed video in which drawn packs slide over a plain counter."""
    packs = [(str(number), np.asarray(draw_pack(number).face.convert("RGBA"))) for number in range(items)]
    lane = Lane(np.full((360, 640, 3), 150, np.uint8), packs, hands=[], seed=0)
    for _ in packs:
        lane.play(Lane.slides)
    return lane.film.write(path, 15)


def reprice(catalogue: Path, path: Path, price: str) -> Path:
    """A product table in which every price has changed."""
    rows = [f"{product},{price}\n" for product in sorted(set(read_labelled(catalogue).products))]
    path.write_text("".join(["id,price\n", *rows]), "utf-8")
    return path


def time_store(folder: Path, products: int, steps: int, teacher: str) -> dict[tuple[str, str], str]:
    draw_store(folder, products, crops=5, tests=1)
    catalogue, crops, test, model = (folder / name for name in ("catalogue", "crops", "test", "run/model.onnx"))
    paths, cells = read_unlabelled(crops).paths, {}
    video = record_lane(folder / "lane.mp4", max(1, products // 4))
    length = ("--steps", steps, "--teacher", teacher)
    commands = {
        "train": ("--source", catalogue, "--target", crops, "--out", model.parent, *length),
        "export": (model.parent, "--out", folder / "exported.onnx"),
        "predict": (model, crops),
        "evaluate": (model, test, "--report", folder / "report.html"),
        "check": (model, "--product", "001", paths[0]),
        "review": (model, "--json"),
        "watch": (model, video),
        "crops": (video, "--out", folder / "recorded"),
        "sync": (model, reprice(catalogue, folder / "monday.csv", "9.99")),
        "enrol": (model, "--product", "typed", "--confirm", *paths[:3]),
        "synthesize": (catalogue, "--out", folder / "synthesized"),
        "analyze": (model.parent, "--test", test, "--out", folder / "figures", "--photos", 60),
    }
    for name, arguments in commands.items():
        took = run(name, *arguments)
        cells[name, "command"] = f"{took.seconds:.1f} s, {took.megabytes:.0f} MB"

    def timed(feature: str, interface: str, work: Callable[[], object], process: psutil.Process) -> None:
        began = time.perf_counter()
        work()
        peak = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
        cells[feature, interface] = f"{time.perf_counter() - began:.2f} s, {int(peak) / 1000:.0f} MB"

    classifier, jpegs = Classifier(model), [Path(path).read_bytes() for path in paths]
    timed("predict", "Python", lambda: classifier.predict(paths), psutil.Process())
    timed("evaluate", "Python", lambda: evaluate(classifier, test), psutil.Process())
    timed("check", "Python", lambda: classifier.check(paths[:1], product="001"), psutil.Process())
    timed("review", "Python", classifier.review.questions, psutil.Process())
    timed("watch", "Python", lambda: list(watch(classifier, video)), psutil.Process())
    prices = reprice(catalogue, folder / "tuesday.csv", "8.99")
    timed("sync", "Python", lambda: classifier.products.sync(prices), psutil.Process())
    timed("enrol", "Python", lambda: classifier.enrol("called", paths[3:6], confirm=True), psutil.Process())
    began = time.perf_counter()
    with serving(model, "--test", test) as (port, server):
        cells["app, until it listens", "command"] = f"{time.perf_counter() - began:.1f} s"
        timed("predict", "HTTP", lambda: [post(port, "/v1/classify", jpeg) for jpeg in jpegs], server)  # type: ignore[func-returns-value]
        timed("check", "HTTP", lambda: post(port, "/v1/check?product=001", jpegs[0]), server)
        timed("enrol", "HTTP", lambda: post(port, "/v1/products/posted?confirm=true", jpegs[6]), server)
        if CHROMIUM:
            with browser_with_camera(None) as browser:
                page = browser.new_page()
                page.set_default_timeout(30 * 60 * 1000)

                def open_page() -> None:
                    page.goto(f"http://127.0.0.1:{port}/")
                    page.get_by_role("tab", name="Evaluate").click()

                def evaluate_on_page() -> None:
                    page.get_by_role("button", name="Evaluate", exact=True).click()
                    page.get_by_text("Weakest products").wait_for()

                timed("open", "page", open_page, server)
                timed("evaluate", "page", evaluate_on_page, server)
    return cells


def main(products: int = 12, steps: int = 10, teacher: str = "siglip") -> None:
    """Each product has five store crops and three test photos. The large store gets ten times the steps too."""
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (
            time_store(Path(scratch, str(size)), size * products, size * steps, teacher) for size in (1, 10)
        )
    header = ("feature", "interface", f"{products} products", f"{10 * products} products")
    print(markdown(header, [(*key, small[key], large[key]) for key in small]))


if __name__ == "__main__":
    tyro.cli(main)
