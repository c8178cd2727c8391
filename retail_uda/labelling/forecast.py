"""How long the labelling will take on this machine, from timing a few photos."""

import time
from collections.abc import Callable

import numpy as np

from retail_uda.labelling.labeller import Labeller
from retail_uda.labelling.teacher import Teacher
from retail_uda.models.network import Network
from retail_uda.photos.synthesis.painter import Painter

# On one core: reading and matching a photo's artwork, and its share of every round's linear algebra.
_SECONDS_A_PHOTO = 0.07
_STUDENTS_SAMPLE = 32


def labelling_seconds(labeller: Labeller, network: Network) -> float:
    """All of a run but its steps and its export."""
    viewer, context = labeller.viewer, labeller.context
    photos = len(viewer.crops) + len(viewer.products)
    sample = context.ranks * _STUDENTS_SAMPLE

    def students_pass() -> None:
        context.map_images(network.eval().descriptors, viewer.student_scene, sample)

    students_pass()  # The first one warms up.
    passes = _seconds(students_pass) / sample * (labeller.images_to_come() + labeller.images_each_time)
    teachers = context.on_main(lambda: _teachers_seconds(labeller, labeller.teacher) if labeller.teacher else 0)
    return passes + teachers + photos * _SECONDS_A_PHOTO / context.threads


def _teachers_seconds(labeller: Labeller, teacher: Teacher) -> float:
    """An even sample, so that photos which it knows already count as free. What it sees now is kept."""
    crops, references, painter = labeller.viewer.crops, labeller.data.references, Painter(labeller.data, teacher.side)
    count = len(crops) + len(references)
    sample = [
        painter.crop(crops[number]) if number < len(crops) else painter.plain(references[number - len(crops)])
        for number in np.unique(np.linspace(0, count - 1, teacher.at_once, dtype=int)).tolist()
    ]
    return _seconds(lambda: teacher.study(sample)) * labeller.viewer.teacher_pictures / len(sample)


def _seconds(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began
