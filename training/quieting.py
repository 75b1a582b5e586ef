"""Makes a trained network quiet on blanks, noise and text: the bundled model's last step.

python -m training.quieting CHECKPOINT DATA OUT

Training on such pictures leaves a few scores near the threshold, since the focal loss all but
ignores them. The backbone tells them from photos easily, though. So a least-squares fit finds the
direction in C5 that does, and every class's shortcut subtracts it.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import typer
from torch import Tensor
from torch.nn import functional

from model_export.checkpoint import Checkpoint
from model_export.folder import calibration_pictures
from training.batches import Batches
from training.dataset import Sample, hold_out
from training.frozen import Int8Backbone
from training.readers import read_dataset
from training.recipe import Recipe

DROP = 1.2  # of an empty picture's class logits; 2 costs 0.6 AP on photos
PHOTO_WEIGHT = 4.0  # leaving photos' scores as they are matters more
RIDGE = 1e-3


def quieten(
    model: Checkpoint,
    backbone: Callable[[Tensor], Sequence[Tensor]],
    samples: Sequence[Sample],
    batches: int = 100,
) -> None:
    shortcuts: Any = model.network.predictor.head.shortcuts  # 1x1 convolutions
    widths = [shortcut.weight.shape[1] for shortcut in shortcuts]
    gram = torch.zeros(sum(widths) + 1, sum(widths) + 1, dtype=torch.float64)
    moment = torch.zeros(len(gram), dtype=torch.float64)
    with torch.no_grad():
        for empty, weight in (0.0, PHOTO_WEIGHT), (1.0, 1.0):
            drawn = Batches(samples, model, Recipe(batches, 6, empty=empty))
            for step in range(batches):
                c5 = torch.cat(list(backbone(drawn[step].pixels)[-len(widths) :]), 1)
                cells = functional.pad(c5.permute(0, 2, 3, 1).flatten(0, 2), (0, 1), value=1)
                gram += weight * (cells.T @ cells)
                moment -= DROP * empty * weight * cells.sum(0)
        gram.diagonal().add_(RIDGE * gram.diagonal().mean())
        *kernels, bias = torch.linalg.solve(gram, moment).float().split([*widths, 1])
        for shortcut, kernel in zip(shortcuts, kernels, strict=True):
            shortcut.weight += kernel[:, None, None]
        shortcuts[0].bias += bias


def main(checkpoint: Path, data: Path, out: Path) -> None:
    model = Checkpoint.read(checkpoint)
    backbone = Int8Backbone(model.network, calibration_pictures(model))
    quieten(model, backbone, hold_out(read_dataset(data)).splits["train"])
    model.write(out)


if __name__ == "__main__":
    typer.run(main)
