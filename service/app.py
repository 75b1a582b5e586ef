"""Puts the routes together into one ASGI application."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp

from service import pages, status
from service.errors import FcosError, RequestError
from service.gate import KEY_SCHEMES, Gate
from service.lingering import lingering
from service.observing import observing
from service.protocols import deepstack, hugging_face, native
from service.refusals import refuse


class Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["components"]["securitySchemes"] = KEY_SCHEMES
        return document


def create_app(gate: Gate) -> ASGIApp:
    app = Api(
        title="FCOS object detection",
        version=version("fcos-detection"),
        docs_url=None,  # FastAPI's own page loads its files from a CDN
        redoc_url=None,
        redirect_slashes=False,  # to most clients, a redirected POST is an empty reply
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for module in (native, deepstack, hugging_face, status):
        app.include_router(module.routes(gate))
    pages.add_to(app)

    @app.exception_handler(FcosError)
    async def refused(request: Request, error: FcosError) -> Response:
        return refuse(error, {"detail": str(error)})

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        causes = "; ".join(f"{cause['loc'][-1]}: {cause['msg']}" for cause in error.errors())
        return await refused(request, RequestError(causes))

    @app.exception_handler(Exception)
    async def crashed(request: Request, error: Exception) -> Response:
        return JSONResponse({"detail": "internal error: the log has the cause"}, 500)

    return lingering(observing(app))
