"""The way from any protocol to the detector: key, limits, deadline, hang-ups and metrics."""

import asyncio
import hashlib
import hmac
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

from starlette.requests import Request

from service import drawing, metrics
from service.detector import Detections, Detector
from service.errors import DeadlineError, HungUpError, UnauthorizedError
from service.forms import Body
from service.query import Query
from service.settings import Settings
from service.uploads import Claim, Uploads

Interpret = Callable[[Body], tuple[bytes, Query]]  # a protocol's reading of a request
T = TypeVar("T")

KEY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}


class Served(NamedTuple):
    found: Detections
    drawing: bytes | None


class Gate:
    def __init__(self, detector: Detector, settings: Settings) -> None:
        self.detector = detector
        self.settings = settings
        self.draining = False
        self._uploads = Uploads(settings)
        self._key = settings.api_key and _digest(settings.api_key.get_secret_value().encode())

    @property
    def documented_key(self) -> dict[str, Any]:
        """For the `openapi_extra` of a route that needs the key."""
        return {"security": [{name: []} for name in KEY_SCHEMES]} if self._key else {}

    def authorize(self, request: Request, body_key: str | None = None) -> None:
        if not self._key:
            return
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        offered = [
            token.encode("latin-1") if scheme.lower() == "bearer" else b"",
            request.headers.get("x-api-key", "").encode("latin-1"),
            (body_key or "").encode(),
        ]
        if not any(hmac.compare_digest(_digest(key), self._key) for key in offered):
            raise UnauthorizedError(
                "the API key is missing or wrong: send 'Authorization: Bearer KEY'"
            )

    async def detect(
        self,
        request: Request,
        interpret: Interpret,
        key_field: str | None = None,
        draw_as: str | None = None,
    ) -> Served:
        """Serves one request.

        `key_field` names a form field that may carry the API key. `draw_as` is a media type.
        """
        deadline = asyncio.get_running_loop().time() + self.settings.deadline_seconds
        if not key_field:
            self.authorize(request)
        self._uploads.check_length(request)
        # Only a look, for a cheap refusal. A place is taken once the upload is whole, so that
        # stalled ones hold none.
        self.detector.check_room()
        with metrics.IN_FLIGHT.track_inprogress(), self._uploads.claim() as claim:
            body = Body.parse(
                await self._uploads.read(request, claim, deadline),
                request.headers.get("content-type", ""),
            )
            if key_field:
                self.authorize(request, body.text(key_field))
            claim.photo, query = interpret(body)
            del body  # the claim alone holds the bytes, so that releasing it frees them
            work = self._work(claim, query, deadline, draw_as)
            served = await self._while_wanted(request, work, deadline)
        for class_id in served.found.classes.tolist():
            metrics.DETECTIONS.labels(self.detector.description.labels[class_id]).inc()
        request.state.stage_seconds = served.found.seconds
        return served

    async def _work(
        self, claim: Claim, query: Query, deadline: float, draw_as: str | None
    ) -> Served:
        prepared = await self.detector.prepare(claim.photo, query.tile)
        if not draw_as:  # a photo that is to be drawn on goes on counting as an upload
            self._uploads.release(claim)
        found = await self.detector.infer(prepared, query, _until(deadline))
        if not draw_as:
            return Served(found, None)
        del prepared  # its place in the queue is another's by now
        labels = self.detector.description.labels
        file = await self.detector.with_photo(
            claim.photo, lambda photo: drawing.drawn_file(photo, found, labels, draw_as)
        )
        return Served(found, file)

    async def _while_wanted(self, request: Request, work: Awaitable[T], deadline: float) -> T:
        """Awaits the work, and cancels it if the caller hangs up or the deadline passes."""
        task = asyncio.ensure_future(work)
        hang_up = asyncio.ensure_future(request.receive())  # all that can follow a whole body
        try:
            done, _ = await asyncio.wait(
                (task, hang_up),
                timeout=_until(deadline),
                return_when=asyncio.FIRST_COMPLETED,
            )
        finally:
            task.cancel()
            hang_up.cancel()
        if task in done:
            return task.result()
        if done:
            raise HungUpError("the caller hung up")
        raise DeadlineError(f"no result within {self.settings.deadline_seconds:g} seconds")


def _until(deadline: float) -> float:
    return deadline - asyncio.get_running_loop().time()


def _digest(key: bytes) -> bytes:
    """Digests are compared, so that the time taken does not even tell the key's length."""
    return hashlib.sha256(key.strip()).digest()
