"""The one way in which a photo becomes pixels, for training, export, the library and the app."""

import contextlib
import io
import itertools
import os
import threading
from functools import lru_cache
from typing import BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from retail_uda.errors import PhotoError
from retail_uda.photos.decoding import MAX_FILE_BYTES, TOO_LARGE, Decoding, check_size, open_header

type Pixels = NDArray[np.uint8]
type Photo = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO | Image.Image | np.ndarray
type Resample = Literal["bicubic", "bilinear"]

_FILTERS = {"bicubic": Image.Resampling.BICUBIC, "bilinear": Image.Resampling.BILINEAR}
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_TILE = 1024
_HEAVY_BYTES = 128_000_000
_ONE_HEAVY_PHOTO = threading.Lock()


def read_photo(photo: Photo, *, at_least: int | None = None, bgr: bool = False, alpha: bool = False) -> Image.Image:
    """Read a photo as a viewer shows it: upright, in sRGB, and on white unless `alpha` is kept.

    `at_least` lets a large JPEG be decoded at a fraction of its size, with neither side under that length. A file
    whose full size would not fit in 500 MB also comes back smaller. `bgr` says that an array is in OpenCV's order.
    """
    try:
        if isinstance(photo, np.ndarray):
            return _as_seen(_from_array(photo, bgr), alpha)
        if isinstance(photo, Image.Image):
            check_size(*photo.size)
            return _upright(_as_seen(photo, alpha), photo)
        decoding = Decoding(_content(photo), at_least)
        with (
            _ONE_HEAVY_PHOTO if decoding.bytes_needed > _HEAVY_BYTES else contextlib.nullcontext(),
            contextlib.closing(decoding.decode()) as image,
        ):
            return _upright(_as_seen_in_tiles(image, alpha, decoding.shrink), image)
    except Exception as error:  # Decoders raise many kinds of error for a damaged file.
        raise _photo_error(photo, error) from error


def read_square(photo: Photo, side: int, resample: Resample = "bicubic", *, bgr: bool = False) -> Pixels:
    """Read a photo squashed to `side` x `side`."""
    return squash(read_photo(photo, at_least=2 * side, bgr=bgr), side, resample)


def squash(image: Image.Image, side: int, resample: Resample = "bicubic", *, quick: bool = False) -> Pixels:
    """A `quick` one first averages whole blocks of pixels, which takes half the time and is a little softer."""
    return np.asarray(image.resize((side, side), _FILTERS[resample], reducing_gap=1.0 if quick else 3.0))


def is_grey(pixels: Pixels) -> bool:
    """Whether a camera without colour took it. A sensor's noise gives even a grey thing some."""
    sample = pixels[::8, ::8]
    return bool((sample.max(axis=2) - sample.min(axis=2)).max() <= 2)


def count_pixels(content: bytes) -> int:
    """How many pixels a file would decode to, from its header alone."""
    try:
        with open_header(content) as image:
            return image.width * image.height
    except Exception as error:
        raise _photo_error(content, error) from error


def to_jpeg(image: Image.Image | Pixels, *, longest: int | None = None, quality: int = 92) -> bytes:
    """Encode pixels alone: no location or other metadata is carried over."""
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    if longest and max(image.size) > longest:
        image = image.copy()
        image.thumbnail((longest, longest))
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=quality, comment=b"")
    return encoded.getvalue()


def to_picture(image: Image.Image, among: int = 1) -> bytes:
    """A product's picture for the staff page. It shrinks `among` thousands, so that a model file can hold them all."""
    return to_jpeg(image, longest=int(np.clip(224 * (1500 / among) ** 0.5, 96, 224)), quality=80)


def _content(photo: Photo) -> bytes:
    if isinstance(photo, bytes | bytearray | memoryview):
        return bytes(photo)
    if isinstance(photo, io.BytesIO):
        return photo.getvalue()  # Wherever it stands: one that was just written to is at its end.
    if isinstance(photo, str | os.PathLike):
        with open(photo, "rb") as file:
            return file.read(min(os.fstat(file.fileno()).st_size or MAX_FILE_BYTES, MAX_FILE_BYTES) + 1)
    if hasattr(photo, "read"):
        return photo.read(MAX_FILE_BYTES + 1)
    raise ValueError(f"expected a path, bytes, an open file, a PIL image or an array, not {type(photo).__name__}")


def _from_array(array: np.ndarray, bgr: bool) -> Image.Image:
    if array.dtype != np.uint8 or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))):
        raise ValueError(f"expected uint8 of shape (height, width, 3), not {array.dtype} of shape {array.shape}")
    check_size(array.shape[1], array.shape[0])
    if array.ndim == 2 or array.shape[2] == 1:
        return Image.fromarray(array.reshape(array.shape[:2]))
    if array.shape[2] == 4 and not array[..., 3].any():
        array = array[..., :3]  # Cameras and screen grabbers pad each pixel with a zero, which is no transparency.
    return Image.fromarray(array[..., [2, 1, 0, 3][: array.shape[2]]] if bgr else array)


def _upright(seen: Image.Image, original: Image.Image) -> Image.Image:
    # Pillow's `exif_transpose` also writes the other tags back, and fails on one of the wrong type.
    try:
        turn = _UPRIGHT[original.getexif()[ExifTags.Base.Orientation]]
    except Exception:  # No orientation, or EXIF so damaged that viewers ignore it too.
        return seen
    seen.info.clear()
    return seen.transpose(turn)


def _as_seen_in_tiles(image: Image.Image, alpha: bool, shrink: int) -> Image.Image:
    """Converting a whole picture would hold several copies of it at once."""
    if image.width * image.height <= 2 * _TILE**2 and shrink == 1:
        return _as_seen(image, alpha)
    seen = Image.new("RGBA" if alpha else "RGB", (-(-image.width // shrink), -(-image.height // shrink)))
    step = _TILE - _TILE % shrink
    for top, left in itertools.product(range(0, image.height, step), range(0, image.width, step)):
        tile = image.crop((left, top, min(left + step, image.width), min(top + step, image.height)))
        seen.paste(_as_seen(tile, alpha).reduce(shrink), (left // shrink, top // shrink))
    return seen


def _as_seen(image: Image.Image, alpha: bool) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if alpha or image.has_transparency_data:
        image = image.convert("RGBA")
        if alpha:
            return image
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    if profile and (transform := _to_srgb(profile, image.mode)):
        return transform.apply(image)
    return image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    # Pillow's own conversion clips, which turns 16-bit grey white.
    values = np.asarray(image)
    grey = Image.fromarray(np.clip(values * 255 if image.mode == "F" else values // 256, 0, 255).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


@lru_cache(maxsize=8)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "sRGB" in ImageCms.getProfileDescription(source):
            return None
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except OSError, ImageCms.PyCMSError:
        return None  # Viewers also ignore a profile that is damaged or made for another mode.


def _photo_error(photo: Photo, error: Exception) -> PhotoError:
    if isinstance(error, Image.DecompressionBombError):
        cause = TOO_LARGE
    elif isinstance(error, UnidentifiedImageError):
        cause = "it is not a JPEG, PNG, HEIC, WebP, AVIF, TIFF, BMP or GIF picture"
    else:
        cause = getattr(error, "strerror", None) or str(error)
    name = f"'{os.fspath(photo)}'" if isinstance(photo, str | os.PathLike) else "the photo"
    return PhotoError(f"Cannot read {name}: {cause}.")
