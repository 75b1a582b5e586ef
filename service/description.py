"""What a model folder says about itself, in its `model.json`."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, PositiveInt, ValidationError

from service.errors import ModelError

FORMAT = 1
FILE = "model.json"
BUNDLED = Path(__file__).parent.parent / "weights" / "model"
MAX_DETECTIONS = 300  # rows per image that every graph returns

Size = tuple[PositiveInt, PositiveInt]  # width, height
Precision = Literal["int8", "float16", "float32"]


class Preprocessing(BaseModel, frozen=True):
    """How a picture becomes the network's input: scaled to fit a canvas, top left, then padded."""

    canvases: tuple[Size, ...] = Field(min_length=1)
    small_canvas: Size | None = Field(
        default=None, description="For pictures that fit in it as they are."
    )
    fill: tuple[int, int, int] = Field(description="The padding colour.")

    def canvas_for(self, width: int, height: int) -> Size:
        """The canvas of a picture of this upright size: the one closest in shape."""
        small = self.small_canvas
        if small and width <= small[0] and height <= small[1]:
            return small
        return min(self.canvases, key=lambda c: max(r := c[0] * height / (c[1] * width), 1 / r))

    @property
    def all_canvases(self) -> tuple[Size, ...]:
        return self.canvases + ((self.small_canvas,) if self.small_canvas else ())


class Description(BaseModel, frozen=True):
    format: int = FORMAT
    name: str
    labels: tuple[str, ...] = Field(min_length=1)
    threshold: float = Field(ge=0, le=1)
    preprocessing: Preprocessing
    precisions: tuple[Precision, ...] = Field(description="Each has a graph, `<precision>.onnx`.")
    architecture: dict[str, Any] = Field(description="Lets training rebuild the network.")
    metrics: dict[str, float] = {}

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / FILE
        try:
            fields = json.loads(path.read_bytes())
            if fields["format"] > FORMAT:
                raise ModelError(
                    f"{folder} has model format {fields['format']}, and this release reads up to "
                    f"{FORMAT}: upgrade fcos"
                )
            return cls.model_validate(fields)
        except OSError as error:
            raise ModelError(f"{folder} is not a model folder: {FILE}: {error.strerror}") from None
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            raise ModelError(f"{path} is damaged: {field}: {first['msg']}") from None
        except (ValueError, KeyError, TypeError) as error:
            raise ModelError(f"{path} is damaged: {error}") from None

    def write(self, folder: Path) -> None:
        (folder / FILE).write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")
