"""What is inside annotation files, right and wrong."""

import json

import numpy as np
import pytest
from PIL import ExifTags, Image

from service.images import Photo
from tests.training.layouts import (
    LABELS,
    TRUTH,
    coco_json,
    jpeg,
    named_boxes,
    voc_xml,
    write,
    yolo_text,
)
from training.dataset import DatasetError
from training.readers import read_dataset

GOOD = ("cat", 10, 20, 50, 60)


def one_image(root, name, content):
    write(root / "a.jpg", jpeg())
    write(root / "classes.txt", "\n".join(LABELS))
    write(root / name, content if isinstance(content, str) else json.dumps(content))
    dataset = read_dataset(root)
    return dataset, named_boxes(dataset)["train"]["a"]


def kinds(dataset):
    return [problem.kind for problem in dataset.problems]


FORMATS = {
    "a.json": lambda boxes: coco_json({"a": boxes}),
    "a.txt": yolo_text,
    "a.xml": lambda boxes: voc_xml("a", boxes),
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("corners", "kept", "kind"),
    [
        ((30, 30, 30, 60), None, "zero-area box, dropped"),
        ((60, 30, 30, 60), None, "inverted box, dropped"),
        ((210, 30, 250, 60), None, "box outside its image, dropped"),
        ((float("nan"), 30, 50, 60), None, "box that is not numbers, dropped"),
        (GOOD[1:], None, "repeated box, dropped"),
        ((-20, 30, 50, 120), (0, 30, 50, 100), "box partly outside its image, clipped"),
        ((-0.5, 30.25, 50.75, 100.5), (0, 30.25, 50.75, 100), None),
    ],
)
def test_bad_boxes_are_mended_and_named(tmp_path, name, corners, kept, kind):
    dataset, boxes = one_image(tmp_path, name, FORMATS[name]([GOOD, ("cat", *corners)]))
    assert boxes == [GOOD] + ([("cat", *kept)] if kept else [])
    assert [(p.kind, p.file.stem) for p in dataset.problems] == ([(kind, "a")] if kind else [])


@pytest.mark.parametrize(
    "line",
    [
        "0 0.05 0.2 0.25 0.3 0.1 0.6",
        "0 0.05 0.4 0.15 0.2 0.25 0.4 0.15 0.6",
        "0 0.15 0.4 0.2 0.4 0.93",
        "0.0 1.5e-1 .4 .2 .4 # a cat",
        "0,0.15,0.4,0.2,0.4",
        "0, 0.15, 0.4, 0.2, 0.4",
        "0 0,15 0,4 0,2 0,4",
    ],
)
def test_yolo_rows_of_other_shapes_among_box_rows(tmp_path, line):
    dataset, boxes = one_image(tmp_path, "a.txt", f"2 0.5 0.5 1 1\n{line}")
    assert boxes == [("犬", 0, 0, 200, 100), GOOD]
    assert not dataset.problems


@pytest.mark.parametrize(
    "line", ["3 .5 .5 .1 .1", "-1 .5 .5 .1 .1", "cat .5 .5 .1 .1", "0 .5 .5", "0 50 50 10 10"]
)
def test_bad_yolo_rows_are_named_by_line(tmp_path, line):
    dataset, boxes = one_image(tmp_path, "a.txt", f"{yolo_text([GOOD])}\n{line}")
    assert boxes == [GOOD]
    [problem] = dataset.problems
    assert problem.file.name == "a.txt"
    assert problem.detail.startswith("line 3")


def test_yolo_keypoints_and_names_that_look_like_other_things(tmp_path):
    write(tmp_path / "data.yaml", "train: .\nkpt_shape: [1, 2]\nnames: [no, 007, null]")
    dataset, boxes = one_image(tmp_path, "a.txt", "0 0.15 0.4 0.2 0.4 0.9 0.9")
    assert dataset.labels == ["no", "007", "null"]
    assert boxes == [("no", *GOOD[1:])]


def test_yolo_without_names_or_with_files_missing(tmp_path):
    for name in ("train/a.jpg", "train/b.jpg", "test/c.jpg"):
        write(tmp_path / name, jpeg())
    write(tmp_path / "train/a.txt", "10 .5 .5 1 1\n2 .5 .5 1 1")
    dataset = read_dataset(tmp_path)
    assert dataset.labels == ["2", "10"]
    assert [len(sample.boxes) for sample in dataset.splits["train"]] == [2, 0]
    assert {p.file.name for p in dataset.problems} == {"b.jpg", "test", tmp_path.name}


def test_a_photo_of_a_train_is_not_a_split(tmp_path):
    write(tmp_path / "train.jpg", jpeg())
    dataset, _ = one_image(tmp_path, "train.txt", yolo_text([GOOD]))
    assert named_boxes(dataset) == {"train": {"a": [], "train": [GOOD]}}


def test_a_class_with_no_name_is_refused(tmp_path):
    write(tmp_path / "data.yaml", "names:\n  0: cat\n  1:\n")
    with pytest.raises(DatasetError, match="class 1 has no name"):
        one_image(tmp_path, "a.txt", yolo_text([GOOD]))


def test_a_missing_split_is_not_taken_from_another_folder(tmp_path):
    write(tmp_path / "data.yaml", "train: images\ntest: ../test/images\nnames: [cat]")
    write(tmp_path / "images/a.jpg", jpeg())
    write(tmp_path / "labels/a.txt", yolo_text([GOOD]))
    dataset = read_dataset(tmp_path)
    assert list(dataset.splits) == ["train"]
    assert kinds(dataset) == ["split not found"]


def test_an_image_in_two_splits_is_reported(tmp_path):
    write(tmp_path / "data.yaml", "train: .\nval: .\nnames: [cat]")
    dataset, _ = one_image(tmp_path, "a.txt", yolo_text([GOOD]))
    assert [p.detail for p in dataset.problems] == ["in train and val"]


@pytest.mark.parametrize(
    ("ids", "parent"),
    [
        ((0, 1, 2), None),
        ((1, 5, 90), None),
        (("1", "5", "10"), None),
        ((1, 2, 3), "pets"),
        ((1, 2, 3), "cat"),
    ],
)
def test_coco_ids_give_the_same_named_boxes(tmp_path, ids, parent):
    coco = coco_json(TRUTH["train"], ids)
    if parent:
        coco["categories"] = [c | {"supercategory": parent} for c in coco["categories"]]
        coco["categories"].append({"id": 0, "name": parent, "supercategory": "none"})
    dataset, _ = one_image(tmp_path, "a.json", coco)
    assert dataset.labels == LABELS
    assert named_boxes(dataset)["train"] == TRUTH["train"]
    assert [dataset.category_ids["train"][label] for label in LABELS] == list(ids)


def test_coco_splits_may_number_their_classes_differently(tmp_path):
    for split, ids in [("train", (1, 2, 3)), ("val", (9, 8, 7))]:
        write(tmp_path / f"{split}.json", json.dumps(coco_json(TRUTH[split], ids)))
    assert named_boxes(read_dataset(tmp_path)) == TRUTH


def test_coco_outlines_crowds_and_strays(tmp_path):
    coco = coco_json({"a": [GOOD]})
    row = coco["annotations"][0]
    coco["annotations"] = [
        row | {"bbox": [], "segmentation": [[10, 20, 50, 30, 20, 60]], "area": 700},
        row | {"iscrowd": 1, "segmentation": {"counts": "abc", "size": [100, 200]}},
        row | {"image_id": 7},
        row | {"category_id": 7},
        row | {"bbox": None},
    ]
    dataset, boxes = one_image(tmp_path, "a.json", coco)
    assert boxes == [GOOD, GOOD]
    assert dataset.splits["train"][0].crowd.tolist() == [False, True]
    assert dataset.splits["train"][0].areas.tolist() == [700, 1600]
    assert len(set(kinds(dataset))) == 3


def test_coco_that_is_ambiguous_is_refused(tmp_path):
    coco = coco_json({"a": [GOOD]})
    write(tmp_path / "old.json", json.dumps(coco))
    with pytest.raises(DatasetError, match="describe the same images"):
        one_image(tmp_path, "new.json", coco)
    coco["images"] *= 2
    with pytest.raises(DatasetError, match="two images the id 0"):
        read_dataset(write(tmp_path / "new.json", json.dumps(coco)))


def test_voc_difficult_objects_and_parts(tmp_path):
    part = "<part><name>ear</name><bndbox><xmin>1</xmin></bndbox></part><difficult>1</difficult>"
    dataset, boxes = one_image(tmp_path, "a.xml", voc_xml("renamed", [GOOD], (0, 0), part))
    assert boxes == [GOOD]
    assert dataset.splits["train"][0].crowd.tolist() == [True]
    assert not dataset.problems


def test_voc_files_that_are_left_out_are_named(tmp_path):
    write(tmp_path / "ImageSets/Main/train.txt", "a\ndamaged\ngone")
    write(tmp_path / "damaged.xml", "<annotation>")
    write(tmp_path / "unlisted.xml", voc_xml("unlisted", [GOOD]))
    write(tmp_path / "bare.jpg", jpeg())
    dataset, _ = one_image(tmp_path, "a.xml", voc_xml("a", [GOOD]))
    assert len(dataset.splits["train"]) == 1
    for name, problem in zip(
        ["damaged", "unlisted", "gone", "bare"], dataset.problems, strict=True
    ):
        assert name in str(problem)


@pytest.mark.parametrize(
    ("declared", "box"), [((400, 200), (5, 10, 25, 30)), ((100, 200), GOOD[1:])]
)
def test_a_declared_size_that_is_not_the_image_s(tmp_path, declared, box):
    dataset, boxes = one_image(tmp_path, "a.xml", voc_xml("a", [GOOD], declared))
    assert boxes == [("cat", *box)]
    assert "is 200x100" in dataset.problems[0].detail


@pytest.mark.parametrize("frame", ["stored", "upright"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_stay_on_their_object_in_a_rotated_photo(tmp_path, orientation, frame):
    stored, exif = Image.new("L", (200, 100)), Image.Exif()
    stored.paste(255, GOOD[1:])
    exif[ExifTags.Base.Orientation] = orientation
    exif[ExifTags.Base.ImageDescription] = "a long header " * 2000
    stored.save(tmp_path / "a.jpg", exif=exif, quality=95)
    upright = Photo(tmp_path / "a.jpg").decode()
    seen = Image.fromarray(np.asarray(upright)[..., 0] > 128).getbbox()
    box, size = (GOOD[1:], stored.size) if frame == "stored" else (seen, upright.size)
    write(tmp_path / "a.xml", voc_xml("a", [("cat", *box)], size))
    [sample] = read_dataset(tmp_path).splits["train"]
    assert (sample.width, sample.height) == (100, 200)
    assert sample.boxes.tolist() == [list(seen)]
