"""The INT8 graph: quantise and dequantise nodes, placed so that ONNX Runtime fuses them away.

ONNX Runtime's own quantiser writes new kernels, and a folder would then hold the network twice.
Every range is fixed by calibration: one worked out as the graph runs would span the whole batch,
and make an image's result depend on its batch-mates.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from model_export.builder import Builder
from model_export.floats import float32_graph
from model_export.reference import Feed
from model_export.sessions import cpu_session
from model_export.tracing import Layer, Traced, consumers
from model_export.weights import Weights, int8_steps

# Cheap layers whose 256 levels would show: scores, boxes, and the context's mix of scales.
FLOAT_LAYERS = re.compile(
    r"predictor\.(head\.(classes|distances|centerness|shortcuts)|.*laterals\.3)"
)
TAIL = 1e-5  # the share of an activation's values that may be clipped, at each end

Ranges = dict[str, tuple[float, float]]


class Plan(NamedTuple):
    layers: dict[str, Layer]  # those that compute in INT8
    held: dict[str, str]  # tensors that exist in INT8 alone -> the tensor whose range they take


def _plan(traced: Traced) -> Plan:
    layers = {k: v for k, v in traced.layers.items() if not FLOAT_LAYERS.match(v.parameter)}
    readers = consumers(traced.model.graph)
    held: dict[str, str] = {}
    for node in traced.model.graph.node:
        output = node.output[0]
        if (node.op_type == "Conv" and output in layers) or (
            node.op_type == "Add" and all(name in held for name in node.input)
        ):
            if [reader.op_type for reader in readers[output]] == ["Relu"]:
                output = readers[output][0].output[0]
            held[output] = output
        elif node.op_type in ("MaxPool", "Resize") and node.input[0] in held:
            held[output] = held[node.input[0]]
    return Plan(layers, held)


def calibrate(traced: Traced, weights: Weights, feeds: Iterable[Feed]) -> Ranges:
    """Each activation's range, less its outliers, averaged over the feeds."""
    plan = _plan(traced)
    read = (node.input[0] for node in traced.model.graph.node if node.output[0] in plan.layers)
    names = sorted({plan.held.get(name, name) for name in read} | set(plan.held.values()))
    model = float32_graph(traced, weights)
    del model.graph.output[:]
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    session = cpu_session(model)

    def extent(values: NDArray[np.float32]) -> tuple[float, float]:
        ordered = np.sort(values.ravel()[::7] if values.size > 1 / TAIL * 7 else values.ravel())
        clipped = int(TAIL * len(ordered))
        return min(ordered[clipped], 0), max(ordered[-1 - clipped], 0)

    extents = [[extent(values) for values in session.run(names, feed)] for feed in feeds]
    return {name: tuple(pair) for name, pair in zip(names, np.mean(extents, 0), strict=True)}


def int8_graph(traced: Traced, weights: Weights, ranges: Ranges) -> onnx.ModelProto:
    plan = _plan(traced)
    builder = Builder(traced, weights)
    rounded: dict[str, str] = {}

    def step(name: str) -> np.float32:
        low, high = ranges[plan.held.get(name, name)]
        return np.float32(max(high - low, 1e-6) / 255)

    def quantised(name: str) -> str:
        if name not in rounded:
            zero = np.uint8(round(-ranges[plan.held.get(name, name)][0] / step(name)))
            grid = builder.constant(step(name)), builder.constant(zero)
            integers = builder.add("QuantizeLinear", name, *grid)
            rounded[name] = builder.add("DequantizeLinear", integers, *grid)
        return rounded[name]

    for node in traced.model.graph.node:
        inputs = [quantised(name) if name in plan.held else name for name in node.input]
        if layer := plan.layers.get(node.output[0]):
            inputs = [quantised(node.input[0]), *_operands(builder, layer, step(node.input[0]))]
        elif layer := traced.layers.get(node.output[0]):
            inputs += builder.float_operands(layer)
        builder.copy(node, inputs)
    return builder.finish()


def _operands(builder: Builder, layer: Layer, input_step: np.float32) -> list[str]:
    kernel, steps = layer.parameter, builder.factor(layer)
    if builder.weights[kernel].dtype != np.int8:
        own_steps = int8_steps(builder.weights[kernel])
        whole = builder.add("Round", builder.scaled_kernel(layer, np.reciprocal(own_steps)))
        kernel, steps = builder.add("Cast", whole, to=TensorProto.INT8), steps * own_steps

    def dequantised(integers: str, steps: NDArray[np.float32], dtype: type, axis: int) -> str:
        grid = builder.constant(steps), builder.constant(np.zeros(len(steps), dtype))
        return builder.add("DequantizeLinear", integers, *grid, axis=axis)

    if layer.bias is None:
        return [dequantised(builder.add("Transpose", kernel), steps, np.int8, axis=1)]
    # A dead channel's step is so small that its bias would overflow 32 bits.
    least = np.maximum(np.abs(layer.bias) / input_step / 2**30, np.float32(1e-20))
    steps = np.copysign(np.maximum(np.abs(steps), least), steps)
    bias = builder.constant(np.rint(layer.bias / (steps * input_step)).astype(np.int32))
    return [
        dequantised(kernel, steps, np.int8, 0),
        dequantised(bias, steps * input_step, np.int32, 0),
    ]
