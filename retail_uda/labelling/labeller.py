"""The labelling stage: before the first step, between rounds of the loop, and after the last.

The first process labels, and hands the others the result.
"""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from accelerate.utils import broadcast

from retail_uda.export.teacher import write_teacher
from retail_uda.files import write_bytes
from retail_uda.labelling.artwork import ArtworkMatcher, share_artwork
from retail_uda.labelling.blocks import Block, fits_one_block, split_store
from retail_uda.labelling.consensus import (
    Labels,
    Opinions,
    Witness,
    columns_of,
    label_crops,
    student_weight,
    twins_in_store,
)
from retail_uda.labelling.groups import Group, group_crops, most_useful_first
from retail_uda.labelling.opinions import Comparison, Sightings, best_photos, compare, twins_in_catalogue
from retail_uda.labelling.sightings import Viewer
from retail_uda.labelling.spaces import SPACE_WIDTH, neighbour_graph, store_space
from retail_uda.labelling.teacher import Teacher
from retail_uda.models.network import Network
from retail_uda.photos.training_data import LARGE_RANGE, UNLABELLED, TrainingData
from retail_uda.runs.folder import Record, RunFolder
from retail_uda.training.distributed import DistributedContext

# The teacher's first blocks know colours, which its feature all but ignores.
_EARLY_WEIGHT, _EARLY_FLOOR = 0.3, 0.5
# Without crops, the student cannot be compared with the teacher.
_UNTRIED_STUDENT = 0.5
# On a CPU, looking at more images than this takes longer than the steps between two rounds do.
_TOO_MANY_TO_REPEAT = 20_000


@dataclass(frozen=True)
class Judged:
    """One block of the store. Its rows are the block's crops, and its columns the block's products."""

    block: Block
    labels: Labels
    opinions: Opinions
    space: np.ndarray
    student_weight: float


@dataclass(frozen=True)
class Conclusion:
    groups: list[Group]
    """The most useful question first."""
    twins: list[list[int]]
    student_weight: float
    """How far the student counts beside the teacher."""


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
        keep_in = settings.machine.cache or self.run.descriptors
        return Teacher(self.run.teacher, keep_in, earlier, self.context.threads, self.context.gpu)

    @cached_property
    def teachers_sightings(self) -> Sightings | None:
        return self.viewer.teacher(self.teacher) if self.teacher else None

    def rounds(self, steps: int) -> list[int]:
        """The steps before which the crops are labelled anew."""
        start, count = self.settings.self_training.start, self._round_count
        return [int(steps * (start + (1 - start) * number / count)) for number in range(count)]

    def images_to_come(self) -> int:
        """About how many images the rounds and the calibration pass through the student."""
        return self.images_each_time * (self._round_count + 2)

    @property
    def images_each_time(self) -> int:
        return len(self.viewer.crops) + self.viewer.student_scenes

    @property
    def _round_count(self) -> int:
        count = self.settings.self_training.rounds * self.self_trains
        return min(count, 1) if self.images_each_time > _TOO_MANY_TO_REPEAT and not self.context.on_gpu else count

    def warm_start(self, network: Network) -> np.ndarray:
        """Fit the head on frozen features, and return the labels to begin with.

        A student that is to be a witness begins without the teacher's labels, so that its opinion is its own.
        """
        labels = self.data.staff_labels.clip(UNLABELLED)
        if not self.settings.warm_start.enabled:
            return labels
        seen = self.viewer.student(network)

        if self.data.crop_count:
            least = Witness.ARTWORK if self.self_trains else Witness.GUESS
            labels[self.viewer.crops] = self.context.on_main(lambda: self._to_train_on(seen, False, least))
        own = labels[self.viewer.crops]
        features = np.vstack([seen.scenes[:, seen.part(0)], seen.crops[own >= 0, seen.part(0)]])
        products = np.concatenate([np.resize(seen.products, len(seen.scenes)), own[own >= 0]])
        network.head.fit(*(torch.from_numpy(values).to(self.context.device) for values in (features, products)))
        broadcast(list(network.head.state_dict().values()))  # GPUs do not round alike.
        return labels

    def relabel(self, network: Network) -> np.ndarray:
        """The labels to train on next."""
        seen = self.viewer.student(network)
        return self.context.on_main(lambda: self._to_train_on(seen, True, Witness.GUESS))

    def conclude(self, seen: Sightings) -> Conclusion:
        alike = twins_in_catalogue(self.teachers_sightings or seen)
        twins = {pair for pair in alike if share_artwork(self.data, *pair)}
        if not self.data.crop_count:
            return Conclusion([], sorted(map(list, twins)), _UNTRIED_STUDENT)
        groups, weight, space = [], 0.0, np.zeros((len(seen.crops), SPACE_WIDTH), np.float32)
        for found in self.judge(seen, trained=True):
            crops, products = found.block.crops, found.block.products.tolist()
            twins |= {(products[one], products[other]) for one, other in twins_in_store(found.opinions, found.labels)}
            groups += [group.renumbered(crops, products) for group in group_crops(found.labels, found.space)]
            space[crops, : found.space.shape[1]] = found.space
            weight += found.student_weight * len(crops) / len(seen.crops)
        if len(self.data.products) > LARGE_RANGE:
            # The student was tried before it had seen most products. So many are nearly all packs, which it learns.
            weight = 1.0
        return Conclusion(most_useful_first(groups, space), sorted(map(list, twins)), weight)

    def judge(self, student: Sightings, trained: bool) -> Iterator[Judged]:
        """Each block of the store in turn. A small store is one block."""
        matcher = ArtworkMatcher(self.data, self.context.threads)
        for number, block in enumerate(self._blocks(student)):
            yield self._judge_block(number, block, student, matcher, trained)

    def _judge_block(
        self, number: int, block: Block, student: Sightings, matcher: ArtworkMatcher, trained: bool
    ) -> Judged:
        staff = columns_of(self.data.staff_labels[self.viewer.crops[block.crops]], block.products)
        # Most products of a large store's block are there only as look-alikes.
        is_part = (len(block.crops), len(block.products)) != (len(student.crops), len(self.data.products))
        demand = None
        if is_part:
            demand = self._once(f"demand-{number}", lambda: _first_opinion(*self._within(block, student)).demand())
        student, teacher = self._within(block, student, demand)
        parts = [student.crops[:, student.part(part)] for part in (0, len(student.parts) - 2)]
        if teacher:
            parts += [teacher.crops[:, teacher.part(part)] for part in range(3)]
        first, space = _first_opinion(student, teacher), store_space(parts)
        graph, weight = neighbour_graph(space), 1.0
        teachers, own = None, (compare(student) if teacher else first).by_product()
        if teacher:
            teachers = first.by_product()
            # Measured once: later on, the student has learnt the teacher's labels.
            agreement = partial(student_weight, teachers, own, graph)
            weight = float(self._once(f"weight-{number}", agreement)) if trained else 0.0
        artwork = self._once(f"artwork-{number}", partial(self._match_artwork, matcher, first, block))
        opinions = Opinions(teachers, artwork, own * np.float32(weight), staff)
        if is_part and trained:  # Only now are all three opinions in.
            claimed = opinions.claimed()
            block, opinions = Block(block.crops, block.products[claimed]), opinions.about(claimed)
        return Judged(block, label_crops(opinions, graph), opinions, space, weight)

    def _within(
        self, block: Block, student: Sightings, demand: np.ndarray | None = None
    ) -> tuple[Sightings, Sightings | None]:
        own, teacher = (block.crops, block.products, demand), self.teachers_sightings
        return student.within(*own), teacher and teacher.within(*own)

    def _to_train_on(self, student: Sightings, trained: bool, least: Witness) -> np.ndarray:
        labels = np.full(len(student.crops), UNLABELLED)
        for found in self.judge(student, trained):
            chosen = found.labels.to_train_on(self.settings.self_training.threshold)
            taken = (chosen != UNLABELLED) & (found.labels.witnesses >= least)
            labels[found.block.crops[taken]] = found.block.products[chosen[taken]]
        return labels

    def _blocks(self, student: Sightings) -> list[Block]:
        staff = self.data.staff_labels[self.viewer.crops]
        crops, products = np.arange(len(staff)), np.arange(len(self.data.products))
        if fits_one_block(len(crops), len(products)):
            return [Block(crops, products)]

        def as_flags() -> np.ndarray:
            blocks = split_store(_first_opinion(student, self.teachers_sightings), staff)
            return np.array([[*np.isin(crops, own.crops), *np.isin(products, own.products)] for own in blocks])

        flags = self._once("blocks", as_flags)
        return [Block(crops[row[: len(crops)]], products[row[len(crops) :]]) for row in flags]

    def _match_artwork(self, matcher: ArtworkMatcher, first: Comparison, block: Block) -> np.ndarray:
        if not self.settings.warm_start.match_artwork:
            return np.zeros((len(block.crops), len(block.products)), np.float32)
        crops = self.viewer.crops[block.crops]
        photos = self.data.references[np.isin(self.viewer.products, block.products)]
        return best_photos(matcher.shares(crops, photos, first.by_photo()), first.products)

    def _once(self, name: str, work: Callable[[], np.ndarray | float]) -> np.ndarray:
        """Kept until the run ends, so that a resumed run goes on from the same evidence."""
        if not (path := self.run.evidence / f"{name}.npy").exists():
            np.save(content := io.BytesIO(), work())
            write_bytes(path, content.getvalue())
        return np.load(path)


def _first_opinion(student: Sightings, teacher: Sightings | None) -> Comparison:
    if not teacher:
        return compare(student)
    return compare(teacher).plus(compare(teacher, 1, _EARLY_FLOOR), _EARLY_WEIGHT)
