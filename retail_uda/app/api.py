"""The HTTP API for checkout software."""

import time
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Histogram, generate_latest

from retail_uda.app.service import Service
from retail_uda.app.wire import PHOTO_BODY, Json, read_body
from retail_uda.errors import PhotoError
from retail_uda.ids import product_id
from retail_uda.recognition.answers import Result
from retail_uda.recognition.products import Product


@dataclass
class Change:
    name: str | None = None
    removed: bool | None = None


def checkout_routes(service: Service) -> APIRouter:
    router, registry = APIRouter(), CollectorRegistry()
    answers = Counter("retail_uda_answers", "Answers given", ["status"], registry=registry)
    buckets = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
    seconds = Histogram("retail_uda_classify_seconds", "Time to answer a request", buckets=buckets, registry=registry)

    def counted(name: str | None, result: Result | PhotoError) -> dict[str, Any]:
        answers.labels("error" if isinstance(result, PhotoError) else result.status).inc()
        return {"path": name} | ({"error": str(result)} if isinstance(result, PhotoError) else result.to_json())

    @router.post("/v1/classify", openapi_extra=PHOTO_BODY, response_model=Result | list[Result])
    async def classify(
        request: Request, only: Annotated[list[str] | None, Query()] = None, fuse: bool = False
    ) -> Response:
        """A photo as the body gets one answer. A form's files get a list, or with `fuse` one answer for them all."""
        started, classifier = time.perf_counter(), service.classifier
        names, photos = await read_body(request)
        results = await service.work_on(
            photos, lambda: [classifier.fuse(photos, only=only)] if fuse else list(classifier.stream(photos, only=only))
        )
        found = [counted(name, result) for name, result in zip(names, results, strict=False)]
        seconds.observe(time.perf_counter() - started)
        if fuse or names == [None]:
            return Json(found[0], 400 if "error" in found[0] else 200)
        return Json(found)

    @router.head("/healthz", include_in_schema=False)
    @router.get("/healthz")
    def health() -> dict[str, Any]:
        """`reload_failed` says that the model file has changed, and the new one does not work."""
        classifier = service.classifier
        facts = {"model": classifier.info.id, "device": classifier.device, "products": len(classifier.info.products)}
        return {"status": "ok", **facts, "reload_failed": service.reload_error is not None}

    @router.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return router


def product_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1/products")

    def found(product: str) -> Product:
        for known in service.classifier.products.list(removed=True):
            if known.product == product_id(product):
                return known
        raise HTTPException(404, f"There is no product '{product}'.")

    @router.get("")
    def list_products(removed: bool = False) -> list[Product]:
        """The products on sale, and with `removed` the others too."""
        return service.classifier.products.list(removed=removed)

    @router.get("/{product:text}/picture", response_class=Response)
    def picture(product: str) -> Response:
        """A small JPEG."""
        if not (jpeg := service.classifier.products.picture(product)):
            raise HTTPException(404, f"There is no picture of '{product}'.")
        return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=60"})

    @router.post("/{product:text}", openapi_extra=PHOTO_BODY, status_code=201)
    async def enrol(product: str, request: Request, name: str | None = None) -> Product:
        """Add a product, or more photos of a known one."""
        _, photos = await read_body(request)

        def work() -> Product:
            service.classifier.enrol(product, photos, name=name)
            return found(product)

        return await service.work_on(photos, work, slow=True)

    @router.patch("/{product:text}")
    def change(product: str, change: Change) -> Product:
        """Rename, remove or restore."""
        products, product = service.classifier.products, found(product).product
        if change.name is not None:
            products.rename(product, change.name)
        if change.removed is not None:
            (products.remove if change.removed else products.restore)(product)
        return found(product)

    @router.delete("/{product:text}")
    def remove(product: str) -> Product:
        """From now on it is `unknown`."""
        return change(product, Change(removed=True))

    return router
