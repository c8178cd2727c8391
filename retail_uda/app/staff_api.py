"""Routes that only the staff page calls."""

import anyio
from fastapi import APIRouter, Request

from retail_uda.app.collecting import Collector
from retail_uda.app.service import Service
from retail_uda.app.uploads import Uploads
from retail_uda.app.wire import read_body


def staff_routes(service: Service, collector: Collector, uploads: Uploads) -> APIRouter:
    router = APIRouter(prefix="/staff", include_in_schema=False)

    @router.post("/labelled/{product:text}")
    async def label(product: str, request: Request) -> str:
        _, photos = await read_body(request)
        return await service.work_on(photos, lambda: collector.label(service.find_product(product), photos[0]))

    @router.delete("/labelled/{product:text}/{name}")
    def unlabel(product: str, name: str) -> None:
        collector.unlabel(service.find_product(product), name)

    @router.post("/collected")
    async def collect(request: Request) -> str:
        _, photos = await read_body(request)
        return await service.work_on(photos, lambda: collector.collect(photos[0]), slow=True)

    @router.get("/kept")
    def kept() -> dict[str, object]:
        return collector.summary(service.classifier.path)

    @router.post("/uploads")
    def begin_upload() -> str:
        return uploads.begin()

    @router.put("/uploads/{token}")
    async def upload(token: str, name: str, request: Request) -> None:
        await anyio.to_thread.run_sync(uploads.add, token, name, await request.body())

    @router.delete("/uploads/{token}")
    def drop_upload(token: str) -> None:
        uploads.drop(token)

    return router
