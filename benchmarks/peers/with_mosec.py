"""The detector on Mosec: a stage of workers that decode, and a stage that runs the model."""

import io
import json

from model import SETTINGS, Model, prepare
from mosec import Server, Worker
from PIL import Image


class Decode(Worker):
    def deserialize(self, data):
        return data

    def forward(self, data):
        return prepare(Image.open(io.BytesIO(data)))


class Detect(Worker):
    def __init__(self):
        super().__init__()
        self.model = Model()

    def forward(self, data):
        return self.model.detect(data) if SETTINGS["batch"] > 1 else self.model.detect([data])[0]

    def serialize(self, data):
        return json.dumps(data).encode()  # the default indents, which is slower


if __name__ == "__main__":
    server = Server()
    server.append_worker(Decode, num=SETTINGS["decoders"], route="/detect")
    server.append_worker(
        Detect, SETTINGS["workers"], SETTINGS["batch"], max_wait_time=5, route="/detect"
    )
    server.run()
