"""The graph on a CPU, and the choice between a CPU and CUDA."""

import logging
import threading
from pathlib import Path
from typing import Any, Literal, Protocol

from numpy.typing import NDArray

from service import host
from service.cuda import CudaRuntime
from service.description import Description, Precision
from service.errors import DeviceError, ModelError
from service.graph import OUTPUTS, Inputs, blank_inputs, open_session

Device = Literal["auto", "cpu", "cuda"]

log = logging.getLogger(__name__)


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
        self._sessions = {threads: open_session(self._graph, threads)}
        self._opening = threading.Lock()

    def run(self, inputs: Inputs, alone: bool) -> list[NDArray[Any]]:
        threads = self.streams if alone else 1
        with self._opening:
            if threads not in self._sessions:
                self._sessions[threads] = open_session(self._graph, threads)
        return list(self._sessions[threads].run(OUTPUTS, inputs))

    def warm_up(self) -> None:
        canvases = self._description.preprocessing.all_canvases
        self.run(blank_inputs(self._description, canvases[0]), alone=True)
        self.run(blank_inputs(self._description, canvases[-1]), alone=False)


def open_runtime(
    folder: Path,
    description: Description,
    device: Device,
    precision: Precision | None,
    threads: int,
) -> Runtime:
    if device == "cuda" or (device == "auto" and host.has_nvidia_gpu()):
        try:
            chosen = _choose(description, precision, ("float16", "float32", "int8"))
            return CudaRuntime(folder, description, chosen)
        except DeviceError as error:
            if device == "cuda":
                raise
            log.warning("There is a GPU, but the CPU will do the work. %s", error)
    return CpuRuntime(folder, description, precision, threads)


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
