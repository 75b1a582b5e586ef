"""The graph on a device: ONNX Runtime sessions, and the choice between a CPU and CUDA."""

import contextlib
import io
import logging
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from service import host
from service.description import Description, Precision, Size
from service.errors import DeviceError, ModelError

Device = Literal["auto", "cpu", "cuda"]
Inputs = Mapping[str, NDArray[Any]]
OUTPUTS = ["boxes", "scores", "classes", "counts"]
CUDA = "CUDAExecutionProvider"

log = logging.getLogger(__name__)
ort.set_default_logger_severity(4)  # its errors also arrive as exceptions, which are reported


class Runtime(Protocol):
    """What the batcher needs of a device."""

    device: Literal["cpu", "cuda"]
    precision: Precision
    streams: int  # batches that may run at once
    max_batch: int

    def run(self, inputs: Inputs, alone: bool) -> list[NDArray[Any]]:
        """The graph's OUTPUTS. With `alone`, no other batch runs until this one is done."""

    def warm_up(self) -> None:
        """Pays every first-run cost."""


class CpuRuntime:
    """All cores on a lone batch, for latency; a core for each batch under load, for throughput."""

    device: Literal["cpu", "cuda"] = "cpu"
    max_batch = 2  # a CPU gains nothing from more, and each picture waits for its batch-mates

    def __init__(
        self, folder: Path, description: Description, precision: Precision | None, threads: int
    ) -> None:
        self.precision = _choose(description, precision, ("int8", "float32", "float16"))
        self.streams = threads
        self._description = description
        self._graph = folder / f"{self.precision}.onnx"
        # By thread count. The one-thread session is opened when needed: one photo never needs it.
        self._sessions = {threads: self._open(threads)}
        self._opening = threading.Lock()

    def run(self, inputs: Inputs, alone: bool) -> list[NDArray[Any]]:
        threads = self.streams if alone else 1
        with self._opening:
            if threads not in self._sessions:
                self._sessions[threads] = self._open(threads)
        return list(self._sessions[threads].run(OUTPUTS, inputs))

    def warm_up(self) -> None:
        canvases = self._description.preprocessing.all_canvases
        self.run(blank_inputs(self._description, canvases[0]), alone=True)
        self.run(blank_inputs(self._description, canvases[-1]), alone=False)

    def _open(self, threads: int) -> ort.InferenceSession:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        # A pattern is one more large block in the arena for every canvas and batch size.
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            return ort.InferenceSession(
                self._graph, options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise ModelError(f"{self._graph} cannot be loaded: {one_line(error)}") from None


class CudaRuntime:
    device: Literal["cpu", "cuda"] = "cuda"
    streams = 1
    max_batch = 16

    def __init__(self, folder: Path, description: Description, precision: Precision | None) -> None:
        self.precision = _choose(description, precision, ("float16", "float32", "int8"))
        self._description = description
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            if CUDA not in ort.get_available_providers():
                raise RuntimeError("this build of ONNX Runtime has no CUDA provider")
            with contextlib.redirect_stdout(io.StringIO()):  # it prints each library it misses
                ort.preload_dlls()
            self._session = ort.InferenceSession(
                folder / f"{self.precision}.onnx",
                options,
                [(CUDA, {"cudnn_conv_algo_search": "HEURISTIC"})],
                enable_fallback=False,
            )
            if CUDA not in self._session.get_providers():
                raise RuntimeError("the CUDA libraries did not load")
            # cuDNN is loaded by the first convolution, so only a run shows that it is there.
            self.run(blank_inputs(description, description.preprocessing.canvases[0]), alone=True)
        except Exception as error:
            raise DeviceError(
                "CUDA cannot be used: install NVIDIA's driver and the CUDA libraries "
                f"(pip install 'onnxruntime-gpu[cuda,cudnn]'). The cause: {one_line(error)}"
            ) from None

    def run(self, inputs: Inputs, alone: bool) -> list[NDArray[Any]]:
        return list(self._session.run(OUTPUTS, inputs))

    def warm_up(self) -> None:
        for canvas in self._description.preprocessing.all_canvases:
            self.run(blank_inputs(self._description, canvas), alone=True)


def open_runtime(
    folder: Path,
    description: Description,
    device: Device,
    precision: Precision | None,
    threads: int,
) -> Runtime:
    if device == "cuda" or (device == "auto" and host.has_nvidia_gpu()):
        try:
            return CudaRuntime(folder, description, precision)
        except DeviceError as error:
            if device == "cuda":
                raise
            log.warning("There is a GPU, but the CPU will do the work. %s", error)
    return CpuRuntime(folder, description, precision, threads)


def blank_inputs(description: Description, canvas: Size) -> Inputs:
    return {
        "pixels": np.zeros((1, canvas[1], canvas[0], 3), np.uint8),
        "sizes": np.array([canvas], np.float32),
        "thresholds": np.array([description.threshold], np.float32),
        "class_mask": np.ones((1, len(description.labels)), np.bool_),
    }


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def _choose(
    description: Description, asked: Precision | None, preferred: tuple[Precision, ...]
) -> Precision:
    for precision in (asked,) if asked else preferred:
        if precision in description.precisions:
            return precision
    raise ModelError(
        f"{description.name} has no {asked or 'usable'} graph; "
        f"it has: {', '.join(description.precisions)}"
    )
