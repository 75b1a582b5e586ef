"""One small dataset, written as each tool lays it out."""

import io
import json

import numpy as np
from PIL import Image

from training.dataset import Sample

LABELS = ["cat", "café au lait", "犬"]
WIDTH, HEIGHT = 200, 100
# By split and image. Each split has an `a`, so a reader that mixes up folders gets other boxes.
TRUTH = {
    "train": {
        "a": [("cat", 10, 20, 50, 60), ("犬", 100, 10, 190, 90)],
        "b.1": [("café au lait", 0, 0, 200, 100)],
        "empty": [],
    },
    "val": {"a": [("犬", 20, 30, 70, 80)]},
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def jpeg(size=(WIDTH, HEIGHT)):
    file = io.BytesIO()
    Image.new("RGB", size, "gray").save(file, "JPEG")
    return file.getvalue()


def coco_json(images, ids=(1, 5, 90), prefix=""):
    ids = dict(zip(LABELS, ids, strict=True))
    rows = [
        {"image_id": i, "category_id": ids[label], "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for i, boxes in enumerate(images.values())
        for label, x1, y1, x2, y2 in boxes
    ]
    return {
        "images": [
            {"id": i, "file_name": f"{prefix}{name}.jpg", "width": WIDTH, "height": HEIGHT}
            for i, name in enumerate(images)
        ],
        "annotations": [row | {"id": i} for i, row in enumerate(rows)],
        "categories": [{"id": id, "name": name} for name, id in ids.items()],
    }


def yolo_text(boxes):
    return "".join(
        f"{LABELS.index(label)} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} "
        f"{(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT}\n"
        for label, x1, y1, x2, y2 in boxes
    )


def voc_xml(name, boxes, size=(WIDTH, HEIGHT), extra=""):
    things = "".join(
        f"<object>\n <name>{label}</name>{extra}\n <bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox>\n</object>\n"
        for label, x1, y1, x2, y2 in boxes
    )
    return (
        f'<?xml version="1.0"?>\n<annotation>\n<filename>{name}.jpg</filename>\n'
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>\n{things}</annotation>\n"
    )


def lay_out(root, images, labels, files=(), val="val", prefix=""):
    """`images` and `labels` are patterns over {split} and {name}; the suffix picks the format."""
    for split, named in TRUTH.items():
        fill = {"split": val if split == "val" else split}
        for name, boxes in named.items():
            write(root / images.format(name=name, **fill), jpeg())
            if not labels.endswith(".json"):
                text = voc_xml(name, boxes) if labels.endswith(".xml") else yolo_text(boxes)
                write(root / labels.format(name=name, **fill), text)
        if labels.endswith(".json"):
            coco = coco_json(named, prefix=prefix.format(**fill))
            write(root / labels.format(**fill), json.dumps(coco, indent=1, ensure_ascii=False))
    for name, content in dict(files).items():
        write(root / name, content)
    return root


def named_boxes(dataset):
    """The dataset in the form of TRUTH."""
    return {
        split: {
            sample.path.stem: [
                (dataset.labels[index], *(round(v, 2) for v in box))
                for index, box in zip(sample.classes, sample.boxes.tolist(), strict=True)
            ]
            for sample in samples
        }
        for split, samples in dataset.splits.items()
    }


def sample(path, boxes=(), classes=None, crowd=None, size=(WIDTH, HEIGHT), **fields):
    return Sample(
        path,
        *size,
        np.array(boxes, np.float32).reshape(-1, 4),
        np.array([0] * len(boxes) if classes is None else classes, np.int64),
        np.array([False] * len(boxes) if crowd is None else crowd, bool),
        **fields,
    )
