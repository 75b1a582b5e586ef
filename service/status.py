"""The routes that say what the service is and how it is doing."""

from typing import Any, Literal

import prometheus_client
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field

from service import metrics
from service.description import Precision, Preprocessing
from service.gate import Gate
from service.refusals import Problem, documented

FAILING: dict[int | str, dict[str, Any]] = {503: {"model": Problem, "description": "It fails."}}


class Status(BaseModel):
    status: Literal["ok"]


class Model(BaseModel):
    name: str
    labels: tuple[str, ...] = Field(description="A detection's `class_id` is an index into these.")
    threshold: float = Field(description="The default for requests that give none.")
    preprocessing: Preprocessing
    metrics: dict[str, float]
    precision: Precision
    device: Literal["cpu", "cuda"]
    threads: int


def routes(gate: Gate) -> APIRouter:
    router = APIRouter()
    detector = gate.detector
    served = Model(
        **detector.description.model_dump(),
        precision=detector.precision,
        device=detector.device,
        threads=detector.threads,
    )
    metrics.MODEL.labels(served.name, served.precision, served.device).set(1)
    metrics.QUEUE_CAPACITY.set(detector.queue_size)
    metrics.QUEUE_DEPTH.set_function(lambda: detector.queue_depth)

    @router.get("/healthz", responses=FAILING)
    async def healthz() -> Status:
        """Fails when only a restart will help."""
        if fault := detector.batcher.fault(gate.settings.hung_seconds):
            raise HTTPException(503, fault)
        return Status(status="ok")

    @router.get("/readyz", responses=FAILING)
    async def readyz() -> Status:
        """Fails when requests should go to another replica."""
        if gate.draining:
            raise HTTPException(503, "shutting down")
        return await healthz()

    @router.get(
        "/model", responses={401: documented(Problem)[401]}, openapi_extra=gate.documented_key
    )
    async def model(request: Request) -> Model:
        """The model being served, and what it runs on."""
        gate.authorize(request)
        return served

    @router.get("/metrics", response_class=PlainTextResponse, name="metrics")
    async def exposition() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(
            prometheus_client.generate_latest(),
            media_type=prometheus_client.CONTENT_TYPE_PLAIN_0_0_4,
        )

    return router
