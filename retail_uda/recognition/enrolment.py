"""What a model makes of a photo that is enrolled without training."""

import numpy as np
from PIL import Image

from retail_uda.photos.cache import SIDE
from retail_uda.photos.reading import Pixels, squash
from retail_uda.recognition.runtime import Runtime

_VIEWS_PER_PHOTO = 12
_TEACHERS_SCENES = 2


def embed_enrolled(runtime: Runtime, photo: Image.Image) -> np.ndarray:
    """A vector of the gallery's width, for `Gallery.with_enrolled`. It is slow, and depends on the model alone."""
    views, staged = _views(photo, runtime.info.side)
    looks = [runtime.student(views)[0]]
    if runtime.info.calibration.teacher:
        looks.append(runtime.teacher(views[: 1 + _TEACHERS_SCENES * staged]))
    return np.concatenate([embeddings.mean(axis=0) for embeddings in looks])


def _views(photo: Image.Image, side: int) -> tuple[list[Pixels], bool]:
    """The photo and more views of it. A catalogue photo is staged as in training, and a store photo is moved about."""
    from retail_uda.photos.synthesis.scenes import cut_out, jiggle, stage  # OpenCV is slow to import.

    square, rng = squash(photo, SIDE), np.random.default_rng(0)
    product = cut_out(square, photo.width / photo.height)
    if product.lifted:
        views = [stage(product, None, side, number % 3 == 0, rng) for number in range(2 * _VIEWS_PER_PHOTO)]
    else:
        views = [jiggle(square, side, rng) for _ in range(_VIEWS_PER_PHOTO)]
    return [squash(photo, side), *views], product.lifted
