"""C3, C4 and C5 to the five levels P3 to P7 (FCOS, section 3.2)."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from fcos.architecture import Architecture


class Pyramid(nn.Module):
    def __init__(self, in_channels: Sequence[int], architecture: Architecture) -> None:
        super().__init__()
        width = architecture.channels
        self.light = architecture.norm == "batch"

        def block(inputs: int, kernel: int, stride: int = 1, outputs: int = width) -> nn.Sequential:
            layers = nn.Sequential(
                nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=not self.light)
            )
            if self.light:
                layers.append(nn.BatchNorm2d(outputs))
                if kernel > 1:
                    layers.append(nn.ReLU(inplace=True))
            return layers

        self.laterals = nn.ModuleList(block(inputs, 1) for inputs in in_channels[:3])
        for inputs in in_channels[3:]:  # the context knows most about boxes, and has few cells
            widen = block(inputs, 1, outputs=4 * width)
            self.laterals.append(nn.Sequential(*widen, nn.ReLU(), *block(4 * width, 1)))
        self.outputs = nn.ModuleList(block(width, 3) for _ in range(3))
        self.p6, self.p7 = block(width, 3, 2), block(width, 3, 2)

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        c3, c4, c5, *context = (conv(x) for conv, x in zip(self.laterals, features, strict=True))
        merged = sum(context, c5)
        levels = [self.outputs[2](merged)]
        for lateral, output in ((c4, self.outputs[1]), (c3, self.outputs[0])):
            # The light pyramid hands down each level's output, which makes it deeper for free.
            above = levels[0] if self.light else merged
            merged = lateral + functional.interpolate(above, scale_factor=2.0)
            levels.insert(0, output(merged))
        p6 = self.p6(levels[-1])
        return [*levels, p6, self.p7(p6 if self.light else p6.relu())]
