"""The one way in which a photo becomes pixels, for training, export, the library and the app."""

import io
import os
from functools import lru_cache
from typing import Literal, TypeAlias

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from retail_uda.errors import PhotoError

Pixels: TypeAlias = NDArray[np.uint8]
Photo: TypeAlias = str | os.PathLike[str] | bytes | Image.Image | np.ndarray
Resample: TypeAlias = Literal["bicubic", "bilinear"]

MAX_PIXELS = 250_000_000
# Named, because Pillow would otherwise also hand EPS files to Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "AVIF", "HEIF")
_FILTERS = {"bicubic": Image.Resampling.BICUBIC, "bilinear": Image.Resampling.BILINEAR}
_TOO_LARGE = f"it is larger than the limit of {MAX_PIXELS // 1_000_000} megapixels"

pillow_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS is not None:
    # Pillow's own limit lies below a 200 MP phone's photos.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def read_photo(photo: Photo, *, at_least: int | None = None, bgr: bool = False, alpha: bool = False) -> Image.Image:
    """Read a photo as a viewer shows it: upright, in sRGB, and on white unless `alpha` is kept.

    `at_least` lets a large JPEG be decoded at a fraction of its size, with neither side under that length.
    `bgr` says that an array is in OpenCV's channel order.
    """
    try:
        if isinstance(photo, np.ndarray):
            return _as_seen(_from_array(photo, bgr), alpha)
        if isinstance(photo, Image.Image):
            _check_size(*photo.size)
            return _as_seen(ImageOps.exif_transpose(photo), alpha)
        with _open(photo) as image:
            if at_least:
                image.draft(None, (at_least, at_least))
            ImageOps.exif_transpose(image, in_place=True)
            return _as_seen(image, alpha)
    except Exception as error:  # Decoders raise many kinds of error for a damaged file.
        raise _photo_error(photo, error) from error


def read_square(photo: Photo, side: int, resample: Resample = "bicubic", *, bgr: bool = False) -> Pixels:
    """Read a photo squashed to `side` x `side`."""
    return squash(read_photo(photo, at_least=2 * side, bgr=bgr), side, resample)


def squash(image: Image.Image, side: int, resample: Resample = "bicubic") -> Pixels:
    return np.asarray(image.resize((side, side), _FILTERS[resample], reducing_gap=3.0))


def count_pixels(content: bytes) -> int:
    """How many pixels a file would decode to, from its header alone."""
    try:
        with _open(content) as image:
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


def to_picture(image: Image.Image) -> bytes:
    """A product's picture for the staff page, small enough for a model file to hold thousands."""
    return to_jpeg(image, longest=224, quality=80)


def _open(photo: str | os.PathLike[str] | bytes) -> Image.Image:
    if not isinstance(photo, str | os.PathLike | bytes):
        raise ValueError(f"expected a path, bytes, a PIL image or an array, not {type(photo).__name__}")
    image = Image.open(io.BytesIO(photo) if isinstance(photo, bytes) else os.fspath(photo), formats=_FORMATS)
    _check_size(*image.size)
    return image


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(_TOO_LARGE)
    if not width * height:
        raise ValueError(f"it is empty ({width} x {height} pixels)")


def _from_array(array: np.ndarray, bgr: bool) -> Image.Image:
    if array.dtype != np.uint8 or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise ValueError(f"expected uint8 of shape (height, width, 3), not {array.dtype} of shape {array.shape}")
    _check_size(array.shape[1], array.shape[0])
    if bgr and array.ndim == 3:
        array = array[..., [2, 1, 0, 3][: array.shape[2]]]
    return Image.fromarray(array)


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
    except (OSError, ImageCms.PyCMSError):
        return None  # Viewers also ignore a profile that is damaged or made for another mode.


def _photo_error(photo: Photo, error: Exception) -> PhotoError:
    if isinstance(error, Image.DecompressionBombError):
        cause = _TOO_LARGE
    elif isinstance(error, UnidentifiedImageError):
        cause = "it is not a JPEG, PNG, HEIC, WebP, AVIF, TIFF, BMP or GIF picture"
    else:
        cause = getattr(error, "strerror", None) or str(error)
    name = f"'{os.fspath(photo)}'" if isinstance(photo, str | os.PathLike) else "the photo"
    return PhotoError(f"Cannot read {name}: {cause}.")
