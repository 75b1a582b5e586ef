"""What a caller wants found, in the form that the graph takes."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from service.description import MAX_DETECTIONS, Description
from service.errors import RequestError

DEFAULT_DETECTIONS = 100


@dataclass(frozen=True)
class Query:
    threshold: float
    class_mask: NDArray[np.bool_]  # (classes,)
    max_detections: int
    tile: bool = False

    @classmethod
    def checked(
        cls,
        description: Description,
        threshold: float | None = None,
        classes: Sequence[str] = (),
        max_detections: int = DEFAULT_DETECTIONS,
        tile: bool = False,
    ) -> Self:
        if threshold is None:
            threshold = description.threshold
        if not 0 <= threshold <= 1:
            raise RequestError(f"threshold must be from 0 to 1, not {threshold}")
        if not 1 <= max_detections <= MAX_DETECTIONS:
            raise RequestError(
                f"max_detections must be from 1 to {MAX_DETECTIONS}, not {max_detections}"
            )
        return cls(threshold, _class_mask(description.labels, classes), max_detections, tile)


def _class_mask(labels: Sequence[str], classes: Sequence[str]) -> NDArray[np.bool_]:
    if not any(entry.replace(",", "").strip() for entry in classes):
        return np.ones(len(labels), np.bool_)
    known = [_plain(label) for label in labels]
    wanted = set()
    for entry in map(_plain, classes):
        # A label may have a comma of its own.
        wanted |= {entry} if entry in known else {_plain(name) for name in entry.split(",")}
    if unknown := sorted(wanted - {"", *known}):
        name = unknown[0][:100]
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"did you mean {close[0]!r}?" if close else "it is not one of the model's labels"
        raise RequestError(f"unknown class {name!r}: {hint}")
    return np.array([label in wanted for label in known])


def _plain(name: str) -> str:
    return " ".join(name.casefold().split())
