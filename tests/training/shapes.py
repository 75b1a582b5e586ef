"""A dataset of coloured rectangles, and a network small enough to learn it in seconds."""

import json

import numpy as np
import torch
from PIL import Image

from fcos.architecture import Architecture
from fcos.network import FCOS
from model_export.checkpoint import Checkpoint, describe
from service.description import Preprocessing

COLOURS = {"red": (230, 30, 30), "blue": (30, 30, 230)}
SIDE = 160


def write_shapes(folder, count=24, seed=0):
    rng = np.random.default_rng(seed)
    (folder / "images").mkdir(parents=True)
    images, annotations = [], []
    for index in range(count):
        pixels = rng.integers(100, 140, (SIDE, SIDE, 3), np.uint8)
        for left in (5, 85):
            category = int(rng.integers(2))
            x, y, width, height = rng.integers((left, 5, 30, 30), (left + 20, 90, 50, 60)).tolist()
            pixels[y : y + height, x : x + width] = list(COLOURS.values())[category]
            box = {"image_id": index, "category_id": category, "bbox": [x, y, width, height]}
            annotations.append({"id": len(annotations), **box})
        Image.fromarray(pixels).save(folder / "images" / f"{index}.png")
        images.append({"id": index, "file_name": f"{index}.png", "width": SIDE, "height": SIDE})
    categories = [{"id": index, "name": name} for index, name in enumerate(COLOURS)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(coco))
    return folder


def small_checkpoint(labels=tuple(COLOURS)):
    torch.manual_seed(0)
    architecture = Architecture("test_resnet", context_layers=1, channels=32)
    preprocessing = Preprocessing(canvases=((SIDE, SIDE), (320, 160), (160, 320)), fill=(120,) * 3)
    description = describe("shapes", list(labels), preprocessing, architecture)
    return Checkpoint(FCOS(len(labels), architecture), description)
