import os
import shutil
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import onnx
import pytest
from fastapi.testclient import TestClient

from benchmarks.common import serving
from retail_uda.app import guard
from retail_uda.app.server import create_app
from retail_uda.app.service import Service
from retail_uda.photos.folders import read_labelled, read_unlabelled
from retail_uda.photos.reading import to_jpeg
from tests.helpers import NEW_PACK, PRODUCTS, crops_of

PHOTO = to_jpeg(crops_of(0, 1, seed=3)[0])


@pytest.fixture
def service(model):
    return Service(model)


@pytest.fixture
def client(service):
    with TestClient(create_app(service, collect_megabytes=0.04), "http://localhost") as client:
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
    assert "/v1/classify" in client.get("/openapi.json").json()["paths"]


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
    assert client.post("/v1/products/0042?name=Oats", files=form(photos)).status_code == 201
    assert [answer["name"] for answer in client.post("/v1/classify", files=form(photos)).json()].count("Oats") >= 4
    assert client.get("/v1/products/0042/picture").content[:2] == b"\xff\xd8"
    assert client.patch("/v1/products/0042", json={"name": "Rye"}).json()["name"] == "Rye"
    assert client.delete("/v1/products/0042").json()["removed"]
    assert [product["product"] for product in client.get("/v1/products").json()] == sorted(PRODUCTS)
    assert client.delete("/v1/products/nothing").status_code == 404


def test_other_sites_and_other_files_are_out_of_reach(client, model):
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
    assert client.delete("/staff/labelled/007/shop.json").status_code == 400


def test_a_new_model_is_taken_up_under_load_and_a_broken_one_is_not(client, service, model):
    first, newer = client.get("/healthz").json()["model"], onnx.load(model)
    newer.metadata_props[0].value = newer.metadata_props[0].value.replace(first, "newer")
    with ThreadPoolExecutor(3) as pool:
        answers = [pool.submit(client.post, "/v1/classify", content=PHOTO) for _ in range(60)]
        model.write_bytes(b"half a file")
        service.reload()
        assert [client.get("/healthz").json()[key] for key in ("model", "reload_failed")] == [first, True]
        onnx.save(newer, model)
        service.reload()
    assert {answer.result().status_code for answer in answers} == {200}
    assert client.post("/v1/classify", content=PHOTO).json()["model"] == "newer"


def test_corrections_and_collected_crops_land_where_train_reads(client, service):
    names = [client.post(f"/staff/labelled/{product}", content=PHOTO).json() for product in ("007", "우유")]
    client.delete(f"/staff/labelled/007/{names[0]}")
    assert read_labelled(service.shop.labelled).products == ["우유"]
    photos = [PHOTO, PHOTO, *(to_jpeg(crop) for crop in crops_of(4, 8))]
    outcomes = [client.post("/staff/collected", content=photo).json() for photo in photos]
    assert outcomes[:3] == ["saved", "duplicate", "saved"] and outcomes[-1] == "full"
    assert sum(map(os.path.getsize, read_unlabelled(service.shop.collected).paths)) <= 40_000
    assert (
        f"--target {service.shop.collected} --labelled {service.shop.labelled}"
        in client.get("/staff/kept").json()["command"]
    )


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_https_with_a_password_that_covers_every_route(model, tmp_path):
    certificate, key = tmp_path / "till.crt", tmp_path / "till.key"
    request = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=till",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run(["openssl", *request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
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
