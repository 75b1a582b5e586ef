"""Pictures with no object in them, in training and before the bundled model."""

import numpy as np
import torch
from PIL import Image

from fcos.targets import BACKGROUND
from service.detector import Detector
from tests.service.tiny_model import encoded
from tests.training.shapes import small_checkpoint, write_shapes
from training.batches import Batches
from training.empty import empty_picture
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


def test_the_bundled_model_finds_nothing_in_blanks_noise_or_text():
    detector, rng = Detector(device="cpu"), np.random.default_rng(0)
    preprocessing = detector.description.preprocessing
    pictures = [empty_picture(size, preprocessing, rng) for size in preprocessing.all_canvases * 8]
    found = detector.detect_many(encoded(Image.fromarray(picture)) for picture in pictures)
    assert [result.scores.tolist() for result in found] == [[]] * len(pictures)
