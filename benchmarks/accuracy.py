"""The AP of every contender's replies, and of the model at each precision. None of it is timed."""

import json
import subprocess
from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.contenders import FCOS, clean_environment, running
from benchmarks.servers import FEW_CLIENTS, contenders
from service import host
from service.description import Description
from training.evaluation import SCORING_THRESHOLD, score
from training.readers import read_dataset
from training.trial import choose_split, common_labels


class Found(NamedTuple):
    boxes: NDArray[Any]
    scores: NDArray[Any]
    classes: NDArray[Any]


def measure(options: Namespace) -> dict[str, Any]:
    dataset, description = read_dataset(options.data), Description.read(options.model)
    split = dataset.splits[choose_split(dataset, None)]
    samples, matches = split[: options.scored], common_labels(description.labels, dataset.labels)
    servers, precisions = {}, {}
    for contender in contenders(options, "cpu"):
        requests = [contender.request(s.path.read_bytes(), SCORING_THRESHOLD) for s in samples]
        busy = contender.set_to(f"{host.usable_cpus()}x1")
        with running(busy, options.model, SCORING_THRESHOLD) as server:
            found = [_found(body, matches) for body in server.load.replies(requests, FEW_CLIENTS)]
        servers[contender.name] = 100 * score(samples, found, dataset.labels).summary["ap"]
        print(f"{contender.name}: {servers[contender.name]:.1f} AP", flush=True)
    for precision in sorted({"int8", "float32"} & set(description.precisions)):
        command = [*FCOS, "eval", options.data, "--model", options.model, "--json"]
        command += ["--device", "cpu", "--precision", precision]
        report = subprocess.check_output(command, env=clean_environment())
        precisions[precision] = 100 * json.loads(report)["ap"]
    return {
        "servers": servers,
        "server_photos": len(samples),
        "precisions": precisions,
        "precision_photos": len(split),
    }


def _found(reply: bytes, matches: dict[int, int]) -> Found:
    rows = [row for row in json.loads(reply)["detections"] if row["class_id"] in matches]
    return Found(
        np.array([list(row["box"].values()) for row in rows]).reshape(-1, 4),
        np.array([row["score"] for row in rows]),
        np.array([matches[row["class_id"]] for row in rows], np.int64),
    )
