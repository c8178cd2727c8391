"""A large store is labelled in blocks of like products, so that no array holds every crop by every product."""

from dataclasses import dataclass

import numpy as np

from retail_uda.labelling.opinions import Comparison
from retail_uda.labelling.spaces import class_means, principal_axes
from retail_uda.rows import in_pieces

_MOST_CROPS = 4000
# A block has room for the products that its crops resemble most, and for twice as many look-alikes of those.
_MOST_GUESSES, _MOST_PRODUCTS = 700, 2000


@dataclass(frozen=True)
class Block:
    crops: np.ndarray
    products: np.ndarray
    """Those that its crops may show, in rising order."""


def fits_one_block(crops: int, products: int) -> bool:
    return crops <= _MOST_CROPS and products <= _MOST_PRODUCTS


def split_store(first: Comparison, staff: np.ndarray) -> list[Block]:
    """`first` is any opinion of the crops, and `staff` has their known products, or negative numbers."""
    crops, products = np.arange(len(first.crops)), np.arange(first.products[-1] + 1)
    guesses = np.concatenate([first.by_product(some).argmax(axis=1) for some in in_pieces(crops)])
    guesses = np.where(staff >= 0, staff, guesses)
    looks, blocks = class_means(first.photos, first.products, len(products)), []
    for own in _halved(crops, guesses, looks):
        closeness = np.full(len(products), -np.inf)
        for some in in_pieces(own):
            similar = first.by_product(some)
            closeness = np.maximum(closeness, (similar - similar.max(axis=1, keepdims=True)).max(axis=0))
        closeness[guesses[own]] = np.inf
        blocks.append(Block(own, np.sort(np.argsort(-closeness, kind="stable")[:_MOST_PRODUCTS])))
    return blocks


def _halved(crops: np.ndarray, guesses: np.ndarray, looks: np.ndarray) -> list[np.ndarray]:
    """Cut across the direction in which the guessed products differ most, which keeps look-alikes together."""
    guessed, places = np.unique(guesses[crops], return_inverse=True)
    if len(crops) <= _MOST_CROPS and len(guessed) <= _MOST_GUESSES:
        return [np.sort(crops)]
    apart = looks[guessed] - looks[guessed].mean(axis=0)
    along = (apart @ principal_axes(apart, 1)[1]).sum(axis=1)
    halves = np.array_split(crops[np.argsort(along[places], kind="stable")], 2)
    return [block for half in halves for block in _halved(half, guesses, looks)]
