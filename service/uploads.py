"""Receives request bodies into memory, within limits on each and on all of them together."""

import asyncio
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from starlette.requests import ClientDisconnect, Request

from service.errors import HungUpError, StalledError, TooLargeError, UploadsFullError
from service.settings import Settings

SLOW_SECONDS = 2  # an upload that has been arriving for longer gives way when memory runs out


@dataclass(eq=False)
class Claim:
    """One upload's share of the memory."""

    began: float
    size: int = 0
    buffer: io.BytesIO = field(default_factory=io.BytesIO)  # closed once whole, or pushed out
    photo: bytes = b""  # what the protocol found in the body


class Uploads:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._held = 0
        self._claims: dict[Claim, None] = {}  # oldest first

    def check_length(self, request: Request) -> None:
        self._check_size(int(request.headers.get("content-length", 0)))

    @contextmanager
    def claim(self) -> Iterator[Claim]:
        """What is read under a claim counts until it is released, or the block ends."""
        claim = Claim(asyncio.get_running_loop().time())
        self._claims[claim] = None
        try:
            yield claim
        finally:
            self.release(claim)
            del self._claims[claim]

    async def read(self, request: Request, claim: Claim, deadline: float) -> bytes:
        now, stall = asyncio.get_running_loop().time, self._settings.stall_seconds
        try:
            async with asyncio.timeout_at(min(deadline, now() + stall)) as timeout:
                async for chunk in request.stream():
                    self._append(claim, chunk, now())
                    timeout.reschedule(min(deadline, now() + stall))
        except TimeoutError:
            raise StalledError(f"the upload timed out after {claim.size:,} bytes") from None
        except ClientDisconnect:
            raise HungUpError("the caller hung up") from None
        with claim.buffer:
            return claim.buffer.getvalue()

    def release(self, claim: Claim) -> None:
        self._held -= claim.size
        claim.size, claim.photo = 0, b""
        claim.buffer.close()

    def _append(self, claim: Claim, chunk: bytes, now: float) -> None:
        self._check_size(claim.size + len(chunk))
        most = self._settings.upload_memory_bytes - len(chunk)
        for other in self._claims:
            if self._held <= most or now - other.began < SLOW_SECONDS:
                break
            if other.size and not other.buffer.closed:
                self.release(other)
        if claim.buffer.closed or self._held > most:
            raise UploadsFullError("too many uploads are in flight: try again shortly")
        claim.buffer.write(chunk)
        claim.size += len(chunk)
        self._held += len(chunk)

    def _check_size(self, size: int) -> None:
        if size > (limit := self._settings.max_upload_bytes):
            raise TooLargeError(f"the upload is over the limit of {limit:,} bytes")
