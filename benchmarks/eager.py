"""The same network in eager float16 PyTorch, with torchvision's NMS."""

from collections.abc import Callable
from pathlib import Path

import torch

from fcos.decoding import Boxes, suppress
from model_export.checkpoint import Checkpoint
from model_export.reference import Reference
from service.description import MAX_DETECTIONS
from service.graph import Inputs


def eager_detector(model: Path, device: str) -> Callable[[Inputs], list[Boxes]]:
    torch.backends.cudnn.benchmark = True
    network = Reference(Checkpoint.read(model).network)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    for layer in network.modules():  # or autocast would convert their weights on every call
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            layer.half()

    def detect(inputs: Inputs) -> list[Boxes]:
        tensors = {name: torch.from_numpy(array).to(device) for name, array in inputs.items()}
        with torch.inference_mode(), torch.autocast(device, torch.float16):
            found = suppress(network(**tensors), MAX_DETECTIONS)
        return [Boxes(*(field.cpu() for field in picture)) for picture in found]

    return detect
