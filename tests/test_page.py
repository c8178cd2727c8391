"""The staff page in Chromium, with a film for a camera."""

import contextlib
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.browser import CHROMIUM, browser_with_camera, write_film
from benchmarks.common import serving
from retail_uda import Classifier
from retail_uda.photos.reading import read_square
from tests.helpers import HOSTILE_NAME, NEW_PACK, ROOT, crops_of, save, sure_crop

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def till(run, shop, tmp_path_factory):
    """A running server: its address and its folder, which also holds its temporary files."""
    folder = tmp_path_factory.mktemp("till")
    (folder / "temporary").mkdir()
    model = shutil.copy(run / "model.onnx", folder)
    environment = {"TMPDIR": str(folder / "temporary"), "PYTHONPATH": str(ROOT / "tests" / "offline")}
    with serving(model, "--test", shop / "test", environment=environment) as (port, _):
        yield f"http://127.0.0.1:{port}/", folder


@pytest.fixture
def visit(till, tmp_path):
    @contextlib.contextmanager
    def visiting(*scenes):
        with browser_with_camera(write_film(tmp_path / "film.y4m", scenes) if scenes else None) as browser:
            page, requests, errors = browser.new_page(), [], []
            page.on("request", lambda request: requests.append(request.url))
            page.on("pageerror", errors.append)
            page.goto(till[0])
            yield page
            assert page.evaluate("window.hacked") is None and not errors
            assert [url for url in requests if not url.startswith((till[0], "blob:", "data:"))] == []

    return visiting


def answer(page):
    return page.locator(".answer")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_product_is_named_unmirrored_corrected_and_cleared(visit, till):
    crop = sure_crop(Classifier(till[1] / "model.onnx"), "milk")
    with visit((crop, 5), (None, 2)) as page:
        expect(answer(page).locator("h2")).to_have_text(HOSTILE_NAME)
        expect(answer(page)).to_have_text("Hold a product in the frame")
        assert not (till[1] / "shop" / "collected").exists()
        page.get_by_role("switch").check()
        button(page, "Wrong product?").click()
        page.get_by_label("Search", exact=True).fill("cafe")
        button(page, "Café au lait").click()
        expect(button(page, "Undo")).to_be_visible()
        [saved] = (till[1] / "shop" / "labelled" / "Café au lait").iterdir()
        kept, shown = read_square(saved, 48).astype(int), read_square(crop, 48)
        assert np.abs(kept - shown).mean() < 0.5 * np.abs(kept - shown[:, ::-1]).mean()
        button(page, "Undo").click()
        expect(page.get_by_text("deleted again")).to_be_visible()
        assert not saved.exists()
        expect(answer(page).locator("h2")).to_have_text(HOSTILE_NAME)
        page.get_by_text("Photos kept for training").click()
        expect(page.get_by_text("0 corrected and 1 collected")).to_be_visible()

        second = page.context.browser.new_page()
        second.goto(till[0])
        expect(answer(second).locator("h2")).to_have_text(HOSTILE_NAME)
        expect(second.get_by_role("switch")).not_to_be_checked()


def test_a_product_is_added_from_the_camera_recognised_and_removed(visit):
    with visit((crops_of(NEW_PACK, 1, seed=2)[0], 1)) as page:
        area = page.locator(".area").first
        expect(area).to_have_attribute("style", "left: 22%; top: 12%; width: 56%; height: 76%;")
        area.press("ArrowRight")
        expect(area).to_have_attribute("style", "left: 24%; top: 12%; width: 56%; height: 76%;")
        page.get_by_role("tab", name="Products").click()
        page.wait_for_function("[...document.querySelectorAll('video')].every(video => video.readyState >= 2)")
        button(page, "Take a photo").click()
        expect(page.get_by_title("Tap to discard")).to_have_count(1)
        page.get_by_label("Name", exact=True).fill("Oats <b>new</b>")
        page.get_by_label("Barcode or number").fill("0012345678905")
        page.on("dialog", decline := lambda doubt: doubt.dismiss())
        button(page, "Add product").click()
        expect(page.get_by_text("is the barcode of '007'")).to_be_visible()
        page.remove_listener("dialog", decline)
        page.on("dialog", lambda doubt: doubt.accept() if "all the same" in doubt.message else doubt.dismiss())
        button(page, "Add product").click()
        expect(page.get_by_text("was added")).to_be_visible()
        page.get_by_role("tab", name="Recognise").click()
        expect(answer(page)).to_contain_text("Oats <b>new</b>")
        page.get_by_role("tab", name="Products").click()
        page.get_by_label("Search the range").fill("oats")
        for choice, left in (("Keep it", 1), ("Yes, remove it", 0)):
            button(page, "Remove").click()
            button(page, choice).click()
            expect(page.locator(".range li")).to_have_count(left)
        page.get_by_role("tab", name="Recognise").click()
        expect(button(page, "Add it")).to_be_visible()


def test_without_a_camera_photos_and_evaluation_still_work(visit, till, shop, tmp_path):
    photo = save(sure_crop(Classifier(till[1] / "model.onnx"), "007"), tmp_path / "crop.png")
    with visit() as page:
        expect(button(page, "Try again").first).to_be_visible()
        page.get_by_label("Choose or paste a photo").set_input_files(shop / "catalogue" / "products.csv")
        expect(page.get_by_text("it is not a JPEG")).to_be_visible()
        page.get_by_label("Choose or paste a photo").set_input_files(photo)
        expect(answer(page).locator("h2")).to_have_text("Bond biscuits")
        button(page, "Example: 우유").click()
        expect(answer(page).locator("h2")).not_to_have_text("Bond biscuits")

        page.get_by_role("tab", name="Evaluate").click()
        button(page, "Evaluate").click()
        expect(page.locator("#results")).to_contain_text("right, of 60 photos")
        expect(page.locator("#results")).to_contain_text(HOSTILE_NAME)
        with page.expect_download() as download:
            page.get_by_text("Download the table").click()
        table = download.value.path().read_text("utf-8-sig")
        assert table.count("\n") == 61 and "easy/007/0.jpg,easy,'007," in table and "\"'=1+1" in table

        page.get_by_label("Choose a folder").set_input_files(shop / "test" / "easy")
        expect(page.get_by_label("A folder from this computer")).to_be_checked()
        page.get_by_label("simulate them").check()
        button(page, "Evaluate").click()
        expect(page.locator("#results")).to_contain_text("By difficulty (simulated)")
        assert len(list((till[1] / "temporary").rglob("*.jpg"))) == 20
        page.reload()
        expect(button(page, "Try again").first).to_be_visible()
        assert [path for path in (till[1] / "temporary").rglob("*") if path.is_file()] == []
