"""The prototypes that a crop's embedding is compared with: catalogue photos, groups of store crops, enrolments."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from retail_uda.recognition.comparing import Amended, Prototypes

NOBODY = -1
"""The owner of crops that show none of the products."""
VOUCHED, FOR_THE_TEACHER, GUESSED = -1.0, 0.0, 9.0
"""Bars. Every crop clears the first, and none the last. Where there is a teacher, it judges any above the first."""
# How far one photo's embedding lies from its product's mean, as a squared share of that mean's length.
_SCATTER = 0.7
# The bar of an enrolled product, by how much its own photos resemble each other. Things that are unlike the whole
# range, such as fruit among cartons, all resemble each other closely, and get no slack.
_LIKENESSES, _ENROLLED_BARS = (0.0, 0.6, 0.75, 0.92), (0.0, 0.48, 0.75, 0.92)
_LIKENESS_OF_ONE_PHOTO = 0.65
_FOLLOWS_FROM = 0.5
# The catalogue's say in a product's centre, beside that of its crops.
_PHOTOS_SAY = 0.75
# A crop resembles other crops more than any catalogue photo, which would hide the products that have no crops.
_WITHOUT_CROPS = 1.35
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Gallery:
    prototypes: np.ndarray
    """Typical embeddings, one a row: the student's, followed by the teacher's where the model has one.

    A model file's stay in half precision, since widening a supermarket's would delay its opening.
    """
    owners: np.ndarray
    """The column of the product that each prototype belongs to, or `NOBODY`."""
    bars: np.ndarray
    """The similarity from which each prototype may ring up its product."""
    groups: list[str]
    """The group of store crops that each prototype stands for. Empty for the others."""
    student_width: int
    centring: float = 0.0
    """How far each prototype is drawn toward its product's centre before a crop is compared with it.

    The nearest group alone also matches a crop's background and pose. What all views share is the product.
    """
    catalogue_shift: np.ndarray | None = None
    """What the embeddings of catalogue photos have in common, and those of store crops lack."""
    teacher_saw_scenes: bool = False
    """Whether its prototypes of catalogue photos are of scenes too. For a large catalogue that takes too long."""
    origin: Gallery | None = field(default=None, repr=False)
    """The gallery that this is an edit of. Centring a supermarket's anew would keep a customer waiting for a second."""

    @property
    def width(self) -> int:
        return self.prototypes.shape[1]

    def student_similarities(self, embeddings: np.ndarray) -> np.ndarray:
        """To each prototype."""
        return self._student.similarities(embeddings)

    def teacher_similarities(self, embeddings: np.ndarray) -> np.ndarray:
        return self._teacher.similarities(embeddings)

    def without(self, rows: np.ndarray) -> Gallery:
        kept = np.delete(np.arange(len(self.owners)), rows)
        prototypes, owners, bars = self.prototypes[kept], self.owners[kept], self.bars[kept]
        groups = [self.groups[row] for row in kept]
        return replace(self, prototypes=prototypes, owners=owners, bars=bars, groups=groups, origin=None)

    def by_product(self, similarities: np.ndarray) -> np.ndarray:
        """The similarity of each product's nearest prototype, and in a last column that of nobody's."""
        nearest = np.full((len(similarities), self._columns + 1), -1, np.float32)
        for best, own in zip(nearest, similarities.astype(np.float32, copy=False), strict=True):
            np.maximum.at(best, self.owners, own)
        return nearest

    def nearest_of(self, similarities: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """For each crop, the row of its product's nearest prototype."""
        return np.where(self.owners == columns[:, None], similarities, -np.inf).argmax(axis=1)

    def with_enrolled(self, enrolled: Mapping[int, Sequence[np.ndarray]]) -> Gallery:
        """With a prototype more for each column, from the embeddings of its photos."""
        if not enrolled:
            return self
        prototypes, bars = zip(*(self._enrolled(np.array(own)) for own in enrolled.values()), strict=True)
        return self._with_rows(np.array(prototypes), list(enrolled), list(bars))

    def with_catalogue_photos(self, photos: Mapping[int, Sequence[np.ndarray]]) -> Gallery:
        """With a prototype for each of these embeddings, as if training had had the photo but no crop of it."""
        if not photos:
            return self
        looks = self._looks(np.vstack(list(photos.values())) - self.catalogue_shift)
        owners = [column for column, own in photos.items() for _ in own]
        bar = catalogue_bar(has_teacher=len(looks) > 1, has_crops=bool(self.is_group.any()))
        return self._with_rows(np.hstack([unit(look) for look in looks]), owners, [bar] * len(owners))

    def with_answers(self, answers: Mapping[str, int], undone: Collection[str] = ()) -> Gallery:
        """Staff have said whose these groups are. Like groups under the same wrong guess follow, still as guesses.

        An answer that the gallery holds already, and that has been `undone`, is only a guess again.
        """
        if not answers and not undone:
            return self
        rows = [row for row, group in enumerate(self.groups) if group in answers]
        owners, bars = self.owners.copy(), np.where([group in undone for group in self.groups], GUESSED, self.bars)
        owners[rows], bars[rows] = [answers[self.groups[row]] for row in rows], VOUCHED
        looks = len(self._looks(self.prototypes))
        for guess in np.unique(self.owners[owners != self.owners]):
            taken_for_it = (self.owners == guess) & self.is_group
            known, guessed = (np.flatnonzero(taken_for_it & (bars == bar)) for bar in (VOUCHED, GUESSED))
            alike = np.matmul(self.prototypes[guessed], self.prototypes[known].T, dtype=np.float32) / looks
            nearest = owners[known[alike.argmax(axis=1)]]
            # One answer may be about a stray crop. The same correction twice is a pattern.
            follows = (alike.max(axis=1) >= _FOLLOWS_FROM) & ((nearest[:, None] == owners[known]).sum(axis=1) > 1)
            owners[guessed[follows]] = nearest[follows]
        return replace(self, owners=owners, bars=bars, origin=self.origin or self)

    def _with_rows(self, prototypes: np.ndarray, owners: list[int], bars: list[float]) -> Gallery:
        return replace(
            self,
            prototypes=np.vstack([self.prototypes, prototypes], dtype=self.prototypes.dtype),
            owners=np.concatenate([self.owners, owners]),
            bars=np.concatenate([self.bars, bars]),
            groups=self.groups + [""] * len(owners),
            origin=self.origin or self,
        )

    def _looks(self, embeddings: np.ndarray) -> list[np.ndarray]:
        """The student's columns, and the teacher's if there are any."""
        return [look for look in np.hsplit(embeddings, [self.student_width]) if look.size]

    def _enrolled(self, embeddings: np.ndarray) -> tuple[np.ndarray, float]:
        count, looks = len(embeddings), self._looks(embeddings)
        # The mean of a few photos points a little off the product's true direction, which lowers every cosine.
        length = (1 + _SCATTER / count) ** 0.5
        likeness = _LIKENESS_OF_ONE_PHOTO
        if count > 1:
            others = looks[-1].sum(axis=0) - looks[-1]
            # The median, since one odd photo would lower the bar for everything else.
            likeness = float(np.median((unit(looks[-1]) * unit(others)).sum(axis=1)))
        bar = length * float(np.interp(likeness, _LIKENESSES, _ENROLLED_BARS))
        return length * np.concatenate([unit(look.mean(axis=0)) for look in looks]), bar

    @cached_property
    def _student(self) -> Prototypes | Amended:
        return self._to_compare(self.prototypes[:, : self.student_width], self.origin._student if self.origin else None)

    @cached_property
    def _teacher(self) -> Prototypes | Amended:
        return self._to_compare(self.prototypes[:, self.student_width :], self.origin._teacher if self.origin else None)

    def _to_compare(self, look: np.ndarray, earlier: Prototypes | Amended | None) -> Prototypes | Amended:
        if not (self.origin and earlier):
            return Prototypes(self._centred(look, slice(None)))
        before, now = self.origin.owners, self.owners
        moved = np.flatnonzero(before != now[: len(before)])
        edited = np.flatnonzero(np.isin(now, np.concatenate([before[moved], now[moved], now[len(before) :]])))
        return Amended(earlier, edited, self._centred(look, edited))

    def _centred(self, look: np.ndarray, which: np.ndarray | slice) -> np.ndarray:
        """`which` are all the rows of some products. Enrolments stay as they are: each is a mean already."""
        owners, bars, groups = self.owners[which], self.bars[which], self.is_group[which]
        order, centred = np.argsort(owners, kind="stable"), np.array(look[which], np.float32, order="C")
        drawn = order[((owners != NOBODY) & np.isin(bars, (VOUCHED, FOR_THE_TEACHER, GUESSED)))[order]]
        for own in _by_product_in_pieces(drawn, owners[drawn]) if self.centring else ():
            rows, is_group = centred[own], groups[own, None]
            crops, photos = (unit((rows * kind).sum(axis=1)) for kind in (is_group, ~is_group))
            centres = unit(crops + _PHOTOS_SAY * photos)
            centres[~crops.any(axis=1)] *= _WITHOUT_CROPS
            centred[own] = rows + self.centring * (centres[:, None] - rows)
        return centred

    @cached_property
    def is_group(self) -> np.ndarray:
        return np.array([bool(group) for group in self.groups])

    @cached_property
    def _columns(self) -> int:
        return int(self.owners.max()) + 1


def catalogue_bar(has_teacher: bool, has_crops: bool) -> float:
    """A student that has learnt from store crops may not ring up a product on its catalogue photo alone."""
    if has_teacher:
        return FOR_THE_TEACHER
    return GUESSED if has_crops else VOUCHED


def _by_product_in_pieces(rows: np.ndarray, owners: np.ndarray) -> Iterator[np.ndarray]:
    """Tables with a line for each product's rows, small enough for the processor's cache. `owners` must be sorted."""
    _, starts, counts = np.unique(owners, return_index=True, return_counts=True)
    for count in np.unique(counts):
        table = rows[starts[counts == count, None] + np.arange(count)]
        yield from np.array_split(table, -(-table.size // _ROWS_AT_ONCE))


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-9)
