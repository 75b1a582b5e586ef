"""A photo placed on its canvas, as the graph takes it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from service.description import Preprocessing, Size
from service.images import Photo


@dataclass(frozen=True)
class Placed:
    pixels: NDArray[np.uint8]  # (canvas height, canvas width, 3)
    size: Size  # of the picture on the canvas
    original: Size  # of the upright photo


def place(photo: Photo, preprocessing: Preprocessing) -> Placed:
    width, height = preprocessing.canvas_for(photo.width, photo.height)
    scale = min(width / photo.width, height / photo.height)
    size = max(1, round(photo.width * scale)), max(1, round(photo.height * scale))
    pixels = np.empty((height, width, 3), np.uint8)
    pixels[size[1] :] = pixels[:, size[0] :] = preprocessing.fill
    pixels[: size[1], : size[0]] = np.asarray(photo.decode(size))
    return Placed(pixels, size, (photo.width, photo.height))
