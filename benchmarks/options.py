"""The benchmark's command line."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks.contenders import PEERS
from benchmarks.inputs import INPUTS, ROOT, photo_files
from service.description import BUNDLED

PARTS = ("cpu", "gpu", "width", "accuracy")
COCO = ROOT.parent / "shared" / "data" / "coco_val"


def count(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def seconds(text: str) -> float:
    if not 0 < (number := float(text)) <= 3600:
        raise ValueError(text)
    return number


def setting(text: str) -> str:
    if not re.fullmatch(r"[1-9]\d*x[1-9]\d*", text):
        raise ValueError(text)
    return text


def parse(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.run", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="the others keep their results")
    add("--model", type=Path, default=BUNDLED, help="a model folder")
    add("--data", type=Path, default=COCO if COCO.is_dir() else None, help="a COCO-format dataset")
    add("--out", type=Path, default=ROOT / "docs" / "benchmark", help="a folder for the results")
    add("--rounds", type=count, default=3, help="turns that each contender gets")
    add("--seconds", type=seconds, default=10, help="the least that a cell lasts, in each round")
    add("--inputs", nargs="+", choices=INPUTS, default=list(INPUTS), help="sizes of photo")
    add("--clients", nargs="+", type=count, default=[1, 8, 64], help="numbers of clients")
    add("--one-crowd", action="store_true", help="over 8 clients in the first round only")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="servers to compare with")
    add("--settings", nargs="+", type=setting, help="WORKERSxBATCH to try on peers; else a grid")
    add("--replicas", type=count, default=3, help="on a GPU, the service also runs as so many")
    add("--scored", type=count, default=500, help="photos that each contender's AP is taken on")
    add("--folder", type=count, default=1000, help="photos for the large `fcos detect`")
    add("--dataset", type=count, default=500, help="photos for the large `fcos eval` and `check`")
    options = parser.parse_args(arguments)
    if not photo_files(options.data):
        parser.error(f"{options.data} has no photos")
    return options
