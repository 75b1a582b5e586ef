"""Pictures with no object in them."""

import torch

from fcos.targets import BACKGROUND
from tests.training.shapes import small_checkpoint, write_shapes
from training.batches import Batches
from training.readers import read_dataset
from training.recipe import Recipe


def test_a_share_of_a_batch_is_replaced_and_has_nothing_to_find(tmp_path):
    samples = read_dataset(write_shapes(tmp_path, 4)).splits["train"]
    model = small_checkpoint(["red", "blue"])
    plain, mixed = (Batches(samples, model, Recipe(1, 80, empty=share))[0] for share in (0, 0.25))
    replaced = (plain.pixels != mixed.pixels).flatten(1).any(1)
    assert 10 <= replaced.sum() <= 30
    assert (mixed.targets.classes[replaced] == BACKGROUND).all()
    assert not mixed.targets.ignored[replaced].any()
    assert torch.equal(mixed.targets.classes[~replaced], plain.targets.classes[~replaced])
