"""`fcos train`, as a user runs it, and the model that it exports."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from fcos.decoding import Boxes
from model_export.checkpoint import Checkpoint
from model_export.reference import feed
from model_export.sessions import cpu_session
from model_export.verification import TOLERANCES, Expected, check_pictures, verify
from service.canvas import Placed, place
from service.detector import Detector
from service.errors import FcosError
from service.images import Photo
from tests.training.shapes import SIDE, small_checkpoint, write_shapes
from training.run import Request, train

PRECISIONS = ["float32", "float16", "int8"]
FCOS = [sys.executable, "-m", "fcos_cli"]


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    write_shapes(folder / "data")
    small_checkpoint(["blue", "green", "grey"]).write(folder / "start.safetensors")
    return folder


def train_until(work, out, words, *more):
    """Kills the run when it prints the words. Returns all that it printed."""
    options = ["--from", "start.safetensors", "--steps", "90", "--batch", "4", "--device", "cpu"]
    command = [*FCOS, "train", "data", "--out", out, *options, *more]
    printed = ""
    with subprocess.Popen(command, cwd=work, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr:
            printed += line
            if words in line:
                process.kill()
                return printed
    pytest.fail(printed)


@pytest.fixture(scope="module")
def run(work):
    assert "holding out 2 images" in train_until(work, "shapes", "wrote shapes/model")
    return work / "shapes"


def test_the_model_finds_unseen_shapes(run, tmp_path):
    command = [
        *FCOS,
        "eval",
        write_shapes(tmp_path, 10, seed=1),
        "--model",
        run / "model",
        "--json",
    ]
    assert json.loads(subprocess.check_output(command))["ap50"] > 0.9
    detector = Detector(run / "model", "cpu")
    assert (detector.precision, detector.description.labels) == ("int8", ("red", "blue"))
    assert {path.name for path in run.glob("*.png")} == {"curves.png", "classes.png", "samples.png"}


def test_no_checkpoint_carries_another_ones_scores(run):
    best, last = (Checkpoint.read(run / f"{name}.safetensors") for name in ("best", "last"))
    scored = best.description.metrics["validation_ap"]
    assert scored == pytest.approx(best.run["history"][-1]["ap"], abs=1e-4)
    assert last.description.metrics == {}


def test_a_killed_run_resumes_to_the_same_end(work, run):
    train_until(work, "killed", "step 40/90")
    assert 0 < Checkpoint.read(work / "killed/last.safetensors").run["step"] < 90
    assert "step 1/90" not in train_until(work, "killed", "exporting", "--resume")
    for name in ("last.safetensors", "best.safetensors"):
        resumed, whole = load_file(work / "killed" / name), load_file(run / name)
        torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--resume"),
        ({"resume": True, "overwrite": True}, "not both"),
        ({"resume": True, "changes": {"steps": 5}}, "begun with steps 90"),
        ({"resume": True, "start": "detr"}, "begun with start start.safetensors"),
    ],
)
def test_a_run_is_not_overwritten_unasked(work, run, options, message):
    before = (run / "last.safetensors").read_bytes()
    with pytest.raises(FcosError, match=message):
        train(Request(work / "data", run, device="cpu", **options))
    assert (run / "last.safetensors").read_bytes() == before


def test_a_run_does_not_resume_on_other_data(run, tmp_path):
    with pytest.raises(FcosError, match="other classes or images"):
        train(Request(write_shapes(tmp_path, 5), run, device="cpu", resume=True))


def test_soft_labels_are_refused_without_scores(work, tmp_path):
    with pytest.raises(FcosError, match="needs boxes with a `score`"):
        train(Request(work / "data", tmp_path, device="cpu", changes={"score_power": 4}))


def test_a_trained_backbone_is_stored_as_int8_on_request(run, tmp_path):
    model = Checkpoint.read(run / "best.safetensors")
    model.int8_backbone = False
    model.write(tmp_path / "trained.safetensors")
    command = [*FCOS, "export", "trained.safetensors", "--out", "small", "--compact"]
    refused = subprocess.run([*command, "--no-int8"], cwd=tmp_path, capture_output=True, text=True)
    assert refused.returncode and "--compact needs INT8" in refused.stderr
    subprocess.run(command, cwd=tmp_path, check=True)
    stored = load_file(tmp_path / "small/backbone.safetensors")
    assert {tensor.dtype for tensor in stored.values() if tensor.ndim > 1} == {torch.int8}


def test_a_cut_off_image_is_named_before_training(tmp_path):
    image = write_shapes(tmp_path / "data") / "images/7.png"
    image.write_bytes(image.read_bytes()[:2000])
    with pytest.raises(FcosError, match=r"7\.png"):
        train(Request(tmp_path / "data", tmp_path / "run", device="cpu"))
    assert not (tmp_path / "run").exists()


def test_a_replaced_run_leaves_nothing_of_the_old_one_to_serve(work, run, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("training.run.Learner", interrupt)
    out = shutil.copytree(run, tmp_path / "copy")
    with pytest.raises(KeyboardInterrupt):
        train(Request(work / "data", out, str(out / "model"), device="cpu", overwrite=True))
    assert {path.name for path in out.iterdir()} == {"last.safetensors", "model"}
    with pytest.raises(FcosError, match="not a model folder"):
        Detector(out / "model")


@pytest.fixture(scope="module")
def model(run):
    return Checkpoint.read(run / "model")


@pytest.fixture(scope="module")
def pictures(work, model):
    paths = sorted((work / "data/images").iterdir())[:16]
    return [place(Photo(path), model.description.preprocessing) for path in paths]


def rows(session, pictures, threshold=0.0):
    *fields, counts = map(torch.from_numpy, session.run(None, feed(pictures, 2, threshold)))
    return [Boxes(*(field[i, :count] for field in fields)) for i, count in enumerate(counts)]


@pytest.mark.parametrize("precision", PRECISIONS)
def test_every_batch_size_in_two_orders_matches_pytorch(run, model, pictures, precision):
    session = cpu_session(run / "model" / f"{precision}.onnx")
    alone = [rows(session, [picture], 0.3)[0] for picture in pictures]
    tolerance = TOLERANCES[precision]
    agreed = [
        Expected(model.network, picture).agreement(rows(session, [picture])[0], tolerance)
        for picture in pictures
    ]
    assert torch.cat(agreed).float().mean() >= tolerance.share
    assert all(len(found.scores) for found in alone)
    for size in range(2, len(pictures) + 1):
        for order in (slice(size), slice(size - 1, None, -1)):
            batched = rows(session, pictures[order], 0.3)
            torch.testing.assert_close(batched, alone[order], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_blank_picture_has_no_rows_and_changes_no_others(run, pictures, precision):
    session = cpu_session(run / "model" / f"{precision}.onnx")
    blank = Placed(np.full((SIDE, SIDE, 3), 120, np.uint8), (SIDE, SIDE), (SIDE, SIDE))
    assert len(rows(session, [blank], 0.4)[0].scores) == 0
    first, between, last = rows(session, [pictures[0], blank, pictures[1]], 0.4)
    assert len(first.scores) and not len(between.scores)
    torch.testing.assert_close(
        [first, last], rows(session, pictures[:2], 0.4), rtol=1e-3, atol=1e-3
    )


def test_very_wide_and_very_tall_neighbours_change_nothing(work, run, tmp_path):
    photo = work / "data/images/0.png"
    for name, size in {"wide.png": (3000, 40), "tall.png": (40, 3000)}.items():
        Photo(photo).decode(size).save(tmp_path / name)
    detector = Detector(run / "model", "cpu")
    (alone,) = detector.detect_many([photo])
    together = list(detector.detect_many([tmp_path / "wide.png", photo, tmp_path / "tall.png"] * 3))
    assert len(alone.boxes)
    for found in together[1::3]:
        np.testing.assert_allclose(found.boxes, alone.boxes, atol=1e-3)


@pytest.mark.parametrize("layer", ["distances", "classes"])
def test_the_check_fails_graphs_that_differ(run, layer):
    model = Checkpoint.read(run / "best.safetensors")
    getattr(model.network.predictor.head, layer).bias.data += 2
    failures = verify(run / "model", PRECISIONS, model.network, check_pictures(model))
    assert list(failures) == PRECISIONS


def test_the_cut_graph_gives_the_whole_ones_results(run, pictures):
    inputs = feed(pictures[:3], 2)
    network, nms = (cpu_session(run / "model" / f"{n}.onnx") for n in ("float16-network", "nms"))
    names = [output.name for output in network.get_outputs()]
    cut = nms.run(None, dict(zip(names, network.run(None, inputs), strict=True)))
    np.testing.assert_equal(cut, cpu_session(run / "model/float16.onnx").run(None, inputs))


def test_a_model_folder_can_be_moved_and_names_no_path(work, run, tmp_path):
    folder = shutil.copytree(run / "model", tmp_path / "elsewhere")
    (found,) = Detector(folder, "cpu").detect_many([work / "data/images/0.png"])
    assert len(found.boxes)
    for path in folder.iterdir():
        assert b"site-packages" not in path.read_bytes()
        assert bytes(work) not in path.read_bytes()
