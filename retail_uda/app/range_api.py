"""The HTTP API for the range: products, their photos, the stores' lists and the history."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Body, HTTPException, Query, Request, Response

from retail_uda.app.service import Service
from retail_uda.app.wire import PHOTO_BODY, Json, jpeg_response, read_body
from retail_uda.recognition.products import KeptPhoto, Product
from retail_uda.shop.decisions import Change


@dataclass
class ProductChange:
    name: str | None = None
    removed: bool | None = None


def product_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1/products")

    def described(product: str, status: int = 200) -> Response:
        return Json(service.classifier.products.get(product), status)

    def with_photo(product: str, name: str) -> str:
        product = service.find_product(product)
        if all(photo.name != name for photo in service.classifier.products.photos(product)):
            raise HTTPException(404, f"'{product}' has no photo '{name}' in this shop.")
        return product

    @router.get("", response_model=list[Product])
    def list_products(removed: bool = False) -> Response:
        """The products on sale, and with `removed` the others too."""
        return Json(service.classifier.products.list(removed=removed))

    @router.get("/{product:text}/photos/{name:text}", response_class=Response)
    def photo(product: str, name: str) -> Response:
        return jpeg_response(service.classifier.products.photo(with_photo(product, name), name))

    @router.delete("/{product:text}/photos/{name:text}", response_model=Product)
    def delete_photo(product: str, name: str) -> Response:
        """It no longer counts. This can be undone."""
        service.classifier.products.delete_photo(product := with_photo(product, name), name)
        return described(product)

    @router.get("/{product:text}/photos", response_model=list[KeptPhoto])
    def photos(product: str) -> Response:
        """The photos that staff have enrolled or labelled as this product."""
        return Json(service.classifier.products.photos(service.find_product(product)))

    @router.get("/{product:text}/picture", response_class=Response)
    def picture(product: str) -> Response:
        """A small JPEG."""
        if not (jpeg := service.classifier.products.picture(service.find_product(product))):
            raise HTTPException(404, f"There is no picture of '{product}'.")
        return jpeg_response(jpeg)

    @router.get("/{product:text}", response_model=Product)
    def show(product: str) -> Response:
        return described(service.find_product(product))

    @router.post("/{product:text}", openapi_extra=PHOTO_BODY, status_code=201, response_model=Product)
    async def enrol(
        product: str,
        request: Request,
        name: str | None = None,
        barcode: str | None = None,
        price: str | None = None,
        confirm: bool = False,
    ) -> Response:
        """Add a product, or more photos of a known one. What looks like a mistake gets 409, unless you `confirm`."""
        _, photos = await read_body(request)

        def work() -> Response:
            # The undecodable bytes of an address arrive as this character.
            own = service.find_product(product) if "\ufffd" in product else product
            service.classifier.enrol(own, photos, name=name, barcode=barcode, price=price, confirm=confirm)
            return described(own, 201)

        return await service.work_on(photos, work, slow=True)

    @router.patch("/{product:text}", response_model=Product)
    def change(product: str, change: ProductChange) -> Response:
        """Rename, remove or restore."""
        products, product = service.classifier.products, service.find_product(product)
        if change.name is not None:
            products.rename(product, change.name)
        if change.removed is not None:
            (products.remove if change.removed else products.restore)(product)
        return described(product)

    @router.delete("/{product:text}", response_model=Product)
    def remove(product: str) -> Response:
        """From now on it is `unknown`."""
        return change(product, ProductChange(removed=True))

    return router


def shop_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.get("/history", response_model=list[Change])
    def history(most: Annotated[int, Query(ge=1)] = 100) -> Response:
        """The latest first."""
        return Json(service.classifier.products.history(most))

    @router.post("/undo", response_model=Change)
    def undo(change: int | None = None) -> Response:
        """Take back the change of this number, by default the latest that stands."""
        return Json(service.classifier.products.undo(change))

    @router.post("/repair", response_model=list[str])
    def repair() -> Response:
        """Mend the problems that `/healthz` names, and say what was done."""
        return Json(service.classifier.products.repair())

    @router.get("/stores", response_model=list[str])
    def stores() -> Response:
        """The stores that have a range of their own."""
        return Json(service.classifier.products.stores())

    @router.get("/range", response_model=list[str])
    def show_range(store: str = "") -> Response:
        """What this shop sells, or one of its stores."""
        return Json(sorted(service.classifier.products.range_of(store)))

    @router.put("/range", status_code=204)
    def set_range(products: Annotated[list[str], Body()], store: str = "") -> None:
        """Store a list of ids. Without a `store` it holds for every answer. An empty list ends the limit."""
        service.classifier.products.set_range(products, store)

    return router
