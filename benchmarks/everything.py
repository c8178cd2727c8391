"""Each feature through each interface, on a drawn store and on one ten times as large, with peak memory."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil
import tyro

from benchmarks.browser import CHROMIUM, browser_with_camera
from benchmarks.common import markdown, run, serving
from benchmarks.http_load import post
from retail_uda import Classifier, evaluate
from retail_uda.demo.store import draw_store
from retail_uda.photos.folders import read_unlabelled


def time_store(folder: Path, products: int, steps: int) -> dict[tuple[str, str], str]:
    draw_store(folder, products, crops=5, tests=1)
    catalogue, crops, test, model = (folder / name for name in ("catalogue", "crops", "test", "run/model.onnx"))
    paths, cells = read_unlabelled(crops).paths, {}
    commands = {
        "train": ("--source", catalogue, "--target", crops, "--out", model.parent, "--steps", steps),
        "export": (model.parent, "--out", folder / "exported.onnx"),
        "predict": (model, crops),
        "evaluate": (model, test, "--report", folder / "report.html"),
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
    timed("enrol", "Python", lambda: classifier.enrol("called", paths[3:6], confirm=True), psutil.Process())
    began = time.perf_counter()
    with serving(model, "--test", test) as (port, server):
        cells["app, until it listens", "command"] = f"{time.perf_counter() - began:.1f} s"
        timed("predict", "HTTP", lambda: [post(port, "/v1/classify", jpeg) for jpeg in jpegs], server)  # type: ignore[func-returns-value]
        timed("enrol", "HTTP", lambda: post(port, "/v1/products/posted?confirm=true", jpegs[6]), server)
        if CHROMIUM:
            with browser_with_camera(None) as browser:
                page = browser.new_page()

                def open_page() -> None:
                    page.goto(f"http://127.0.0.1:{port}/")
                    page.get_by_role("tab", name="Evaluate").click()

                def evaluate_on_page() -> None:
                    page.get_by_role("button", name="Evaluate", exact=True).click()
                    page.get_by_text("Weakest products").wait_for()

                timed("open", "page", open_page, server)
                timed("evaluate", "page", evaluate_on_page, server)
    return cells


def main(products: int = 12, steps: int = 10) -> None:
    """Each product has five store crops and three test photos. The large store gets ten times the steps too."""
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (time_store(Path(scratch, str(size)), size * products, size * steps) for size in (1, 10))
    header = ("feature", "interface", f"{products} products", f"{10 * products} products")
    print(markdown(header, [(*key, small[key], large[key]) for key in small]))


if __name__ == "__main__":
    tyro.cli(main)
