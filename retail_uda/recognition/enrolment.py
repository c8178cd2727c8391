"""What a model makes of a photo that is enrolled without training."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from retail_uda.photos.cache import SIDE
from retail_uda.photos.reading import Pixels, squash
from retail_uda.recognition.model_file import ModelInfo
from retail_uda.recognition.runtime import Runtime


class Views(NamedTuple):
    """What an encoder is shown beside the photo itself."""

    scenes: int
    frames: int | None = None
    """Given this, a photo with a busy background is not staged, but moved about so many times."""


_STUDENTS_OF_STAFF, _TEACHERS_OF_STAFF = Views(16, 8), Views(2, 0)
_OF_CATALOGUE = Views(8)


class Shot(NamedTuple):
    """An enrolled photo."""

    name: str
    from_catalogue: bool = False
    """Staff's photos are taken to be like the checkout camera's."""

    @classmethod
    def of(cls, name: str, source: str, model: ModelInfo) -> Shot:
        """A model that does not know how its catalogue differs from its store takes every photo as staff's."""
        return cls(name, source == "catalogue" and model.gallery.catalogue_shift is not None)


def students_views(shot: Shot) -> Views:
    return _OF_CATALOGUE if shot.from_catalogue else _STUDENTS_OF_STAFF


def teachers_views(shot: Shot, model: ModelInfo) -> Views:
    if not shot.from_catalogue:
        return _TEACHERS_OF_STAFF
    return _OF_CATALOGUE if model.gallery.teacher_saw_scenes else Views(0)


def students_embedding(runtime: Runtime, photo: Image.Image, views: Views) -> np.ndarray:
    return runtime.student(_painted(photo, runtime.info.student_side, views))[0].mean(axis=0)


def teachers_descriptor(runtime: Runtime, photo: Image.Image, views: Views) -> np.ndarray:
    """This takes most of an enrolment's time, and is the same for every model that has this teacher."""
    return runtime.teacher(_painted(photo, runtime.info.side, views)).mean(axis=0)


def _painted(photo: Image.Image, side: int, views: Views) -> list[Pixels]:
    from retail_uda.photos.synthesis.scenes import cut_out, jiggle, stage  # OpenCV is slow to import.

    square, rng = squash(photo, SIDE), np.random.default_rng(0)
    product = cut_out(square, photo.width / photo.height)
    if product.lifted or views.frames is None:
        more = [stage(product, None, side, number % 3 == 0, rng) for number in range(views.scenes)]
    else:
        more = [jiggle(square, side, rng) for _ in range(views.frames)]
    return [squash(photo, side), *more]
