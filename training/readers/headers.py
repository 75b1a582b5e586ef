"""What the two ends of an image file tell. COCO's photos are 19 GB: too much to read up front."""

import os
from contextlib import suppress
from pathlib import Path

from service.errors import ImageError
from service.images import Photo

HEAD = 1 << 14  # holds the header of a JPEG that has no large thumbnail
JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"
PNG_END = b"IEND\xaeB`\x82"


def upright_size(path: Path) -> tuple[int, int]:
    with path.open("rb", buffering=0) as file:
        head = file.read(HEAD)
    photo = None
    if head.startswith(JPEG_START):
        with suppress(ImageError):
            photo = Photo(head)
    photo = photo or Photo(path)
    return photo.width, photo.height


def require_whole(path: Path) -> None:
    """Raise if an image is cut off. Only those with no end marker have to be decoded."""
    with path.open("rb", buffering=0) as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(PNG_END)))
        marked = file.read().endswith((JPEG_END, PNG_END))
    if marked:
        upright_size(path)
    else:
        Photo(path).decode((8, 8))
