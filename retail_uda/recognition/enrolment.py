"""What a model makes of a photo that is enrolled without training."""

import numpy as np
from PIL import Image

from retail_uda.photos.cache import SIDE
from retail_uda.photos.reading import Pixels, squash
from retail_uda.recognition.runtime import Runtime

_STUDENTS_SCENES, _STUDENTS_FRAMES = 16, 8
_TEACHERS_SCENES = 2


def students_embedding(runtime: Runtime, photo: Image.Image) -> np.ndarray:
    views = _views(photo, runtime.info.student_side, _STUDENTS_SCENES, _STUDENTS_FRAMES)
    return runtime.student(views)[0].mean(axis=0)


def teachers_descriptor(runtime: Runtime, photo: Image.Image) -> np.ndarray:
    """This takes most of an enrolment's time, and is the same for every model that has this teacher."""
    return runtime.teacher(_views(photo, runtime.info.side, _TEACHERS_SCENES, 0)).mean(axis=0)


def _views(photo: Image.Image, side: int, scenes: int, frames: int) -> list[Pixels]:
    """The photo and more views of it. A catalogue photo is staged as in training, and a store photo is moved about."""
    from retail_uda.photos.synthesis.scenes import cut_out, jiggle, stage  # OpenCV is slow to import.

    square, rng = squash(photo, SIDE), np.random.default_rng(0)
    product = cut_out(square, photo.width / photo.height)
    if product.lifted:
        views = [stage(product, None, side, number % 3 == 0, rng) for number in range(scenes)]
    else:
        views = [jiggle(square, side, rng) for _ in range(frames)]
    return [squash(photo, side), *views]
