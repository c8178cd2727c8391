"""An evaluation for people: one self-contained page, which the app also shows, and a spreadsheet."""

import base64
from collections.abc import Callable, Iterable, Sequence
from html import escape
from pathlib import Path

from retail_uda.errors import PhotoError
from retail_uda.evaluation.evaluator import Evaluation
from retail_uda.evaluation.metrics import Outcome, confusions
from retail_uda.photos.reading import Photo, read_photo, to_jpeg
from retail_uda.recognition.answers import name_of
from retail_uda.recognition.model_file import ModelInfo
from retail_uda.shop.product_table import to_spreadsheet

STYLE = Path(__file__).with_name("report.css")
_WEAKEST, _MISTAKES = 8, 24


def as_text(text: str) -> str:
    """Safe in HTML, and in the templates that Gradio passes HTML through."""
    return escape(text).translate({ord(letter): f"&#{ord(letter)};" for letter in "{}$`"})


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def report_page(evaluation: Evaluation, info: ModelInfo, name: str = "", notes: Sequence[str] = ()) -> str:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>Evaluation</title><style>body {{ font-family: system-ui, sans-serif; max-width: 64rem; "
        f"margin: 2rem auto; padding: 0 1rem }} {STYLE.read_text()}</style>"
        f"{report_body(evaluation, info, name, notes)}</html>"
    )


def report_body(evaluation: Evaluation, info: ModelInfo, name: str = "", notes: Sequence[str] = ()) -> str:
    """`name` is that of the test set, and `notes` say how it was read."""
    scores, outcomes = evaluation.scores, evaluation.outcomes

    def named(product: str) -> str:
        return as_text(name_of(product, info))

    tiles = {
        f"right, of {_counted(scores['images'], 'simulated photo' if evaluation.simulated else 'photo')}": scores[
            "accuracy"
        ],
        "rung up without asking": scores["coverage"],
        "of those were right": scores["precision"],
    }
    title = ("Simulated results" if evaluation.simulated else "Results") + (f" for \u201c{name}\u201d" if name else "")
    parts = [
        f"<h1>{as_text(title)}</h1>",
        *(f'<p class="note">{as_text(note)}</p>' for note in notes),
        '<div class="tiles">',
        *(f"<p><b>{percent(share)}</b>{text}</p>" for text, share in tiles.items()),
        "</div>",
    ]
    if difficulties := scores.get("levels"):
        parts.append(f"<h2>By difficulty{' (simulated)' * evaluation.simulated}</h2>")
        if evaluation.simulated:
            parts.append("<p>These levels are simulated: a drawn hand and blur were added to each photo.</p>")
        parts.append(
            _bars((difficulty.capitalize(), own["accuracy"], own["images"]) for difficulty, own in difficulties.items())
        )
    weakest = sorted(scores["products"].items(), key=lambda item: item[1]["accuracy"])[:_WEAKEST]
    parts += [
        "<h2>Weakest products</h2>",
        _bars((named(product), own["accuracy"], own["images"]) for product, own in weakest),
    ]
    if pairs := confusions(outcomes):
        parts.append("<h2>Most often confused</h2><table><tr><th>Product</th><th>Taken for</th><th>Times</th></tr>")
        parts += [
            f"<tr><td>{named(truth)}</td><td>{named(said)}</td><td>{times}</td></tr>" for truth, said, times in pairs
        ]
        # Those that would have reached the bill come first.
        mistakes = sorted((o for o in outcomes if not o.right), key=lambda o: -(o.confidence or 0))[:_MISTAKES]
        parts.append('</table><h2>Mistakes, the surest first</h2><div class="gallery">')
        parts += [_figure(outcome, evaluation.photo_of(outcome), named) for outcome in mistakes]
        parts.append("</div>")
    if evaluation.skipped:
        parts.append(f"<p>Left out: {_counted(len(evaluation.skipped), 'file')} that could not be read.</p>")
    return f'<div class="report">{"".join(parts)}<p class="model">Model {escape(evaluation.model)}</p></div>'


def report_table(evaluation: Evaluation, info: ModelInfo, root: Path) -> bytes:
    """One row for each photo, named from `root` on."""
    difficulty = "simulated level" if evaluation.simulated else "level"
    header = ("photo", difficulty, "product", "name", "answer", "right", "status", "confidence")
    rows = [
        (
            *(Path(o.path or "").relative_to(root).as_posix(), o.difficulty or "", o.truth, name_of(o.truth, info)),
            *(o.product, "yes" if o.right else "no", o.status, round(o.confidence or 0, 4)),
        )
        for o in evaluation.outcomes
    ]
    return to_spreadsheet([header, *rows])


def _counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def _bars(rows: Iterable[tuple[str, float, int]]) -> str:
    bars = (
        f'<span>{label}</span><span class="bar"><i style="width:{share:.1%}"></i></span>'
        f"<span><b>{share:.0%}</b> of {count}</span>"
        for label, share, count in rows
    )
    return f'<div class="bars">{"".join(bars)}</div>'


def _figure(outcome: Outcome, photo: Photo, named: Callable[[str], str]) -> str:
    try:
        jpeg = base64.b64encode(to_jpeg(read_photo(photo, at_least=200), longest=200, quality=75)).decode()
    except PhotoError:  # It was removed since it was scored.
        return ""
    rung_up = " <em>(rung up)</em>" * (outcome.status == "accepted")
    caption = f"<b>{named(outcome.truth)}</b><br>taken for {named(outcome.product)}{rung_up}"
    return f'<figure><img src="data:image/jpeg;base64,{jpeg}" alt=""><figcaption>{caption}</figcaption></figure>'
