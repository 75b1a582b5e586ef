"""Each step's batch. It follows from the seed and the step alone.

So a resumed run sees what an uninterrupted one would, and several processes share out the very
batch that one would get.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import default_collate

from fcos.locations import level_shapes, network_locations
from fcos.targets import Targets, assign
from model_export.checkpoint import Checkpoint
from service.description import Size
from training.augmentation import compose
from training.dataset import Sample
from training.empty import NOTHING, empty_picture
from training.recipe import Recipe

CALM_ENDING = 0.15  # the last part of a run, which has a quarter as many mosaics
GOLDEN = (5**0.5 - 1) / 2


def draw_weights(samples: Sequence[Sample], recipe: Recipe) -> NDArray[np.float64]:
    """Repeat-factor sampling (Gupta et al., 2019), and a lean towards images with more to teach."""
    if not recipe.rare_share:
        return np.ones(len(samples))
    sure = []
    for sample in samples:
        crowd, certainty = sample.doubts(recipe.score_power)
        sure.append(sample.classes[~crowd & (certainty > 0.5)])
    images_with = np.bincount(np.concatenate([np.unique(classes) for classes in sure]))
    repeats = np.sqrt(recipe.rare_share * len(samples) / np.maximum(images_with, 1))
    return np.array([repeats[c].max(initial=1) * np.clip(len(c), 1, 6) ** 0.5 for c in sure])


class Deck:
    """Draws in proportion to weight. Golden-ratio steps spread the draws as a shuffle would,
    where independent ones would show some images thrice before others once."""

    def __init__(self, weights: NDArray[np.float64], rng: np.random.Generator) -> None:
        self._order = rng.permutation(len(weights))
        self._edges = np.cumsum(weights[self._order]) / weights.sum()

    def __getitem__(self, turn: int) -> int:
        return int(self._order[np.searchsorted(self._edges[:-1], turn * GOLDEN % 1)])


class Batch(NamedTuple):
    pixels: Tensor  # uint8 (N, H, W, 3)
    targets: Targets


class Batches(torch.utils.data.Dataset[Batch]):
    def __init__(
        self,
        samples: Sequence[Sample],
        model: Checkpoint,
        recipe: Recipe,
        share: slice = slice(None),
    ) -> None:
        """`share` is this process's part of every batch."""
        self.samples, self.recipe, self.share = samples, recipe, share
        self.architecture, self.class_count = (
            model.network.architecture,
            len(model.description.labels),
        )
        self.preprocessing = preprocessing = model.description.preprocessing
        rng = np.random.default_rng(recipe.seed)
        weights = draw_weights(samples, recipe)
        groups: dict[Size, list[int]] = defaultdict(list)
        for index, sample in enumerate(samples):
            groups[preprocessing.canvas_for(sample.width, sample.height)].append(index)
        self.canvases, self.groups = list(groups), list(groups.values())
        self.decks = [Deck(weights[group], rng) for group in self.groups]
        self.mosaic_deck = Deck(weights, rng)

        canvas_deck = Deck(np.array([weights[group].sum() for group in self.groups]), rng)
        turns = [0] * len(groups)
        self.plan = []  # each step's group, and how many batches that group has had
        for step in range(recipe.steps):
            group = canvas_deck[step]
            self.plan.append((group, turns[group]))
            turns[group] += 1

    def __getitem__(self, step: int) -> Batch:
        recipe = self.recipe
        group, turn = self.plan[step]
        mosaic = recipe.mosaic / (4 if step > (1 - CALM_ENDING) * recipe.steps else 1)
        canvas = self.canvases[group]
        at = network_locations(level_shapes(canvas[1], canvas[0]), self.architecture)
        pictures, targets = [], []
        for slot in range(recipe.batch)[self.share]:
            rng = np.random.default_rng([recipe.seed, step, slot])
            chosen = [self.groups[group][self.decks[group][turn * recipe.batch + slot]]]
            kind = rng.random()
            if kind < mosaic:
                chosen += [self.mosaic_deck[3 * (step * recipe.batch + slot) + i] for i in range(3)]
            if kind < 1 - recipe.empty:
                samples = [self.samples[index] for index in chosen]
                pixels, truth = compose(samples, canvas, self.preprocessing.fill, recipe, rng)
            else:
                pixels, truth = empty_picture(canvas, self.preprocessing, rng), NOTHING
            pictures.append(pixels)
            targets.append(assign(at, truth, self.class_count, self.architecture))
        # In a loader's worker, this stacks them straight into shared memory.
        return Batch(default_collate(pictures), default_collate(targets))
