"""The model in a loop, on pictures that are already decoded: photos a second, by setting."""

import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from benchmarks.contenders import Contender
from benchmarks.inputs import photos
from service import host
from service.canvas import place
from service.cuda import CudaRuntime
from service.description import Description
from service.graph import CPU, Inputs, blank_inputs, ort
from service.images import Photo


def measure(options: Namespace, ours: Contender, round: int) -> dict[str, float]:
    description = Description.read(options.model)
    files = photos(options.data, "640px", round)
    if ours.device == "cuda":
        return _on_gpu(options, description, files)
    feeds = []
    for file in files:
        placed = place(Photo(file), description.preprocessing)
        feeds.append({**blank_inputs(description, placed.size), "pixels": placed.pixels[None]})
    cores, rates = host.usable_cpus(), {}
    for threads in sorted({1, max(1, cores // 2), cores}):
        settings = ort.SessionOptions()
        settings.intra_op_num_threads = threads
        session = ort.InferenceSession(options.model / f"{ours.precision}.onnx", settings, [CPU])
        rate = _rate(partial(session.run, None), feeds, cores // threads, options.seconds)
        rates[f"loops: {cores // threads}, threads in each: {threads}"] = rate
    return rates


def _on_gpu(options: Namespace, description: Description, files: list[bytes]) -> dict[str, float]:
    """Both sides take a full batch from the host's memory, and leave its boxes there."""
    from benchmarks.eager import eager_detector

    runtime = CudaRuntime(options.model, description, "float16")
    canvas, batch = description.preprocessing.canvases[0], runtime.max_batch
    pixels = np.array([Photo(files[n % len(files)]).decode(canvas) for n in range(batch)])
    feeds = [{**blank_inputs(description, canvas, batch), "pixels": pixels}]
    return {
        "fcos": _rate(partial(runtime.run, alone=True), feeds, 1, options.seconds),
        "eager": _rate(eager_detector(options.model, "cuda"), feeds, 1, options.seconds),
    }


def _rate(
    run: Callable[[Inputs], object], feeds: Sequence[Inputs], loops: int, seconds: float
) -> float:
    def loop(_: int) -> float:
        run(feeds[0])
        began, done = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - began) < seconds:
            for feed in feeds:
                run(feed)
                done += len(feed["pixels"])
        return done / elapsed

    with ThreadPoolExecutor(loops) as pool:
        return sum(pool.map(loop, range(loops)))
