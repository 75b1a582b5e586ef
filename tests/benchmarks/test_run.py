import json
import runpy

import psutil
import pytest
from PIL import Image

from benchmarks import run
from benchmarks.contenders import SOURCES
from service.detector import Detector
from tests.service.tiny_model import encoded, scene, write_model


def test_a_run_writes_its_results_and_leaves_no_server(tmp_path, capsys):
    model, out = write_model(tmp_path / "model"), tmp_path / "out"
    options = "--parts cpu --peers --inputs 320px 640px --clients 1 9 --one-crowd --rounds 2"
    before = set(psutil.Process().children())
    run.main([*options.split(), "--seconds=0.01", f"--model={model}", f"--out={out}"])
    assert set(psutil.Process().children()) <= before

    results = json.loads((out / "results.json").read_text())
    rounds = {
        (cell["input"], cell["clients"]): len(cell["per_second_by_round"])
        for cell in results["cpu"]["cells"]
    }
    assert rounds == {("320px", 1): 2, ("640px", 1): 2, ("320px", 9): 1, ("640px", 9): 1}
    assert results["cpu"]["options"]["rounds"] == 2
    assert 50 < results["cpu"]["idle_megabytes"] < 400
    assert {t["name"] for t in results["targets"] if t["verdict"] != "not run"} == {
        "Throughput over the bare model's, 640px",
        "Seconds until ready",
        "MB resident when idle",
    }
    assert capsys.readouterr().out.endswith((out / "results.md").read_text())
    assert Image.open(out / "cpu.png").format == "PNG"


def test_the_peers_find_what_the_service_finds(tmp_path, monkeypatch):
    model = write_model(tmp_path)
    settings = {"model": str(model), "precision": "float32", "device": "cpu", "threads": 1}
    monkeypatch.setenv("PEER", json.dumps(settings | {"threshold": 0.6}))
    peer = runpy.run_path(str(SOURCES / "model.py"))
    sizes = [(256, 192), (192, 300), (60, 60), (256, 150)]
    scenes = [scene(size, red=(8 + n, 8, 48, 40)) for n, size in enumerate(sizes)]
    theirs = peer["Model"]().detect([peer["prepare"](picture) for picture in scenes])
    for reply, ours in zip(theirs, Detector(model).detect_many(map(encoded, scenes)), strict=True):
        (detection,) = reply["detections"]
        assert [*detection["box"].values()] == pytest.approx(ours.boxes[0].tolist(), abs=0.01)
