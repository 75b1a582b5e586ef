"""The graph on an NVIDIA GPU: a few fixed shapes, replayed as CUDA graphs where that works."""

import contextlib
import io
import logging
import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from service.cuda_graphs import CapturedNetwork
from service.description import Description, Precision
from service.errors import DeviceError, one_line
from service.graph import OUTPUTS, Inputs, blank_inputs, open_session

T = TypeVar("T")
CUDA = "CUDAExecutionProvider"
BUCKETS = (1, 2, 4, 8, 16)  # the only batch sizes that run: each new shape is planned afresh

log = logging.getLogger(__name__)


class CudaRuntime:
    device: Literal["cpu", "cuda"] = "cuda"
    streams = 2  # one gathers its batch, or runs NMS, while the other has the GPU
    max_batch = BUCKETS[-1]

    def __init__(self, folder: Path, description: Description, precision: Precision) -> None:
        self.precision = precision
        self._folder, self._description = folder, description
        self._captured: CapturedNetwork | None = None
        self._gpu = threading.Lock()
        try:
            if precision == "float16":
                self._open_cut_graph()
            self.run(self._trial(), alone=True)
        except Exception as error:
            raise DeviceError(
                "CUDA cannot be used: install NVIDIA's driver and the CUDA libraries "
                f"(pip install 'onnxruntime-gpu[cuda,cudnn]'). The cause: {one_line(error)}"
            ) from None

    @property
    def replays(self) -> bool:
        return self._captured is not None

    def run(self, inputs: Inputs, alone: bool) -> list[NDArray[Any]]:
        pictures, padded = len(inputs["pixels"]), _padded(inputs)
        with self._gpu:
            candidates = self._with_graphs(lambda network: network.run(padded))
            if candidates is None:
                return [output[:pictures] for output in self._whole.run(OUTPUTS, padded)]
        return list(self._nms.run(OUTPUTS, {k: v[:pictures] for k, v in candidates.items()}))

    def warm_up(self) -> None:
        for pictures in reversed(BUCKETS):  # the small shapes then fit in the large ones' memory
            for canvas in self._description.preprocessing.all_canvases:
                self.run(blank_inputs(self._description, canvas, pictures), alone=True)
        with self._gpu:
            self._with_graphs(CapturedNetwork.check)

    def open(self, graph: Path, **options: str) -> ort.InferenceSession:
        if CUDA not in ort.get_available_providers():
            raise RuntimeError("this build of ONNX Runtime has no CUDA provider")
        with contextlib.redirect_stdout(io.StringIO()):  # it prints each library it misses
            ort.preload_dlls()
        session = open_session(graph, 1, CUDA, cudnn_conv_algo_search="HEURISTIC", **options)
        if CUDA not in session.get_providers():
            raise RuntimeError("the CUDA libraries did not load")
        return session

    def _open_cut_graph(self) -> None:
        try:
            # On the CPU: CUDA's NMS waits for the GPU at every picture, and the candidates are few.
            self._nms = open_session(self._folder / "nms.onnx")
            network = self._folder / "float16-network.onnx"
            self._captured = CapturedNetwork(self.open(network, enable_cuda_graph="1"), self.device)
        except Exception as error:
            self._give_up_graphs(one_line(error))

    @cached_property
    def _whole(self) -> ort.InferenceSession:
        return self.open(self._folder / f"{self.precision}.onnx")

    def _with_graphs(self, work: Callable[[CapturedNetwork], T]) -> T | None:
        """None if CUDA graphs are not in use, or have just failed."""
        if self._captured is None:
            return None
        try:
            return work(self._captured)
        except Exception as error:
            reason = one_line(error)
        self._give_up_graphs(reason)  # out here, no traceback holds on to their memory
        return None

    def _give_up_graphs(self, reason: str) -> None:
        self._captured = None
        self._whole.run(OUTPUTS, self._trial())  # raises if the fault is not the graphs' own
        log.warning("CUDA graphs are off, which is slower. The cause: %s", reason)

    def _trial(self) -> Inputs:
        """cuDNN is loaded by the first convolution, so only a run shows that it is there."""
        return blank_inputs(self._description, self._description.preprocessing.all_canvases[-1])


def _padded(inputs: Inputs) -> Inputs:
    """Filled up to the next bucket with copies of the last picture."""
    pictures = len(inputs["pixels"])
    bucket = next(size for size in BUCKETS if size >= pictures)
    if bucket == pictures:
        return inputs
    return {name: array.take(np.arange(bucket), 0, mode="clip") for name, array in inputs.items()}
