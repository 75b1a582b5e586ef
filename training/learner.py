"""One step of training, on any device and in any number of processes."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from fcos.losses import Losses, fcos_losses
from fcos.network import FCOS, Predictions
from fcos.targets import Targets
from service.canvas import Placed
from service.errors import FcosError
from training.batches import Batch
from training.frozen import Int8Backbone
from training.optimizer import Optimizers
from training.processes import Process
from training.recipe import Recipe

GRADIENT_LIMIT = 5.0
# A ResNet's stem and first stage stay frozen, as in the paper's code. They cost most to train.
FIRST_LAYERS = ("body.conv1", "body.layer1")


class DivergedError(FcosError):
    """The loss or its gradient is no longer a number."""


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class Learner:
    def __init__(
        self, network: FCOS, recipe: Recipe, process: Process, calibration: Sequence[Placed] = ()
    ) -> None:
        """With pictures to calibrate on, the backbone, which must then be frozen, runs as INT8."""
        self.network, self.recipe, self.device = network, recipe, process.device
        self.int8 = Int8Backbone(network, calibration) if calibration else None
        network.backbone.requires_grad_(recipe.backbone_rate > 0)
        for name, module in network.backbone.named_modules():
            if isinstance(module, nn.BatchNorm2d) or name in FIRST_LAYERS:
                module.requires_grad_(False)
        network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

        self.module: nn.Module = network.predictor if self.int8 else network
        self.shared = DistributedDataParallel(self.module) if process.count > 1 else self.module
        self.optimizers = Optimizers(network, recipe)
        self.bfloat16 = has_bfloat16(self.device)

    def _mixed_precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.bfloat16)

    def _forward(self, module: nn.Module, pixels: Tensor) -> Predictions:
        inputs: Tensor | list[Tensor] = pixels.to(self.device, non_blocking=True)
        if self.int8:  # on a GPU too, if the run began on a CPU
            inputs = [level.to(self.device) for level in self.int8(pixels)]
        with self._mixed_precision():
            predictions: Predictions = module(inputs)
        return predictions

    def predict(self, pixels: Tensor) -> Predictions:
        self.network.eval()
        with torch.no_grad():
            return self._forward(self.module, pixels)

    def backward(self, batch: Batch) -> Losses:
        targets = Targets(*(field.to(self.device, non_blocking=True) for field in batch.targets))
        predictions = self._forward(self.shared, batch.pixels)
        losses = fcos_losses(predictions, targets, self.recipe.centerness_beta, self.recipe.quality)
        (losses.classification + losses.box + losses.centerness).backward()
        return losses

    def learn(self, batch: Batch, step: int) -> dict[str, float]:
        self.network.train()
        losses = self.backward(batch)
        norm = nn.utils.clip_grad_norm_(list(self.optimizers.names), GRADIENT_LIMIT)
        with self._mixed_precision():  # for Muon's products
            self.optimizers.step(step)
        size, *values = torch.stack([norm, *losses]).tolist()  # the step's one wait for a GPU
        if not math.isfinite(size):
            raise DivergedError(
                f"the loss is not a number at step {step + 1}; the last good checkpoint is kept"
            )
        return {"loss": sum(values), **dict(zip(Losses._fields, values, strict=True))}
