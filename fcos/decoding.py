"""Predictions to boxes (FCOS, section 4.1.2). Shapes: N images, L locations, C classes."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import batched_nms

from fcos.network import Predictions

CANDIDATES = 1000
NMS_IOU = 0.6


class Boxes(NamedTuple):
    boxes: Tensor  # (..., K, 4): x1, y1, x2, y2
    scores: Tensor  # (..., K): sqrt(centerness * class probability)
    classes: Tensor  # (..., K)


def products(predictions: Predictions) -> Tensor:
    """(N, L, C): class probability times centerness."""
    return predictions.classes.sigmoid() * predictions.centerness.sigmoid()[..., None]


def corners(predictions: Predictions, sizes: Tensor) -> Tensor:
    """(N, L, 4): each location's box, clipped to its picture's (N, 2) width and height."""
    points, distances = predictions.at.points, predictions.distances
    boxes = torch.cat([points - distances[..., :2], points + distances[..., 2:]], 2)
    return torch.minimum(boxes.relu(), sizes.repeat(1, 2)[:, None])


def _best(entries: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The best entries of (N, L, C), with their locations and classes.

    They all lie in as many best locations, so two short searches replace one over everything.
    """
    class_count = entries.shape[2]
    # The padding lets a level have fewer locations than are asked for.
    peaks, places = functional.pad(entries.amax(2), (0, CANDIDATES)).topk(CANDIDATES)
    real = peaks > 0
    places = places * real
    rows = entries.gather(1, places[..., None].expand(-1, -1, class_count))
    values, index = (rows * real[..., None]).flatten(1).topk(CANDIDATES)
    row = index // class_count
    return values, places.gather(1, row), index - row * class_count


def candidates(
    predictions: Predictions, sizes: Tensor, thresholds: Tensor, class_mask: Tensor
) -> Boxes:
    """A fixed number of rows for each image. Those that were filtered out score 0.

    sizes (N, 2): each picture's width and height on the canvas; thresholds (N,); class_mask (N, C).
    """
    allowed, every_box = (
        products(predictions) * class_mask[:, None].float(),
        corners(predictions, sizes),
    )
    parts = [(allowed, every_box)]
    if predictions.per_level:
        counts = [rows * columns for rows, columns in predictions.shapes]
        parts = list(zip(allowed.split(counts, 1), every_box.split(counts, 1), strict=True))
    found = []
    for part, part_corners in parts:
        values, location, classes = _best(part)
        found.append(
            (part_corners.gather(1, location[..., None].expand(-1, -1, 4)), values, classes)
        )
    boxes, values, classes = (torch.cat(field, 1) for field in zip(*found, strict=True))

    scores = values.sqrt()
    has_area = (boxes[..., 2] > boxes[..., 0]) & (boxes[..., 3] > boxes[..., 1])
    return Boxes(boxes, scores * ((scores >= thresholds[:, None]) & has_area), classes)


def suppress(found: Boxes, limit: int) -> list[Boxes]:
    """Class-wise NMS on each image's candidates, best first."""
    results = []
    for row in zip(*found, strict=True):
        boxes, scores, classes = (field[row[1] > 0] for field in row)
        kept = batched_nms(boxes, scores, classes, NMS_IOU)[:limit]
        results.append(Boxes(boxes[kept], scores[kept], classes[kept]))
    return results
