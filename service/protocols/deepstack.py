"""`POST /v1/vision/detection`, as DeepStack and CodeProject.AI serve it."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from service.errors import FcosError, RequestError
from service.forms import Body, form_schema
from service.gate import Gate
from service.query import Query
from service.refusals import documented, refuse
from service.reply import whole_pixel_rows

# Frigate sends no `min_confidence`, reads down to this score, and fails on a 21st prediction.
FRIGATE_THRESHOLD = 0.4
FRIGATE_ROOM = 20

FORM = form_schema(
    "image",
    min_confidence={"type": "number", "minimum": 0, "maximum": 1},
    api_key={"type": "string"},
)
BODY = {"required": True, "content": {"multipart/form-data": {"schema": FORM}}}


class Prediction(BaseModel):
    label: str
    confidence: float
    x_min: int
    y_min: int
    x_max: int
    y_max: int


class Predictions(BaseModel):
    success: Literal[True]
    predictions: list[Prediction] = Field(description="Best first.")
    duration: int = Field(description="Milliseconds of decoding, waiting and inference.")


class Failure(BaseModel):
    success: Literal[False]
    error: str


def routes(gate: Gate) -> APIRouter:
    router = APIRouter()
    description = gate.detector.description

    def interpret(body: Body) -> tuple[bytes, Query]:
        if not (given := (body.text("min_confidence") or "").strip()):
            threshold = min(description.threshold, FRIGATE_THRESHOLD)
            return body.image(), Query.checked(description, threshold, (), FRIGATE_ROOM)
        try:
            query = Query.checked(description, float(given))
        except (ValueError, RequestError):
            raise RequestError(f"min_confidence must be from 0 to 1, not {given[:40]!r}") from None
        return body.image(), query

    @router.post(
        "/v1/vision/detection",
        response_model=Predictions,
        responses=documented(Failure),
        openapi_extra={"requestBody": BODY, **gate.documented_key},
    )
    async def deepstack(request: Request) -> Predictions | Response:
        """Detection for clients of DeepStack and CodeProject.AI: Frigate and Home Assistant."""
        try:
            found, _ = await gate.detect(request, interpret, key_field="api_key")
        except FcosError as error:
            return refuse(error, {"success": False, "error": str(error)})
        predictions = [
            Prediction(label=label, confidence=score, x_min=x1, y_min=y1, x_max=x2, y_max=y2)
            for label, score, (x1, y1, x2, y2) in whole_pixel_rows(found, description)
        ]
        duration = round(1000 * sum(found.seconds.values()))
        return Predictions(success=True, predictions=predictions, duration=duration)

    return router
