"""What every peer does with a photo: the usual Pillow resize, then ONNX Runtime.

The peers get the model's own canvases and its graph with NMS inside, as the service does.
"""

import json
import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

SETTINGS = json.loads(os.environ["PEER"])
FOLDER = Path(SETTINGS["model"])
ABOUT = json.loads((FOLDER / "model.json").read_bytes())
PREPROCESSING = ABOUT["preprocessing"]
ON_GPU = SETTINGS["device"] == "cuda"
MOST_DETECTIONS = 100


def choose_canvas(width, height):
    if ON_GPU:  # each change of shape makes cuDNN plan again
        return PREPROCESSING["canvases"][0]
    small = PREPROCESSING["small_canvas"]
    if small and width <= small[0] and height <= small[1]:
        return small
    return min(PREPROCESSING["canvases"], key=lambda c: abs(np.log(c[0] * height / c[1] / width)))


def prepare(image):
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode != "RGB":
        image = image.convert("RGB")
    width, height = choose_canvas(*image.size)
    scale = min(width / image.width, height / image.height)
    size = round(image.width * scale), round(image.height * scale)
    canvas = Image.new("RGB", (width, height), tuple(PREPROCESSING["fill"]))
    canvas.paste(image.resize(size, Image.Resampling.BILINEAR))
    return {"pixels": np.asarray(canvas), "size": size, "original": image.size}


class Model:
    def __init__(self):
        import onnxruntime as ort  # here, so that only the workers that run it hold it in memory

        options = ort.SessionOptions()
        options.intra_op_num_threads = SETTINGS["threads"]
        provider = "CPUExecutionProvider"
        if ON_GPU:
            ort.preload_dlls()
            provider = "CUDAExecutionProvider"
        graph = FOLDER / f"{SETTINGS['precision']}.onnx"
        self.session = ort.InferenceSession(graph, options, [provider], enable_fallback=False)
        if provider not in self.session.get_providers():
            raise RuntimeError(f"{provider} did not load")

    def detect(self, pictures):
        replies = {}
        for shape in {picture["pixels"].shape for picture in pictures}:
            alike = {n: p for n, p in enumerate(pictures) if p["pixels"].shape == shape}
            replies.update(zip(alike, self.run(list(alike.values())), strict=True))
        return [replies[n] for n in range(len(pictures))]

    def run(self, pictures):
        batch = pictures + pictures[:1] * (SETTINGS["batch"] - len(pictures) if ON_GPU else 0)
        inputs = {
            "pixels": np.stack([picture["pixels"] for picture in batch]),
            "sizes": np.array([picture["size"] for picture in batch], np.float32),
            "thresholds": np.full(len(batch), SETTINGS["threshold"], np.float32),
            "class_mask": np.ones((len(batch), len(ABOUT["labels"])), bool),
        }
        outputs = self.session.run(["boxes", "scores", "classes", "counts"], inputs)
        return [reply(*row) for row in zip(pictures, *outputs, strict=False)]


def reply(picture, boxes, scores, classes, count):
    kept = slice(min(count, MOST_DETECTIONS))
    boxes = boxes[kept] * np.tile(np.divide(picture["original"], picture["size"]), 2)
    rows = zip(boxes.tolist(), scores[kept].tolist(), classes[kept].tolist(), strict=True)
    detections = [
        {
            "label": ABOUT["labels"][class_id],
            "class_id": class_id,
            "score": score,
            "box": dict(zip(("x1", "y1", "x2", "y2"), box, strict=True)),
        }
        for box, score, class_id in rows
    ]
    return {"detections": detections}
