"""The network as CUDA graphs: one for each shape, each with its own buffers on the device.

A replay launches the whole network with one call. It reads and writes the addresses that it was
captured with and checks nothing, so each graph is tried against an ordinary run before it is used.
"""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime as ort

from service.graph import Inputs

UNCAPTURED = -1  # the graph id that asks ONNX Runtime for an ordinary run
AGREEMENT = 0.9  # of each picture's values; candidates with equal scores may change places


class CapturedShape:
    def __init__(
        self, session: ort.InferenceSession, memory: str, graph_id: int, example: Inputs
    ) -> None:
        self._session, self._options = session, _run_options(graph_id)
        self._shape = example["pixels"].shape
        self._rest = {name: array for name, array in example.items() if name != "pixels"}
        # This run also plans the convolutions and grows the arena, which a capture cannot do.
        results = session.run(None, self._probe(), _run_options(UNCAPTURED))
        self._expected = {o.name: r for o, r in zip(session.get_outputs(), results, strict=True)}

        # Not from the session's arena, whose free blocks are every captured graph's scratch space.
        def buffers(like: Inputs) -> dict[str, ort.OrtValue]:
            allocate = ort.OrtValue.ortvalue_from_numpy
            return {name: allocate(np.zeros_like(array), memory) for name, array in like.items()}

        self._inputs, self._outputs = buffers(example), buffers(self._expected)
        self._binding = session.io_binding()
        for name, value in self._inputs.items():
            self._binding.bind_ortvalue_input(name, value)
        for name, value in self._outputs.items():
            self._binding.bind_ortvalue_output(name, value)
        self.run(example)  # a new id's first run is repeated inside until it has been captured
        self.check()

    def run(self, inputs: Inputs) -> Inputs:
        for name, value in self._inputs.items():
            value.update_inplace(inputs[name])
        # The copy can return before it has landed, and the graph's stream would not wait for it.
        self._binding.synchronize_inputs()
        self._session.run_with_iobinding(self._binding, self._options)
        self._binding.synchronize_outputs()
        return {name: value.numpy().copy() for name, value in self._outputs.items()}

    def check(self) -> None:
        for name, replayed in self.run(self._probe()).items():
            close = np.isclose(replayed, self._expected[name], rtol=1e-3, atol=1e-3)
            if close.reshape(len(close), -1).mean(1).min() < AGREEMENT:
                raise RuntimeError(f"a replay at {self._shape} gives other {name} than a plain run")

    def _probe(self) -> Inputs:
        """Blocks of colour, unlike what the graph was captured on, with nothing filtered out."""
        pictures, height, width, _ = self._shape
        blocks = np.random.default_rng(0).integers(0, 256, (pictures, 8, 8, 3), np.uint8)
        rows, columns = (np.arange(side) * 8 // side for side in (height, width))
        return {
            **self._rest,
            "pixels": blocks.take(columns, 2).take(rows, 1),
            "thresholds": np.zeros(pictures, np.float32),
        }


class CapturedNetwork:
    """ONNX Runtime keeps captured graphs by thread, so one thread captures and replays them all."""

    def __init__(self, session: ort.InferenceSession, memory: str) -> None:
        self._session, self._memory = session, memory
        self._shapes: dict[tuple[int, ...], CapturedShape] = {}
        self._ids = itertools.count(1)
        self._thread = ThreadPoolExecutor(1, "cuda-graphs")

    def run(self, inputs: Inputs) -> Inputs:
        return self._thread.submit(self._run, inputs).result()

    def check(self) -> None:
        """Raises if capturing one shape has spoilt another."""
        for shape in self._shapes.values():
            self._thread.submit(shape.check).result()

    def _run(self, inputs: Inputs) -> Inputs:
        shape = inputs["pixels"].shape
        if shape not in self._shapes:
            graph_id = next(self._ids)  # never that of a failed capture, whose buffers are gone
            self._shapes[shape] = CapturedShape(self._session, self._memory, graph_id, inputs)
        return self._shapes[shape].run(inputs)


def _run_options(graph_id: int) -> ort.RunOptions:
    options = ort.RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(graph_id))
    return options
