"""The HTTP API for checkout software."""

import time
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Histogram, generate_latest

from retail_uda.app.activity import Activity, Today, TodaysMetrics
from retail_uda.app.corrections import Correction, Corrections
from retail_uda.app.service import Service
from retail_uda.app.wire import PHOTO_BODY, UNNAMED, Json, TillName, read_body
from retail_uda.errors import PhotoError, UserError
from retail_uda.recognition.answers import Result
from retail_uda.recognition.checking import Check


def checkout_routes(service: Service, activity: Activity) -> APIRouter:
    router, registry = APIRouter(), CollectorRegistry()
    answers = Counter("retail_uda_answers", "Answers given", ["status"], registry=registry)
    buckets = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
    seconds = Histogram("retail_uda_classify_seconds", "Time to answer a request", buckets=buckets, registry=registry)
    registry.register(TodaysMetrics(lambda: activity.today(service.classifier.info)))

    def counted(name: str | None, result: Result | PhotoError, till: str) -> dict[str, Any]:
        if isinstance(result, Result):
            activity.count(till, result.status)
        answers.labels("error" if isinstance(result, PhotoError) else result.status).inc()
        return {"path": name} | ({"error": str(result)} if isinstance(result, PhotoError) else result.to_json())

    @router.post("/v1/classify", openapi_extra=PHOTO_BODY, response_model=Result | list[Result])
    async def classify(
        request: Request,
        only: Annotated[list[str] | None, Query()] = None,
        store: str = "",
        fuse: bool = False,
        till: TillName = UNNAMED,
    ) -> Response:
        """A photo as the body gets one answer. A form's files get a list, or with `fuse` one answer for them all."""
        if only and store:
            raise UserError("Give `only` or `store`, not both.")
        names, photos = await read_body(request)
        started, classifier = time.perf_counter(), service.classifier

        def work() -> list[Result | PhotoError]:
            on_sale = classifier.products.range_of(store) if store else only
            return [classifier.fuse(photos, only=on_sale)] if fuse else list(classifier.stream(photos, only=on_sale))

        results = await service.work_on(photos, work)
        found = [counted(name, result, till) for name, result in zip(names, results, strict=False)]
        seconds.observe(time.perf_counter() - started)
        if fuse or names == [None]:
            return Json(found[0], 400 if "error" in found[0] else 200)
        return Json(found)

    @router.post("/v1/check", openapi_extra=PHOTO_BODY, response_model=Check)
    async def check(request: Request, product: str) -> Response:
        """Whether the photo, or a form's photos of one item, show the `product` that was scanned."""
        _, photos = await read_body(request)
        product = service.find_product(product)
        found = await service.work_on(photos, lambda: service.classifier.check(photos, product=product))
        return Json(found.to_json())

    @router.get("/v1/today", response_model=Today)
    def today() -> Response:
        """The shares of today's items that were rung up, asked about, unknown and corrected."""
        return Json(activity.today(service.classifier.info))

    @router.head("/healthz", include_in_schema=False)
    @router.get("/healthz")
    def health() -> Response:
        """`problems` says what is wrong with the shop, and `reload_failed` that a new model file does not work."""
        classifier = service.classifier
        problems = classifier.products.problems()
        facts = {"model": classifier.info.id, "device": classifier.device, "products": len(classifier.info.products)}
        reload = {"reload_failed": service.reload_error is not None, "reload_error": service.reload_error}
        return Json({"status": "degraded" if problems else "ok", **facts, "problems": problems, **reload})

    @router.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return router


def correction_routes(service: Service, corrections: Corrections) -> APIRouter:
    router = APIRouter(prefix="/v1/corrections")

    @router.post("", openapi_extra=PHOTO_BODY, status_code=201, response_model=Correction)
    async def correct(
        request: Request,
        product: str,
        answered: Annotated[str, Query(max_length=200)] = "",
        item: Annotated[str, Query(max_length=200)] = "",
        till: TillName = UNNAMED,
    ) -> Response:
        """The crop shows `product`, where the model had `answered` another. An `item` keeps only its last label."""
        _, photos = await read_body(request)
        if len(photos) > 1:
            raise UserError("A correction takes one photo.")
        product = service.find_product(product)
        made = await service.work_on(photos, lambda: corrections.make(photos[0], product, item, answered, till))
        return Json(made, 201)

    @router.delete("/{item:text}", status_code=204)
    def withdraw(item: str) -> None:
        corrections.withdraw(item)

    return router
