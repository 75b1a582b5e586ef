"""Finding what is wrong with a dataset before it costs a training run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from service.errors import FcosError
from training.dataset import Dataset, DatasetError, Problem, Sample
from training.readers.headers import require_whole

MOST_NAMED = 10
SIZE_LIMITS = (32**2, 96**2)  # COCO's small, medium and large, by area


def image_problems(samples: Iterable[Sample]) -> list[Problem]:
    problems = []
    for path in dict.fromkeys(sample.path for sample in samples):
        try:
            require_whole(path)
        except FileNotFoundError:
            problems.append(Problem("missing image", path))
        except OSError as error:
            problems.append(Problem("unreadable image", path, error.strerror or ""))
        except FcosError as error:
            problems.append(Problem("unreadable image", path, str(error)))
    return problems


def verify_images(samples: Iterable[Sample]) -> None:
    """Raise one error that names the missing and cut-off images."""
    if problems := image_problems(samples):
        named = "; ".join(f"{problem.kind} {problem}" for problem in problems[:MOST_NAMED])
        more = len(problems) - MOST_NAMED
        rest = f"; and {more:,} more, which `fcos check` lists" if more > 0 else ""
        raise DatasetError(f"{len(problems):,} of the images can't be used: {named}{rest}")


def by_kind(problems: Iterable[Problem]) -> dict[str, list[Problem]]:
    kinds = defaultdict(list)
    for problem in problems:
        kinds[problem.kind].append(problem)
    return dict(kinds)


def count_sizes(samples: Sequence[Sample]) -> NDArray[np.int64]:
    """How many boxes are small, medium and large."""
    boxes = np.concatenate([sample.boxes[~sample.crowd] for sample in samples])
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    return np.bincount(np.digitize(areas, SIZE_LIMITS), minlength=3)


def all_samples(dataset: Dataset) -> list[Sample]:
    return [sample for split in dataset.splits.values() for sample in split]
