"""The detector on BentoML: one service in several workers, with adaptive batching if asked."""

import bentoml
from model import SETTINGS, Model, prepare
from PIL.Image import Image


@bentoml.service(
    workers=SETTINGS["workers"],
    # Workers share no queue. With threads, one that is sent every request still uses every core.
    threads=SETTINGS["workers"],
    traffic={"timeout": 600},
    logging={"access": {"enabled": False}},
    metrics={"enabled": False},
)
class Detect:
    def __init__(self):
        self.model = Model()

    if SETTINGS["batch"] > 1:

        @bentoml.api(batchable=True, max_batch_size=SETTINGS["batch"], max_latency_ms=600_000)
        def detect(self, request: list[Image]) -> list[dict]:
            return self.model.detect([prepare(image) for image in request])

    else:

        @bentoml.api
        def detect(self, request: Image) -> dict:
            return self.model.detect([prepare(request)])[0]
