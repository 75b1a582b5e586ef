"""The one place where an error becomes an HTTP status."""

from typing import Any, NamedTuple

from fastapi.responses import JSONResponse
from pydantic import BaseModel

from service import errors, metrics


class Refusal(NamedTuple):
    status: int
    reason: str  # its label in fcos_rejections_total
    meaning: str


REFUSALS: dict[type[errors.FcosError], Refusal] = {
    errors.ImageError: Refusal(400, "bad_image", "The image is empty, damaged or not an image."),
    errors.UnauthorizedError: Refusal(401, "unauthorized", "The API key is missing or wrong."),
    errors.StalledError: Refusal(408, "stalled_upload", "The upload did not arrive in time."),
    errors.TooLargeError: Refusal(413, "too_large", "Too many bytes or pixels."),
    errors.RequestError: Refusal(422, "bad_request", "A parameter or the form is wrong."),
    errors.HungUpError: Refusal(499, "hung_up", "The caller has gone. Seen only in the log."),
    errors.InferenceError: Refusal(500, "inference_failed", "The model failed on the batch."),
    errors.QueueFullError: Refusal(503, "queue_full", "Busy: see `Retry-After`."),
    errors.UploadsFullError: Refusal(503, "uploads_full", "Busy: see `Retry-After`."),
    errors.DeadlineError: Refusal(504, "deadline", "The deadline passed."),
}
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}

for _refusal in REFUSALS.values():
    metrics.REJECTIONS.labels(_refusal.reason)  # so that Prometheus sees the first one as a rise


class Problem(BaseModel):
    detail: str


def refuse(error: errors.FcosError, body: Any) -> JSONResponse:
    """Counts the error, and gives its status and headers to a protocol's own form of it."""
    status, reason, _ = REFUSALS[type(error)]
    metrics.REJECTIONS.labels(reason).inc()
    # Its frames hold the upload, in a cycle that would last until a full garbage collection.
    error.__traceback__ = error.__context__ = None
    return JSONResponse(body, status, HEADERS.get(status))


def documented(form: type[BaseModel]) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`, for the OpenAPI document."""
    return {
        status: {"model": form, "description": meaning}
        for status, _, meaning in REFUSALS.values()
        if status != 499
    }
