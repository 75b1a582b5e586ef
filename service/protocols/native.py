"""`POST /detect`, the service's own protocol."""

from typing import Annotated

import fastapi
from fastapi import APIRouter, Request, Response
from pydantic_core import to_json

from service.accept import wanted_image
from service.description import MAX_DETECTIONS
from service.drawing import ENCODINGS
from service.errors import RequestError
from service.forms import FILE_SCHEMA, Body, form_schema
from service.gate import Gate
from service.query import DEFAULT_DETECTIONS, Query
from service.refusals import Problem, documented
from service.reply import Reply, reply

PARAMETERS = ("threshold", "classes", "max_detections", "tile")
BODY = {
    "description": "A JPEG, PNG, WebP, HEIC, AVIF, GIF, BMP or TIFF file: in a form field named "
    "`file` (or `image`), or as the whole body, with any content type.",
    "required": True,
    "content": {
        "multipart/form-data": {"schema": form_schema("file")},
        "application/octet-stream": {"schema": FILE_SCHEMA},
    },
}
DRAWN = {
    "description": "The detections, or the photo with its boxes if `Accept` asks for an image.",
    "content": {media_type: {"schema": FILE_SCHEMA} for media_type in ENCODINGS},
}


def routes(gate: Gate) -> APIRouter:
    router = APIRouter()
    description = gate.detector.description

    @router.post(
        "/detect",
        response_model=Reply,
        responses={200: DRAWN, **documented(Problem)},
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
        tile: Annotated[
            bool, fastapi.Query(description="Search a large photo in tiles too, for small objects.")
        ] = False,
    ) -> Response:
        """Finds the objects in one photo."""

        def interpret(body: Body) -> tuple[bytes, Query]:
            for name, _ in body.fields:
                if name in PARAMETERS:
                    raise RequestError(f"{name} goes in the URL, not the form: /detect?{name}=")
            query = Query.checked(description, threshold, classes, max_detections, tile)
            return body.image(), query

        draw_as = wanted_image(request.headers.get("accept", ""), tuple(ENCODINGS))
        found, drawing = await gate.detect(request, interpret, draw_as=draw_as)
        content = drawing or to_json(reply(found, description))
        return Response(content, 200, {"Vary": "Accept"}, draw_as or "application/json")

    return router
