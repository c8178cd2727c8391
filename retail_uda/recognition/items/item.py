"""What the checkout is told about the things in a whole frame."""

from dataclasses import dataclass, field

from retail_uda.photos.reading import Pixels
from retail_uda.recognition.answers import Result
from retail_uda.recognition.items.masks import Box


@dataclass(frozen=True)
class Found:
    """An item in a still."""

    box: Box
    result: Result


@dataclass(frozen=True)
class Item:
    """An item that a camera sees, or saw."""

    id: int
    start: float
    end: float
    """When it was last seen, in the frames' own seconds."""
    box: Box
    """Where it is. Once it is finished, where it was seen best."""
    result: Result | None
    """None only while a present item waits for its first answer."""
    touching: bool
    """It touches another item, or seems to be two. It is then never `accepted`."""
    crops: list[Pixels] = field(repr=False, compare=False)
    """Its few best views in RGB, the best first."""


@dataclass(frozen=True)
class Update:
    present: list[Item]
    """The items in this frame."""
    finished: list[Item]
    """Items with their last answer. Each comes once: when it has left, or has lain still for five seconds."""
