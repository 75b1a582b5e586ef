"""`POST /hf/object-detection`, Hugging Face's object-detection task."""

import base64
import codecs
import re

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ValidationError

from service.errors import FcosError, RequestError
from service.forms import FILE_SCHEMA, Body
from service.gate import Gate
from service.query import Query
from service.refusals import documented, refuse
from service.reply import whole_pixel_rows

JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s{0,100}[{\[]")  # as no image file starts
DATA_URL = re.compile(r"^data:[^,]{0,100},")


class Parameters(BaseModel):
    threshold: float | None = None


class Task(BaseModel):
    inputs: str
    parameters: Parameters | None = None


TASK_SCHEMA = {
    "type": "object",
    "properties": {
        "inputs": {"type": "string", "description": "The image file, in base64."},
        "parameters": Parameters.model_json_schema(),
    },
    "required": ["inputs"],
}
BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": FILE_SCHEMA},
        "application/json": {"schema": TASK_SCHEMA},
    },
}


class Corners(BaseModel):
    xmin: int
    ymin: int
    xmax: int
    ymax: int


class Element(BaseModel):
    label: str
    score: float
    box: Corners


class Error(BaseModel):
    error: str


def routes(gate: Gate) -> APIRouter:
    router = APIRouter()
    description = gate.detector.description

    def interpret(body: Body) -> tuple[bytes, Query]:
        data = body.image()
        photo, threshold = _read_task(data) if JSON_START.match(data) else (data, None)
        return photo, Query.checked(description, threshold)

    @router.post(
        "/hf/object-detection",
        response_model=list[Element],
        responses=documented(Error),
        openapi_extra={"requestBody": BODY, **gate.documented_key},
    )
    async def hugging_face(request: Request) -> list[Element] | Response:
        """Detection for Hugging Face's `InferenceClient`."""
        try:
            found, _ = await gate.detect(request, interpret)
        except FcosError as error:
            return refuse(error, {"error": str(error)})
        return [
            Element(label=label, score=score, box=Corners(xmin=x1, ymin=y1, xmax=x2, ymax=y2))
            for label, score, (x1, y1, x2, y2) in whole_pixel_rows(found, description)
        ]

    return router


def _read_task(data: bytes) -> tuple[bytes, float | None]:
    try:
        task = Task.model_validate_json(data.removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        field = ".".join(map(str, first["loc"])) or "the body"
        raise RequestError(f"{field}: {first['msg']}") from None
    if task.inputs.startswith(("http:", "https:")):
        raise RequestError("inputs must be the image in base64: the server fetches no URL")
    try:
        photo = base64.b64decode(DATA_URL.sub("", task.inputs))
    except ValueError as error:
        raise RequestError(f"inputs must be the image in base64: {error}") from None
    return photo, task.parameters.threshold if task.parameters else None
