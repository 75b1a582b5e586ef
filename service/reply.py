"""A result as JSON, for the protocols and `fcos detect` alike."""

from collections.abc import Iterator

from typing_extensions import TypedDict  # pydantic reads typing's own only from Python 3.12

from service.description import Description
from service.detector import Detections


class Box(TypedDict):
    """In pixels of the upright photo, from its top left corner."""

    x1: float
    y1: float
    x2: float
    y2: float


class Detection(TypedDict):
    label: str
    class_id: int
    score: float
    box: Box


class Reply(TypedDict):
    """The photo's upright size, and what is in it, best first."""

    model: str
    width: int
    height: int
    detections: list[Detection]


def reply(found: Detections, description: Description) -> Reply:
    rows = zip(
        found.classes.tolist(),
        found.scores.astype(float).round(4).tolist(),
        found.boxes.astype(float).round(1).tolist(),
        strict=True,
    )
    return {
        "model": description.name,
        "width": found.width,
        "height": found.height,
        "detections": [
            {
                "label": description.labels[class_id],
                "class_id": class_id,
                "score": score,
                "box": {"x1": x1, "y1": y1, "x2": x2, "y2": y2},
            }
            for class_id, score, (x1, y1, x2, y2) in rows
        ],
    }


def whole_pixel_rows(
    found: Detections, description: Description
) -> Iterator[tuple[str, float, list[int]]]:
    """Each label, score and box of the reply, for protocols whose coordinates are integers."""
    detections = reply(found, description)["detections"]
    for row, box in zip(detections, found.boxes.round().astype(int).tolist(), strict=True):
        yield row["label"], row["score"], box
