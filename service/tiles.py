"""Cuts a large photo into overlapping tiles, each of which fills a canvas."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from service.canvas import Placed, fitted, padded
from service.description import Preprocessing, Size
from service.images import Photo

MAX_TILES = 25
OVERLAP = 0.25  # the least share of a tile's side that the next tile sees too
LEAST_ZOOM = 1.3  # tiles that enlarge the whole view by less are not worth running


@dataclass(frozen=True)
class Grid:
    size: Size  # of the picture that is cut: the photo, shrunk if the tiles can't cover it
    canvas: Size
    corners: tuple[tuple[int, int], ...]  # each tile's top left

    @classmethod
    def plan(cls, photo: Size, preprocessing: Preprocessing, most: int) -> Self | None:
        """The sharpest grid of at most `most` tiles, or None if the whole view is as good."""
        grids = []
        for canvas, columns in product(preprocessing.canvases, range(1, most + 1)):
            reach = _reach(canvas[0], columns), _reach(canvas[1], most // columns)
            size = min(photo, fitted(photo, reach))
            corners = product(_starts(size[0], canvas[0]), _starts(size[1], canvas[1]))
            grids.append(cls(size, canvas, tuple(corners)))
        best = max(grids, key=lambda grid: (max(grid.size), -len(grid.corners)), default=None)
        whole = fitted(photo, preprocessing.canvas_for(*photo))
        return best if best and max(best.size) >= LEAST_ZOOM * max(whole) else None

    @property
    def regions(self) -> NDArray[np.int64]:
        """(1 + tiles, 4): x1, y1, x2, y2 in the picture, of the whole view and of each tile."""
        corners = np.array(self.corners)
        tiles = np.hstack([corners, np.minimum(corners + self.canvas, self.size)])
        return np.vstack([(0, 0, *self.size), tiles])

    def cut(self, photo: Photo, preprocessing: Preprocessing) -> list[Placed]:
        """The view of each region. Its `original` is the region's size."""
        picture = photo.decode(self.size)
        canvas = preprocessing.canvas_for(photo.width, photo.height)
        whole = picture.resize(fitted(self.size, canvas), Image.Resampling.BILINEAR, reducing_gap=2)
        tiles = (picture.crop(region) for region in self.regions[1:].tolist())
        return [
            Placed(padded(whole, canvas, preprocessing), whole.size, self.size),
            *(Placed(padded(t, self.canvas, preprocessing), t.size, t.size) for t in tiles),
        ]


def _step(side: int) -> int:
    return math.ceil(side * (1 - OVERLAP))


def _reach(side: int, tiles: int) -> int:
    return side + (tiles - 1) * _step(side)


def _starts(length: int, side: int) -> list[int]:
    """Evenly spread, from one end to the other."""
    spare = max(0, length - side)
    steps = math.ceil(spare / _step(side))
    return [spare * n // max(1, steps) for n in range(steps + 1)]
