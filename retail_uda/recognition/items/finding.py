"""The products in whole frames."""

from collections.abc import Collection, Iterable, Iterator

from retail_uda.errors import PhotoError
from retail_uda.photos.reading import Photo
from retail_uda.recognition.classifier import Classifier
from retail_uda.recognition.items.item import Found
from retail_uda.recognition.items.judging import Judge
from retail_uda.recognition.items.stills import sight_stills


def find(
    classifier: Classifier, frames: Iterable[Photo], *, bgr: bool = False, only: Collection[str] | None = None
) -> Iterator[list[Found] | PhotoError]:
    """The items in each still of one fixed camera, from left to right. A bad photo yields its error.

    The counter is learnt from all the frames together, so give them in one call.

    >>> for found in find(classifier, sorted(Path("frames").glob("*.jpg"))):  # doctest: +SKIP
    ...     print([(item.box, item.result.product) for item in found])
    """
    for still in sight_stills(frames, bgr):
        if isinstance(still, PhotoError):
            yield still
            continue
        found = []
        for sighting in still.sightings:
            view = sighting.view(still.frame)
            result = Judge(classifier, only).verdict([view]).result
            if result.status == "accepted" or not sighting.may_be_a_hand:
                found.append(Found(view.box, result))
        yield found
