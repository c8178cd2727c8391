"""A model's range with the shop's changes laid over it, kept current."""

import base64
import contextlib
import io
import threading
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from retail_uda.errors import UserError
from retail_uda.files import write_bytes
from retail_uda.ids import product_id
from retail_uda.photos.folders import require_known
from retail_uda.photos.reading import read_photo, to_picture
from retail_uda.recognition.enrolment import embed_enrolled
from retail_uda.recognition.model_file import ModelInfo
from retail_uda.recognition.runtime import Runtime
from retail_uda.shop.folder import Shop, ShopState


@dataclass(frozen=True)
class Range:
    info: ModelInfo
    shop_version: object

    def on_sale(self, only: Collection[str] | None = None) -> np.ndarray:
        """A flag for each column."""
        if only is None:
            return self._not_removed
        if isinstance(only, str):
            raise UserError(f"`only` takes a list of product ids, not the text {only!r}.")
        chosen = frozenset(product_id(str(product)) for product in only)
        require_known(chosen, self.info.products, "only")
        return self._not_removed & [product in chosen for product in self.info.products]

    @cached_property
    def _not_removed(self) -> np.ndarray:
        removed = set(self.info.removed)
        return np.array([product not in removed for product in self.info.products])


class LiveRange:
    def __init__(self, runtime: Runtime, shop: Shop) -> None:
        self._runtime, self._shop, self._lock = runtime, shop, threading.Lock()
        self._range = self._read()

    def current(self) -> Range:
        if self._range.shop_version != self._shop.version():
            with self._lock:
                if self._range.shop_version != self._shop.version():
                    self._range = self._read()
        return self._range

    def _read(self) -> Range:
        version = self._shop.version()
        return Range(_with_shop(self._runtime, self._shop, self._shop.read()), version)


def embedding_of(runtime: Runtime, shop: Shop, name: str) -> np.ndarray:
    """Of one of the shop's photos."""
    cached = shop.folder / "cache" / runtime.info.id / f"{name}.npy"
    with contextlib.suppress(OSError, ValueError, EOFError):
        return np.load(cached)
    embedding = embed_enrolled(runtime, read_photo(shop.photo_path(name)))
    np.save(content := io.BytesIO(), embedding)
    with contextlib.suppress(OSError):  # A till may only be allowed to read the shop.
        write_bytes(cached, content.getvalue())
    return embedding


def _with_shop(runtime: Runtime, shop: Shop, state: ShopState) -> ModelInfo:
    info, embeddings = runtime.info, {}
    products, removed = list(info.products), set(info.removed)
    details, pictures, enrolled = dict(info.details), dict(info.pictures), dict(info.enrolled_photos)
    for product, entry in state.products.items():
        if new := [name for name in entry.photos if name not in enrolled.get(product, ())]:
            if product not in products:
                products.append(product)
                picture = to_picture(read_photo(shop.photo_path(new[0]), at_least=224))
                pictures[product] = base64.b64encode(picture).decode()
            embeddings[products.index(product)] = [embedding_of(runtime, shop, name) for name in new]
            enrolled[product] = [*enrolled.get(product, ()), *new]
        if entry.name:
            details[product] = details.get(product, {}) | {"name": entry.name}
        if entry.removed is not None:
            (removed.add if entry.removed else removed.discard)(product)
    return replace(
        info,
        products=products,
        gallery=info.gallery.with_enrolled(embeddings),
        calibration=replace(info.calibration, accept=state.accept.get(info.id, info.calibration.accept)),
        details=details,
        removed=sorted(removed.intersection(products)),
        enrolled_photos=enrolled,
        pictures=pictures,
    )
