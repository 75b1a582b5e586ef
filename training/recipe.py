"""How a run trains, chosen from the data's size and the device so that nothing needs tuning."""

import math
from dataclasses import dataclass
from typing import Literal

LARGE_DATASET = 2000  # images
SCORE_POWER = 4.0  # DETR is overconfident: this makes 0.9 two thirds certain, and 0.75 a third
EMPTY_SHARE = 0.04


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch: int  # over all processes
    optimizer: Literal["muon", "sgd"] = "muon"
    learning_rate: float = 3e-3
    backbone_rate: float = 0.0  # as a share of the learning rate; 0 freezes the backbone
    zoom: tuple[float, float] = (0.85, 1.4)
    mosaic: float = 0.0  # the share of samples that are 2x2 mosaics
    empty: float = 0.0  # the share that are generated pictures with no object in them
    flip: bool = True
    rare_share: float = 0.03  # a class in a smaller share of the images is drawn more often
    centerness_beta: float = 0.0  # 2 measured no better
    quality: bool = False  # class probabilities aim at their boxes' IoU
    score_power: float = 0.0  # makes a model-labelled box as certain as its score to this power
    seed: int = 0


def choose_recipe(images: int, gpu: bool, paper: bool) -> Recipe:
    if paper:  # its "1x" schedule
        return Recipe(math.ceil(12 * images / 16), 16, "sgd", 0.01, 1.0, (1, 1), rare_share=0)
    large = images > LARGE_DATASET
    if gpu:
        batch = 32 if large else 16
        samples = min(max(60 * images, 10_000), 2_000_000)
        return Recipe(samples // batch, batch, "muon", 2e-3, 0.025, (0.6, 1.6), 0.5, quality=True)
    batch = 16 if large else 8
    samples = min(max(round(120 * math.sqrt(images)), 800), 30_000)
    return Recipe(samples // batch, batch, mosaic=0.4 if large else 0.0, quality=True)
