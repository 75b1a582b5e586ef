import json

import numpy as np
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from fcos_cli.detect import detect
from tests.service.tiny_model import scene, write_model

BOX = (40, 60, 120, 140)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos" / "été").mkdir(parents=True)
    for name in ("a.bmp", "a.png", "été/a.png"):
        scene(red=BOX, green=(200, 20, 240, 60)).save(tmp_path / "photos" / name)
    app = typer.Typer()
    app.command()(detect)
    model = write_model(tmp_path / "model", labels=("red\n[b]é", "green", "blue"))
    return lambda *arguments: CliRunner().invoke(app, [*arguments, "--model", str(model)])


def test_each_photo_is_one_json_line(run):
    result = run("photos", "--classes", "GREEN")
    assert result.exit_code == 0
    box = {"x1": 200, "y1": 20, "x2": 240, "y2": 60}
    found = [{"label": "green", "class_id": 1, "score": 0.902, "box": box}]
    assert [json.loads(line) for line in result.stdout.splitlines()] == [
        {
            "file": f"photos/{name}",
            "model": "tiny",
            "width": 256,
            "height": 192,
            "detections": found,
        }
        for name in ("a.bmp", "a.png", "été/a.png")
    ]


def test_a_bad_photo_is_named_and_the_rest_go_on(run, tmp_path):
    (tmp_path / "photos" / "0.jpg").write_text("text")
    result = run("photos", "missing.jpg")
    assert (result.exit_code, len(result.stdout.splitlines())) == (1, 3)
    assert "'photos/0.jpg': not a readable image" in result.stderr
    assert "'missing.jpg': the file cannot be read" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["model"], "model has no photos"),
        (["photos", "--threshold", "nan"], "threshold must be from 0 to 1"),
        (["photos", "--max-detections", "0"], "max_detections must be"),
        (["photos", "--classes", "cat"], "unknown class 'cat'"),
        (["photos/a.png", "--draw", "photos"], "could replace the photos in photos"),
    ],
)
def test_a_mistake_is_named(run, arguments, cause):
    assert cause in str(run(*arguments).exception)


def test_every_photo_gets_a_drawing_of_its_own(run, tmp_path):
    assert run("photos", "--draw", "drawn").exit_code == 0
    drawn = tmp_path / "drawn"
    assert set(drawn.rglob("*.jpg")) == {drawn / n for n in ("a.jpg", "a-2.jpg", "été/a.jpg")}


def test_a_large_turned_photo_is_drawn_upright_with_its_box_in_place(run, tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    upright = scene((4096, 3072), green=(1024, 1024, 2048, 2048))
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "big.jpg", exif=exif)
    assert run("big.jpg", "--draw", "drawn").exit_code == 0
    with Image.open(tmp_path / "drawn" / "big.jpg") as drawing:
        assert (drawing.size, dict(drawing.getexif())) == ((2048, 1536), {})
        blue = np.asarray(drawing)[800, :, 2]
    outline = np.flatnonzero(blue > 165)  # the outline is light blue; the scene has none
    assert [outline.min(), outline.max()] == pytest.approx([512, 1024], abs=3)


def test_tiles_find_a_speck_in_a_large_photo(run, tmp_path):
    scene((512, 384), red=(301, 201, 303, 203)).save(tmp_path / "large.png")
    assert json.loads(run("large.png").stdout)["detections"] == []
    [found] = json.loads(run("large.png", "--tile").stdout)["detections"]
    assert found["box"] == {"x1": 301, "y1": 201, "x2": 303, "y2": 203}
