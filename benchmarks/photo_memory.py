"""Peak memory for the largest photo of each kind that is still read. No photo may take more than 500 MB."""

import io
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tyro
from PIL import Image

from benchmarks.common import markdown, measure
from retail_uda.photos.decoding import MAX_PIXELS, Decoding

_QUICK_HEIF = {"enc_params": {"preset": "ultrafast"}}
KINDS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "jpeg": ("JPEG", "RGB", {}),
    "progressive-jpeg": ("JPEG", "RGB", {"progressive": True}),
    "png": ("PNG", "RGBA", {"compress_level": 1}),
    "gif": ("GIF", "P", {"disposal": 2, "transparency": 1}),
    "tiff": ("TIFF", "RGBA", {"compression": "tiff_adobe_deflate", "strip_size": 2**30}),
    "webp": ("WEBP", "RGBA", {"method": 0}),
    "avif": ("AVIF", "RGBA", {"speed": 10, "subsampling": "4:4:4"}),
    "heic": ("HEIF", "RGB", {"tile_size": 512, **_QUICK_HEIF}),
    "heic-444": ("HEIF", "RGBA", {"chroma": 444, **_QUICK_HEIF}),
}
_READ = "import sys; from retail_uda.photos.reading import *; [read_square(path, 224) for path in sys.argv[1:]]"


def encoded(kind: str, side: int) -> bytes:
    name, mode, options = KINDS[kind]
    (exif := Image.Exif())[0x0112] = 6
    image = Image.new(mode, (side, side), (200, 30, 30, 128)[: max(3, len(mode))])
    image.save(content := io.BytesIO(), name, exif=exif.tobytes(), **options)
    return content.getvalue()


def largest(kind: str) -> Iterator[tuple[int, bytes]]:
    """Sizes from just above the limit downwards. A small photo's cost per pixel says where that is."""
    each = Decoding(encoded(kind, 1024), 1024 // 8 if "jpeg" in kind else None).bytes_needed / 1024**2
    for side in range(int(min(MAX_PIXELS, 442e6 / each) ** 0.5) // 16 * 16, 0, -128):
        yield side, encoded(kind, side)


def main(kinds: tuple[str, ...] = tuple(KINDS)) -> None:
    idle, rows = measure(sys.executable, "-c", _READ).megabytes, []
    with tempfile.TemporaryDirectory() as folder:
        for kind in kinds:
            for side, content in largest(kind):
                (path := Path(folder, kind)).write_bytes(content)
                try:
                    read = measure(sys.executable, "-c", _READ, path)
                except RuntimeError as error:
                    if "limit" not in str(error):
                        raise
                    continue
                rows.append((kind, f"{side**2 / 1e6:.0f}", f"{read.megabytes - idle:.0f}"))
                break
    print(markdown(("kind", "megapixels", "MB to read"), rows))


if __name__ == "__main__":
    tyro.cli(main)
