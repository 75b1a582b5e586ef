"""torchvision's `fcos_resnet50_fpn`, loaded into our network."""

import argparse
import pickle
import re
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from torchvision.models.detection import FCOS_ResNet50_FPN_Weights

from fcos.architecture import PAPER
from fcos.network import FCOS
from model_export.canvases import PAPER_CANVASES
from model_export.checkpoint import Checkpoint, describe
from service.errors import ModelError, one_line

PUBLISHED = FCOS_ResNet50_FPN_Weights.COCO_V1
UNUSED = ("__background__", "N/A")  # among COCO's 91 slots
CLASS_LAYER = "predictor.head.classes"

# The `.0` after a pyramid block is absent from the published file, and present in newer ones.
RENAMES = {
    r"backbone\.fpn\.inner_blocks\.(\d)(\.0)?": r"predictor.pyramid.laterals.\1.0",
    r"backbone\.fpn\.layer_blocks\.(\d)(\.0)?": r"predictor.pyramid.outputs.\1.0",
    r"backbone\.fpn\.extra_blocks\.(p\d)": r"predictor.pyramid.\1.0",
    r"head\.classification_head\.cls_logits": CLASS_LAYER,
    r"head\.regression_head\.bbox_reg": "predictor.head.distances",
    r"head\.regression_head\.bbox_ctrness": "predictor.head.centerness",
} | {
    rf"head\.{theirs}_head\.conv\.{3 * depth + slot}": f"predictor.head.{ours}_tower.{kind}.{depth}"
    for theirs, ours in (("classification", "class"), ("regression", "box"))
    for slot, kind in enumerate(("convs", "norms"))
    for depth in range(PAPER.tower_depth)
}


def _renamed(key: str) -> str:
    module, _, field = key.rpartition(".")
    for theirs, ours in RENAMES.items():
        if match := re.fullmatch(theirs, module):
            return f"{match.expand(ours)}.{field}"
    return key


def _read(path: Path | None) -> dict[str, Tensor]:
    if path is None:
        try:
            return dict(PUBLISHED.get_state_dict(check_hash=True))
        except OSError as error:
            raise ModelError(f"cannot download {PUBLISHED.url}: {error}; use --weights") from None
    # torchvision's training script saves its arguments beside the model.
    with torch.serialization.safe_globals([argparse.Namespace]):
        saved = torch.load(path, "cpu", weights_only=True)
    return dict(saved.get("model", saved))


def import_torchvision(path: Path | None = None) -> Checkpoint:
    """From a file of weights, or else the published ones."""
    try:
        state = {_renamed(key): tensor for key, tensor in _read(path).items()}
        names = PUBLISHED.meta["categories"]
        if len(state[f"{CLASS_LAYER}.bias"]) != len(names):  # the file does not name its classes
            names = [str(slot) for slot in range(len(state[f"{CLASS_LAYER}.bias"]))]
        slots = [slot for slot, name in enumerate(names) if name not in UNUSED]
        for key in (f"{CLASS_LAYER}.weight", f"{CLASS_LAYER}.bias"):
            state[key] = state[key][slots]
        network = FCOS(len(slots), replace(PAPER, torchvision=True))
        ones = {key: value for key, value in network.state_dict().items() if ".scales." in key}
        network.load_state_dict(state | ones)
    except (pickle.UnpicklingError, EOFError, AttributeError, LookupError, RuntimeError) as error:
        cause = one_line(error)[:200]
        raise ModelError(f"{path} does not hold fcos_resnet50_fpn's weights: {cause}") from None
    labels = [names[slot] for slot in slots]
    description = describe("torchvision-fcos-r50", labels, PAPER_CANVASES, network.architecture)
    return Checkpoint(network.eval(), description)
