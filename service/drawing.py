"""Draws detections on their photo."""

import colorsys
import io
from collections.abc import Sequence
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from service.detector import Detections
from service.images import Photo

LONGEST_SIDE = 2048  # enough for a screen, and a phone photo gets there by a reduced decode
ENCODINGS: dict[str, dict[str, Any]] = {
    "image/jpeg": {"format": "JPEG", "quality": 90},
    "image/png": {"format": "PNG", "compress_level": 1},
}


def drawn_file(
    photo: Photo, found: Detections, labels: Sequence[str], media_type: str = "image/jpeg"
) -> bytes:
    file = io.BytesIO()
    draw(photo, found, labels).save(file, **ENCODINGS[media_type])
    return file.getvalue()


def draw(photo: Photo, found: Detections, labels: Sequence[str]) -> Image.Image:
    """The upright photo, shrunk if it is large, with a labelled box around each object."""
    scale = min(1, LONGEST_SIDE / max(photo.width, photo.height))
    image = photo.decode((max(1, round(photo.width * scale)), max(1, round(photo.height * scale))))
    pen = ImageDraw.Draw(image)
    line = max(2, round(max(image.size) / 400))
    font = ImageFont.load_default(7 * line)
    worst_first = [*zip(found.boxes * scale, found.scores, found.classes, strict=True)][::-1]
    for box, _, class_id in worst_first:
        pen.rectangle(box.tolist(), outline=_colour(class_id), width=line)
    for box, score, class_id in worst_first:
        text = " ".join([*labels[class_id].split(), f"{score:.2f}"])
        width, height = font.getlength(text) + 2 * line, 9 * line
        x, y = max(0, min(float(box[0]), image.width - width)), max(0, float(box[1]) - height)
        pen.rectangle((x, y, x + width, y + height), _colour(class_id))
        pen.text((x + line, y + height / 2), text, "black", font, anchor="lm")
    return image


def _colour(class_id: int) -> tuple[int, ...]:
    """Steps of the golden ratio keep the hues of neighbouring classes far apart."""
    return tuple(round(255 * c) for c in colorsys.hsv_to_rgb(class_id * 0.618 % 1, 0.65, 1))
