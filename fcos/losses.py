"""The three losses (FCOS, equation 2), over a batch of targets.

Locations are weighted and never picked out, since picking would wait for the GPU.
"""

from typing import NamedTuple

import torch
from torch import Tensor, distributed
from torch.nn import functional

from fcos.network import Predictions
from fcos.targets import BACKGROUND, Targets, centerness

ALPHA, GAMMA = 0.25, 2  # the focal loss's
CERTAINLY_NOT = -20.0  # a logit whose loss as a negative is nil, yet no slow denormal number


class Losses(NamedTuple):
    classification: Tensor
    box: Tensor
    centerness: Tensor


def soft_focal_loss(logits: Tensor, target: Tensor, beta: float) -> Tensor:
    """A focal loss against a target from 0 to 1. At beta = 0 it is the cross-entropy."""
    entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    return (target - logits.sigmoid()).abs().pow(beta) * entropy


def class_loss(
    logits: Tensor, classes: Tensor, goals: Tensor, ignored: Tensor, alpha: float
) -> Tensor:
    """The focal loss, summed over (..., C) logits. A location's own class aims at its goal.

    Nearly all are negatives, which have a quicker formula.
    """
    own, positive = classes.clamp(min=0)[..., None], classes[..., None] != BACKGROUND
    positives = soft_focal_loss(logits.gather(-1, own), goals[..., None], GAMMA) * positive
    not_negative = ignored.scatter(-1, own, positive | ignored.gather(-1, own))
    rest = logits.clamp(min=CERTAINLY_NOT).masked_fill(not_negative, CERTAINLY_NOT)
    negatives = -(rest.sigmoid().pow(GAMMA) * functional.logsigmoid(-rest)).sum()
    return alpha * positives.sum() + (1 - alpha) * negatives


def iou_and_giou(predicted: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Of boxes that are given as distances from one point. Targets have an area."""

    def area(distances: Tensor) -> Tensor:
        width, height = (distances[..., :2] + distances[..., 2:]).unbind(-1)
        return width * height

    overlap, hull = area(torch.minimum(predicted, target)), area(torch.maximum(predicted, target))
    union = area(predicted) + area(target) - overlap
    return overlap / union, overlap / union - (hull - union) / hull


def fcos_losses(
    predictions: Predictions, targets: Targets, beta: float, quality: bool = False
) -> Losses:
    """With `quality`, a class's probability aims at its box's IoU, not at 1 (Li et al., 2020)."""
    certainty = targets.certainty
    distances = torch.where(certainty[..., None] > 0, targets.distances, 1)
    centred = centerness(distances)
    iou, giou = iou_and_giou(predictions.distances, distances)
    goals, alpha = (certainty * iou.detach(), 0.5) if quality else (certainty, ALPHA)

    # Gradients are averaged over processes, so each divides by the mean of their totals.
    totals = torch.stack([certainty.sum(), (certainty * centred).sum()])
    processes = 1
    if distributed.is_initialized():
        distributed.all_reduce(totals)
        processes = distributed.get_world_size()
    count, weight = totals[0].clamp(min=1) / processes, totals[1].clamp(min=1e-6) / processes

    return Losses(
        class_loss(predictions.classes, targets.classes, goals, targets.ignored, alpha) / count,
        ((1 - giou) * certainty * centred).sum() / weight,
        (soft_focal_loss(predictions.centerness, centred, beta) * certainty).sum() / count,
    )
