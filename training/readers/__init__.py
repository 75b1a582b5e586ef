"""Readers for COCO JSON, YOLO and Pascal VOC."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from training.dataset import Dataset, Sample


def read_dataset(path: Path) -> Dataset:
    """Read a folder with `annotations.json` and `images/`."""
    coco = json.loads((path / "annotations.json").read_bytes())
    categories = sorted(coco["categories"], key=lambda category: category["id"])
    index = {category["id"]: i for i, category in enumerate(categories)}
    rows = defaultdict(list)
    for a in coco["annotations"]:
        rows[a["image_id"]].append((*a["bbox"], index[a["category_id"]], a.get("iscrowd", 0)))
    samples = []
    for image in coco["images"]:
        width, height = image["width"], image["height"]
        table = np.array(rows[image["id"]], np.float32).reshape(-1, 6)
        table[:, 2:4] += table[:, :2]
        table[:, :4] = table[:, :4].clip(0, [width, height] * 2)
        table = table[(table[:, 2:4] > table[:, :2]).all(1)]
        boxes, classes, crowd = table[:, :4].copy(), table[:, 4].astype(np.int64), table[:, 5] > 0
        file = path / "images" / image["file_name"]
        samples.append(Sample(file, width, height, boxes, classes, crowd, id=image["id"]))
    return Dataset([category["name"] for category in categories], {"train": samples})
