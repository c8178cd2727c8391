import json
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import Positional, arg

from retail_uda.cli.options import ModelOptions, Switch, parse, printable
from retail_uda.errors import name_some
from retail_uda.evaluation.comparison import compare
from retail_uda.evaluation.evaluator import Evaluation, evaluate
from retail_uda.evaluation.report import percent, report_page
from retail_uda.files import write_bytes
from retail_uda.progress import progress_bar
from retail_uda.recognition.classifier import Classifier


@dataclass(frozen=True, kw_only=True)
class Options(ModelOptions):
    """Score a model on one folder of photos per product, or on difficulty levels that hold those.

    Example: retail-uda evaluate runs/second/model.onnx test --against runs/first/model.onnx
    """

    photos: Annotated[Positional[Path], arg(metavar="DIR")]
    json: Switch = False
    """Print one JSON object."""
    report: Path | None = None
    """Also write a self-contained HTML report here."""
    against: Path | None = None
    """An older model to compare with, product by product. Exits with 3 when MODEL is worse."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "evaluate", arguments)
    classifier = options.classifier()
    older = replace(options, model=options.against).classifier() if options.against else None
    dropped = set(older.info.products).difference(classifier.info.products) if older else ()
    evaluation = evaluate_with_progress(classifier, options.photos, dropped=dropped)
    scores = evaluation.scores
    if older:
        scores["against"] = compare(evaluation, evaluate_with_progress(older, options.photos, allow_missing=True))
    if options.report:
        write_bytes(
            options.report,
            report_page(evaluation, classifier.info, options.photos.resolve().name).encode(errors="replace"),
        )
    print(json.dumps(scores) if options.json else format_scores(scores))
    if older and scores["against"]["worse"]:
        sys.exit(3)


def evaluate_with_progress(
    classifier: Classifier, photos: Path, allow_missing: bool = False, dropped: Collection[str] = ()
) -> Evaluation:
    with progress_bar(unit="photo") as bar:

        def advance(_: int, total: int) -> None:
            bar.total = total
            bar.update()

        return evaluate(classifier, photos, advance, allow_missing=allow_missing, dropped=dropped)


def format_scores(scores: dict[str, Any]) -> str:
    lines = [f"{'':8}{'images':>8}{'accuracy':>10}{'mean class':>12}{'accepted':>10}{'of them right':>15}"]
    for name, group in (scores.get("levels", {}) | {"all": scores}).items():
        figures = [percent(group[key]) for key in ("accuracy", "mean_class_accuracy", "coverage", "precision")]
        lines.append(f"{name:8}{group['images']:>8}{figures[0]:>10}{figures[1]:>12}{figures[2]:>10}{figures[3]:>15}")
    if scores["skipped"]:
        lines.append(f"Skipped {scores['skipped']} that cannot be read.")
    lines += ["", "By product, weakest first:"]
    for product, own in sorted(scores["products"].items(), key=lambda item: item[1]["accuracy"]):
        lines.append(f"{percent(own['accuracy']):>8} of {own['images']:<5} {printable(product)}")
    if off_sale := scores.get("off_sale"):
        rung_up, images = off_sale["accepted"], off_sale["images"]
        verdict = f"{rung_up} of their {images} photos are RUNG UP" if rung_up else f"all {images} photos are refused"
        lines += ["", f"Removed and dropped products: {verdict}."]
        for product, own in off_sale["products"].items():
            counts = f"{own['unknown']:>8} unknown, {own['unsure']} unsure, {own['accepted']} rung up as another"
            lines.append(f"{counts}: {printable(product)}")
    if against := scores.get("against"):
        verdict = "WORSE than" if against["worse"] else "Not worse than"
        lines += ["", f"{verdict} model {against['model']}: {against['gained']} photos gained, {against['lost']} lost."]
        if apart := against["added"] + against["dropped"]:
            lines.append(printable(f"Not compared, since only one of them sells them: {name_some(apart)}."))
        for product, own in sorted(against["products"].items(), key=lambda item: item[1]["gained"] - item[1]["lost"]):
            if own["gained"] != own["lost"]:
                lines.append(f"{own['gained'] - own['lost']:>+8} of {own['images']:<5} {printable(product)}")
    return "\n".join(lines)
