"""A dataset in memory, whatever format it was read from."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Sample:
    path: Path
    width: int  # of the upright image
    height: int
    boxes: NDArray[np.float32]  # (K, 4): x1, y1, x2, y2 in the upright image's pixels
    classes: NDArray[np.int64]  # (K,): indices into the dataset's labels
    crowd: NDArray[np.bool_]  # (K,): neither positive nor negative for its class


@dataclass
class Dataset:
    labels: list[str]
    splits: dict[str, list[Sample]] = field(default_factory=dict)  # "train", "val", "test"
