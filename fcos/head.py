"""The head, whose convolutions all five levels share (FCOS, figure 2)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from fcos.architecture import STRIDES, Architecture

CLASS_BIAS = -6.0  # every location starts as background
DISTANCE_BIAS = 3.0  # in strides; keeps the ReLU open at the start


class Scale(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(1))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale


class Tower(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width, depth = architecture.channels, architecture.tower_depth
        self.per_level = architecture.norm == "batch"
        self.convs = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=1, bias=not self.per_level) for _ in range(depth)
        )
        self.norms = nn.ModuleList(
            nn.BatchNorm2d(width) if self.per_level else nn.GroupNorm(32, width)
            for _ in range(depth * (len(STRIDES) if self.per_level else 1))
        )

    def forward(self, x: Tensor, level: int) -> Tensor:
        first = level * len(self.convs) if self.per_level else 0
        for index, conv in enumerate(self.convs, first):
            x = self.norms[index](conv(x)).relu_()
        return x


def _output(inputs: int, outputs: int, kernel: int, bias: float, spread: float = 0.01) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    nn.init.normal_(conv.weight, std=spread)
    conv.bias = nn.Parameter(torch.full((outputs,), bias))
    return conv


class Head(nn.Module):
    def __init__(self, class_count: int, c5_channels: Sequence[int], arch: Architecture) -> None:
        super().__init__()
        self.box_tower = Tower(arch)
        self.class_tower = None if arch.shared_tower else Tower(arch)
        self.classes = _output(arch.channels, class_count, arch.output_kernel, CLASS_BIAS)
        self.distances = _output(arch.channels, 4, arch.output_kernel, DISTANCE_BIAS)
        self.centerness = _output(arch.channels, 1, arch.output_kernel, 0.0)
        self.scales = nn.ModuleList(Scale() for _ in STRIDES)
        # Our addition: a pretrained C5 already knows the classes, so they are read off it directly.
        self.shortcuts = nn.ModuleList(
            _output(inputs, class_count, 1, 0.0, spread=0.0)
            for inputs in (c5_channels if arch.class_shortcut else ())
        )

    def forward(self, levels: Sequence[Tensor], c5: Sequence[Tensor]) -> list[tuple[Tensor, ...]]:
        """For each level: class logits (N, C, H, W), distances in pixels, centerness logits."""
        shortcuts = [conv(x) for conv, x in zip(self.shortcuts, c5, strict=False)]
        shortcut = sum(shortcuts[1:], shortcuts[0]) if shortcuts else None
        outputs: list[tuple[Tensor, ...]] = []
        for index, (level, scale) in enumerate(zip(levels, self.scales, strict=True)):
            hidden = self.box_tower(level, index)
            classes = self.classes(self.class_tower(level, index) if self.class_tower else hidden)
            if shortcut is not None:
                resized = functional.interpolate(shortcut, level.shape[2:], mode="bilinear")
                classes = classes + resized
            distances = scale(self.distances(hidden).float()).relu() * STRIDES[index]
            outputs.append((classes.float(), distances, self.centerness(hidden).float()))
        return outputs
