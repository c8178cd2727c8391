import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from retail_uda.cli import app
from retail_uda.cli.evaluate import evaluate_with_progress, format_scores
from retail_uda.cli.options import parse
from retail_uda.config.recipes import settings_for


@dataclass(frozen=True)
class Options:
    """Draw a small synthetic store, adapt a model to it, score the model, and serve the staff app.

    Example: retail-uda demo --out runs/demo
    """

    out: Path = Path("runs/demo")
    app: bool = True
    """Serve the app at the end."""
    port: int = 7860
    minutes: float = 2.5
    """About how long to train."""
    backbone: str = "mobilenet"
    teacher: str = "none"
    """Drawn packs need none, and siglip is a download of 813 MB."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "demo", arguments)
    from retail_uda.demo.store import draw_store
    from retail_uda.pipeline import train

    store, run = options.out / "store", options.out / "run"
    logging.getLogger(__name__).info("The store in '%s' is synthetic. Its scores say nothing about real photos.", store)
    draw_store(store)
    photos = {"source": store / "catalogue", "target": store / "crops"}
    if not (run / "model.onnx").exists():  # `train` would object to products that were added in the app since.
        train(
            settings_for(out=run, minutes=options.minutes, backbone=options.backbone, teacher=options.teacher, **photos)
        )
    served = app.Options(model=run / "model.onnx", port=options.port, test=(store / "test",))
    print(f"Scores of '{served.model}' on the synthetic test photos:")
    print(format_scores(evaluate_with_progress(served.classifier(), store / "test").scores), flush=True)
    if options.app:
        app.run(served)
