"""The network that a run starts from, fitted to the dataset's classes."""

from dataclasses import replace
from pathlib import Path

import timm
import torch

from fcos.architecture import PAPER, Architecture
from fcos.network import FCOS
from model_export.canvases import LIGHT_CANVASES, PAPER_CANVASES
from model_export.checkpoint import Checkpoint, describe
from model_export.detr import load_detr
from service.description import BUNDLED
from service.errors import ModelError, one_line
from training.trial import match_labels

PAPER_START = "timm:resnet50.tv_in1k"
PER_CLASS = ("predictor.head.classes.", "predictor.head.shortcuts.")


def starting_point(source: str | None, paper: bool, labels: list[str], name: str) -> Checkpoint:
    """`source` is a model folder, a checkpoint, `detr` or `timm:NAME`."""
    source = source or (PAPER_START if paper else str(BUNDLED))
    architecture = PAPER if paper else Architecture()
    preprocessing = PAPER_CANVASES if paper else LIGHT_CANVASES
    if source.startswith("timm:"):
        network = _from_timm(source.removeprefix("timm:"), architecture, len(labels))
    elif source == "detr":
        network = FCOS(len(labels), architecture)
        load_detr(network.backbone)
    else:
        earlier = Checkpoint.read(Path(source))
        network, preprocessing = _with_classes(earlier, labels), earlier.description.preprocessing
    return Checkpoint(network, describe(name, labels, preprocessing, network.architecture))


def _from_timm(name: str, architecture: Architecture, class_count: int) -> FCOS:
    try:
        published = timm.get_pretrained_cfg(name, allow_unregistered=False)
        assert published is not None
        architecture = replace(
            architecture,
            backbone=name,
            context_layers=0,
            mean=published.mean,
            deviation=published.std,
        )
        network = FCOS(class_count, architecture, pretrained=True).eval()
        with torch.no_grad():  # some take only the size that they were trained at
            network(torch.zeros(1, 160, 192, 3, dtype=torch.uint8))
        return network
    except (AssertionError, RuntimeError, ValueError, OSError) as error:
        raise ModelError(f"cannot use the backbone {name}: {one_line(error)[:200]}") from None


def _with_classes(earlier: Checkpoint, labels: list[str]) -> FCOS:
    """Classes that the earlier network knows by name keep what it learned of them."""
    network = FCOS(len(labels), earlier.network.architecture)
    known = match_labels(earlier.description.labels, labels)
    state = network.state_dict()
    with torch.no_grad():
        for name, learned in earlier.network.state_dict().items():
            if not name.startswith(PER_CLASS):
                state[name].copy_(learned)
                continue
            for theirs, ours in known.items():
                state[name][ours] = learned[theirs]
    return network
