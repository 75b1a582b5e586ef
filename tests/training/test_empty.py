"""Pictures with no object in them, in training and before the bundled model."""

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from fcos.targets import BACKGROUND
from service.detector import Detector
from tests.service.tiny_model import encoded
from tests.training.shapes import small_checkpoint, write_shapes
from training.batches import Batches
from training.empty import empty_picture
from training.quieting import DROP, quieten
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


def test_quieting_lowers_the_classes_of_empty_pictures_more_than_those_of_photos(tmp_path):
    samples, model = read_dataset(write_shapes(tmp_path, 16)).splits["train"], small_checkpoint()
    network = model.network.eval()
    unseen = [Batches(samples, model, Recipe(1, 16, empty=e, seed=1))[0].pixels for e in (0, 1)]
    before = [network(pixels) for pixels in unseen]
    quieten(model, network.backbone, samples, batches=10)
    after = [network(pixels) for pixels in unseen]
    photos, empty = ((b.classes - a.classes).mean() for a, b in zip(after, before, strict=True))
    assert abs(photos) < 0.2 * DROP and 0.5 * DROP < empty < 1.2 * DROP
    assert torch.equal(after[0].distances, before[0].distances)


def test_the_bundled_model_takes_no_large_word_for_a_sign():
    pictures = []
    for word in "STOP", "EXIT", "Hello":
        for paper, ink in ("white", "black"), ("black", "white"), ("navy", "yellow"):
            pictures.append(Image.new("RGB", (640, 480), paper))
            font = ImageFont.load_default(180)
            ImageDraw.Draw(pictures[-1]).text((320, 240), word, ink, font, "mm")
    found = Detector(device="cpu").detect_many(map(encoded, pictures))
    assert [result.scores.tolist() for result in found] == [[]] * len(pictures)


def test_the_bundled_model_finds_nothing_in_blanks_noise_or_text():
    detector, rng = Detector(device="cpu"), np.random.default_rng(0)
    preprocessing = detector.description.preprocessing
    pictures = [empty_picture(size, preprocessing, rng) for size in preprocessing.all_canvases * 8]
    found = detector.detect_many(encoded(Image.fromarray(picture)) for picture in pictures)
    assert [result.scores.tolist() for result in found] == [[]] * len(pictures)
