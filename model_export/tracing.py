"""A PyTorch module as an ONNX graph whose weights are left open.

Each precision fills the weights in its own way from the same stored tensors, so that a model
folder holds them once.
"""

import logging
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper
from torch import Tensor, nn

OPSET = 18


@dataclass(frozen=True)
class Layer:
    """A convolution or matrix product. Its kernel is a parameter times a factor per channel."""

    parameter: str
    factor: NDArray[np.float32]
    bias: NDArray[np.float32] | None  # a convolution has one; a matrix product's is an Add


@dataclass(frozen=True)
class Traced:
    model: onnx.ModelProto  # the nodes of `layers` have their data input alone
    layers: dict[str, Layer]  # by the name of the node's output


def consumers(graph: onnx.GraphProto) -> dict[str, list[NodeProto]]:
    readers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    return readers


def trace(module: nn.Module, inputs: dict[str, Tensor], outputs: Sequence[str]) -> Traced:
    """The first input is the pixels. The batch size and the canvas stay free."""
    free = torch.export.Dim.DYNAMIC
    rows, columns = (torch.export.Dim(name, min=5, max=256) for name in ("rows", "columns"))
    shapes = [{0: free, 1: 32 * rows, 2: 32 * columns}] + [{0: free}] * (len(inputs) - 1)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=shapes,
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
    assert program is not None

    # As inputs, the kernels keep their names: the optimiser can fold nothing into them.
    graph = program.model.graph
    layers = (
        name for name, part in module.named_modules() if isinstance(part, nn.Conv2d | nn.Linear)
    )
    kernels = {f"{name}.weight" for name in layers} & set(graph.initializers)
    for name in sorted(kernels):
        value = graph.initializers.pop(name)
        value.const_value = None
        graph.inputs.append(value)
    onnxscript.optimizer.optimize(program.model)
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    for value in (*model.graph.input, *model.graph.output, *model.graph.initializer):
        del value.metadata_props[:]
    del model.graph.input[len(inputs) :], model.graph.value_info[:], model.graph.metadata_props[:]
    channels = {name: len(module.get_parameter(name)) for name in kernels}
    return Traced(model, _open_layers(model.graph, channels))


def _open_layers(graph: onnx.GraphProto, channels: dict[str, int]) -> dict[str, Layer]:
    """Takes each layer's kernel and bias out of the graph, with any BatchNorm that follows it."""
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    readers = consumers(graph)
    layers = {}
    for name, count in channels.items():
        for reader in readers[name]:
            factor = np.ones(count, np.float32)
            if reader.op_type == "Conv":
                given = reader.input[2:]
                bias = constants[given[0]] if any(given) else np.zeros(count, np.float32)
                norm, *others = readers[reader.output[0]]
                if norm.op_type == "BatchNormalization" and not others:
                    gain, shift, mean, variance = (constants[key] for key in norm.input[1:])
                    options = {a.name: helper.get_attribute_value(a) for a in norm.attribute}
                    factor = gain / np.sqrt(variance + options.get("epsilon", 1e-5))
                    bias = shift + (bias - mean) * factor
                    reader.output[0] = norm.output[0]
                    graph.node.remove(norm)
                layers[reader.output[0]] = Layer(name, factor, bias)
                del reader.input[1:]
            elif reader.op_type == "Transpose":
                products = readers[reader.output[0]]
                if all(product.op_type == "MatMul" for product in products):
                    for product in products:
                        layers[product.output[0]] = Layer(name, factor, None)
                        del product.input[1:]
                    graph.node.remove(reader)
    return layers
