"""The items that pass in a recording, or before a camera."""

from collections.abc import Collection, Iterator

from retail_uda.errors import UserError
from retail_uda.recognition.classifier import Classifier
from retail_uda.recognition.items.item import Item
from retail_uda.recognition.items.tracker import Tracker
from retail_uda.recognition.items.video import Source, Video


def watch(classifier: Classifier, source: Source, *, only: Collection[str] | None = None) -> Iterator[Item]:
    """Each item once, with its answer. `source` is a video file, a camera's number or a stream's URL.

    Raises `UserError` when a camera or stream stops, after the items that were still in view.

    >>> for item in watch(classifier, "lane.mp4"):  # doctest: +SKIP
    ...     print(item.start, item.result.product, item.result.status)
    """
    video = Video(source)
    tracker = Tracker(classifier, only=only, wait=not video.live, early=False)
    try:
        for frame, seconds in video:
            yield from tracker.push(frame, seconds).finished
    except UserError:
        yield from tracker.finish()
        raise
    yield from tracker.finish()
