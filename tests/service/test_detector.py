import itertools

import numpy as np
import pytest

from service.detector import Detector
from service.errors import ImageError, ModelError
from tests.service.tiny_model import encoded, scene


def test_results_come_in_order_and_a_bad_photo_is_an_error_in_its_place(tiny_model, tmp_path):
    sizes = itertools.cycle([(256, 192), (192, 256), (64, 64)])
    photos = [encoded(scene(next(sizes), red=(2 * n, 8, 2 * n + 20, 40))) for n in range(20)]
    results = list(Detector(tiny_model).detect_many([tmp_path / "missing.jpg", *photos, b"text"]))
    assert "No such file" in str(results[0])
    assert isinstance(results[-1], ImageError)
    boxes = np.concatenate([found.boxes for found in results[1:-1]])
    assert boxes.tolist() == [[2 * n, 8, 2 * n + 20, 40] for n in range(20)]


def test_only_a_few_photos_are_read_ahead(tiny_model):
    photo, read = encoded(scene()), itertools.count()
    results = Detector(tiny_model, threads=2).detect_many(photo for _ in read)
    assert next(results).width == 256
    results.close()
    assert next(read) <= 16


def test_a_precision_that_the_model_lacks_is_named(tiny_model):
    with pytest.raises(ModelError, match="tiny has no int8 graph; it has: float32"):
        Detector(tiny_model, precision="int8")
