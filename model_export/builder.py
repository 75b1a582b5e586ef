"""Copying a traced graph node by node, with new nodes in between."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from model_export.tracing import Layer, Traced
from model_export.weights import STEP, Weights, per_channel


class Builder:
    def __init__(self, traced: Traced, weights: Weights) -> None:
        self.traced, self.weights = traced, weights
        self._nodes: list[NodeProto] = []
        self._constants: dict[str, NDArray[Any]] = {}

    def constant(self, value: NDArray[Any] | np.generic) -> str:
        name = f"c{len(self._constants)}"
        self._constants[name] = np.asarray(value)
        return name

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        output = f"t{len(self._nodes)}"
        self._nodes.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def copy(self, node: NodeProto, inputs: Sequence[str]) -> str:
        """The node as it is, but for its inputs."""
        self._nodes.append(helper.make_node(node.op_type, inputs, node.output, domain=node.domain))
        self._nodes[-1].attribute.extend(node.attribute)
        return str(node.output[0])

    def scaled_kernel(self, layer: Layer, factor: NDArray[np.float32]) -> str:
        """The stored kernel in float32, times a factor. ONNX Runtime works it out once, at load."""
        stored = self.weights[layer.parameter]
        kernel = self.add("Cast", layer.parameter, to=TensorProto.FLOAT)
        return self.add("Mul", kernel, self.constant(per_channel(factor, stored)))

    def factor(self, layer: Layer) -> NDArray[np.float32]:
        """What turns the stored kernel into the one that the layer applies."""
        return np.multiply(layer.factor, self.weights.get(layer.parameter + STEP, 1), dtype="f4")

    def float_operands(self, layer: Layer) -> list[str]:
        """The inputs of a layer's node after the first."""
        kernel = self.scaled_kernel(layer, self.factor(layer))
        if layer.bias is None:
            return [self.add("Transpose", kernel)]
        return [kernel, self.constant(layer.bias)]

    def finish(self) -> onnx.ModelProto:
        source = self.traced.model
        used = {name for node in self._nodes for name in node.input}
        arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in source.graph.initializer}
        arrays = self.weights | arrays | self._constants
        tensors = [numpy_helper.from_array(a, name) for name, a in arrays.items() if name in used]
        graph = helper.make_graph(
            self._nodes, "fcos", source.graph.input, source.graph.output, tensors
        )
        return helper.make_model(
            graph, opset_imports=source.opset_import, ir_version=source.ir_version
        )
