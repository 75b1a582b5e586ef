"""Seconds that every other interface takes, on something small and on something large."""

import json
import statistics
import subprocess
import tempfile
import time
from argparse import Namespace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

from benchmarks import training_step
from benchmarks.contenders import FCOS, clean_environment, running
from benchmarks.inputs import photo_files, photos
from benchmarks.load import BenchmarkError, post
from benchmarks.servers import contenders
from training.evaluation import to_xywh
from training.readers import read_dataset
from training.trial import choose_split

SMALL_DATASET = 8
PROTOCOLS = {
    "`/detect`": partial(post, "/detect"),
    "`/detect`, as a form": partial(post, "/detect", field="file"),
    "`/detect`, drawn": partial(post, "/detect", accept="image/jpeg"),
    "DeepStack": partial(post, "/v1/vision/detection", field="image"),
    "Hugging Face": partial(post, "/hf/object-detection"),
}


def measure(options: Namespace) -> dict[str, Any]:
    seconds: dict[str, dict[str, float]] = {name: {} for name in PROTOCOLS}
    with running(contenders(options, "cpu")[0], options.model) as server:
        for size, kind in {"small": "320px", "large": "12MP"}.items():
            for name, request in PROTOCOLS.items():
                requests = [request(photo) for photo in photos(options.data, kind)]
                seconds[name][size] = statistics.median(server.load.latencies(requests, 1, 0))

    model, files = ("--model", options.model), photo_files(options.data)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "photos")).mkdir()
        for n, file in zip(range(options.folder), cycle(files)):
            (folder / f"{n}{file.suffix}").symlink_to(file.resolve())
        seconds["`fcos detect`"] = {
            "small": _command("detect", files[0], *model, "--device", "cpu", times=3),
            "large": _command("detect", folder, *model, "--device", "cpu"),
        }
        if options.data:
            counts = {"small": SMALL_DATASET, "large": options.dataset}
            sets = {
                size: _dataset(options.data, n, Path(scratch, size)) for size, n in counts.items()
            }
            for verb, *rest in (("eval", "--device", "cpu"), ("check",)):
                row = {size: _command(verb, data, *model, *rest) for size, data in sets.items()}
                seconds[f"`fcos {verb}`"] = row
    seconds["`fcos --help`"] = {"small": _command("--help", times=5)}
    return {"seconds": seconds | training_step.measure(options.rounds)}


def _command(*arguments: str | Path, times: int = 1) -> float:
    taken = []
    for _ in range(times):
        began = time.perf_counter()
        done = subprocess.run([*FCOS, *arguments], env=clean_environment(), capture_output=True)
        taken.append(time.perf_counter() - began)
        if done.returncode:
            raise BenchmarkError(f"fcos {arguments[0]} failed: {done.stderr.decode()[-500:]}")
    return statistics.median(taken)


def _dataset(data: Path, count: int, folder: Path) -> Path:
    """So many of the dataset's photos, going round again if it has fewer."""
    dataset = read_dataset(data)
    (folder / "images").mkdir(parents=True)
    images: list[dict[str, Any]] = []
    boxes: list[dict[str, Any]] = []
    for n, sample in zip(range(count), cycle(dataset.splits[choose_split(dataset, None)])):
        name = f"{n}{sample.path.suffix}"
        (folder / "images" / name).write_bytes(sample.path.read_bytes())
        images.append({"id": n, "file_name": name, "width": sample.width, "height": sample.height})
        for box, label in zip(to_xywh(sample.boxes).tolist(), sample.classes.tolist(), strict=True):
            boxes.append({"id": len(boxes), "image_id": n, "bbox": box, "category_id": label})
    categories = [{"id": n, "name": label} for n, label in enumerate(dataset.labels)]
    coco = {"images": images, "annotations": boxes, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(coco))
    return folder
