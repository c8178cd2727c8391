"""Showing a run's photos to the student and to the teacher."""

from collections.abc import Callable

import numpy as np
import torch

from retail_uda.config.settings import Settings
from retail_uda.labelling.opinions import Sightings
from retail_uda.labelling.teacher import Teacher
from retail_uda.models.network import Network
from retail_uda.photos.reading import Pixels
from retail_uda.photos.synthesis.painter import Painter
from retail_uda.photos.synthesis.strangers import non_product
from retail_uda.photos.training_data import TrainingData
from retail_uda.rows import stride_for
from retail_uda.seeds import seeded
from retail_uda.training.distributed import DistributedContext

_STUDENTS_SCENES, _TEACHERS_SCENES = 1000, 200
_MOST_ROUNDS = 16
_MOST_IN_FULL_PRECISION = 20_000
_STUDENTS_NON_PRODUCTS, _TEACHERS_NON_PRODUCTS = 192, 64


class Viewer:
    def __init__(self, data: TrainingData, settings: Settings, context: DistributedContext) -> None:
        self.data, self.seed, self.context = data, settings.seed, context
        self.painter, self.products = Painter(data, settings.model.side), data.labels[data.references]
        plan = settings.self_training
        stride = 1 if plan.weight else stride_for(data.crop_count, plan.crops_for(len(data.products)))
        self.crops = np.arange(0, data.crop_count, stride)
        """The rows of the crops to label. Where only calibration needs that, a large store is sampled."""
        self.student_scenes = len(self.products) * int(np.clip(_STUDENTS_SCENES // len(self.products), 2, _MOST_ROUNDS))
        # Without crops, scenes are all that there is to set thresholds by.
        rounds = np.clip(_TEACHERS_SCENES // len(self.products), 0 if len(self.crops) else 1, _MOST_ROUNDS)
        self._teacher_scenes = len(self.products) * int(rounds)

    @property
    def teacher_pictures(self) -> int:
        """How many the teacher is shown in a run."""
        return len(self.products) + self._teacher_scenes + len(self.crops) + _TEACHERS_NON_PRODUCTS

    def student(self, network: Network, plain: bool = False) -> Sightings:
        painter, references = self.painter, self.data.references
        return Sightings(
            network.encoder.parts,
            self.products,
            self._by_student(network, lambda number: painter.plain(references[number]), len(references) * plain),
            self._by_student(network, self.student_scene, self.student_scenes),
            self._crops_by_student(network, lambda number: painter.crop(self.crops[number])),
        )

    def teacher(self, teacher: Teacher) -> Sightings:
        painter, references = Painter(self.data, teacher.side), self.data.references
        plain = teacher.descriptors(lambda number: painter.plain(references[number]), len(references), "catalogue")
        scenes = teacher.descriptors(lambda number: self._scene(painter, number), self._teacher_scenes, "scenes")
        crops = teacher.descriptors(
            lambda number: painter.crop(self.crops[number]), len(self.crops), "store crops", np.float16
        )
        return Sightings(teacher.parts, self.products, plain, scenes, crops)

    def student_scene(self, number: int) -> Pixels:
        return self._scene(self.painter, number)

    def harder_crops(self, network: Network) -> np.ndarray:
        def paint(number: int) -> Pixels:
            rng = seeded(self.seed, "harder", number)
            return self.painter.harder(self.painter.crop(self.crops[number], rng), ("O", "E", "M", "H"), rng)

        return self._crops_by_student(network, paint)

    def student_non_products(self, network: Network) -> np.ndarray:
        return self._by_student(network, self._non_products(self.painter.side), _STUDENTS_NON_PRODUCTS)

    def teacher_non_products(self, teacher: Teacher) -> np.ndarray:
        return teacher.descriptors(self._non_products(teacher.side), _TEACHERS_NON_PRODUCTS, "non-products")

    def _non_products(self, side: int) -> Callable[[int], Pixels]:
        return lambda number: non_product(side, seeded(self.seed, "non-products", number))

    def _scene(self, painter: Painter, number: int) -> Pixels:
        row = self.data.references[number % len(self.products)]
        return painter.scene(self.data.cut_out(row), seeded(self.seed, "sightings", number))

    def _crops_by_student(self, network: Network, paint: Callable[[int], Pixels]) -> np.ndarray:
        kept_as = torch.float16 if len(self.crops) > _MOST_IN_FULL_PRECISION else torch.float32
        return self._by_student(network, paint, len(self.crops), kept_as)

    def _by_student(
        self, network: Network, paint: Callable[[int], Pixels], count: int, kept_as: torch.dtype = torch.float32
    ) -> np.ndarray:
        describe = network.eval().descriptors
        found = self.context.map_images(lambda images: describe(images).to(kept_as), paint, count)
        return found.numpy().reshape(count, sum(network.encoder.parts))
