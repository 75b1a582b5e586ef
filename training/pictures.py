"""The pictures of a run's best checkpoint."""

from collections.abc import Sequence
from pathlib import Path

from service.description import Description
from service.detector import Detections
from service.drawing import draw
from service.images import Photo
from training.dataset import Sample
from training.evaluation import Scores
from training.plots import plot_classes, plot_samples
from training.validation import Seen

PICTURES = CURVES, CLASSES, SAMPLES = "curves.png", "classes.png", "samples.png"
SHOWN = 6


def draw_pictures(
    out: Path, description: Description, scores: Scores, val: Sequence[Sample], seen: Sequence[Seen]
) -> None:
    plot_classes(scores, out / CLASSES)
    panels = []
    for sample, (*fields, heat) in zip(val[:SHOWN], seen, strict=False):
        boxes, values, classes = (field[fields[1] >= description.threshold] for field in fields)
        found = Detections(boxes, values, classes, sample.width, sample.height, {})
        panels.append((draw(Photo(sample.path), found, description.labels), heat))
    plot_samples(panels, out / SAMPLES)
