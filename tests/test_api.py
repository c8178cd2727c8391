import shutil
import ssl
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import quote

import httpx
import onnx
import pytest
from fastapi.testclient import TestClient

from benchmarks.common import serving
from retail_uda.app import guard
from retail_uda.app.server import create_app
from retail_uda.app.service import Service
from retail_uda.app.uploads import Uploads
from retail_uda.photos.folders import read_labelled
from retail_uda.photos.reading import to_jpeg
from retail_uda.recognition import background_runtime
from retail_uda.recognition.model_file import ModelInfo
from tests.helpers import NEW_PACK, PRODUCTS, crops_of
from tests.till import client_without_page, write_certificate

PHOTO = to_jpeg(crops_of(0, 1, seed=3)[0])


@pytest.fixture
def service(model):
    return Service(model)


@pytest.fixture
def client(service):
    with client_without_page(service) as client:
        yield client


def form(photos):
    return [("photos", (f"{number}.jpg", photo)) for number, photo in enumerate(photos)]


def test_classify_one_several_or_fused(client, classifier):
    assert (
        client.post("/v1/classify", content=PHOTO).json() == {"path": None} | classifier.predict([PHOTO])[0].to_json()
    )
    good, bad = client.post("/v1/classify", files=form([PHOTO, b"junk"])).json()
    assert (good["path"], good["product"], set(bad)) == ("0.jpg", "007", {"path", "error"})
    assert client.post("/v1/classify?fuse=true", files=form([PHOTO, PHOTO])).json()["product"] == "007"
    assert client.post("/v1/classify?only=milk", content=PHOTO).json()["status"] == "unknown"
    assert 'retail_uda_answers_total{status="error"} 1.0' in client.get("/metrics").text
    assert client.get("/healthz").json()["model"] == good["model"]
    assert client.head("/healthz").status_code == 200
    assert "/v1/classify" in client.get("/openapi.json").json()["paths"]


def test_check_a_scanned_product(client, classifier):
    for product, how, photos in (("007", {"content": PHOTO}, 1), ("milk", {"files": form([PHOTO] * 2)}, 2)):
        expected = classifier.check([PHOTO] * photos, product=product).to_json()
        assert client.post(f"/v1/check?product={product}", **how).json() == expected
    assert client.post("/v1/check?product=nothing", content=PHOTO).status_code == 404
    assert client.post("/v1/check?product=007", content=b"junk").status_code == 400


def test_bad_input_gets_its_cause(client, monkeypatch):
    monkeypatch.setattr(guard, "MAX_BODY_BYTES", 200_000)
    for path, how, status, cause in (
        ("", {"content": b""}, 400, "empty"),
        ("", {"content": b"text"}, 400, "not a JPEG"),
        ("?only=nothing", {"content": PHOTO}, 400, "'nothing'"),
        ("?fuse=perhaps", {"content": PHOTO}, 422, "fuse"),
        ("", {"files": form([b"x"] * 65)}, 400, "Too many"),
        ("", {"content": bytes(300_000)}, 413, "limit"),
        ("", {"content": iter([bytes(150_000)] * 2)}, 413, "limit"),
    ):
        response = client.post(f"/v1/classify{path}", **how)
        assert response.status_code == status and cause in response.json()["error"]
    assert (client.app.bytes, client.app.requests) == (0, 0)
    monkeypatch.setattr(guard, "MAX_REQUESTS_IN_FLIGHT", 0)
    assert client.post("/v1/classify", content=PHOTO).status_code == 503


def test_products(client):
    photos = [to_jpeg(crop) for crop in crops_of(NEW_PACK, 5)]
    assert client.post("/v1/products/0042?name=Oats&confirm=true", files=form(photos)).status_code == 201
    assert [answer["name"] for answer in client.post("/v1/classify", files=form(photos)).json()].count("Oats") >= 4
    assert client.get("/v1/products/0042/picture").content[:2] == b"\xff\xd8"
    assert client.patch("/v1/products/0042", json={"name": "Rye"}).json()["name"] == "Rye"
    assert client.delete("/v1/products/0042").json()["removed"]
    assert [product["product"] for product in client.get("/v1/products").json()] == sorted(PRODUCTS)
    assert client.delete("/v1/products/nothing").status_code == 404


def test_real_skus_work_in_every_route(client, service):
    skus = ["JU-100/1L", "YO:12", "CON", "con", "007/picture", "a%2Fb", "#1?", "../up"]
    for sku, crop in zip(skus, crops_of(NEW_PACK, len(skus)), strict=True):
        path = f"/v1/products/{quote(sku, safe='')}"
        assert client.post(f"{path}?confirm=true", content=to_jpeg(crop)).json()["product"] == sku
        assert client.get(path).json()["enrolled_photos"] == 1
        assert client.get(f"{path}/picture").content[:2] == b"\xff\xd8"
        assert client.post("/v1/corrections", params={"product": sku, "item": sku}, content=PHOTO).status_code == 201
        assert client.patch(path, json={"name": f"Name of {sku}"}).json()["name"] == f"Name of {sku}"
        assert client.delete(path).json()["removed"]
    assert client.get("/v1/products/JU-100/1L").json()["product"] == "JU-100/1L"
    assert sorted(read_labelled(service.shop.labelled).products) == sorted(skus)


def test_a_stored_model_may_hold_an_id_that_is_not_utf8(model):
    stored = onnx.load(model)
    info = ModelInfo.from_metadata({entry.key: entry.value for entry in stored.metadata_props}, model)
    info = replace(info, products=["caf\udce9", *info.products[1:]], pictures={"caf\udce9": info.pictures["007"]})
    onnx.helper.set_model_props(stored, info.to_metadata())
    onnx.save(stored, model)
    with client_without_page(Service(model)) as client:
        assert client.post("/v1/classify", content=PHOTO).json()["product"] == "caf\udce9"
        assert client.get("/v1/products").json()[0]["product"] == "caf\udce9"
        assert client.get("/v1/products/caf%E9/picture").status_code == 200
        assert client.post("/v1/corrections?product=caf%E9", content=PHOTO).status_code == 201
        assert 'product="caf?"' in client.get("/metrics").text
        assert client.delete("/v1/products/caf%EF%BF%BD").json()["removed"]


def test_a_doubtful_enrolment_is_a_conflict_until_it_is_confirmed(client):
    path, photo = "/v1/products/0042?barcode=0012345678905&price=2.49", to_jpeg(crops_of(NEW_PACK, 1)[0])
    for offer in ("add", "restore"):
        doubt = client.post(path, content=photo)
        assert (doubt.status_code, doubt.json()["existing"], doubt.json()["offer"]) == (409, "007", offer)
        client.delete("/v1/products/007")
    enrolled = client.post(f"{path}&confirm=true", content=photo)
    assert (enrolled.status_code, enrolled.json()["details"]) == (201, {"barcode": "0012345678905", "price": "2.49"})


def test_photos_history_and_health(client, service):
    client.post("/v1/products/a%2Fb?confirm=true", files=form(map(to_jpeg, crops_of(NEW_PACK, 2))))
    first, second = (photo["name"] for photo in client.get("/v1/products/a%2Fb/photos").json())
    assert client.get(f"/v1/products/a%2Fb/photos/{first}").content[:2] == b"\xff\xd8"
    assert client.delete(f"/v1/products/a%2Fb/photos/{first}").json()["enrolled_photos"] == 1
    assert client.get(f"/v1/products/a%2Fb/photos/{first}").status_code == 404
    [deletion] = client.get("/v1/history?most=1").json()
    assert first in deletion["summary"] and client.post("/v1/undo").json()["undoes"] == deletion["number"]
    assert client.get("/v1/products/a%2Fb").json()["enrolled_photos"] == 2

    service.shop.photo_path(second).unlink()
    health = client.get("/healthz").json()
    assert health["status"] == "degraded" and "'a/b' are missing" in health["problems"][0]
    assert client.post("/v1/repair").json() and client.get("/healthz").json()["status"] == "ok"


def test_a_stored_range(client):
    def offered(query=""):
        return {own["product"] for own in client.post(f"/v1/classify{query}", content=PHOTO).json()["candidates"]}

    assert client.put("/v1/range?store=North", json=["milk"]).status_code == 204
    assert (client.get("/v1/stores").json(), client.get("/v1/range?store=North").json()) == (["North"], ["milk"])
    assert offered("?store=North") == {"milk"} and "007" in offered()
    client.put("/v1/range", json=["milk", "우유"])
    assert offered() == {"milk", "우유"}
    assert client.post("/v1/classify?store=South", content=PHOTO).status_code == 400


def test_an_uploaded_folder_keeps_its_ids():
    uploads = Uploads()
    token = uploads.begin()
    for name in ("JU%2F1/a.jpg", "YO:12/a.jpg", "CON/a.jpg", "con/a.jpg", "con/A.jpg"):
        uploads.add(token, name, PHOTO)
    assert sorted(read_labelled(uploads.folder(token)).products) == ["CON", "JU/1", "YO:12", "con", "con"]
    uploads.close()


def test_other_sites_and_other_files_are_out_of_reach(service, model):
    client = TestClient(create_app(service), "http://localhost")
    for headers in (
        {"Origin": "http://shop.example"},
        {"Origin": "http://localhost:9"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "shop.example"},
    ):
        assert client.delete("/v1/products/007", headers=headers).status_code == 403
    assert client.delete("/v1/products/007", headers={"Origin": "http://localhost"}).status_code == 200
    assert client.get(f"/gradio_api/file={model}").status_code == 404
    assert client.post("/gradio_api/upload", files={"files": b"x"}).status_code == 404
    token = client.post("/staff/uploads").json()
    for name in ("../out.jpg", "/out.jpg", "a/script.py"):
        assert client.put(f"/staff/uploads/{token}", params={"name": name}, content=PHOTO).status_code == 400
    assert client.get("/staff/scripts/..%2Fpage.py").status_code == 404


@pytest.mark.parametrize("large_from", [background_runtime.LARGE_BYTES, 0])
def test_a_new_model_is_taken_up_under_load_and_a_broken_one_is_not(client, service, model, large_from, monkeypatch):
    monkeypatch.setattr(background_runtime, "LARGE_BYTES", large_from)
    first, newer = client.get("/healthz").json()["model"], onnx.load(model)
    newer.metadata_props[0].value = newer.metadata_props[0].value.replace(first, "newer")
    with ThreadPoolExecutor(3) as pool:
        answers = [pool.submit(client.post, "/v1/classify", content=PHOTO) for _ in range(60)]
        model.write_bytes(b"half a file")
        service.reload()
        assert [client.get("/healthz").json()[key] for key in ("model", "reload_failed")] == [first, True]
        assert f"'{model}' cannot be opened" in client.get("/healthz").json()["reload_error"]
        onnx.save(newer, model)
        service.reload()
    assert {answer.result().status_code for answer in answers} == {200}
    assert client.post("/v1/classify", content=PHOTO).json() == answers[0].result().json() | {"model": "newer"}


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_https_with_a_password_that_covers_every_route(model, tmp_path):
    certificate, key = write_certificate(tmp_path)
    with (
        serving(
            model, "--certificate", certificate, "--key", key, environment={"RETAIL_UDA_PASSWORD": "sésame ouvre"}
        ) as (port, _),
        httpx.Client(
            base_url=f"https://127.0.0.1:{port}",
            verify=ssl.create_default_context(cafile=certificate),
            trust_env=False,
            timeout=30,
        ) as client,
    ):
        for path in (
            "/",
            "/config",
            "/healthz",
            "/metrics",
            "/openapi.json",
            "/v1/products",
            "/staff/kept",
            "/gradio_api/info",
        ):
            assert [
                client.get(path, auth=auth).status_code for auth in (None, ("a", "wrong"), ("a", "sésame ouvre"))
            ] == [401, 401, 200]
        assert (
            client.post(
                "/v1/classify", content=PHOTO, headers={"Authorization": "Bearer sésame ouvre".encode()}
            ).json()["product"]
            == "007"
        )
