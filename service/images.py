"""The one picture decoder, for the service, the command line and training."""

import io
from pathlib import Path

from PIL import Image, ImageOps


class Photo:
    """A picture file whose header has been read. Its pixels are decoded on demand."""

    def __init__(self, source: bytes | Path) -> None:
        self._image = Image.open(io.BytesIO(source if isinstance(source, bytes) else source.read_bytes()))
        self._turned = self._image.getexif().get(0x112, 1) in (5, 6, 7, 8)
        self.width, self.height = self._image.size[:: -1 if self._turned else 1]

    def decode(self, size: tuple[int, int] | None = None) -> Image.Image:
        """Upright 8-bit RGB, resized to exactly `size` if that is given. Call it once."""
        size = size or (self.width, self.height)
        self._image.draft("RGB", (size[1], size[0]) if self._turned else size)
        upright = ImageOps.exif_transpose(self._image).convert("RGB")
        return upright.resize(size, Image.Resampling.BILINEAR)


def find_photos(folder: Path) -> list[Path]:
    """Every picture file under a folder, sorted."""
    return sorted(p for p in folder.rglob("*") if p.suffix.lower() in {".jpg", ".jpeg", ".png"})
