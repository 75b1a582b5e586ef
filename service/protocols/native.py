"""`POST /detect`, the service's own protocol."""

from typing import Annotated

import fastapi
from fastapi import APIRouter, Request, Response
from pydantic_core import to_json

from service.description import MAX_DETECTIONS
from service.errors import RequestError
from service.forms import Body
from service.gate import Gate
from service.query import DEFAULT_DETECTIONS, Query
from service.refusals import Problem, documented
from service.reply import Reply, reply

FILE = {"type": "string", "format": "binary"}
FORM = {"type": "object", "properties": {"file": FILE}, "required": ["file"]}
BODY = {
    "description": "A JPEG, PNG, WebP, HEIC, AVIF, GIF, BMP or TIFF file: in a form field named "
    "`file` (or `image`), or as the whole body, with any content type.",
    "required": True,
    "content": {
        "multipart/form-data": {"schema": FORM},
        "application/octet-stream": {"schema": FILE},
    },
}


def routes(gate: Gate) -> APIRouter:
    router = APIRouter()
    description = gate.detector.description

    @router.post(
        "/detect",
        response_model=Reply,
        responses=documented(Problem),
        openapi_extra={"requestBody": BODY, **gate.documented_key},
    )
    async def detect(
        request: Request,
        threshold: Annotated[
            float, fastapi.Query(ge=0, le=1, allow_inf_nan=False, description="The lowest score.")
        ] = description.threshold,
        classes: Annotated[
            tuple[str, ...],
            fastapi.Query(description="Labels to keep: comma-separated or repeated, in any case."),
        ] = (),
        max_detections: Annotated[int, fastapi.Query(ge=1, le=MAX_DETECTIONS)] = DEFAULT_DETECTIONS,
    ) -> Response:
        """Finds the objects in one photo."""

        def interpret(body: Body) -> tuple[bytes, Query]:
            for name, _ in body.fields:
                if name in ("threshold", "classes", "max_detections"):
                    raise RequestError(f"{name} goes in the URL, not the form: /detect?{name}=")
            return body.image(), Query.checked(description, threshold, classes, max_detections)

        found = await gate.detect(request, interpret)
        return Response(to_json(reply(found, description)), media_type="application/json")

    return router
