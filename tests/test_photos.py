"""Photos and folders as people have them."""

import io
import struct
import unicodedata
import zlib

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from retail_uda import PhotoError, UserError
from retail_uda.photos import decoding
from retail_uda.photos.cache import build_cache
from retail_uda.photos.folders import read_labelled, read_list_file, read_test_set, read_unlabelled, walk_photos
from retail_uda.photos.reading import read_photo, read_square, to_jpeg
from tests.helpers import real_data, save

UPRIGHT = Image.fromarray(
    np.kron([[[200, 30, 30], [30, 200, 30]], [[30, 30, 200], [220, 220, 220]]], np.ones((16, 24, 1))).astype(np.uint8)
)


def encoded(image, kind, **options):
    image.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def gap(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean()


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("RGB", "PNG"), ("CMYK", "JPEG"), ("RGB", "HEIF"), ("RGB", "WEBP"), ("P", "GIF"), ("RGBA", "TIFF")],
)
def test_formats_read_alike(mode, kind):
    image = UPRIGHT.quantize() if mode == "P" else UPRIGHT.convert(mode)
    assert gap(read_photo(encoded(image, kind)), UPRIGHT) < 8


def test_exif_rotation_is_applied_and_not_carried_on():
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = encoded(UPRIGHT.rotate(90, expand=True), "JPEG", exif=exif)
    assert gap(read_photo(turned), UPRIGHT) < 8 and gap(read_photo(Image.open(io.BytesIO(turned))), UPRIGHT) < 8
    assert not Image.open(io.BytesIO(to_jpeg(read_photo(turned)))).getexif()


def test_sixteen_bits_and_transparency():
    assert (
        read_photo(encoded(Image.fromarray(np.full((4, 4), 100 * 257, np.uint16)), "PNG")).getpixel((0, 0))
        == (100,) * 3
    )
    assert read_photo(encoded(Image.new("RGBA", (4, 4)), "PNG")).getpixel((0, 0)) == (255,) * 3


def test_real_variants_read_as_in_a_viewer():
    folder = real_data("photo_variants")
    squares = {path: read_square(path, 32) for path in walk_photos(folder)}
    assert len(squares) == 20
    assert squares.pop(str(folder / "16bit.cropped.tif")).max() <= 2  # A very dark picture, which Pillow turns white.
    assert all(square.std() > 1 for square in squares.values())
    for turn in (3, 5, 6, 8):
        assert gap(squares[str(folder / f"Portrait_{turn}.jpg")], squares[str(folder / "Portrait_1.jpg")]) < 3


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(options):
    noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    whole = encoded(Image.fromarray(noise), "JPEG", **options)
    assert gap(read_photo(whole[:-2]), read_photo(whole)) == gap(read_photo(whole[:-1]), read_photo(whole)) == 0
    for length in (len(whole) - 100, len(whole) // 2, max(whole.find(b"\xff\xd1"), 700)):
        with pytest.raises(PhotoError):
            read_photo(whole[:length])


def test_odd_metadata_does_not_spoil_a_photo():
    tags = struct.pack("<HHI4sHHI4s", 0x112, 3, 1, b"\6", 0x11A, 2, 3, b"72")  # Turned, and a resolution as text.
    exif = b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4)
    assert gap(read_photo(encoded(UPRIGHT.rotate(90, expand=True), "JPEG", exif=exif)), UPRIGHT) < 8
    (text := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", "history " * 400_000, zip=True)
    assert gap(read_photo(encoded(UPRIGHT, "PNG", pnginfo=text)), UPRIGHT) == 0
    assert gap(read_photo(encoded(UPRIGHT, "PNG", exif=b"damaged")), UPRIGHT) == 0


def test_buffers_and_odd_arrays():
    UPRIGHT.save(written := io.BytesIO(), "PNG")
    padded = np.dstack([np.asarray(UPRIGHT), np.zeros((32, 48), np.uint8)])
    for photo in (written, bytearray(written.getvalue()), io.BufferedReader(io.BytesIO(written.getvalue())), padded):
        assert gap(read_photo(photo), UPRIGHT) == 0
    assert read_photo(padded, bgr=True).getpixel((0, 0)) == (30, 30, 200)
    assert read_photo(padded[..., :1]).getpixel((0, 0)) == (200,) * 3


@pytest.mark.parametrize("mode", ["RGBA", "P"])
def test_a_photo_that_barely_fits_the_memory_comes_back_smaller(mode, monkeypatch):
    large = UPRIGHT.quantize().resize((2400, 1600)).convert(mode)
    assert read_photo(content := encoded(large, "PNG", compress_level=1)).tobytes() == large.convert("RGB").tobytes()
    monkeypatch.setattr(decoding, "_BUDGET", 33_000_000)
    assert read_photo(content).tobytes() == large.resize((1200, 800), 0).convert("RGB").tobytes()


@pytest.mark.parametrize(("side", "message"), [(30_000, "250 megapixels"), (15_000, "limit of 500 MB")])
def test_a_photo_past_the_limit_is_refused_from_its_header(side, message):
    png = encoded(Image.new("RGB", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    with pytest.raises(PhotoError, match=message):
        read_photo(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


@pytest.mark.parametrize(
    "bad", [b"", b"%!PS-Adobe-3.0 EPSF-3.0", encoded(UPRIGHT, "JPEG")[:640], np.zeros((4, 4, 3)), None]
)
def test_what_is_no_photo_is_a_photo_error(bad):
    with pytest.raises(PhotoError):
        read_photo(bad)


def test_clutter_is_ignored_and_names_are_text(tmp_path):
    for name in (
        "007/A.JPG",
        f"{unicodedata.normalize('NFD', '우유 é')}/deep/b.png",
        "007/._A.png",
        "__MACOSX/007/a.png",
    ):
        save(UPRIGHT, tmp_path / name)
    for name in ("007/Thumbs.db", "notes.txt", ".DS_Store"):
        (tmp_path / name).write_text("x")
    assert read_labelled(tmp_path).products == ["007", "우유 é"]
    assert read_unlabelled(tmp_path).products == []
    (tmp_path / "empty one").mkdir()
    with pytest.raises(UserError, match="'empty one'"):
        read_labelled(tmp_path)


def test_numbered_folders_are_levels_only_when_they_hold_products(tmp_path):
    for number in "123":
        save(UPRIGHT, tmp_path / "levels" / number / "tea" / "a.png")
        save(UPRIGHT, tmp_path / "products" / number / "a.png")
    assert read_test_set(tmp_path / "levels", ["tea"]).difficulties == ["easy", "medium", "hard"]
    assert read_test_set(tmp_path / "products", list("123")).products == list("123")
    with pytest.raises(UserError, match="lacks: 'tea'"):
        read_test_set(tmp_path / "levels", ["jam"])


def test_list_files_as_editors_save_them(tmp_path):
    photo = save(UPRIGHT, tmp_path / "a b" / "c d.png")
    (tmp_path / "list.txt").write_bytes(b"\xef\xbb\xbfa b\\c d.png\t007 \r\n\r\n")
    found = read_list_file(tmp_path / "list.txt")
    assert (found.paths, found.products) == ([str(photo)], ["007"])


def test_the_cache_is_reused_until_a_file_changes(tmp_path):
    def cached():
        return build_cache(read_unlabelled(tmp_path / "photos"), tmp_path / "cache")

    save(UPRIGHT, tmp_path / "photos" / "a.bmp")
    first = cached()
    assert cached().folder == first.folder
    save(UPRIGHT.rotate(180), tmp_path / "photos" / "a.bmp")
    assert gap(cached().read([0])[0], first.read([0])[0, ::-1, ::-1]) < 1
