import json
from itertools import islice

import pytest

from tests.training.layouts import jpeg, named_boxes, write
from training.check import verify_images
from training.dataset import DatasetError
from training.labelling import Labelling
from training.readers import read_dataset


def labeller(photo):
    return [
        {"label": "cat", "category_id": 17, "bbox": [1, 2, photo.width - 1, 8], "score": 0.9},
        {"label": "dog", "category_id": 18, "bbox": [5, 5, 5, 5], "score": 0.4},
    ]


@pytest.fixture
def photos(tmp_path):
    for width, name in enumerate(["a.jpg", "b.JPG", "deep/a.jpg"], 20):
        write(tmp_path / "photos" / name, jpeg((width, 20)))
    return tmp_path / "photos"


def label(photos, out, model="teacher"):
    job = Labelling(photos, out, model)
    outcomes = list(job.run(labeller))
    job.finish()
    return outcomes


@pytest.mark.parametrize("out", ["photos/labels.json", "labels.json", "far/away/labels.json"])
def test_training_reads_the_labels_wherever_they_are_put(photos, tmp_path, out):
    label(photos, tmp_path / out)
    dataset = read_dataset(tmp_path / out)
    samples = dataset.splits["train"]
    verify_images(samples)
    assert [sample.width for sample in samples] == [20, 21, 22]
    assert named_boxes(dataset)["train"]["b"] == [("cat", 1, 2, 21, 10), ("dog", 5, 5, 10, 10)]
    assert samples[0].crowd.tolist() == [False, True]
    assert not dataset.problems


def test_a_stopped_run_ends_as_an_unbroken_one(photos, tmp_path):
    label(photos, tmp_path / "whole.json")
    list(islice(Labelling(photos, tmp_path / "stopped.json", "teacher").run(labeller), 2))
    journal = tmp_path / "stopped.json.progress"
    journal.write_bytes(journal.read_bytes()[:-9])
    assert len(label(photos, tmp_path / "stopped.json")) == 2
    assert (tmp_path / "stopped.json").read_text() == (tmp_path / "whole.json").read_text()
    assert not journal.exists()


def test_new_photos_are_added_and_corrections_kept(photos, tmp_path):
    out = tmp_path / "labels.json"
    label(photos, out)
    edited = json.loads(out.read_text())
    edited["annotations"][0]["bbox"] = [3, 3, 3, 3]
    out.write_text(json.dumps(edited))
    write(photos / "0.jpg", jpeg())
    assert len(label(photos, out)) == 1
    annotations = json.loads(out.read_text())["annotations"]
    assert annotations[:6] == edited["annotations"]
    assert [(row["id"], row["image_id"]) for row in annotations[6:]] == [(7, 4), (8, 4)]


@pytest.mark.parametrize("name", ["labels.json", "labels.json.progress"])
@pytest.mark.parametrize("content", ["notes", "[]", '{"info": {"labelled_by": "another"}}\n'])
def test_other_work_is_never_overwritten(photos, tmp_path, name, content):
    write(tmp_path / name, content)
    with pytest.raises(DatasetError, match="choose another --out"):
        label(photos, tmp_path / "labels.json")
    assert (tmp_path / name).read_text() == content


def test_an_unreadable_photo_is_skipped_and_named(photos, tmp_path):
    write(photos / "bad.jpg", "text")
    assert [p.file.name for p in label(photos, tmp_path / "labels.json") if p] == ["bad.jpg"]
    assert len(read_dataset(tmp_path / "labels.json").splits["train"]) == 3
