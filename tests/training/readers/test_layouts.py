"""Every layout, saved in every way, gives the same named boxes."""

import json
import unicodedata
from pathlib import Path

import pytest

from tests.training.layouts import LABELS, TRUTH, jpeg, lay_out, named_boxes, write
from training.check import all_samples, verify_images
from training.dataset import DatasetError
from training.readers import read_dataset

NAMES = f"names: {json.dumps(LABELS, ensure_ascii=False)}\n"
NAME_MAP = "names:\n" + "".join(f"  {i}: {label}\n" for i, label in enumerate(LABELS))
NAME_LINES = "\n".join(LABELS) + "\n"
BY_KIND = "images/{split}/{name}.jpg", "labels/{split}/{name}.txt"
BY_SPLIT = "{split}/images/{name}.jpg", "{split}/labels/{name}.txt"


def lists(pattern):
    return {
        f"{split}.txt": "".join(pattern.format(split=split, name=name) + "\n" for name in names)
        for split, names in TRUTH.items()
    }


LAYOUTS = {
    "official COCO": (
        "{split}2017/{name}.jpg",
        "annotations/instances_{split}2017.json",
        {"annotations/captions_val2017.json": '{"images": [], "annotations": [{"caption": ""}]}'},
    ),
    "COCO under images": (
        "images/{split}2017/{name}.jpg",
        "annotations/instances_{split}2017.json",
    ),
    "Roboflow COCO": ("{split}/{name}.jpg", "{split}/_annotations.coco.json", {}, "valid"),
    "FiftyOne COCO": ("{split}/data/{name}.jpg", "{split}/labels.json", {}, "validation"),
    "COCO with Windows paths": (
        "pics/{split}/{name}.jpg",
        "{split}.json",
        {},
        "val",
        "pics\\{split}\\",
    ),
    "COCO with stale paths": ("{split}/{name}.jpg", "{split}.json", {}, "val", "/content/"),
    "Roboflow YOLO": (
        *BY_SPLIT,
        {"data.yaml": f"train: ../train/images\nval: ../valid/images\n\nnc: 3\n{NAMES}"},
        "valid",
    ),
    "Ultralytics": (
        *BY_KIND,
        {
            "pets.yaml": "path: ../datasets/x\ntrain: images/train\nval: images/val\ntest:\n"
            + NAME_MAP
        },
    ),
    "Ultralytics with a path": (
        *(f"datasets/pets/{pattern}" for pattern in BY_KIND),
        {"pets.yml": f"path: pets\ntrain:\n  - images/train\nval: [images/val]\n{NAME_MAP}"},
    ),
    "Ultralytics with lists": (
        *BY_KIND,
        {"data.yaml": f"train: train.txt\nval: val.txt\n{NAMES}"}
        | lists("./images/{split}/{name}.jpg"),
    ),
    "YOLO from another machine": (
        *BY_SPLIT,
        {"data.yaml": f"train: /content/x/train/images\nval: C:\\x\\val\\images\n{NAMES}"},
    ),
    "YOLO with names only": (*BY_SPLIT, {"data.yaml": NAMES}),
    "YOLO with classes.txt": (*BY_KIND, {"classes.txt": NAME_LINES}),
    "Darknet": (
        "obj_{split}_data/{name}.jpg",
        "obj_{split}_data/{name}.txt",
        {"obj.data": "train = data/train.txt\nvalid = data/val.txt\nnames = data/obj.names"}
        | {"obj.names": NAME_LINES}
        | lists("data/obj_{split}_data/{name}.jpg"),
    ),
    "Roboflow Darknet": (
        "{split}/{name}.jpg",
        "{split}/{name}.txt",
        {"train/_darknet.labels": NAME_LINES},
        "valid",
    ),
    "Roboflow VOC": ("{split}/{name}.jpg", "{split}/{name}.xml", {}, "valid"),
    "VOC by kind": ("images/{split}/{name}.jpg", "annotations/{split}/{name}.xml"),
    "VOCdevkit": (
        "VOCdevkit/VOC{split}/JPEGImages/{name}.jpg",
        "VOCdevkit/VOC{split}/Annotations/{name}.xml",
        {
            "VOCdevkit/VOCtrain/ImageSets/Main/trainval.txt": "a\nb.1\nempty.jpg\n",
            "VOCdevkit/VOCtrain/ImageSets/Main/cat_train.txt": "a 1\nb.1 -1\n",
            "VOCdevkit/VOCtrain/ImageSets/Segmentation/val.txt": "b.1\n",
            "VOCdevkit/VOCtrain/SegmentationClass/a.png": jpeg((9, 9)),
            "VOCdevkit/VOCval/ImageSets/Main/val.txt": "a\n",
        },
    ),
}


def untidy(root):
    """Save every file as an editor or a camera might have."""
    for file in [path for path in root.rglob("*") if path.is_file()]:
        if file.suffix not in (".jpg", ".png"):
            text = unicodedata.normalize("NFD", file.read_text(encoding="utf-8"))
            text = text.replace("  ", "\t").replace(" 0.", "\t0.").replace("\n", " \r\n\r\n")
            write(file, f"\ufeff\r\n{text}")
        write(file.with_name(f"._{file.name}"), b"\0\5\26\7")  # as macOS leaves in archives
        file.rename(file.with_suffix(file.suffix.upper()))


@pytest.mark.parametrize("saved", ["clean", "untidy"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(tmp_path, layout, saved):
    root = lay_out(tmp_path / "my data", *LAYOUTS[layout])
    if saved == "untidy":
        untidy(root)
    dataset = read_dataset(root)
    assert named_boxes(dataset) == TRUTH
    assert sorted(dataset.labels) == sorted(LABELS)
    assert dataset.problems == []
    verify_images(all_samples(dataset))
    for split, samples in dataset.splits.items():
        assert all(split in str(sample.path.relative_to(root)) for sample in samples)


@pytest.mark.parametrize(("where", "path"), [(".", "a"), ("a", "data.yaml"), ("a/train", "..")])
def test_roboflow_paths_from_any_directory_despite_a_neighbour(tmp_path, monkeypatch, where, path):
    lay_out(tmp_path / "a", *LAYOUTS["Roboflow YOLO"])
    write(tmp_path / "train/images/other.jpg", jpeg())
    monkeypatch.chdir(tmp_path / where)
    assert named_boxes(read_dataset(Path(path))) == TRUTH


def test_one_annotation_file_is_one_split(tmp_path):
    lay_out(tmp_path, *LAYOUTS["official COCO"])
    dataset = read_dataset(tmp_path / "annotations/instances_val2017.json")
    assert named_boxes(dataset) == {"val": TRUTH["val"]}
    assert dataset.splits["val"][0].path == tmp_path / "val2017/a.jpg"


def test_linked_folders_are_followed_once(tmp_path):
    lay_out(tmp_path / "store", *LAYOUTS["Roboflow VOC"])
    (tmp_path / "data").mkdir()
    for split in ("train", "valid"):
        (tmp_path / "data" / split).symlink_to(tmp_path / "store" / split)
    (tmp_path / "data/train/loop").symlink_to(tmp_path / "data")
    assert named_boxes(read_dataset(tmp_path / "data")) == TRUTH


def test_a_run_inside_the_dataset_is_not_taken_for_annotations(tmp_path):
    lay_out(tmp_path, *LAYOUTS["Roboflow VOC"])
    write(tmp_path / "run/scores.json", '{"images": 3, "ap": 0.5}')
    write(tmp_path / "run/args.yaml", "data: x\nname: y\n")
    assert named_boxes(read_dataset(tmp_path)) == TRUTH


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jpg", jpeg(), "no labelled images"),
        ("a.json", '{"images": [], "annotations": [', "a.json is not valid JSON.*line 1"),
        ("a.json", '{"images": [], "annotations": []}', "'categories' is missing"),
        ("a.json", '{"images": 3, "annotations": []}', "a.json is not COCO JSON"),
        ("a.json", '{"images": [{"file_name": "a.j', "a.json is not valid JSON"),
        ("a.json", '{"images": [{"file_name": "a.jpg"}]}', "no annotations.*a.json"),
        ("a.json", "", "empty file.*a.json"),
        ("data.yaml", "names: [a\ntrain: x", "data.yaml is not valid YAML"),
        ("data.yaml", "names: 3\ntrain: x", "`names` must list"),
        ("data.yaml", "names: [a]\ntrain: nowhere", "nothing that exists: train: nowhere"),
        ("classes.txt", "café".encode("latin-1"), "classes.txt is not UTF-8"),
        ("a.xml", "<annotation>", "damaged XML.*a.xml"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, message):
    write(tmp_path / name, content)
    with pytest.raises(DatasetError, match=message):
        read_dataset(tmp_path)


def test_a_wrong_path(tmp_path):
    with pytest.raises(DatasetError, match="does not exist"):
        read_dataset(tmp_path / "nothing")
    with pytest.raises(DatasetError, match="pass the dataset's folder"):
        read_dataset(write(tmp_path / "data.zip", "PK"))


def test_public_datasets(shared_data):
    cells = read_dataset(shared_data / "bccd")
    assert [len(split) for split in cells.splits.values()] == [205, 87, 72]
    assert {(p.kind, p.file.name) for p in cells.problems} == {
        ("zero-area box, dropped", f"BloodImage_00{number}.xml") for number in (338, 343)
    }
    yolo, coco = (read_dataset(shared_data / name) for name in ("chess_yolo", "chess_coco"))
    assert [len(split) for split in yolo.splits.values()] == [606, 58, 29]
    assert coco.labels == yolo.labels
    assert sorted(sorted(s.classes) for s in coco.splits["test"]) == sorted(
        sorted(s.classes) for s in yolo.splits["test"]
    )
