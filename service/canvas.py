"""A photo placed on its canvas, as the graph takes it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from service.description import Preprocessing, Size
from service.images import Photo


@dataclass(frozen=True)
class Placed:
    pixels: NDArray[np.uint8]  # (canvas height, canvas width, 3)
    size: Size  # of the picture on the canvas
    original: Size  # of the upright photo


def place(photo: Photo, preprocessing: Preprocessing) -> Placed:
    original = photo.width, photo.height
    canvas = preprocessing.canvas_for(*original)
    size = fitted(original, canvas)
    return Placed(padded(photo.decode(size), canvas, preprocessing), size, original)


def fitted(size: Size, frame: Size) -> Size:
    """The largest size of this shape that the frame holds."""
    scale = min(frame[0] / size[0], frame[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def padded(picture: Image, canvas: Size, preprocessing: Preprocessing) -> NDArray[np.uint8]:
    pixels = np.empty((canvas[1], canvas[0], 3), np.uint8)
    pixels[picture.height :] = pixels[:, picture.width :] = preprocessing.fill
    pixels[: picture.height, : picture.width] = np.asarray(picture)
    return pixels
