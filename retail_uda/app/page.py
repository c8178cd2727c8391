"""The staff page. Gradio lays it out and runs evaluations; the camera talks to the API, so no frame is cached."""

import base64
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from retail_uda.app.service import Service
from retail_uda.app.uploads import Uploads
from retail_uda.errors import UserError
from retail_uda.evaluation.evaluator import evaluate_photos
from retail_uda.evaluation.report import STYLE, as_text, report_body, report_page, report_table
from retail_uda.photos.folders import read_test_set

_STATIC = Path(__file__).with_name("static")
_UPLOADED = "uploaded"


def build_page(service: Service, test_sets: Sequence[Path], uploads: Uploads) -> gr.Blocks:
    named = {str(number): path for number, path in enumerate(test_sets)}

    def evaluate(choice: str, simulate: bool, token: str, progress: gr.Progress = gr.Progress()) -> str:  # noqa: B008
        classifier, folder = service.classifier, None

        def report(done: int, total: int) -> None:
            if done % 16 == 1:
                progress((done, total), "Checking", unit="photos")

        try:
            folder = named.get(choice) or uploads.folder(token)
            photos = read_test_set(folder, classifier.info.products)
            if simulate and not photos.difficulties:
                from retail_uda.app.simulation import evaluate_simulated  # albumentations is slow to import.

                evaluation = evaluate_simulated(classifier, photos, report)
            else:
                evaluation = evaluate_photos(classifier, photos, photos.paths, report)
        except UserError as error:
            message = str(error).replace(str(folder), "the test folder") if folder else str(error)
            return f'<p class="problem" role="alert">{as_text(message)}</p>'
        info, root = classifier.info, os.path.commonpath([folder, *photos.paths])
        downloads = _download(
            "Download the table (CSV)", "evaluation.csv", "text/csv", report_table(evaluation, info, Path(root))
        )
        page = report_page(evaluation, info).encode(errors="replace")
        downloads += _download("Download the report", "evaluation.html", "text/html", page)
        return f'<div class="till row">{downloads}</div>{report_body(evaluation, info)}'

    with gr.Blocks(title="Till", analytics_enabled=False, fill_width=True) as page:
        with gr.Tab("Recognise"):
            _panel("recognise")
        with gr.Tab("Products", render_children=True):
            _panel("products")
        with gr.Tab("Evaluate"):
            choices = [*((path.name, key) for key, path in named.items()), ("A folder from this computer", _UPLOADED)]
            choice = gr.Radio(choices, value=choices[0][1], label="Test photos")
            chooser, token = _panel("upload"), gr.Textbox(visible=False)
            simulate = gr.Checkbox(label="If the photos have no difficulty levels, simulate them with a hand and blur")
            start, results = gr.Button("Evaluate", variant="primary"), gr.HTML(min_height=80, elem_id="results")
        chooser.upload(None, outputs=choice, js=f"() => '{_UPLOADED}'")
        with_token = "(choice, simulate) => [choice, simulate, till.uploadToken]"
        start.click(evaluate, [choice, simulate, token], results, js=with_token, api_visibility="undocumented")
    return page.queue(max_size=8)


def page_options() -> dict[str, Any]:
    """Everything that the page needs is served from here: no fonts or scripts from the internet."""
    scripts = "".join(
        (_STATIC / f"{name}.js").read_text("utf-8") for name in ("common", "camera", "recognise", "products", "upload")
    )
    return {
        "theme": gr.themes.Base(
            primary_hue="green", text_size="lg", font=["system-ui", "sans-serif"], font_mono=["monospace"]
        ),
        "css": (_STATIC / "page.css").read_text("utf-8") + STYLE.read_text("utf-8"),
        "head": f"<script>{scripts}</script>",
        "footer_links": [],
        "show_error": False,
        "ssr_mode": False,
        "run_history": False,
        "enable_monitoring": False,
        "mcp_server": False,
    }


def _panel(name: str) -> gr.HTML:
    template = (_STATIC / f"{name}.html").read_text("utf-8")
    return gr.HTML(html_template=template, js_on_load=f"till.{name}(element, trigger)", apply_default_css=False)


def _download(label: str, name: str, kind: str, content: bytes) -> str:
    address = f"data:{kind};base64,{base64.b64encode(content).decode()}"
    return f'<a class="button" download="{name}" href="{address}">{label}</a>'
