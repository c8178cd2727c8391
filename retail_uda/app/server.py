"""Putting the API and the page together."""

import logging
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib import metadata
from pathlib import Path

import gradio as gr
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from retail_uda.app.access import Access
from retail_uda.app.activity import Activity
from retail_uda.app.api import checkout_routes, correction_routes
from retail_uda.app.collecting import Collector
from retail_uda.app.corrections import Corrections
from retail_uda.app.guard import Guard, error_response
from retail_uda.app.page import build_page, page_options, script_routes
from retail_uda.app.proxied import AtAnyPath
from retail_uda.app.range_api import product_routes, shop_routes
from retail_uda.app.review_api import review_routes
from retail_uda.app.service import Service
from retail_uda.app.staff_api import camera_routes, staff_routes
from retail_uda.app.tills import Tills
from retail_uda.app.uploads import Uploads
from retail_uda.app.wire import Json
from retail_uda.errors import UserError
from retail_uda.photos.folders import subfolders
from retail_uda.recognition.enrol_checks import DoubtfulEnrolment

COLLECT_MEGABYTES = 200
_OPEN = Access()
_POLL_SECONDS = 1.0
log = logging.getLogger(__name__)


def create_app(
    service: Service,
    test_sets: Sequence[Path] = (),
    access: Access = _OPEN,
    collect_megabytes: float = COLLECT_MEGABYTES,
) -> ASGIApp:
    for folder in test_sets:
        subfolders(folder)
    uploads, activity, stop = Uploads(), Activity(), threading.Event()
    corrections = Corrections(service.shop, activity)
    tills = Tills(service, corrections, activity)

    def keep_house() -> None:
        while not stop.wait(_POLL_SECONDS):
            service.reload()
            uploads.drop_idle()
            tills.drop_idle()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        threading.Thread(target=keep_house, daemon=True).start()
        yield
        stop.set()
        uploads.close()

    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(
        title="retail-uda", version=metadata.version("retail-uda"), lifespan=lifespan, docs_url=None, redoc_url=None
    )
    for kind in (HTTPException, RequestValidationError, UserError, ClientDisconnect, OSError):
        app.add_exception_handler(kind, _explain)
    app.include_router(checkout_routes(service, activity))
    app.include_router(correction_routes(service, corrections))
    app.include_router(product_routes(service))
    app.include_router(shop_routes(service))
    app.include_router(camera_routes(service, tills, Collector(service.shop, round(collect_megabytes * 1e6))))
    app.include_router(staff_routes(service, uploads))
    app.include_router(review_routes(service))
    app.include_router(script_routes())
    page = build_page(service, [folder.resolve() for folder in test_sets], uploads)
    return Guard(AtAnyPath(gr.mount_gradio_app(app, page, "/", **page_options())), access)


def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, DoubtfulEnrolment):
        return Json({"error": str(error), "existing": error.existing, "offer": error.offer}, 409)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        error = HTTPException(422, f"{' '.join(map(str, first['loc']))}: {first['msg']}.")
    elif isinstance(error, OSError):
        log.error("%s", error)
        error = HTTPException(507, f"The server cannot save this: {error.strerror}.")
    return error_response(error if isinstance(error, HTTPException) else HTTPException(400, str(error)))
