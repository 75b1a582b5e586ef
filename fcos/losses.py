"""The three losses (FCOS, equation 2), over a batch of targets."""

from typing import NamedTuple

import torch
from torch import Tensor, distributed
from torch.nn import functional

from fcos.network import Predictions
from fcos.targets import BACKGROUND, Targets, centerness

ALPHA = 0.25  # the focal loss's; its gamma is 2
CERTAINLY_NOT = -20.0  # a logit whose loss as a negative is nil, yet no slow denormal number


class Losses(NamedTuple):
    classification: Tensor
    box: Tensor
    centerness: Tensor


def focal_loss(logits: Tensor, classes: Tensor, ignored: Tensor) -> Tensor:
    """Summed over (..., C) logits. Nearly all are negatives, so the positives are done apart."""

    def as_negative(x: Tensor) -> Tensor:
        return (x.sigmoid().square() * functional.softplus(x)).sum()

    where = (classes != BACKGROUND).nonzero(as_tuple=True)
    positive = (*where, classes[where])
    not_negative = ignored.index_put(positive, ignored.new_ones(()))
    negatives = logits.clamp(min=CERTAINLY_NOT).masked_fill(not_negative, CERTAINLY_NOT)
    return ALPHA * as_negative(-logits[positive]) + (1 - ALPHA) * as_negative(negatives)


def giou_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """1 - GIoU of boxes that are given as distances from one point. Targets have an area."""

    def area(distances: Tensor) -> Tensor:
        return (distances[:, 0] + distances[:, 2]) * (distances[:, 1] + distances[:, 3])

    overlap, hull = area(torch.minimum(predicted, target)), area(torch.maximum(predicted, target))
    union = area(predicted) + area(target) - overlap
    return 1 - overlap / union + (hull - union) / hull


def centerness_loss(logits: Tensor, target: Tensor, beta: float) -> Tensor:
    """A focal loss against a soft target. At beta = 0 it is the published cross-entropy."""
    entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    return (target - logits.sigmoid()).abs().pow(beta) * entropy


def fcos_losses(predictions: Predictions, targets: Targets, beta: float) -> Losses:
    positive = targets.classes != BACKGROUND
    distances = targets.distances[positive]
    weights = centerness(distances)

    # Gradients are averaged over processes, so each divides by the mean of their totals.
    totals = torch.stack([positive.sum(), weights.sum()])
    processes = 1
    if distributed.is_initialized():
        distributed.all_reduce(totals)
        processes = distributed.get_world_size()
    count, weight = totals[0].clamp(min=1) / processes, totals[1].clamp(min=1e-6) / processes

    return Losses(
        focal_loss(predictions.classes, targets.classes, targets.ignored) / count,
        (giou_loss(predictions.distances[positive], distances) * weights).sum() / weight,
        centerness_loss(predictions.centerness[positive], weights, beta).sum() / count,
    )
