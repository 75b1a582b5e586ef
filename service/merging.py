"""Merges what the whole view and the tiles of one photo found.

Two sightings from different views are one object if their boxes agree in the area that both views
see. That joins repeats, the pieces of an object that a border cuts, and a large object's parts.
Each side of the merged box comes from the sightings that are not cut off on that side.

Boxes are held as (-x1, -y1, x2, y2), so that `minimum` is their intersection and `maximum` their
hull.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from service.batcher import Rows
from service.description import Size
from service.query import Query
from service.tiles import Grid

FAINTEST = 0.05  # the threshold for each view
SAME_OBJECT = 0.5  # IoU
MARGIN, MARGIN_SHARE = 4, 0.05  # a side this near a border is cut: pixels, plus a share of the box
SMALL, LARGE = 32, 96  # COCO's object sizes, here in pixels of the whole view's canvas
INSIDE = 0.7  # the share of a part's area that lies in the large object
RIVAL = 0.8  # the share of a part's score that the large object needs, to claim it
DOUBT = 0.6  # scales the score of a side that is cut, and of a view that is a poor judge
OUTWARD = np.array([-1, -1, 1, 1], np.float32)

Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Sightings:
    boxes: Floats  # (N, 4), in the pixels of the grid's picture
    regions: Floats  # (N, 4): what each one's view sees
    cut: NDArray[np.bool_]  # (N, 4)
    scores: Floats  # (N,)
    classes: NDArray[np.int64]
    views: NDArray[np.int64]


def merge(
    results: Sequence[Rows], grid: Grid, whole_size: Size, query: Query
) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.int64]]:
    """Boxes in the grid's picture, scores and classes, best first.

    `results` are those of the grid's regions. `whole_size` is the first one's size on its canvas.
    """
    seen = _gather(results, grid, whole_size)
    best: list[tuple[float, int, Floats]] = []  # a heap, with the worst at the front
    for members, box in _objects(seen):
        floor = best[0][0] if len(best) == query.max_detections else query.threshold
        if seen.scores[members[0]] < floor:  # no object scores more than its first sighting
            break
        by_side = seen.scores[members, None] * np.where(seen.cut[members], DOUBT, 1)
        if (score := by_side.max(0).min()) >= floor:
            heapq.heappush(best, (score, members[0], box))
            if len(best) > query.max_detections:
                heapq.heappop(best)
    best.sort(reverse=True)
    return (
        np.array([box for _, _, box in best], np.float32).reshape(-1, 4) * OUTWARD,
        np.array([score for score, _, _ in best], np.float32),
        seen.classes[[first for _, first, _ in best]],
    )


def _gather(results: Sequence[Rows], grid: Grid, whole_size: Size) -> Sightings:
    views = np.repeat(np.arange(len(results)), [len(rows.scores) for rows in results])
    boxes = np.concatenate([rows.boxes for rows in results])
    scores = np.concatenate([rows.scores for rows in results])
    classes = np.concatenate([rows.classes for rows in results])
    zoom = np.divide(grid.size, whole_size)
    boxes[views == 0] *= np.tile(zoom, 2)
    boxes = (boxes + np.tile(grid.regions[views, :2], 2)) * OUTWARD
    regions = grid.regions[views] * OUTWARD
    inner = regions != grid.regions[0] * OUTWARD  # the photo's own edges cut nothing
    margins = MARGIN + MARGIN_SHARE * np.tile(boxes[:, :2] + boxes[:, 2:], 2)
    seen = Sightings(boxes, regions, inner & (regions - boxes < margins), scores, classes, views)
    return replace(seen, scores=scores * np.where(_misjudged(seen, zoom.prod()), DOUBT, 1))


def _misjudged(seen: Sightings, area_zoom: float) -> NDArray[np.bool_]:
    """The whole view is a poor judge of small objects, and a tile of large ones and their parts."""
    areas, whole = _area(seen.boxes), seen.views == 0
    large = areas > LARGE**2 * area_zoom
    poor: NDArray[np.bool_] = np.where(whole, areas < SMALL**2 * area_zoom, large)
    for n in np.flatnonzero(whole & large):
        claimed = (seen.classes == seen.classes[n]) & (RIVAL * seen.scores < seen.scores[n])
        parts = np.flatnonzero(claimed & ~whole)
        poor[parts] |= _area(np.minimum(seen.boxes[parts], seen.boxes[n])) > INSIDE * areas[parts]
    return poor


def _objects(seen: Sightings) -> Iterator[tuple[list[int], Floats]]:
    """Each object's sightings and box. The best sighting that is left starts the next object."""
    free = np.ones(len(seen.scores), np.bool_)
    for first in np.argsort(-seen.scores, kind="stable").tolist():
        if not free[first]:
            continue
        members, box = [first], seen.boxes[first]
        others = np.flatnonzero(free & (seen.classes == seen.classes[first]))
        while True:
            others = others[seen.views[others] != seen.views[members[-1]]]  # one from each view
            ours = np.minimum(box, seen.regions[others])
            theirs = np.minimum(seen.boxes[others], seen.regions[members].max(0))
            overlap = _iou(ours, theirs)
            if not (same := overlap > SAME_OBJECT).any():
                break
            members.append(others[np.argmax(same * overlap * seen.scores[others])])
            box = _joined(seen, members)
        free[members] = False
        yield members, box


def _joined(seen: Sightings, members: list[int]) -> Floats:
    boxes = seen.boxes[members]
    # By area too, so that a fragment can't drag in the box of a view that saw it all.
    weights = ~seen.cut[members] * (seen.scores[members] ** 2 * _area(boxes))[:, None]
    total = weights.sum(0)
    box: Floats = np.divide((weights * boxes).sum(0), total, out=boxes.max(0), where=total > 0)
    return box


def _iou(a: Floats, b: Floats) -> Floats:
    shared = _area(np.minimum(a, b))
    iou: Floats = shared / np.maximum(_area(a) + _area(b) - shared, 1e-9)
    return iou


def _area(boxes: Floats) -> Floats:
    area: Floats = np.maximum(boxes[:, :2] + boxes[:, 2:], 0).prod(1)
    return area
