"""From recordings and scan logs to a store folder."""

import csv
from dataclasses import replace
from datetime import datetime, timedelta

import cv2
import numpy as np
import pytest
import zxingcpp

from benchmarks.composer import opaque
from retail_uda import UserError
from retail_uda.photos.folders import read_labelled, read_unlabelled
from retail_uda.photos.reading import read_photo
from retail_uda.recordings.matching import Passing, match_scans
from retail_uda.recordings.scan_log import LogColumns, read_scan_log
from tests.camera import ByColour, counter, crossing, face, film, lying
from tests.helpers import save

BARCODES = {"juice": "012345678905", "yoghurt": "4006381333931", "look-alike": "5901234123457"}
PASSING = [("juice", 0.3), ("yoghurt", 1.7), ("juice", 4.2), ("look-alike", 5.6), ("yoghurt", 7.6), ("juice", 9.0)]


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    composed = film(10.5, *(crossing(product, start) for product, start in PASSING))
    return composed.write(tmp_path_factory.mktemp("lane") / "lane 1.mp4", 10)


def seen_in(paths):
    return [result.product for result in ByColour().predict([np.asarray(read_photo(path)) for path in paths])]


def listing(out):
    return list(csv.DictReader((out / "items.csv").read_text("utf-8-sig").splitlines()))


def write(path, text):
    path.write_text(text, "utf-8")
    return path


def test_crops_writes_a_few_of_each_item_and_nothing_else(cli, recording, tmp_path):
    cli("crops", recording, recording.parent, "--out", tmp_path / "out")
    rows = listing(tmp_path / "out")
    assert len(rows) == len(read_unlabelled(tmp_path / "out")) <= 3 * len(PASSING)
    best = [row for row in rows if row["crop"].endswith("-1.jpg")]
    assert seen_in(tmp_path / "out" / row["crop"] for row in best) == [product for product, _ in PASSING]
    assert [float(row["start"]) for row in best] == pytest.approx([start + 0.1 for _, start in PASSING], abs=0.15)
    with pytest.raises(SystemExit, match="is in use"):
        cli("crops", recording, "--out", tmp_path / "out")


def test_scans_file_items_under_their_products_with_a_test_set_of_other_items(cli, recording, tmp_path):
    began = datetime(2026, 3, 1, 14, 5, 9)
    lines = [f"{began + timedelta(seconds=start + 0.6)},{BARCODES[product]}" for product, start in PASSING[:5]]
    log = write(tmp_path / "log.csv", "\n".join(["time,barcode", *lines]))
    table = write(tmp_path / "table.csv", "id,barcode\njuice,0012345678905\nyo/ghurt,4006381333931\n")
    out = tmp_path / "out"
    cli("crops", recording, "--out", out, "--scans", log, "--catalogue", table, "--start", "14:05:05")
    for part in ("labelled", "test"):
        photos = read_labelled(out / part)
        assert set(zip(photos.products, seen_in(photos.paths), strict=True)) == {
            ("juice", "juice"),
            ("yo/ghurt", "yoghurt"),
        }
    places = {(row["crop"].split("/")[-1][:6], row["crop"].split("/")[0]) for row in listing(out)}
    assert [part for _, part in sorted(places)] == ["labelled", "labelled", "test", "unlabelled", "test", "unlabelled"]


def test_a_barcode_that_shows_labels_a_still(cli, tmp_path):
    code = zxingcpp.create_barcode(BARCODES["yoghurt"], zxingcpp.BarcodeFormat.EAN13).to_image(scale=2)
    back = cv2.resize(face("yoghurt"), (300, 300))
    back[100:180, 30 : 30 + code.shape[1]] = np.asarray(code)[:80, :, None]
    composed = film(
        2, replace(lying("yoghurt", 0, 1), cutout=opaque(back), size=300 / 540), lying("juice", 1, 2, x=0.2)
    )
    composed.counter = cv2.resize(counter(), (960, 540))
    for frame, time in composed.frames(1):
        save(frame, tmp_path / "frames" / f"{time}.png")
    table = write(tmp_path / "table.csv", "id,barcode\nY,4006381333931\n")
    cli("crops", tmp_path / "frames", "--out", tmp_path / "out", "--catalogue", table)
    assert [row["crop"] for row in listing(tmp_path / "out")] == ["labelled/Y/000001-1.jpg", "unlabelled/000002-1.jpg"]


def test_bad_or_empty_recordings_are_refused_and_leave_nothing(cli, tmp_path):
    sources = {
        write(tmp_path / "notes.mp4", "not a video"): "it is not a video",
        tmp_path / "missing.mp4": "does not exist",
        film(0.5).write(tmp_path / "empty.mp4", 10): "No item was found",
    }
    for source, cause in sources.items():
        with pytest.raises(SystemExit, match=cause):
            cli("crops", source, "--out", tmp_path / "out")
    assert {path.name for path in tmp_path.iterdir()} == {"notes.mp4", "empty.mp4"}


@pytest.mark.parametrize(
    "text",
    [
        "time,barcode\n2026-03-01T23:59:58,007\n2026-03-02T00:00:01.5,12",
        "Timestamp,EAN\n2026-03-01T22:59:58Z,007\n2026-03-02T00:00:01.500+01:00,12",
        "time,barcode\n23:59:58,007\n00:00:01.5,12",
        "time,barcode\n11:59:58 PM,007\n12:00:01.5 AM,12",
        "Lane 1\n\nDate;Time;Barcode\n01.03.2026;23:59:58;'007\n02.03.2026;00:00:00;\n02.03.2026;00:00:01,5;12",
        "barcode,time\n007,3/1/2026 23:59:58\n12,3/2/2026 0:00:01.5",
        "time (s);barcode\n2;007\n5,5;12",
        "time,barcode\n0:58,007\n1:01.5,12",
        "time,barcode\n1772409598000,007\n1772409601500,12",
        "time,barcode\n46082.5,007\n46082.50004050926,12",
        "2.0,007\n5.5,12",
        "007,2.0\n12,5.5",
    ],
)
def test_times_are_read_as_people_log_them(text, tmp_path):
    log = read_scan_log(write(tmp_path / "log.csv", text))
    assert log.barcodes == ["007", "12"] and np.diff(log.times.seconds) == pytest.approx([3.5], abs=1e-3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,barcode\n14:05:09,1\nlunch,2", "Line 3 .* not a time"),
        ("time,barcode\n2026-03-01 14:05,1", "not a time to the second"),
        ("time,barcode\n1,4.00638E+12", "lost its digits"),
        ("time,barcode\n1,5,4006381333931", "more cells"),
        ("time,barcode,till\n1,1,A\n2,2,B", "--log.lane"),
        ("Zeit,Artikel\n1,1", "--log.time"),
        ("time,barcode\n", "no scans"),
    ],
)
def test_a_log_that_cannot_be_read_names_its_cause(text, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        read_scan_log(write(tmp_path / "log.csv", text))


def test_columns_and_the_lane_can_be_named(tmp_path):
    log = write(tmp_path / "log.csv", "Zeit,Artikel,Till\n1,7,A\n2,8,B")
    assert read_scan_log(log, LogColumns("Zeit", "Artikel", "B")).barcodes == ["8"]


def day_at_a_till(seed, count):
    """Items, and a log in whole seconds that misses one in twenty."""
    rng = np.random.default_rng(seed)
    stay = rng.uniform(0.8, 2, count)
    end = np.cumsum(stay + rng.exponential(1.5, count) + 0.1)
    truth = [str(product) for product in rng.integers(300, size=count)]
    items = [Passing(b - a, b, np.eye(300)[int(code)]) for a, b, code in zip(stay, end, truth, strict=True)]
    logged = np.flatnonzero(rng.random(count) > 0.05)
    return items, truth, np.floor(end - stay * rng.uniform(0.3, 0.7, count))[logged], [truth[at] for at in logged]


@pytest.mark.parametrize(("offset", "expected"), [(0, 0), (7, 0), (-12, 0), (50_000, None), (3600, 0)])
def test_the_clocks_offset_is_found_and_no_item_gets_anothers_scan(offset, expected):
    items, truth, times, barcodes = day_at_a_till(0, 1000)
    match = match_scans(items[400:480], times + offset, barcodes, expected)
    assert match.offset == pytest.approx(offset - 0.5, abs=0.3)
    assert all(barcode in (None, true) for barcode, true in zip(match.barcodes, truth[400:480], strict=True))
    assert sum(map(bool, match.barcodes)) > 0.75 * 80


@pytest.mark.parametrize("seed", range(1, 6))
def test_another_lanes_log_labels_nothing(seed):
    _, _, times, barcodes = day_at_a_till(seed, 1000)
    assert not any(match_scans(day_at_a_till(0, 30)[0], times, barcodes, 0).barcodes)


def test_what_is_ambiguous_stays_unlabelled():
    def match(starts, times):
        items = [Passing(start, start + 1, np.ones(1)) for start in starts]
        return match_scans(items, np.array(times), "abcdefgh", 0).barcodes

    assert match([0, 3, 3.1, 8, 10, 15], [0.5, 3.5, 3.6, 8.5, 10.4, 10.7, 15.5]) == ["a", None, None, "d", None, "g"]
    assert match([0, 2, 4], [2.5, 4.5, 6.5]) == ["a", "b", "c"]
    assert match([0, 2, 4], [0.5, 2.5, 4.5, 6.5]) == [None] * 3
