"""What a live server says about itself, and who may ask."""

import json
import re
import subprocess
import sys

import pytest

from service.description import BUNDLED
from tests.conftest import PHOTOS
from tests.service.live import needs, serving
from tests.service.tiny_model import encoded, scene, write_model

PHOTO = encoded(scene(red=(20, 30, 100, 80)))
KEY = "s3cret-key"
ODD_LABEL = 'a "red",\n<b>one</b> \\'


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    model = write_model(tmp_path_factory.mktemp("odd"), labels=(ODD_LABEL, "green", "blue"))
    with serving(model=model, api_key=KEY + "\n", log_format="JSON") as live:
        yield live


def test_the_model_is_described(server):
    model = server.client.get("/model").json()
    assert model["labels"] == ["red", "green", "Deep Blue"]
    assert (model["name"], model["precision"], model["device"]) == ("tiny", "float32", "cpu")
    assert server.metric("fcos_model_info", model="tiny", precision="float32", device="cpu") == 1
    assert server.metric("fcos_queue_capacity") == 128


def test_a_request_is_counted_at_every_stage(server):
    def counts():
        stages = ("decode_duration_seconds", "queue_wait_seconds", "inference_duration_seconds")
        return [
            *(server.metric(f"fcos_{stage}_count") for stage in stages),
            server.metric("fcos_request_duration_seconds_count", route="/detect", status="200"),
            server.metric("fcos_detections_total", **{"class": "red"}),
        ]

    before = counts()
    timing = server.detect(PHOTO).headers["Server-Timing"]
    assert counts() == [count + 1 for count in before]
    assert re.findall(r"(\w+);dur=[\d.]+", timing) == ["decode", "queue", "inference", "total"]


def test_callers_cannot_add_labels(server):
    assert server.client.get("/made-up").status_code == 404
    assert "made-up" not in server.client.get("/metrics").text


def test_a_request_id_is_kept_if_it_is_plain(server):
    assert server.detect(b"", {"X-Request-ID": "job-7"}).headers["X-Request-ID"] == "job-7"
    assert " job-7\n" in server.log
    made = server.detect(PHOTO, {"X-Request-ID": "<a b>"}).headers["X-Request-ID"]
    assert re.fullmatch("[0-9a-f]{32}", made)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 401),
        ({"Authorization": "Bearer"}, 401),
        ({"Authorization": f"Basic {KEY}"}, 401),
        ({"X-API-Key": KEY[:-1]}, 401),
        ({"X-API-Key": "clé".encode()}, 401),
        ({"X-API-Key": KEY}, 200),
        ({"Authorization": f"Bearer {KEY}"}, 200),
        ({"Authorization": f"bearer {KEY}"}, 200),
    ],
)
def test_the_key_guards_the_model_and_not_the_probes(locked, headers, status):
    assert locked.detect(PHOTO, headers).status_code == status
    assert locked.client.get("/model", headers=headers).status_code == status
    for path in ("/healthz", "/readyz", "/metrics"):
        assert locked.client.get(path, headers=headers).status_code == 200


def test_the_log_is_json_and_never_holds_the_key(locked):
    locked.client.get(f"/{KEY}")
    locked.detect(PHOTO, {"X-API-Key": KEY, "X-Request-ID": "mine"}, api_key=KEY)
    last = [json.loads(line) for line in locked.log.splitlines()][-1]
    assert (last["route"], last["status"], last["request_id"]) == ("/detect", 200, "mine")
    assert KEY not in locked.log


@needs("promtool")
def test_promtool_accepts_the_metrics(locked):
    assert locked.detect(PHOTO, {"X-API-Key": KEY}, classes=ODD_LABEL).json()["detections"]
    assert locked.metric("fcos_detections_total", **{"class": ODD_LABEL})
    exposed = locked.client.get("/metrics").content
    checked = subprocess.run(["promtool", "check", "metrics"], input=exposed, capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")


def test_schemathesis_finds_no_reply_that_breaks_the_openapi_document(locked, tmp_path):
    served = locked.metric("fcos_batch_size_sum")
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,"
    checks += "response_schema_conformance,response_headers_conformance"
    options = f"--checks {checks} --max-examples 30 --seed 1 --phases coverage,fuzzing"
    options += f" --suppress-health-check all --header X-API-Key:{KEY} {locked.url}/openapi.json"
    run = subprocess.run(
        [sys.executable, "-m", "schemathesis.cli", "run", *options.split()],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert locked.metric("fcos_batch_size_sum") > served


def test_the_bundled_model_names_what_is_in_real_photos():
    with serving(model=BUNDLED) as server:
        assert server.client.get("/model").json()["precision"] == "int8"
        for file, label in [("astronaut.jpg", "person"), ("cat.jpg", "cat")]:
            reply = server.detect((PHOTOS / file).read_bytes())
            assert label in [found["label"] for found in reply.json()["detections"]], file
