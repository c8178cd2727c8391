"""What the page is told about its camera's frames, and what is kept and counted of them."""

import shlex
import time
from datetime import datetime
from itertools import count
from uuid import uuid4

import pytest

from retail_uda.app import tills
from retail_uda.app.activity import Activity, Mistake
from retail_uda.app.collecting import Collector
from retail_uda.files import read_json, write_json
from retail_uda.photos.reading import to_jpeg
from retail_uda.recognition.items.passage import Passage
from retail_uda.shop.folder import Shop
from tests.camera import face
from tests.till import client_without_page, scene, service_by_colour

PHOTO = to_jpeg(face("juice"))


@pytest.fixture
def service(model):
    return service_by_colour(model)


@pytest.fixture
def client(service):
    with client_without_page(service, collect_megabytes=1) as client:
        yield client


class Page:
    """Sends ten frames to each second of its own clock."""

    def __init__(self, client, name="Lane 1"):
        self.client, self.name, self.path, self.clock = client, name, f"/staff/tills/{uuid4().hex}", count()
        self.to_collect = []
        self.send(None)

    def send(self, pack):
        query = {"view": 0, "seconds": next(self.clock) / 10} | ({"till": self.name} if self.name else {})
        sight = self.client.post(self.path, params=query, content=scene(pack)).raise_for_status().json()
        self.to_collect += sight["worth_collecting"]
        return sight["items"]

    def show(self, pack, frames=6):
        """Every state on the way is in `self.seen`. The model answers in the background, so this waits for it."""
        self.seen = []
        for sent in range(500):
            items = self.send(pack)
            self.seen += [(item["state"], (item["corrected"] or item["result"] or {}).get("product")) for item in items]
            if sent >= frames and all(item["state"] != "looking" for item in items):
                return items[0] if items else None
            time.sleep(0.005)
        raise AssertionError("The model never answered.")

    def label(self, item, product):
        query = {"product": product, "item": item["key"], "answered": item["result"]["product"], "till": self.name}
        crop = self.client.get(f"{self.path}/{item['key']}").content
        return self.client.post("/v1/corrections", params=query, content=crop)


def test_an_answer_ends_with_its_item(client):
    page = Page(client)
    assert page.show("juice")["result"]["product"] == "007"
    assert page.show("look-alike")["state"] == "accepted" and ("accepted", "007") not in page.seen
    assert page.show(None, frames=15) is None and page.seen == []
    assert page.show("stranger", frames=80)["state"] == "unknown"


def test_a_correction_holds_and_the_wrong_product_never_turns_green_again(client, service):
    page = Page(client)
    item = page.show("juice")
    for product in ("milk", "milk", "우유"):
        assert page.label(item, product).status_code == 201
    assert service.shop.corrections().products == ["우유"]
    page.show("juice", frames=60)
    assert set(page.seen) == {("corrected", "우유")}

    # It may now be the very product that the model takes it for, so neither is green.
    page.send(None)
    page.show("juice", frames=15)
    assert page.seen[-1] == ("recheck", "우유") and ("accepted", "007") not in page.seen
    page.clock = count(next(page.clock) + 50)
    assert page.show("juice")["key"] == item["key"]
    assert page.seen[-1] == ("recheck", "우유") and ("accepted", "007") not in page.seen

    page.show(None)
    assert page.show("juice")["state"] == "accepted"
    assert client.delete(f"/v1/corrections/{item['key']}").status_code == 204
    assert not service.shop.corrections() and client.delete(f"/v1/corrections/{item['key']}").status_code == 404


def test_a_correction_holds_while_a_slow_model_has_yet_to_see_that_the_item_was_only_turned(client, monkeypatch):
    page = Page(client)
    page.label(page.show("juice"), "milk")
    monkeypatch.setattr(Passage, "settled", False)
    page.send(None)
    page.show("juice")
    assert page.seen[-1] == ("recheck", "milk") and ("accepted", "007") not in page.seen


def test_a_correction_that_cannot_be_saved_still_holds(client, service):
    page = Page(client)
    item = page.show("juice")
    service.shop.folder.mkdir(exist_ok=True)
    (service.shop.folder / "withdrawn").touch()  # A photo is written there first.
    assert page.label(item, "milk").status_code == 507
    assert page.show("juice")["corrected"]["product"] == "milk"


def test_an_item_that_lies_there_follows_the_range(client):
    page = Page(client)
    first = page.show("juice")
    client.delete("/v1/products/007")
    assert page.send("juice")[0]["state"] == "unknown"
    page.name = None  # Staff add a product, and come back.
    page.send("juice")
    page.name = "Lane 1"
    assert page.show("juice")["key"] != first["key"]


def test_cameras_are_limited_and_late_frames_refused(client, monkeypatch):
    monkeypatch.setattr(tills, "MOST_TILLS", 1)
    monkeypatch.setattr(tills, "_RESTING_SECONDS", 500)
    frames = (("a", 1, 5), ("a", 1, 4), ("a", 0, 6), ("a", 2, 0), ("a", 2, "nan"), ("b", 0, 0))
    replies = [client.post("/staff/tills/{}?view={}&seconds={}".format(*frame), content=scene()) for frame in frames]
    assert [reply.status_code for reply in replies] == [200, 409, 409, 200, 422, 503]
    assert client.post(f"/staff/tills/a?view=2&seconds=1&till={'x' * 61}", content=scene()).status_code == 422


def test_each_item_is_collected_however_alike_until_the_folder_is_full(client, service):
    page = Page(client)
    for pack in ("juice", None, "look-alike", None, "stranger", None, None):
        page.show(pack)
    assert len(page.to_collect) == 2
    for shade in [*range(31), 0]:
        carton = face("juice")[::4, ::4].copy()
        carton[:8, :8] = 8 * shade
        assert client.post("/staff/collected", content=to_jpeg(carton)).status_code == 200
    assert client.get("/staff/kept").json()["collected"] == 31
    (service.shop.collected / "large.jpg").write_bytes(bytes(1_000_000))
    assert "has reached its 1 MB" in client.post("/staff/collected", content=PHOTO).json()["error"]


@pytest.mark.parametrize(("target", "kept"), [("/a b", ["/a b"]), (["/a", "/b"], ["/a", "/b"]), (None, [])])
def test_the_training_command_keeps_the_earlier_crops(run, tmp_path, target, kept):
    record = read_json(run / "run.json")
    write_json(tmp_path / "first" / "run.json", record | {"settings": record["settings"] | {"target": target}})
    (tmp_path / "first-2").mkdir()
    collector = Collector(Shop(tmp_path / "shop"), 10**6)
    collector.collect(PHOTO)
    command = collector.summary(tmp_path / "first" / "model.onnx")["command"]
    assert shlex.join(["--target", *kept, str(collector.shop.collected)]) + " --" in command
    assert command.endswith(f"--from {tmp_path / 'first'} --out {tmp_path / 'first-3'}")


def test_today_counts_items_and_not_frames(client):
    page = Page(client)
    page.label(page.show("juice"), "milk")
    for pack in (None, "yoghurt", None, "juice", None, "stranger", None, None):
        page.show(pack)
    client.post("/v1/classify?till=Lane 2", content=PHOTO)
    client.post("/v1/corrections?till=Lane 2&product=007&answered=007", content=PHOTO)
    today = client.get("/v1/today").json()
    assert today["tills"]["Lane 1"] == {"items": 4, "rung_up": 0.75, "asked": 0, "unknown": 0.25, "corrected": 0.25}
    assert (today["total"]["items"], today["total"]["corrected"]) == (5, 0.2)
    [row] = today["most_corrected"]
    assert (row["product"], row["times"], row["taken_for"]) == ("milk", 1, "Bond biscuits")
    metrics, model = client.get("/metrics").text, today["model"]
    assert f'retail_uda_today_share{{model="{model}",outcome="rung_up",till="Lane 1"}} 0.75' in metrics
    assert f'retail_uda_today_corrections{{model="{model}",product="milk"}} 1.0' in metrics


def test_today_ends_at_midnight(classifier):
    now = datetime(2030, 5, 1, 23, 59)
    activity = Activity(lambda: now)
    activity.count("a", "accepted")
    activity.correct("item", Mistake("a", "milk", "007"))
    now = datetime(2030, 5, 2, 0, 1)
    activity.count("b", "unsure")
    today = activity.today(classifier.info)
    assert (list(today.tills), today.total.asked, today.most_corrected) == (["b"], 1, [])
    assert today.since == datetime(2030, 5, 2).timestamp()


def test_search(client):
    def found(query, **more):
        reply = client.get("/staff/search", params={"query": query, **more}).json()
        return [own["product"] for own in reply["products"]], reply["matches"]

    assert found("LAIT cafe") == (["Café au lait"], 1)
    assert found("0012345678905") == found("bond") == (["007"], 1)
    assert found("nothing") == ([], 0)
    client.patch("/v1/products/007", json={"name": "Almond milk"})
    client.patch("/v1/products/milk", json={"name": "Whole"})
    assert found("milk", most=1) == (["milk"], 2)
    client.put("/v1/range", json=["007"])
    assert found("milk", sold_here=True) == (["007"], 1)
