"""The store crops that `--target` names: folders, what `crops` wrote, and recordings."""

import hashlib
import logging
from collections.abc import Collection
from pathlib import Path

from retail_uda.config.settings import Settings
from retail_uda.errors import UserError
from retail_uda.files import read_json
from retail_uda.photos.folders import PhotoSet, read_labelled, read_unlabelled, walk_photos
from retail_uda.recognition.items.video import is_video
from retail_uda.recordings.crops import write_crops
from retail_uda.runs.folder import RunFolder

log = logging.getLogger(__name__)


def store_crops(settings: Settings, run: RunFolder) -> tuple[PhotoSet, PhotoSet]:
    """The unlabelled crops, and those that a scan log has labelled."""
    paths, scanned = list[str](), PhotoSet()
    for place in settings.target:
        if (place / "items.csv").is_file() and (place / "test").is_dir():
            log.info("Leaving out '%s', which was set aside to test on.", place / "test")
            paths += walk_photos(place / "unlabelled") if (place / "unlabelled").is_dir() else ()
            if (labelled := place / "labelled").is_dir() and labelled != settings.labelled:
                scanned += read_labelled(labelled)
        elif is_video(place):
            paths += _recorded(place, run)
        else:
            videos = sorted(filter(is_video, place.rglob("[!.]*"))) if place.is_dir() else []
            paths += walk_photos(place) if videos else read_unlabelled(place).paths
            paths += [crop for video in videos for crop in _recorded(video, run)]
    if settings.target and not (paths or scanned):
        raise UserError("There are no crops in --target, and no item passes in its recordings.")
    return PhotoSet(list(dict.fromkeys(paths))), scanned


def crops_of_dropped(earlier: RunFolder, products: Collection[str]) -> list[str]:
    """The digests of the crops that an earlier run took for a product outside `products`."""
    groups = read_json(earlier.groups)["groups"] if earlier.groups.exists() else []
    dropped = (group for group in groups if group["product"] not in products and not group["doubted"])
    return [digest for group in dropped for digest in group["crops"]]


def _recorded(video: Path, run: RunFolder) -> list[str]:
    """Its crops stay in the run, where `review` finds them."""
    stat = video.stat()
    folder = run.crops / hashlib.sha256(ascii((video, stat.st_size, stat.st_mtime_ns)).encode()).hexdigest()[:12]
    return list(walk_photos(folder if folder.exists() else write_crops([video], folder)))
