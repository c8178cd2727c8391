"""Products added without training: a few photos become a prototype beside the trained ones."""

import base64
import contextlib
import io
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from retail_uda.files import write_bytes
from retail_uda.photos.cache import SIDE
from retail_uda.photos.reading import read_photo, squash, to_picture
from retail_uda.recognition.model_file import ModelInfo
from retail_uda.recognition.runtime import Runtime
from retail_uda.shop.folder import Shop, ShopState

_VIEWS_PER_PHOTO = 12
_SCATTER = 0.7
"""How far one photo's embedding lies from its product's mean, as a squared share of that mean's length."""


def with_shop(runtime: Runtime, shop: Shop, state: ShopState) -> ModelInfo:
    """The model's range with the shop's changes laid over it."""
    info = runtime.info
    products, owners, prototypes = list(info.products), list(info.prototype_products), [info.prototypes]
    details, pictures, enrolled, removed = (
        dict(info.details),
        dict(info.pictures),
        dict(info.enrolled_photos),
        set(info.removed),
    )
    for product, entry in state.products.items():
        if new := [name for name in entry.photos if name not in enrolled.get(product, ())]:
            if product not in products:
                products.append(product)
                pictures[product] = base64.b64encode(
                    to_picture(read_photo(shop.photo_path(new[0]), at_least=224))
                ).decode()
            owners.append(products.index(product))
            # The mean of a few photos points a little off the product's true direction, which lowers every cosine.
            prototypes.append(prototype(runtime, shop, new)[None] * (1 + _SCATTER / len(new)) ** 0.5)
            enrolled[product] = [*enrolled.get(product, ()), *new]
        if entry.name:
            details[product] = details.get(product, {}) | {"name": entry.name}
        if entry.removed is not None:
            (removed.add if entry.removed else removed.discard)(product)
    return replace(
        info,
        products=products,
        prototypes=np.concatenate(prototypes),
        prototype_products=owners,
        calibration=replace(info.calibration, accept=state.accept.get(info.id, info.calibration.accept)),
        details=details,
        removed=sorted(removed.intersection(products)),
        enrolled_photos=enrolled,
        pictures=pictures,
    )


def prototype(runtime: Runtime, shop: Shop, photos: Sequence[str]) -> np.ndarray:
    mean = np.mean([_embedding(runtime, shop, name) for name in photos], axis=0)
    return mean / np.linalg.norm(mean)


def _embedding(runtime: Runtime, shop: Shop, name: str) -> np.ndarray:
    cached = shop.folder / "cache" / runtime.info.id / f"{name}.npy"
    with contextlib.suppress(OSError, ValueError, EOFError):
        return np.load(cached)
    embedding = runtime.run(_views(read_photo(shop.photo_path(name)), runtime.info.side))[1].mean(axis=0)
    np.save(content := io.BytesIO(), embedding)
    with contextlib.suppress(OSError):  # A till may only be allowed to read the shop.
        write_bytes(cached, content.getvalue())
    return embedding


def _views(photo: Image.Image, side: int) -> np.ndarray:
    """A catalogue photo is restaged as in training, and a store photo is moved about."""
    from retail_uda.photos.synthesis.scenes import cut_out, jiggle, stage  # OpenCV is slow to import.

    square, rng = squash(photo, SIDE), np.random.default_rng(0)
    product = cut_out(square, photo.width / photo.height)
    if product.lifted:
        views = [stage(product, None, side, number % 3 == 0, rng) for number in range(2 * _VIEWS_PER_PHOTO)]
    else:
        views = [jiggle(square, side, rng) for _ in range(_VIEWS_PER_PHOTO)]
    return np.stack([squash(photo, side), *views])
