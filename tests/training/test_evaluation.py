import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.training.layouts import TRUTH, coco_json, sample, write
from training.evaluation import RECALLS, score
from training.readers import read_dataset

PATH = Path("a.jpg")
A, B, C, AWAY = (0, 0, 20, 20), (30, 0, 50, 20), (60, 0, 80, 20), (0, 60, 20, 80)


def found(boxes=(), scores=(), classes=None):
    classes = np.array([0] * len(boxes) if classes is None else classes, np.int64)
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    return SimpleNamespace(boxes=boxes, scores=np.array(scores, np.float32), classes=classes)


def test_ids_from_zero_score_perfectly_against_themselves(tmp_path, capfd):
    coco = coco_json(TRUTH["train"], ids=(0, 1, 2))
    dataset = read_dataset(write(tmp_path / "a.json", json.dumps(coco)))
    samples = dataset.splits["train"]
    same = [found(s.boxes, [0.9] * len(s.boxes), s.classes) for s in samples]
    scores = score(samples, same, dataset.labels)
    assert scores.summary == pytest.approx(dict.fromkeys(scores.summary, 1))
    assert "ap_large" in scores.summary
    assert "ap_small" not in scores.summary
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("boxes", [[A], []])
def test_finding_nothing_scores_zero(boxes):
    scores = score([sample(PATH, boxes)], [found()], ["cat", "dog"])
    assert set(scores.summary.values()) == {0}
    assert scores.best_threshold == 0.5
    assert (scores.at(0.5).precision, scores.at(0.5).recall) == (0, 0)


def test_figures_worked_out_on_paper():
    # Right, a repeat, right, wrong, wrong: F1 is 2/4, 2/5, 4/6, 4/7, 4/8.
    detections = found([A, A, B, AWAY, C], [0.9, 0.8, 0.7, 0.5, 0.4], [0, 0, 0, 0, 1])
    scores = score([sample(PATH, [A, B, C])], [detections], ["cat", "dog"])
    assert scores.summary["ap50"] == pytest.approx((34 + 33 * 2 / 3) / 101)
    assert scores.best_threshold == pytest.approx(0.6)
    assert (scores.at(0.3).precision, scores.at(0.3).recall) == (2 / 5, 2 / 3)
    assert scores.at(0.3).classes["cat"].precision == 2 / 4
    assert [(row.label, row.boxes) for row in scores.classes.values()] == [("cat", 3)]


def test_a_threshold_cannot_part_equal_scores():
    detections = found([A, B, *[AWAY] * 5], [0.9, *[0.5] * 6])
    assert score([sample(PATH, [A, B])], [detections], ["cat"]).best_threshold == pytest.approx(0.7)


def test_a_detection_on_a_crowd_is_neither_right_nor_wrong():
    truth = sample(PATH, [A, (25, 0, 100, 50)], crowd=[False, True])
    scores = score([truth], [found([B, C, A], [0.9, 0.8, 0.7])], ["cat"])
    assert scores.summary["ap"] == pytest.approx(1)
    assert (scores.at(0).precision, scores.at(0).recall) == (1, 1)


def test_sizes_follow_the_given_areas():
    truth = sample(PATH, [(0, 0, 100, 100)], areas=np.array([50], np.float32))
    assert "ap_small" in score([truth], [found()], ["cat"]).summary


@pytest.mark.parametrize("seed", range(5))
def test_rates_at_each_threshold_trace_the_library_s_curve(seed):
    random = np.random.default_rng(seed)
    samples, detections = [], []
    for _ in range(6):
        corners = random.uniform(0, 40, (8, 2))
        boxes = np.hstack([corners, corners + random.uniform(20, 40, (8, 2))])
        samples.append(sample(PATH, boxes, random.integers(2, size=8), random.random(8) < 0.15))
        near = np.tile(boxes, (2, 1)) + random.normal(0, 3, (16, 4))
        detections.append(found(near, random.random(16), random.integers(2, size=16)))
    scores = score(samples, detections, ["cat", "dog"])
    points = [scores.at(float(t)) for d in detections for t in d.scores]
    for row in scores.classes.values():
        rates = [point.classes[row.label] for point in points]
        curve = [max((r.precision for r in rates if r.recall >= at), default=0) for at in RECALLS]
        assert curve == pytest.approx(row.curve)
