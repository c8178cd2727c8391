"""Routes that only the staff page calls."""

from typing import Annotated

import anyio
from fastapi import APIRouter, Query, Request, Response

from retail_uda.app.collecting import Collector, kept_crop
from retail_uda.app.search import Search
from retail_uda.app.service import Service
from retail_uda.app.tills import Tills
from retail_uda.app.uploads import Uploads
from retail_uda.app.wire import Json, TillName, jpeg_response, read_body


def camera_routes(service: Service, tills: Tills, collector: Collector) -> APIRouter:
    router = APIRouter(prefix="/staff", include_in_schema=False)

    @router.post("/tills/{token}")
    async def frame(
        token: str,
        view: int,
        seconds: Annotated[float, Query(ge=0, allow_inf_nan=False)],
        request: Request,
        till: TillName | None = None,
    ) -> Response:
        _, photos = await read_body(request)
        return Json(await service.work_on(photos, lambda: tills.open(token, view).push(photos[0], seconds, till)))

    @router.get("/tills/{token}/{key}")
    def crop(token: str, key: str) -> Response:
        return jpeg_response(tills.crop(token, key), seconds=0)

    @router.post("/preview")
    async def preview(request: Request) -> Response:
        """Most browsers cannot show HEIC or TIFF."""
        _, photos = await read_body(request)
        return jpeg_response(await service.work_on(photos, lambda: kept_crop(photos[0])), seconds=0)

    @router.post("/collected")
    async def collect(request: Request) -> None:
        _, photos = await read_body(request)
        await service.work_on(photos, lambda: collector.collect(photos[0]), slow=True)

    @router.get("/kept")
    def kept() -> Response:
        return Json(collector.summary(service.classifier.path))

    return router


def staff_routes(service: Service, uploads: Uploads) -> APIRouter:
    router, search = APIRouter(prefix="/staff", include_in_schema=False), Search()

    @router.get("/role")
    def role(request: Request) -> str:
        return request.scope.get("role", "staff")

    @router.get("/search")
    def find(query: str = "", most: Annotated[int, Query(ge=1, le=1000)] = 30, sold_here: bool = False) -> Response:
        return Json(search.find(service.classifier, query, most, sold_here))

    @router.post("/uploads")
    def begin_upload(name: str = "", files: int = 0, size: int = 0) -> str:
        return uploads.begin(name, files, size)

    @router.put("/uploads/{token}")
    async def upload(token: str, name: str, request: Request) -> None:
        await anyio.to_thread.run_sync(uploads.add, token, name, await request.body())

    @router.delete("/uploads/{token}")
    def drop_upload(token: str) -> None:
        uploads.drop(token)

    return router
