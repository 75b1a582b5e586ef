import json

import pytest
from typer.testing import CliRunner

from fcos_cli.main import app
from service.errors import FcosError
from tests.service.tiny_model import encoded, scene, write_model
from tests.training.layouts import write

RED, BLUE = (20, 20, 120, 100), (140, 60, 240, 180)
ODD = "[bold]x\x1b[2J"


@pytest.fixture
def run(tmp_path):
    """The model finds red, green and blue; the dataset has blue, red and a class of its own."""
    model = write_model(tmp_path / "model")
    image = encoded(scene(red=RED, blue=BLUE, green=(10, 150, 60, 190)))
    write(tmp_path / "data/valid/a.png", image)
    coco = {
        "images": [{"id": 42, "file_name": "a.png"}],
        "categories": [{"id": i, "name": n} for i, n in [(0, "deep_blue"), (7, "RED"), (9, ODD)]],
        "annotations": [
            {"image_id": 42, "category_id": id, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for id, (x1, y1, x2, y2) in [(7, RED), (0, BLUE), (9, (0, 0, 9, 9))]
        ],
    }
    write(tmp_path / "data/valid/boxes.json", json.dumps(coco))
    command = ["eval", str(tmp_path / "data"), "--model", str(model)]
    return lambda *extra: CliRunner().invoke(app, [*command, *extra], catch_exceptions=False)


def test_classes_are_matched_by_name(run):
    result = run("--json", "--split", "valid")
    report = json.loads(result.stdout)
    assert report["ap50"] == pytest.approx(2 / 3)
    assert (report["precision"], report["recall"], report["threshold"]) == (1, 2 / 3, 0.6)
    assert [row["recall"] for row in report["classes"].values()] == [1, 1, 0]
    assert "ap_large" in report
    assert "the model lacks" in result.stderr


def test_the_table_keeps_names_as_text(run):
    output = run().output
    assert ["RED", "1", "1.000", "1.000", "1.000", "1.000"] in map(str.split, output.splitlines())
    assert r"[bold]x\x1b[2J" in output
    assert "\x1b" not in output


def test_results_have_the_dataset_s_ids_and_overwrite_nothing(run, tmp_path):
    out = tmp_path / "new/results.json"
    run("--results", str(out))
    rows = json.loads(out.read_text())
    assert [(row["image_id"], row["category_id"]) for row in rows] == [(42, 7), (42, 0)]
    assert rows[0]["bbox"] == pytest.approx([20, 20, 100, 80], abs=2)
    with pytest.raises(FcosError, match="exists already"):
        run("--results", str(out))


def test_what_cannot_be_scored_says_why(run, tmp_path):
    with pytest.raises(FcosError, match="no split 'test', only val"):
        run("--split", "test")
    with pytest.raises(FcosError, match=r"no class in common.*'ant'.*'RED'"):
        run("--model", str(write_model(tmp_path / "other", labels=("ant", "bee", "fly"))))
    (tmp_path / "data/valid/a.png").unlink()
    with pytest.raises(FcosError, match=r"missing image.*a\.png"):
        run()
