"""Store crops in groups of about five alike. A group is one prototype of the gallery, and one question to staff."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster import hierarchy

from retail_uda.labelling.consensus import Labels, Witness
from retail_uda.recognition.gallery import unit

_GROUP_SIZE = 5
_CANDIDATES = 5


@dataclass(frozen=True)
class Group:
    crops: np.ndarray
    """Their rows, the most typical first."""
    product: int
    witness: Witness
    candidates: dict[int, float]
    """The likeliest products, with their probabilities."""
    doubted: bool
    artwork: float

    def renumbered(self, crops: np.ndarray, products: list[int]) -> Group:
        """From the rows and columns of a block to those of the whole store."""
        candidates = {products[column]: chance for column, chance in self.candidates.items()}
        product = products[self.product] if self.product >= 0 else self.product
        return replace(self, crops=crops[self.crops], product=product, candidates=candidates)


def group_crops(labels: Labels, space: np.ndarray) -> list[Group]:
    """Crops share a group only under one label, and only if somebody vouches for all of them or for none."""
    kinds = np.stack([labels.products, labels.witnesses > Witness.GUESS, labels.witnesses == Witness.STAFF], axis=1)
    kinds = np.unique(kinds, axis=0, return_inverse=True)[1]
    groups = []
    for kind in np.unique(kinds):
        rows = np.flatnonzero(kinds == kind)
        numbers = np.zeros(1)
        if len(rows) > 1:
            numbers = hierarchy.fcluster(hierarchy.ward(space[rows]), -(-len(rows) // _GROUP_SIZE), "maxclust")
        groups += [_group(rows[numbers == number], labels, space) for number in np.unique(numbers)]
    return groups


def group_of_each(groups: list[Group]) -> np.ndarray:
    """For each crop, its group's place in the list."""
    places = np.zeros(sum(len(group.crops) for group in groups), int)
    for place, group in enumerate(groups):
        places[group.crops] = place
    return places


def most_useful_first(groups: list[Group], space: np.ndarray) -> list[Group]:
    """A question is worth the doubtful crops that its answer settles: its own, and those of like groups."""
    centres = unit(np.array([space[group.crops].mean(axis=0) for group in groups]))
    products = np.array([group.product for group in groups])
    doubts = np.array([len(group.crops) * _doubt(group) for group in groups])
    worth = np.zeros(len(groups))
    for product in np.unique(products):
        rows = np.flatnonzero(products == product)
        settles, left = (centres[rows] @ centres[rows].T).clip(0) ** 2, doubts[rows]
        asked = np.zeros(len(rows), bool)
        for _ in rows:
            best = np.where(asked, -1, settles @ left).argmax()
            worth[rows[best]], asked[best] = settles[best] @ left, True
            left = left * (1 - settles[best])
    return [groups[row] for row in np.argsort(-worth, kind="stable")]


def _doubt(group: Group) -> float:
    doubt = 1.2 - group.candidates.get(group.product, 0) + 0.2 * group.doubted
    return doubt * {Witness.GUESS: 1, Witness.STAFF: 0}.get(group.witness, 0.1)


def _group(rows: np.ndarray, labels: Labels, space: np.ndarray) -> Group:
    rows = rows[np.argsort(-space[rows] @ space[rows].mean(axis=0), kind="stable")]
    probabilities = labels.probabilities[rows].mean(axis=0)
    likeliest = np.argsort(-probabilities, kind="stable")[:_CANDIDATES]
    return Group(
        rows,
        int(labels.products[rows[0]]),
        Witness(int(np.bincount(labels.witnesses[rows]).argmax())),
        {int(product): float(probabilities[product]) for product in likeliest},
        bool(labels.doubted[rows].mean() > 0.5),
        float(labels.artwork[rows].mean()),
    )
