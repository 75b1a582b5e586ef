"""Scoring detections: COCO's metrics, and precision and recall at a threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster, mask
from numpy.typing import NDArray

from training.dataset import Sample

SCORING_THRESHOLD = 0.05  # AP needs the unsure detections too
FALLBACK_THRESHOLD = 0.5
MATCH_IOU = 0.5
RECALLS = np.linspace(0, 1, 101)  # where COCO samples a precision-recall curve
SIZES = ("small", "medium", "large")


class Found(Protocol):
    """One image's detections."""

    @property
    def boxes(self) -> NDArray[Any]: ...  # (K, 4): x1, y1, x2, y2 in the upright image's pixels
    @property
    def scores(self) -> NDArray[Any]: ...  # (K,)
    @property
    def classes(self) -> NDArray[Any]: ...  # (K,): indices into the labels


@dataclass(frozen=True)
class ClassScore:
    label: str
    boxes: int
    ap: float
    ap50: float
    curve: NDArray[np.float64]  # precision at each of RECALLS, at IoU 0.5


@dataclass(frozen=True)
class Rates:
    precision: float  # 0 when nothing is found
    recall: float


@dataclass(frozen=True)
class OperatingPoint(Rates):
    classes: dict[str, Rates]


@dataclass(frozen=True)
class Scores:
    summary: dict[str, float]  # without the sizes that no box has
    classes: dict[int, ClassScore]  # by class index, without the classes that no box has
    # Every detection that is right or wrong at IoU 0.5, best first; those on a crowd are neither.
    _scores: NDArray[np.float64]
    _classes: NDArray[np.int64]
    _right: NDArray[np.bool_]

    @property
    def best_threshold(self) -> float:
        """The threshold with the best F1 at IoU 0.5, over all classes together."""
        if not self._right.any():
            return FALLBACK_THRESHOLD
        boxes = sum(row.boxes for row in self.classes.values())
        f1 = 2 * self._right.cumsum() / (np.arange(1, len(self._right) + 1) + boxes)
        following = np.append(self._scores[1:], min(self._scores[-1], SCORING_THRESHOLD))
        f1[:-1][following[:-1] == self._scores[:-1]] = 0  # a threshold can't part equal scores
        best = f1.argmax()
        # Halfway to the next score, so that rounding in an export doesn't lose the last box.
        return float(self._scores[best] + following[best]) / 2

    def at(self, threshold: float) -> OperatingPoint:
        """Precision and recall at IoU 0.5 of the detections that score `threshold` or more."""
        kept = self._scores >= threshold
        right, classes = self._right[kept], self._classes[kept]
        return OperatingPoint(
            *_rates(right, sum(row.boxes for row in self.classes.values())),
            {
                row.label: Rates(*_rates(right[classes == index], row.boxes))
                for index, row in self.classes.items()
            },
        )


def score(samples: Sequence[Sample], detections: Sequence[Found], labels: Sequence[str]) -> Scores:
    """Score each sample's detections against its boxes."""
    precision, recall = _run_coco(samples, detections, len(labels))
    metrics = {"ap": precision[..., 0, -1]}
    metrics |= {"ap50": precision[0, ..., 0, -1], "ap75": precision[5, ..., 0, -1]}
    metrics |= {f"ap_{size}": precision[..., i, -1] for i, size in enumerate(SIZES, 1)}
    metrics |= {"ar": recall[..., 0, -1], "ar1": recall[..., 0, 0], "ar10": recall[..., 0, 1]}
    metrics |= {f"ar_{size}": recall[..., i, -1] for i, size in enumerate(SIZES, 1)}
    summary = {"ap": 0.0, "ap50": 0.0}
    summary |= {name: float(v[v >= 0].mean()) for name, v in metrics.items() if (v >= 0).any()}

    rows = {}
    for index, boxes in enumerate(count_boxes(samples, len(labels))):
        if boxes:
            curves = precision[:, :, index, 0, -1]
            ap, ap50 = float(curves.mean()), float(curves[0].mean())
            rows[index] = ClassScore(labels[index], int(boxes), ap, ap50, curves[0].copy())

    judged = np.concatenate([_judge(*pair) for pair in zip(samples, detections, strict=True)])
    scores, classes, right = judged[np.argsort(-judged[:, 0], kind="stable")].T
    return Scores(summary, rows, scores, classes.astype(np.int64), right > 0)


def count_boxes(samples: Sequence[Sample], classes: int) -> NDArray[np.int64]:
    """How many boxes each class has, crowds apart."""
    return np.bincount(np.concatenate([s.classes[~s.crowd] for s in samples]), minlength=classes)


def to_xywh(boxes: NDArray[Any]) -> NDArray[np.float64]:
    corners = boxes.astype(np.float64).reshape(-1, 4)
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])


def _rates(right: NDArray[np.bool_], boxes: int) -> tuple[float, float]:
    hits = int(right.sum())
    return hits / max(len(right), 1), hits / max(boxes, 1)


def _run_coco(
    samples: Sequence[Sample], detections: Sequence[Found], classes: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Precision (IoU, recall, class, size, limit) and recall (IoU, class, size, limit), or -1."""

    def index(records: Sequence[Sample | Found], extras: list[dict[str, Any]]) -> Any:
        rows: list[dict[str, Any]] = []
        for image, (record, extra) in enumerate(zip(records, extras, strict=True)):
            boxes = to_xywh(record.boxes)
            columns = {"bbox": boxes, "category_id": record.classes, "area": boxes[:, 2:].prod(1)}
            columns |= {name: column for name, column in extra.items() if column is not None}
            for values in zip(*(column.tolist() for column in columns.values()), strict=True):
                # Ids start at 1, because the matcher takes an id of 0 to mean "unmatched".
                rows.append(
                    dict(zip(columns, values, strict=True), id=len(rows) + 1, image_id=image)
                )
        coco = COCO()
        coco.dataset = {
            "images": [{"id": i} for i in range(len(records))],
            "categories": [{"id": i} for i in range(classes)],
            "annotations": rows,
        }
        coco.createIndex()
        return coco

    truth = index(samples, [{"iscrowd": s.crowd.astype(int), "area": s.areas} for s in samples])
    found = index(detections, [{"score": d.scores} for d in detections])
    run = COCOeval_faster(truth, found, "bbox", print_function=lambda *_: None)
    run.evaluate()
    run.accumulate()
    return np.asarray(run.eval["precision"]), np.asarray(run.eval["recall"])


def _judge(sample: Sample, found: Found) -> NDArray[np.float64]:
    """Rows of score, class and whether it is right, by COCO's rule: best first, one to a box.

    The library keeps only sampled curves, which are too coarse to choose a threshold from.
    """
    order = np.argsort(-found.scores, kind="stable")
    classes = found.classes[order]
    right, on_crowd = np.zeros((2, len(order)), bool)
    if len(order) and len(sample.boxes):
        crowd = sample.crowd.astype(int).tolist()
        iou = np.array(mask.iou(to_xywh(found.boxes[order]), to_xywh(sample.boxes), crowd))
        iou[classes[:, None] != sample.classes] = 0
        on_crowd |= (iou[:, sample.crowd] >= MATCH_IOU).any(1)
        iou[:, sample.crowd] = 0
        for row in np.flatnonzero(iou.max(1) >= MATCH_IOU):
            if iou[row, box := iou[row].argmax()] >= MATCH_IOU:
                right[row] = True
                iou[:, box] = 0
    rows = np.column_stack([found.scores[order], classes, right]).astype(np.float64)
    return rows[right | ~on_crowd]
