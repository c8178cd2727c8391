"""The staff page. Gradio lays it out and runs evaluations; the camera talks to the API, so no frame is cached."""

import base64
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gradio as gr
from fastapi import APIRouter, HTTPException, Response

from retail_uda.app.service import Service
from retail_uda.app.uploaded_sets import find_test_set
from retail_uda.app.uploads import Uploads
from retail_uda.errors import UserError
from retail_uda.evaluation.evaluator import evaluate_photos
from retail_uda.evaluation.report import STYLE, as_text, report_body, report_page, report_table

_STATIC = Path(__file__).with_name("static")
_TAB_STYLES = _STATIC / "recognise.css", _STATIC / "lists.css"
_UPLOADED = "uploaded"
_QUEUE_POLL_SECONDS = 0.2


def build_page(service: Service, test_sets: Sequence[Path], uploads: Uploads) -> gr.Blocks:
    named = {str(number): path for number, path in enumerate(test_sets)}

    def evaluate(choice: str, simulate: bool, token: str, progress: gr.Progress = gr.Progress()) -> str:  # noqa: B008
        classifier, folder = service.classifier, None

        def report(done: int, total: int) -> None:
            if done % 16 == 1:
                progress((done, total), "Checking", unit="photos")

        try:
            folder = named.get(choice) or uploads.folder(token)
            name = folder.name if choice in named else uploads.name(token)
            photos, notes = find_test_set(folder, classifier.info, name)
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
        page = report_page(evaluation, info, name, notes).encode(errors="replace")
        downloads += _download("Download the report", "evaluation.html", "text/html", page)
        return f'<div class="till row">{downloads}</div>{report_body(evaluation, info, name, notes)}'

    with gr.Blocks(title="Till", analytics_enabled=False, fill_width=True) as page:
        with gr.Tab("Recognise"):
            _panel("recognise")
        with gr.Tab("Products"):
            _panel("products")
        with gr.Tab("Review"):
            _panel("review")
        with gr.Tab("Today"):
            _panel("today")
        with gr.Tab("Evaluate"):
            choices = [*((path.name, key) for key, path in named.items()), ("A folder from this computer", _UPLOADED)]
            choice = gr.Radio(choices, value=choices[0][1], label="Test photos")
            chooser, token = _panel("upload"), gr.Textbox(visible=False)
            simulate = gr.Checkbox(label="If the photos have no difficulty levels, simulate them with a hand and blur")
            start, results = gr.Button("Evaluate", variant="primary"), gr.HTML(min_height=80, elem_id="results")
        chooser.upload(None, outputs=[choice, results], js=f"() => ['{_UPLOADED}', '']")
        choice.input(None, outputs=results, js="() => ''")
        with_token = "(choice, simulate) => [choice, simulate, window.uploadToken ?? '']"
        start.click(evaluate, [choice, simulate, token], results, js=with_token, api_visibility="undocumented")
    page.queue(max_size=8)
    # Gradio looks at its queue a thousand times a second, and each time stalls one of a network's threads.
    page._queue.sleep_when_free = page._queue.progress_update_sleep_when_free = _QUEUE_POLL_SECONDS
    return page


def page_options() -> dict[str, Any]:
    """Everything that the page needs is served from here: no fonts or scripts from the internet."""
    return {
        "theme": gr.themes.Base(
            primary_hue="green", text_size="lg", font=["system-ui", "sans-serif"], font_mono=["monospace"]
        ),
        "css": "".join(path.read_text("utf-8") for path in (_STATIC / "page.css", *_TAB_STYLES, STYLE)),
        "footer_links": [],
        "show_error": False,
        "ssr_mode": False,
        "run_history": False,
        "enable_monitoring": False,
        "mcp_server": False,
    }


def script_routes() -> APIRouter:
    router, scripts = (
        APIRouter(include_in_schema=False),
        {path.name: path.read_bytes() for path in _STATIC.glob("*.js")},
    )

    @router.get("/staff/scripts/{name}")
    async def script(name: str) -> Response:
        if name not in scripts:
            raise HTTPException(404)
        return Response(scripts[name], media_type="text/javascript", headers={"Cache-Control": "no-cache"})

    return router


def _panel(name: str) -> gr.HTML:
    template = (_STATIC / f"{name}.html").read_text("utf-8")
    script = f"location.origin + location.pathname.replace(/[/]?$/, '/staff/scripts/{name}.js')"
    start = f"import({script}).then((tab) => tab.start(element, trigger))"
    return gr.HTML(html_template=template, js_on_load=start, apply_default_css=False)


def _download(label: str, name: str, kind: str, content: bytes) -> str:
    address = f"data:{kind};base64,{base64.b64encode(content).decode()}"
    return f'<a class="button" download="{name}" href="{address}">{label}</a>'
