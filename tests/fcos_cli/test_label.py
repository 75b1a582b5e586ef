import json
import shutil

import pytest
from huggingface_hub import hf_hub_download
from typer.testing import CliRunner

from fcos_cli.main import app
from tests.conftest import PHOTOS
from training.readers import read_dataset


def test_the_default_model_labels_real_photos(tmp_path):
    try:
        hf_hub_download("facebook/detr-resnet-50", "model.safetensors")
    except Exception as error:
        pytest.skip(f"needs facebook/detr-resnet-50 from Hugging Face: {type(error).__name__}")
    for name in ("cat.jpg", "coffee.jpg"):
        shutil.copy(PHOTOS / name, tmp_path)
    command = ["label", str(tmp_path), "--out", str(tmp_path / "labels.json")]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert "2 model-labelled photos" in result.stdout

    dataset = read_dataset(tmp_path)
    cat, coffee = dataset.splits["train"]
    assert dataset.labels[cat.classes[0]] == "cat"
    assert cat.boxes[0, 2] - cat.boxes[0, 0] > cat.width / 2
    assert "cup" in [dataset.labels[index] for index in coffee.classes[~coffee.crowd]]
    assert not dataset.problems
    for row in json.loads((tmp_path / "labels.json").read_text())["annotations"]:
        assert row["score"] >= 0.3
        assert row["iscrowd"] == (row["score"] < 0.75)


def test_a_model_that_cannot_be_loaded_leaves_nothing_behind(tmp_path):
    command = ["label", str(PHOTOS), "--out", str(tmp_path / "a.json"), "--model", str(tmp_path)]
    assert "can't be loaded" in str(CliRunner().invoke(app, command).exception)
    assert not list(tmp_path.iterdir())
