"""Samples, zoomed, cropped and flipped onto a canvas: one alone, or four as a mosaic."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from fcos.targets import Truth
from service.description import Size
from service.errors import naming
from service.images import Photo
from training.dataset import Sample
from training.recipe import Recipe

LEAST_VISIBLE = 0.3  # a box that is cut to less of its area is neither positive nor negative


def _paste(
    sample: Sample, region: NDArray[np.uint8], scale: float, flip: bool, rng: np.random.Generator
) -> Truth:
    """Scales the picture and copies a random window of it to the region's top left."""
    size = np.maximum(np.rint(np.multiply((sample.width, sample.height), scale)), 1).astype(int)
    with naming(sample.path):
        pixels = np.asarray(Photo(sample.path).decode((int(size[0]), int(size[1]))))
    boxes = sample.boxes * np.tile(size / (sample.width, sample.height), 2)
    if flip and rng.random() < 0.5:
        pixels = pixels[:, ::-1]
        boxes[:, [0, 2]] = size[0] - boxes[:, [2, 0]]

    width, height = np.minimum(size, region.shape[1::-1])
    left, top = rng.integers(size - (width, height) + 1)
    region[:height, :width] = pixels[top : top + height, left : left + width]
    visible = np.clip(boxes - (left, top, left, top), 0, (width, height, width, height))

    sides = visible[:, 2:] - visible[:, :2]
    cut = sides.prod(1) < LEAST_VISIBLE * (boxes[:, 2:] - boxes[:, :2]).prod(1)
    kept = sides.min(1) >= 1
    return Truth(
        torch.from_numpy(visible[kept]).float(),
        torch.from_numpy(sample.classes[kept]),
        torch.from_numpy((sample.crowd | cut)[kept]),
    )


def compose(
    samples: Sequence[Sample],
    canvas: Size,
    fill: tuple[int, int, int],
    recipe: Recipe,
    rng: np.random.Generator,
) -> tuple[NDArray[np.uint8], Truth]:
    width, height = canvas
    pixels = np.full((height, width, 3), fill, np.uint8)
    if len(samples) == 1:
        fit = min(width / samples[0].width, height / samples[0].height)
        return pixels, _paste(samples[0], pixels, fit * rng.uniform(*recipe.zoom), recipe.flip, rng)

    x, y = (int(side * rng.uniform(0.35, 0.65)) for side in canvas)
    regions = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
    truths = []
    for sample, (left, top, right, bottom) in zip(samples, regions, strict=True):
        cover = max((right - left) / sample.width, (bottom - top) / sample.height)
        region = pixels[top:bottom, left:right]
        truth = _paste(sample, region, cover * rng.uniform(1, 1.2), recipe.flip, rng)
        truths.append(truth._replace(boxes=truth.boxes + torch.tensor([left, top, left, top])))
    return pixels, Truth(*map(torch.cat, zip(*truths, strict=True)))
