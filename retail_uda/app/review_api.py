"""The library's review, for the staff page."""

import os
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Body, HTTPException, Query, Response

from retail_uda.app.collecting import kept_crop
from retail_uda.app.service import Service
from retail_uda.app.wire import Json, jpeg_response

_PHOTOS = 6


def review_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/staff/review", include_in_schema=False)

    @router.get("")
    def questions(most: Annotated[int, Query(ge=1)] = 10) -> Response:
        """A page is told how many photos a group has, and not where they lie."""
        review = service.classifier.review
        asked = [vars(own) | {"photos": len(_still_there(own.photos))} for own in review.questions(most)]
        return Json({"questions": asked, "progress": review.progress()})

    @router.get("/photo")
    def photo(group: str, number: Annotated[int, Query(ge=0)]) -> Response:
        if number >= len(paths := _still_there(service.classifier.review.photos(group))):
            raise HTTPException(404, "The group has no such photo.")
        return jpeg_response(kept_crop(paths[number]))

    @router.post("")
    def answer(group: Annotated[str, Body()], product: Annotated[str, Body()]) -> Response:
        """An empty `product` is none of ours. Gives the change, or null if nothing has changed."""
        return Json(service.classifier.review.answer({group: product}))

    return router


def _still_there(paths: list[str]) -> list[str]:
    return list(islice(filter(os.path.isfile, paths), _PHOTOS))
