"""Opening a photo's file within a fixed amount of memory, which is reckoned from its header."""

import io
import math
import struct

import pillow_heif
from PIL import Image, PngImagePlugin, TiffImagePlugin

MAX_PIXELS = 250_000_000
MAX_FILE_BYTES = 150_000_000
TOO_LARGE = f"it is larger than the limit of {MAX_PIXELS // 1_000_000} megapixels"
_LONGEST_SIDE = 65_535
_PROMISED_BYTES = 500_000_000
_BUDGET = _PROMISED_BYTES - 40_000_000
"""The rest is for the decoders' own tables and a tile in the works."""
_LEAST_ROOM = 16_000_000
_BYTES_KEPT = 8
"""For a pixel of the result: Pillow's four, and as many for turning it upright."""
# Named, because Pillow would otherwise also hand EPS files to Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "AVIF", "HEIF")
_DECODER_BYTES = {"BMP": 2, "GIF": 2, "WEBP": 13, "TIFF": 4, "AVIF": 16, "HEIF": 4}
"""What a decoder holds for each pixel besides the picture. `benchmarks.photo_memory` checks these."""
_END_OF_JPEG = b"\xff\xd9"

pillow_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS is not None:
    # Pillow's own limit lies below a 200 MP phone's photos.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
# Photoshop's history, kept as XMP, outgrows Pillow's megabyte.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, 32_000_000)


def open_header(content: bytes) -> Image.Image:
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"its file is larger than the limit of {MAX_FILE_BYTES // 1_000_000} MB")
    image = Image.open(io.BytesIO(content), formats=_FORMATS)
    check_size(*image.size)
    if max(image.size) > _LONGEST_SIDE:
        raise ValueError(f"one side is longer than the limit of {_LONGEST_SIDE:,} pixels")
    return image


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(TOO_LARGE)
    if not width * height:
        raise ValueError(f"it is empty ({width} x {height} pixels)")


class Decoding:
    """A file that is known to fit the memory. `at_least` lets a JPEG be decoded at a fraction of its size."""

    def __init__(self, content: bytes, at_least: int | None) -> None:
        self._content, self._image = content, open_header(content)
        full = self._image.width * self._image.height
        self._is_jpeg = self._image.format in ("JPEG", "MPO")
        self._in_scans = self._is_jpeg and _has_several_scans(self._image, content)
        if not at_least and full * (4 + _BYTES_KEPT) > _BUDGET:
            at_least = min(self._image.size) // 4
        self._draft = (at_least, at_least) if at_least else None
        self._image.draft(None, self._draft)
        pixels = self._image.width * self._image.height
        self.bytes_needed = 2 * len(content) + self._decoder_bytes(full) + pixels * _bytes_a_pixel(self._image)
        if self.bytes_needed > _BUDGET - _LEAST_ROOM:
            raise ValueError(
                f"its {full / 1e6:.0f} megapixels would take more than the limit of {_PROMISED_BYTES // 1_000_000} MB "
                f"to read as {'progressive ' * self._in_scans}{self._image.format}. Save it smaller, or as a plain JPEG"
            )
        self.shrink = math.ceil(math.sqrt(pixels * _BYTES_KEPT / (_BUDGET - self.bytes_needed)))
        """By how much to divide each side, for the result to fit beside the decoded picture."""

    def decode(self) -> Image.Image:
        try:
            self._image.load()
        except OSError:
            self._image.close()
            if not self._is_jpeg:
                raise
            self._image = self._without_end_marker()
        return self._image

    def _without_end_marker(self) -> Image.Image:
        """Some cameras leave it out. Merely adding it would also pass a file that is cut short, with grey in it."""
        if not self._in_scans:
            return self._ending_in(bytes(8))  # The decoder looks this far ahead, and fails if it needs more.
        with self._ending_in(b"\x55" * 64 + _END_OF_JPEG) as padded:
            seen = padded.histogram()
        if (image := self._ending_in(_END_OF_JPEG)).histogram() != seen:
            raise ValueError("it is cut short")
        return image

    def _ending_in(self, ending: bytes) -> Image.Image:
        image = open_header(self._content.removesuffix(_END_OF_JPEG[:1]) + ending)
        image.draft(None, self._draft)
        image.load()
        return image

    def _decoder_bytes(self, full: int) -> int:
        image = self._image
        if self._in_scans:  # Two bytes for every coefficient, at any scale.
            samples = [across * down for _, across, down, _ in getattr(image, "layer", ())]
            return 2 * full * sum(samples) // max(samples)
        each = _DECODER_BYTES.get(image.format or "", 0)
        if image.format == "HEIF" and (image.info.get("bit_depth", 8) > 8 or image.info.get("chroma") != 420):
            each = _DECODER_BYTES["AVIF"]
        return image.width * image.height * each + _tiff_strip_bytes(image)


def _bytes_a_pixel(image: Image.Image) -> int:
    return 1 if image.mode in ("1", "L", "P") else 2 if image.mode.startswith("I;16") else 4


def _tiff_strip_bytes(image: Image.Image) -> int:
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return 0
    tags = image.tag_v2
    rows = min(tags.get(TiffImagePlugin.ROWSPERSTRIP, image.height), image.height)
    pixels = tags.get(TiffImagePlugin.TILEWIDTH, image.width) * tags.get(TiffImagePlugin.TILELENGTH, rows)
    return int(pixels * max(4, sum(tags.get(TiffImagePlugin.BITSPERSAMPLE, ())) // 8))


def _has_several_scans(jpeg: Image.Image, content: bytes) -> bool:
    """Whether it is progressive, or stores one colour after another."""
    at = 2
    while (at := content.index(b"\xff", at)) and content[at + 1] != 0xDA:
        at += 1 if content[at + 1] in (0, 0xFF) else 2 + struct.unpack_from(">H", content, at + 2)[0]
    return bool(jpeg.info.get("progressive")) or content[at + 4] < len(jpeg.getbands())
