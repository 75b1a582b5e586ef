from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.training.layouts import sample
from tests.training.test_evaluation import found
from training.evaluation import score
from training.plots import plot_classes, plot_history, plot_samples


def share_of(path, colour):
    pixels = np.asarray(Image.open(path).convert("RGB")).astype(int)
    return (np.abs(pixels - colour).sum(2) < 12).mean()


def test_history_draws_the_series_that_it_has(tmp_path):
    orange = (255, 127, 14)  # the second series on a panel
    plot_history([{"step": 1, "loss": 2}], tmp_path / "one.png")
    plot_history([{"step": i, "ap": 0.2, "ap50": 0.4} for i in (1, 2)], tmp_path / "two.png")
    assert share_of(tmp_path / "one.png", orange) == 0 < share_of(tmp_path / "two.png", orange)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [0, 3, 12])
def test_classes_with_any_names(tmp_path, count):
    labels = [r"$\nonsense{$", "犬\x1b", "_long" * 40, *map(str, range(9))]
    boxes, classes = [(0, 0, 9, 9)] * count, range(count)
    truth = sample(Path("a.jpg"), boxes, classes)
    plot_classes(score([truth], [found(boxes, [0.9] * count, classes)], labels), tmp_path / "a.png")
    assert (share_of(tmp_path / "a.png", (218, 165, 32)) > 0.02) == (count > 0)  # recall's bars


def test_samples_show_each_picture(tmp_path):
    colours = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
    panels = [(Image.new("RGB", (60, 40), colour), np.eye(4)) for colour in colours]
    plot_samples(panels, tmp_path / "a.png")
    assert all(share_of(tmp_path / "a.png", colour) > 0.05 for colour in colours)
