"""The labelling stage: before the first step, between rounds of the loop, and after the last.

The first process labels, and hands the others the result.
"""

import io
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from accelerate.utils import broadcast

from retail_uda.export.teacher import write_teacher
from retail_uda.files import write_bytes
from retail_uda.labelling.artwork import match_artwork, share_artwork
from retail_uda.labelling.consensus import Labels, Opinions, Witness, label_crops, student_weight, twins_in_store
from retail_uda.labelling.groups import Group, group_crops, most_useful_first
from retail_uda.labelling.opinions import Sightings, by_product, photo_similarities, twins_in_catalogue
from retail_uda.labelling.sightings import Viewer
from retail_uda.labelling.spaces import neighbour_graph, store_space
from retail_uda.labelling.teacher import Teacher
from retail_uda.models.network import Network
from retail_uda.photos.training_data import UNLABELLED, TrainingData
from retail_uda.runs.folder import Record, RunFolder
from retail_uda.training.distributed import DistributedContext

# The teacher's first blocks know colours, which its feature all but ignores.
_EARLY_WEIGHT, _EARLY_FLOOR = 0.3, 0.5
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    labels: Labels
    opinions: Opinions
    space: np.ndarray


class Labeller:
    def __init__(self, record: Record, run: RunFolder, data: TrainingData, context: DistributedContext) -> None:
        self.record, self.run, self.data, self.context, self.settings = record, run, data, context, record.settings
        self.viewer = Viewer(data, self.settings, context)
        self.self_trains = bool(self.settings.self_training.weight and data.crop_count)
        if self.settings.teacher != "none":
            context.on_main(lambda: write_teacher(record, run))

    @cached_property
    def teacher(self) -> Teacher | None:
        settings = self.settings
        if settings.teacher == "none":
            return None
        earlier = [RunFolder(settings.from_run).descriptors] if settings.from_run else []
        return Teacher(self.run.teacher, settings.machine.cache or self.run.descriptors, earlier, self.context.threads)

    @cached_property
    def teachers_sightings(self) -> Sightings | None:
        return self.viewer.teacher(self.teacher) if self.teacher else None

    @property
    def student_weight(self) -> float:
        """How far the student counts beside the teacher. Without crops to compare them on, half."""
        return float(self._once("weight", lambda: np.array(0.5)))

    def rounds(self, steps: int) -> list[int]:
        """The steps before which the crops are labelled anew."""
        plan = self.settings.self_training
        shares = (plan.start + (1 - plan.start) * number / plan.rounds for number in range(plan.rounds))
        return [int(steps * share) for share in shares] * self.self_trains

    def images_to_come(self) -> int:
        """About how many images the rounds and the calibration pass through the student."""
        each_time = len(self.viewer.crops) + self.viewer.student_scenes
        return each_time * (self.settings.self_training.rounds * self.self_trains + 2)

    def warm_start(self, network: Network) -> np.ndarray:
        """Fit the head on frozen features, and return the labels to begin with.

        A student that is to be a witness begins without the teacher's labels, so that its opinion is its own.
        """
        labels = self.data.staff_labels.clip(UNLABELLED)
        if not self.settings.warm_start.enabled:
            return labels
        seen = self.viewer.student(network)

        def first_labels() -> np.ndarray:
            found = self.judge(seen, trained=False).labels
            chosen = found.to_train_on(self.settings.self_training.threshold)
            return np.where(found.witnesses >= Witness.ARTWORK, chosen, UNLABELLED) if self.self_trains else chosen

        if self.data.crop_count:
            labels[self.viewer.crops] = self.context.on_main(first_labels)
        own = labels[self.viewer.crops]
        features = np.vstack([seen.scenes, seen.crops[own >= 0]])[:, seen.part(0)]
        products = np.concatenate([np.resize(seen.products, len(seen.scenes)), own[own >= 0]])
        network.head.fit(*(torch.from_numpy(values).to(self.context.device) for values in (features, products)))
        broadcast(list(network.head.state_dict().values()))  # GPUs do not round alike.
        return labels

    def relabel(self, network: Network) -> np.ndarray:
        """The labels to train on next."""
        seen, threshold = self.viewer.student(network), self.settings.self_training.threshold
        return self.context.on_main(lambda: self.judge(seen, trained=True).labels.to_train_on(threshold))

    def conclude(self, seen: Sightings) -> tuple[list[Group], list[list[int]]]:
        """The store's groups, the most useful question first, and the pairs that cannot be told apart."""
        alike = twins_in_catalogue(self.teachers_sightings or seen)
        twins, groups = {pair for pair in alike if share_artwork(self.data, *pair)}, []
        if self.data.crop_count:
            verdict = self.judge(seen, trained=True)
            twins |= twins_in_store(verdict.opinions, verdict.labels)
            groups = most_useful_first(group_crops(verdict.labels, verdict.space), verdict.space)
        return groups, [list(pair) for pair in sorted(twins)]

    def judge(self, student: Sightings, trained: bool) -> Verdict:
        teacher, products = self.teachers_sightings, self.viewer.products
        parts = [student.crops[:, student.part(number)] for number in (0, len(student.parts) - 2)]
        if teacher:
            parts += [teacher.crops[:, teacher.part(number)] for number in range(3)]
        space = store_space(parts)
        graph, suggested = neighbour_graph(space), photo_similarities(student)
        students, teachers = by_product(suggested, products), None
        if teacher:
            suggested = self._teachers_similarities
            teachers = by_product(suggested, products)
            # Measured once: later on, the student has learnt the teacher's labels.
            weight = trained and self._once("weight", lambda: np.array(student_weight(teachers, students, graph)))
            students = students * np.float32(weight)
        artwork = self._once("artwork", lambda: self._match_artwork(suggested))
        opinions = Opinions(teachers, artwork, students, self.data.staff_labels[self.viewer.crops])
        return Verdict(label_crops(opinions, graph), opinions, space)

    @cached_property
    def _teachers_similarities(self) -> np.ndarray:
        seen = self.teachers_sightings
        assert seen
        return photo_similarities(seen) + _EARLY_WEIGHT * photo_similarities(seen, 1, _EARLY_FLOOR)

    def _match_artwork(self, suggested: np.ndarray) -> np.ndarray:
        if not self.settings.warm_start.match_artwork:
            return np.zeros((len(suggested), len(self.data.products)), np.float32)
        return match_artwork(self.data, self.viewer.crops, suggested, self.context.threads)

    def _once(self, name: str, work: Callable[[], np.ndarray]) -> np.ndarray:
        """Kept until the run ends, so that a resumed run goes on from the same evidence."""
        if not (path := self.run.evidence / f"{name}.npy").exists():
            np.save(content := io.BytesIO(), work())
            write_bytes(path, content.getvalue())
        return np.load(path)
