"""The detector on LitServe: one LitAPI, in several workers."""

import litserve
from fastapi import UploadFile
from model import SETTINGS, Model, prepare
from PIL import Image


class Detect(litserve.LitAPI):
    def setup(self, device):
        self.model = Model()

    def decode_request(self, request: UploadFile):
        return prepare(Image.open(request.file))

    def predict(self, x):
        return self.model.detect(x) if self.max_batch_size > 1 else self.model.detect([x])[0]


if __name__ == "__main__":
    api = Detect(SETTINGS["batch"], 0.005 if SETTINGS["batch"] > 1 else 0, api_path="/detect")
    # The accelerator only names the device to `setup`, which has its own setting.
    server = litserve.LitServer(
        api, accelerator="cpu", workers_per_device=SETTINGS["workers"], timeout=False
    )
    server.run("127.0.0.1", SETTINGS["port"], log_level="warning", generate_client_file=False)
