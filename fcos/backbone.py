"""Pixels to C3, C4 and C5: the part of the network that starts out pretrained."""

from typing import Any, Self

import timm
import torch
from torch import Tensor, nn

from fcos.architecture import STRIDES, Architecture
from fcos.context import Context


class Backbone(nn.Module):
    mean: Tensor
    gain: Tensor

    def __init__(self, architecture: Architecture, pretrained: bool = False) -> None:
        super().__init__()
        mean, deviation = torch.tensor([architecture.mean, architecture.deviation])
        self.register_buffer("mean", 255 * mean, persistent=False)
        self.register_buffer("gain", 1 / (255 * deviation), persistent=False)

        self.body = timm.create_model(
            architecture.backbone, pretrained, features_only=True, out_indices=(-3, -2, -1)
        )
        info: Any = self.body.feature_info
        if (strides := tuple(info.reduction())) != STRIDES[:3]:
            raise ValueError(f"{architecture.backbone} ends at strides {strides}, not 8, 16, 32")
        self.channels: list[int] = info.channels()
        self.channels_last = getattr(self.body, "output_fmt", "NCHW") == "NHWC"
        self.context = None
        if architecture.context_layers:
            self.context = Context(self.channels[-1], architecture.context_layers)
            self.channels.append(self.context.channels)

    def train(self, mode: bool = True) -> Self:
        """Its BatchNorm statistics never move, as in the paper: detection's batches are small."""
        return super().train(False)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """uint8 (N, H, W, 3) -> C3, C4, C5 and, if there is one, C5's context."""
        # Along whole rows: ONNX Runtime is slow to broadcast over a last axis of 3.
        width = pixels.shape[2]
        rows = (pixels.flatten(2).float() - self.mean.repeat(width)) * self.gain.repeat(width)
        features = self.body(rows.view(pixels.shape).permute(0, 3, 1, 2))
        if self.channels_last:
            features = [level.permute(0, 3, 1, 2) for level in features]
        return [*features, self.context(features[-1])] if self.context else list(features)
