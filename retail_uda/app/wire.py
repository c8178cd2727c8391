"""How ids and photos travel over HTTP."""

import json
import re
from collections.abc import Collection
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from starlette.convertors import Convertor, register_url_convertor

from retail_uda.errors import UserError
from retail_uda.ids import product_id

MOST_PHOTOS = 64
_BINARY = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"photos": {"type": "array", "items": _BINARY}}}
PHOTO_BODY = {
    "requestBody": {
        "required": True,
        "content": {"image/*": {"schema": _BINARY}, "multipart/form-data": {"schema": _FORM}},
    }
}
UNNAMED = "checkout"
TillName = Annotated[str, Query(min_length=1, max_length=60, description="The name under which this till is counted.")]
_NOT_UTF8 = re.compile(r"[\ud800-\udfff]")


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        # An old model may hold an id that is not UTF-8. Python's escape for such a byte is also JSON's.
        text = json.dumps(content, ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=vars)
        return text.encode(errors="backslashreplace")


class _Text(Convertor[str]):
    """`{product:text}` in a route. A slash in it may also come bare, so longer routes must be declared first."""

    regex = r"(?s:.*)[^/]"

    def convert(self, value: str) -> str:
        return unquote(value)

    def to_string(self, value: str) -> str:
        return _escaped(value)


register_url_convertor("text", _Text())


def path_to_route_on(raw_path: bytes) -> str:
    """The path with its escaped slashes still escaped, so that the id `a/picture` is not the picture of `a`."""
    return "/".join(_escaped(unquote(part)) for part in raw_path.split(b"/"))


def find_product(given: str, products: Collection[str]) -> str:
    if (product := product_id(given)) in products:
        return product
    if "\ufffd" in product:  # All that an address can hold of a byte that is not UTF-8.
        alike = [own for own in products if _NOT_UTF8.sub("\ufffd", own) == product]
        if len(alike) == 1:
            return alike[0]
    raise HTTPException(404, f"There is no product '{product}'.")


async def read_body(request: Request) -> tuple[list[str | None], list[bytes]]:
    """The names and contents of a form's files, or the body as one photo without a name."""
    if not request.headers.get("content-type", "").startswith("multipart/"):
        if not (body := await request.body()):
            raise UserError("The request is empty. Send a photo as its body.")
        return [None], [body]
    async with request.form(max_files=MOST_PHOTOS) as form:
        if not (files := [part for _, part in form.multi_items() if not isinstance(part, str)]):
            raise UserError("The form holds no files.")
        return [file.filename or "" for file in files], [await file.read() for file in files]


def jpeg_response(content: bytes, seconds: int = 60) -> Response:
    """The browser may keep it for `seconds`."""
    keeping = f"private, max-age={seconds}" if seconds else "no-store"
    return Response(content, media_type="image/jpeg", headers={"Cache-Control": keeping})


def _escaped(part: str) -> str:
    return part.replace("%", "%25").replace("/", "%2F")
