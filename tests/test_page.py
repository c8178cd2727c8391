"""The staff page in Chromium."""

import base64
import io
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks.browser import CHROMIUM, browser_with_camera, write_film
from retail_uda import Classifier
from retail_uda.app.access import Access
from retail_uda.app.server import create_app
from retail_uda.photos.reading import read_photo, read_square, to_jpeg
from retail_uda.recognition.answers import GREY_CAMERA
from retail_uda.recognition.review import GROUPS_FILE
from tests.camera import face
from tests.helpers import HOSTILE_NAME, ROOT, save, sure_crop
from tests.till import Network, listening, scene, service_by_colour, write_certificate

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
expect.set_options(timeout=30_000)
ANY_TEXT = re.compile(".")
EMPTY = "Hold a product in the frame"
SWITCH_THEME = "document.body.classList.toggle('dark'), document.getAnimations().forEach((own) => own.finish())"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    frames = [np.asarray(read_photo(scene(pack))) for pack in [None] * 10 + ["juice"] * 20]
    with browser_with_camera(write_film(tmp_path_factory.mktemp("film") / "film.y4m", frames)) as browser:
        yield browser


@pytest.fixture(scope="module")
def till(run, shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("till")
    shutil.copy(run / GROUPS_FILE, folder)
    service = service_by_colour(shutil.copy(run / "model.onnx", folder))
    network = Network(create_app(service, [shop / "test"]))
    with listening(network) as port:
        yield SimpleNamespace(address=f"http://127.0.0.1:{port}/", network=network, service=service, shop=service.shop)


@pytest.fixture(scope="module")
def shared_page(browser, till):
    """Loading the page costs more than most tests."""
    page, requests, errors = browser.new_page(viewport={"width": 1024, "height": 600}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    for script in ("camera.js", "contrast.js"):
        page.add_init_script(path=ROOT / "tests" / script)
    page.add_init_script(f"window.rig.show('{as_address(scene())}')")
    page.goto(till.address)
    yield page
    assert page.evaluate("window.hacked") is None and not errors
    assert [url for url in requests if not url.startswith((till.address, "blob:", "data:"))] == []
    page.close()


@pytest.fixture
def page(shared_page):
    open_tab(shared_page, "Recognise")
    show(shared_page, None, EMPTY)
    next_reply(shared_page)
    return shared_page


def next_reply(page):
    page.evaluate("new Promise((resolve) => addEventListener('till-answer', resolve, { once: true }))")


def as_address(jpeg):
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def show(page, pack, heading, x=0.5, beside=None):
    page.evaluate("(address) => rig.show(address)", as_address(scene(pack, x, beside)))
    expect(answer(page).locator("h2")).to_have_text(heading)


def answer(page):
    return page.locator(".answer")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()


def assert_legible(page):
    for _ in ("dark", "light"):
        ratio, text = page.evaluate(f"{SWITCH_THEME}, faintestText()")
        assert ratio >= 4.5, text


def test_each_item_gets_its_own_answer_and_outline(page):
    show(page, "juice", "Bond biscuits", x=0.35)
    expect(answer(page)).to_be_in_viewport(ratio=1)
    video, outline = (page.locator(name).first.bounding_box() for name in ("video", ".outline"))
    assert (outline["x"] + outline["width"] / 2 - video["x"]) / video["width"] == pytest.approx(0.35, abs=0.03)
    show(page, "look-alike", HOSTILE_NAME, x=0.35)
    show(page, "look-alike", "우유", x=0.35, beside="yoghurt")
    assert_legible(page)
    button(page, "Next item").click()
    expect(answer(page).locator("h2")).to_have_text(HOSTILE_NAME)
    show(page, None, EMPTY)
    expect(page.locator(".outline")).to_have_count(0)


def test_an_answer_ends_with_the_camera_or_the_server_and_says_why(page, till):
    def hang(hung):
        till.network.hung = hung

    for fail, mend, cause in (
        (lambda: page.evaluate("rig.frozen = true"), lambda: page.evaluate("rig.frozen = false"), "has frozen"),
        (lambda: page.evaluate("rig.repeating = true"), lambda: page.evaluate("rig.repeating = false"), "has frozen"),
        (lambda: hang(True), lambda: hang(False), "does not answer"),
        (lambda: page.evaluate("rig.plug([])"), lambda: page.evaluate("rig.plug(['rear', 'front'])"), "disconnected"),
    ):
        show(page, "juice", "Bond biscuits")
        page.wait_for_function("localStorage.getItem('till-noise-rear')")
        fail()
        try:
            expect(answer(page)).to_contain_text(cause)
            expect(answer(page)).to_have_attribute("data-status", "trouble")
            assert_legible(page)
        finally:
            mend()
    show(page, None, EMPTY)


def test_a_note_is_shown_and_a_green_answer_for_the_whole_frame_lapses(page, run):
    crop = sure_crop(Classifier(run / "model.onnx"), "007")
    grey = {"name": "grey.jpg", "mimeType": "image/jpeg", "buffer": to_jpeg(Image.fromarray(crop).convert("L"))}
    page.get_by_label("Choose or paste a photo").set_input_files(grey)
    expect(answer(page).get_by_text(GREY_CAMERA)).to_be_in_viewport(ratio=1)
    expect(answer(page)).not_to_have_attribute("data-status", "accepted")
    assert_legible(page)
    button(page, "Back to the camera").click()
    page.route("**/v1/classify*", lambda route: route.continue_(post_data=to_jpeg(crop)), times=1)
    button(page, "Recognise the frame").click()
    expect(answer(page)).to_have_attribute("data-status", "accepted")
    page.evaluate("rig.skipped += 5000")
    expect(answer(page)).to_have_text(EMPTY)


def test_a_correction_stays_and_an_item_keeps_one_label(page, till):
    page.get_by_role("switch").check()
    page.get_by_text("Photos kept for training").click()
    show(page, "juice", "Bond biscuits")
    for query, name in (("우유", "우유"), ("cafe", "Café au lait")):
        button(page, "Wrong product?").or_(button(page, "None of these")).click()
        page.get_by_label("Search", exact=True).fill(query)
        expect(answer(page)).to_contain_text("1 match.")
        assert_legible(page)
        if query == "cafe":
            button(page, name).click()
        else:
            page.keyboard.press("Enter")
        expect(page.get_by_text(f"Saved as a photo of {name}.")).to_be_in_viewport()
        expect(answer(page).locator("h2")).to_contain_text(name)
    assert till.shop.corrections().products == ["Café au lait"]
    kept, shown = read_square(till.shop.corrections().paths[0], 48).astype(int), read_square(face("juice"), 48)
    assert np.abs(kept - shown).mean() < np.abs(kept - shown[:, ::-1]).mean()
    button(page, "Undo").click()
    expect(answer(page).locator("h2")).to_have_text("Bond biscuits")
    show(page, None, EMPTY)
    expect(page.get_by_text("0 corrected photos and 1 collected photo.")).to_be_visible()

    shutil.rmtree(till.shop.collected)
    till.shop.collected.touch()
    show(page, "yoghurt", "우유")
    show(page, None, EMPTY)
    expect(page.get_by_text("Collecting has stopped").last).to_be_in_viewport()
    expect(page.get_by_role("switch")).not_to_be_checked()
    show(page, "juice", "Bond biscuits")
    open_tab(page, "Today")
    expect(page.get_by_role("row").filter(has_text=page.get_by_label("This till's name").input_value())).to_be_visible()
    expect(page.get_by_text("Collecting has stopped").last).to_be_hidden()
    assert_legible(page)


def test_a_product_is_added_removed_and_brought_back(page, till):
    show(page, "stranger", "This product is not known")
    button(page, "Add it").click()
    expect(page.get_by_title("Tap to discard")).to_have_count(1)
    page.get_by_label("Name", exact=True).fill("Bond biscuits")
    page.get_by_label("Barcode or number").fill("12/34")
    for pack, shots in ((None, 2), ("stranger", 3)):
        show(page, pack, ANY_TEXT, x=0.56)
        expect(page.locator(".columns .outline")).to_have_count(shots - 2)
        button(page, "Take a photo").click()
        expect(page.get_by_title("Tap to discard")).to_have_count(shots)
    button(page, "Add product").click()
    expect(page.get_by_text("Nothing was outlined in photo 2")).to_be_visible()
    assert_legible(page)
    button(page, "Cancel").click()
    page.get_by_title("Tap to discard").nth(1).click()
    button(page, "Add product").click()
    expect(button(page, "Add the photos to Bond biscuits")).to_be_visible()
    button(page, "Add it all the same").click()
    expect(page.get_by_text("was added")).to_be_in_viewport()

    page.get_by_label("Search the range").fill("12/34")
    expect(page.locator(".range li")).to_have_count(1)
    button(page, "Photos").click()
    button(page, "Delete").first.click()
    expect(page.locator(".photos figure")).to_have_count(1)
    button(page, "Remove").click()
    button(page, "Yes, remove it").click()
    expect(page.get_by_text("No product matches")).to_be_visible()
    page.locator(".changes li").filter(has_text="Removed '12/34'").get_by_role("button").click()
    expect(page.locator(".range li")).to_have_count(1)
    added = till.service.classifier.products.get("12/34")
    assert (added.removed, added.enrolled_photos) == (False, 1)


def test_a_review_by_key_and_by_touch(page, till):
    review = till.service.classifier.review
    (first, skipped, third), left = review.questions(3), review.progress().left
    open_tab(page, "Review")
    page.wait_for_function("document.querySelector('.crops img')?.naturalWidth > 0")
    expect(page.get_by_role("button", name="None of ours")).to_be_in_viewport(ratio=1)
    page.keyboard.press("2")
    expect(page.get_by_text("after 1 answer.")).to_contain_text(f"{review.progress().before:.1%}")
    assert till.service.classifier.info.crop_labels[first.group] == first.candidates[1].product
    page.keyboard.press("u")
    expect(page.get_by_text(f"{left} questions are left")).to_be_visible()
    page.get_by_role("button", name="None of ours").click()
    expect(page.get_by_text("after 1 answer.")).to_be_visible()
    assert till.service.classifier.info.crop_labels[first.group] == ""
    assert_legible(page)

    expect(page.locator(".crops img").first).to_have_attribute("src", re.compile(skipped.group))
    page.keyboard.press("s")
    expect(page.locator(".crops img").first).to_have_attribute("src", re.compile(third.group))
    for key in "/qq":
        page.keyboard.press(key)
    expect(page.get_by_text("No product matches “qq”.")).to_be_visible()
    assert_legible(page)
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Another product").click()
    page.keyboard.type("0012345678905\n")  # As a scanner does. Its digits must not answer.
    expect(page.get_by_text("after 2 answers.")).to_be_visible()
    labels = till.service.classifier.info.crop_labels
    assert (labels[third.group], labels.get(skipped.group)) == ("007", None)
    for _ in range(2):
        page.keyboard.press("u")
    expect(page.get_by_text(f"{left} questions are left")).to_be_visible()


def test_photos_and_evaluation(page, run, shop, tmp_path):
    heic = io.BytesIO()
    Image.fromarray(sure_crop(Classifier(run / "model.onnx"), "007")).save(heic, "HEIF", quality=95)
    chooser = page.get_by_label("Choose or paste a photo")
    chooser.set_input_files(shop / "catalogue" / "products.csv")
    expect(page.get_by_text("it is not a JPEG")).to_be_in_viewport()
    chooser.set_input_files({"name": "crop.heic", "mimeType": "image/heic", "buffer": heic.getvalue()})
    expect(answer(page)).to_contain_text("Bond biscuits")
    page.wait_for_function("document.querySelector('.still img')?.naturalWidth > 0")
    expect(page.get_by_text("it is not a JPEG")).to_be_hidden()

    open_tab(page, "Evaluate")
    button(page, "Evaluate").click()
    results = page.locator("#results")
    for text in ("Results for “test”", "right, of 60 photos", HOSTILE_NAME):
        expect(results).to_contain_text(text)
    assert_legible(page)
    with page.expect_download() as download:
        page.get_by_text("Download the table").click()
    table = download.value.path().read_text("utf-8-sig")
    assert table.count("\n") == 61 and "easy/007/0.jpg,easy,'007," in table and "\"'=1+1" in table

    save(face("juice"), tmp_path / "Monday" / "CAFÉ au lait" / "10:15.jpg")
    page.get_by_label("Choose a folder").set_input_files(tmp_path / "Monday")
    expect(page.get_by_text("is ready, with 1 photo.")).to_be_visible()
    expect(results).not_to_contain_text("Results")
    page.get_by_label("simulate them").check()
    button(page, "Evaluate").click()
    expect(results.locator("h1")).to_have_text("Simulated results for “Monday”")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "list.txt").touch()
    page.get_by_label("Choose a folder").set_input_files(tmp_path / "notes")
    expect(page.get_by_text("There are no photos in that folder.")).to_be_in_viewport()
    button(page, "Evaluate").click()
    expect(results).to_contain_text("Choose a folder of test photos")


def test_a_till_remembers_its_camera_and_area(page):
    page.get_by_label("Camera").first.select_option("front")
    page.locator(".area").first.press("ArrowRight")
    page.reload()
    expect(page.get_by_label("Camera").first).to_have_value("front")
    expect(page.locator(".area").first).to_have_attribute("style", "left: 24%; top: 12%; width: 56%; height: 76%;")
    expect(page.get_by_role("switch")).not_to_be_checked()

    # This one has no noise, as a virtual camera has none. So a picture that repeats is frozen only after a minute.
    show(page, None, EMPTY)
    show(page, "juice", "Bond biscuits")
    page.evaluate("rig.skipped += 1000")
    next_reply(page)
    expect(answer(page)).to_have_attribute("data-status", "accepted")
    page.evaluate("rig.skipped += 60000")
    page.wait_for_timeout(300)  # For frames that could have cleared it.
    expect(answer(page)).to_contain_text("has frozen")
    open_tab(page, "Today")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_till_over_https_with_its_password_behind_a_proxy(browser, model, shop, tmp_path):
    app = create_app(service_by_colour(model), [shop / "test"], Access("staff secret", "till secret"))
    with listening(Network(app, "/till"), *write_certificate(tmp_path)) as port:

        def visit(password):
            credentials = {"username": "anyone", "password": password}
            page = browser.new_page(ignore_https_errors=True, http_credentials=credentials)
            page.goto(f"https://127.0.0.1:{port}/till/")
            return page

        with visit("a guess") as page:
            expect(page.get_by_role("heading")).to_have_text("You are not signed in")
        with visit("till secret") as page:
            button(page, "Wrong product?").click()
            button(page, "우유").click()
            expect(page.get_by_text("Saved as a photo of 우유.")).to_be_visible()
            open_tab(page, "Products")
            expect(page.locator(".range li")).to_have_count(4)
            expect(page.get_by_text("ask a colleague who has the staff password").first).to_be_visible()
            expect(button(page, "Remove").or_(button(page, "Add product"))).to_have_count(0)
            open_tab(page, "Review")
            expect(page.get_by_text("To give them, ask a colleague")).to_be_visible()
            open_tab(page, "Evaluate")
            button(page, "Evaluate").click()
            expect(page.locator("#results")).to_contain_text("right, of 60 photos")
