"""Generated pictures with no object in them: blank, noise and text.

Photo datasets have none, and a network that never saw one finds cakes in noise and signs in words.
"""

import string
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from PIL.ImageFont import FreeTypeFont

from fcos.targets import Truth
from service.canvas import fitted, padded
from service.description import Preprocessing, Size

NOTHING = Truth(
    torch.zeros(0, 4), torch.zeros(0, dtype=torch.int64), torch.zeros(0).bool(), torch.zeros(0)
)
ALPHABETS = string.ascii_lowercase, string.ascii_uppercase, string.ascii_letters, string.digits


@cache
def _fonts() -> list[Path]:
    """Matplotlib's text faces, which are the same on every machine."""
    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    patterns = "DejaVu*[!y].ttf", "STIXGeneral*.ttf", "cm[brst][1st]*.ttf"
    return sorted(font for pattern in patterns for font in folder.glob(pattern))


def _colour(rng: Generator) -> tuple[int, ...]:
    return tuple(rng.integers(256, size=3).tolist())


def _blank(size: Size, rng: Generator) -> Image.Image:
    grey = (int(rng.choice([0, 128, 255])),) * 3
    return Image.new("RGB", size, grey if rng.random() < 0.5 else _colour(rng))


def _noise(size: Size, rng: Generator) -> Image.Image:
    grain = max(1, 2 ** rng.uniform(-2, 4))
    shape = int(size[1] / grain) + 1, int(size[0] / grain) + 1, rng.choice([1, 3])
    draws = (
        lambda: rng.uniform(0, 256, shape),
        lambda: rng.normal(rng.uniform(0, 255), rng.uniform(3, 80), shape),
        lambda: 255 * (rng.random(shape) < rng.uniform(0.01, 0.7)),
    )
    values = draws[rng.integers(len(draws))]().clip(0, 255).astype(np.uint8)
    return Image.fromarray(np.broadcast_to(values, (*shape[:2], 3))).resize(size)


def _words(count: int, letters: str, rng: Generator) -> str:
    return " ".join("".join(rng.choice(list(letters), rng.integers(1, 9))) for _ in range(count))


def _page(size: Size, letters: str, rng: Generator) -> tuple[str, float]:
    height = max(6, min(size) / 2 ** rng.uniform(2, 6))
    lines, words = (int(rng.integers(1, int(n / height) + 2)) for n in (size[1], size[0] / 3))
    return "\n".join(_words(words, letters, rng) for _ in range(lines)), height


def _headline(size: Size, font: FreeTypeFont, letters: str, rng: Generator) -> tuple[str, float]:
    """A backbone that knows stop signs knows their word too, so random letters are not enough."""
    text = "STOP" if rng.random() < 0.25 else _words(int(rng.integers(1, 3)), letters, rng)
    largest = min(0.7 * size[1], size[0] * font.size / font.getlength(text))
    return text, max(6, largest * rng.uniform(0.3, 1))


def _text(size: Size, rng: Generator) -> Image.Image:
    white, black = (255, 255, 255), (0, 0, 0)
    schemes = (white, black), (black, white), (_colour(rng), _colour(rng))
    paper, ink = schemes[rng.choice(3, p=[0.35, 0.25, 0.4])]
    font = ImageFont.truetype(_fonts()[rng.integers(len(_fonts()))], 100)
    letters = ALPHABETS[rng.choice(4, p=[0.45, 0.3, 0.15, 0.1])]
    if rng.random() < 0.4:
        text, height = _page(size, letters, rng)
    else:
        text, height = _headline(size, font, letters, rng)
    picture = Image.new("RGB", size, paper)
    at, anchor = ((size[0] / 2, size[1] / 2), "mm") if rng.random() < 0.7 else ((10, 10), "la")
    ImageDraw.Draw(picture).text(at, text, ink, font.font_variant(size=height), anchor)
    return picture


def empty_picture(canvas: Size, preprocessing: Preprocessing, rng: Generator) -> NDArray[np.uint8]:
    """Scaled and padded as an upload is, since the padding's edge can look like an object's."""
    frame = canvas if rng.random() < 0.6 else preprocessing.small_canvas or canvas
    width, height = (round(side * rng.uniform(0.6, 1.4)) for side in frame)
    make = (_blank, _noise, _text)[rng.choice(3, p=[0.05, 0.2, 0.75])]
    picture = make((width, height), rng)
    return padded(picture.resize(fitted(picture.size, canvas)), canvas, preprocessing)
