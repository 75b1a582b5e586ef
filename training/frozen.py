"""A frozen backbone as INT8 in ONNX Runtime.

That is twice as fast on a CPU, and the layers above learn the features that they will be served.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from fcos.network import FCOS
from model_export.int8 import calibrate, int8_graph
from model_export.sessions import cpu_session
from model_export.tracing import trace
from model_export.weights import pack
from service.canvas import Placed


class _BackboneAlone(nn.Module):
    """Keeps the parameters' names as they are in the whole network."""

    def __init__(self, network: FCOS) -> None:
        super().__init__()
        self.backbone = network.backbone

    def forward(self, pixels: Tensor) -> list[Tensor]:
        return [level.permute(0, 2, 3, 1) for level in self.backbone(pixels)]


class Int8Backbone:
    def __init__(self, network: FCOS, calibration: Sequence[Placed]) -> None:
        module = _BackboneAlone(network)
        example = torch.tensor(np.stack([calibration[0].pixels] * 2))
        outputs = [f"features{index}" for index in range(len(network.backbone.channels))]
        traced = trace(module, {"pixels": example}, outputs)
        weights = pack(module, traced, np.int8, np.float32)
        ranges = calibrate(traced, weights, ({"pixels": p.pixels[None]} for p in calibration))
        self._session = cpu_session(int8_graph(traced, weights, ranges))

    def __call__(self, pixels: Tensor) -> list[Tensor]:
        # One image at a time stays in the cache.
        images = [self._session.run(None, {"pixels": image[None]}) for image in pixels.numpy()]
        levels = zip(*images, strict=True)
        return [torch.from_numpy(np.concatenate(level)).permute(0, 3, 1, 2) for level in levels]
