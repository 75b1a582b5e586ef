"""Other services' own clients, against a live server."""

import base64
import json
import shutil

import pytest
import requests
from deepstack.core import DeepstackException, DeepstackObject
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError

from service.description import BUNDLED, FILE, Description
from tests.conftest import PHOTOS
from tests.service.live import PATIENCE, finish, serving
from tests.service.tiny_model import encoded, scene

DEEPSTACK, HUGGING_FACE = "/v1/vision/detection", "/hf/object-detection"
KEY = "s3cret-key"
PHOTO = encoded(scene(red=(20, 30, 100, 80), blue=(150, 100, 250, 180)))
REAL = (PHOTOS / "astronaut.jpg").read_bytes()


@pytest.fixture(scope="module")
def bundled(tmp_path_factory):
    """The bundled model, with a default threshold that lets many detections through."""
    model = tmp_path_factory.mktemp("bundled") / "model"
    shutil.copytree(BUNDLED, model, ignore=shutil.ignore_patterns(FILE))
    Description.read(BUNDLED).model_copy(update={"threshold": 0.01}).write(model)
    with serving(model=model, api_key=KEY, max_upload_bytes="1MB") as live:
        yield live


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def native(server, **params):
    """What `/detect` finds in the real photo, to the pixel."""
    detections = server.detect(REAL, {"X-API-Key": KEY}, **params).json()["detections"]
    assert detections
    return [
        (d["label"], d["score"], pytest.approx([*d["box"].values()], abs=0.55)) for d in detections
    ]


def rows(predictions):
    boxes = [[p[side] for side in ("x_min", "y_min", "x_max", "y_max")] for p in predictions]
    assert all(type(number) is int for box in boxes for number in box)
    return [(p["label"], p["confidence"], box) for p, box in zip(predictions, boxes, strict=True)]


def as_frigate(server, photo, key=""):
    form = {"data": {"api_key": key}, "files": {"image": photo}}
    return requests.post(server.url + DEEPSTACK, **form, timeout=PATIENCE)


def test_home_assistants_client_gets_the_same_boxes(bundled):
    client = DeepstackObject("127.0.0.1", bundled.port, KEY, PATIENCE, min_confidence=0.1)
    assert rows(client.detect(REAL)) == native(bundled, threshold=0.1)
    with pytest.raises(DeepstackException, match="401"):
        DeepstackObject("127.0.0.1", bundled.port, "wrong", PATIENCE).detect(REAL)


def test_frigate_gets_no_more_than_it_has_room_for(bundled):
    everything = native(bundled)
    assert len(everything) > 20
    assert rows(as_frigate(bundled, REAL, KEY).json()["predictions"]) == everything[:20]


def test_frigate_gets_scores_below_the_models_threshold(server):
    photo = scene((64, 64))
    photo.paste((140, 0, 0), (8, 8, 40, 40))  # scores 0.55, and the tiny model's default is 0.6
    assert server.detect(encoded(photo)).json()["detections"] == []
    reply = as_frigate(server, encoded(photo)).json()
    assert reply["success"] is True
    assert rows(reply["predictions"]) == [("red", 0.549, [8, 8, 40, 40])]


def test_the_bundled_model_does_not_enlarge_frigates_crop():
    assert Description.read(BUNDLED).preprocessing.canvas_for(320, 320) == (320, 320)


@pytest.mark.parametrize("params", [{}, {"threshold": 0.2}])
def test_hugging_faces_client_gets_the_same_boxes(bundled, params):
    client = InferenceClient(model=bundled.url + HUGGING_FACE, token=KEY)
    found = [
        (e.label, e.score, [e.box.xmin, e.box.ymin, e.box.xmax, e.box.ymax])
        for e in client.object_detection(PHOTOS / "astronaut.jpg", **params)
    ]
    assert found == native(bundled, **params)


@pytest.mark.parametrize(
    ("token", "cause"), [("wrong", "the API key is missing"), (KEY, "not a readable image")]
)
def test_hugging_faces_client_shows_the_cause_of_an_error(bundled, token, cause):
    with pytest.raises(HfHubHTTPError, match=cause):
        InferenceClient(model=bundled.url + HUGGING_FACE, token=token).object_detection(b"text")


@pytest.mark.parametrize(
    ("task", "encoding", "count"),
    [
        ({"inputs": base64.encodebytes(PHOTO).decode(), "parameters": None}, "utf-8-sig", 2),
        ({"inputs": "data:image/png;base64," + base64.b64encode(PHOTO).decode()}, "utf-8", 2),
        (
            {"inputs": base64.b64encode(PHOTO).decode(), "parameters": {"threshold": 0.9}},
            "utf-8",
            1,
        ),
    ],
)
def test_a_task_is_read_as_people_write_it(server, task, encoding, count):
    reply = server.client.post(HUGGING_FACE, content=f"\n{json.dumps(task)}".encode(encoding))
    box = {"xmin": 20, "ymin": 30, "xmax": 100, "ymax": 80}
    assert (reply.json()[0], len(reply.json())) == ({"label": "red", "score": 1, "box": box}, count)


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("", 400, "the image is empty"),
        ("{", 422, "the body: Invalid JSON"),
        ("{}", 422, "inputs: Field required"),
        ('{"inputs": "é"}', 422, "base64"),
        ('{"inputs": "http://127.0.0.1/cat.jpg"}', 422, "fetches no URL"),
        ('{"inputs": "", "parameters": {"threshold": NaN}}', 422, "threshold must be from 0 to 1"),
        ('{"inputs": "", "parameters": {"threshold": "x"}}', 422, "parameters.threshold"),
    ],
)
def test_a_bad_task_is_named(server, body, status, cause):
    reply = server.client.post(HUGGING_FACE, content=body)
    assert reply.status_code == status
    assert cause in reply.json()["error"]


@pytest.mark.parametrize("value", ["nan", "45", "-1", "high"])
def test_a_bad_confidence_is_named(server, value):
    reply = server.client.post(DEEPSTACK, files={"image": PHOTO}, data={"min_confidence": value})
    error = f"min_confidence must be from 0 to 1, not '{value}'"
    assert (reply.status_code, reply.json()) == (422, {"success": False, "error": error})


@pytest.mark.parametrize("path", [DEEPSTACK, HUGGING_FACE])
def test_the_key_the_limits_and_the_metrics_are_those_of_detect(bundled, path):
    def count():
        return bundled.metric("fcos_request_duration_seconds_count", route=path, status="401")

    before = count()
    assert bundled.client.post(path, files={"image": PHOTO}).status_code == 401
    assert count() == before + 1
    reply = finish(bundled.begin(b"", {"Content-Length": 2_000_000, "X-API-Key": KEY}, path))
    assert reply.status_code == 413
    assert "over the limit" in reply.json()["error"]
