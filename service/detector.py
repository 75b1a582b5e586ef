"""The detector without HTTP: a photo's bytes in, boxes in its upright pixels out."""

import asyncio
import math
import time
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from service import host, metrics
from service.batcher import Batcher
from service.canvas import Placed, place
from service.description import BUNDLED, Description, Precision
from service.errors import FcosError, ModelError, QueueFullError
from service.graph import one_line
from service.images import MAX_PIXELS, Photo
from service.query import DEFAULT_DETECTIONS, Query
from service.runtime import Device, open_runtime

QUEUE_SIZE = 128
MAX_DECODERS = 16
LARGE_PHOTO = 16_000_000  # pixels; larger photos share one thread, which bounds their memory


@dataclass(frozen=True)
class Prepared:
    placed: Placed
    decode_seconds: float


@dataclass(frozen=True)
class Detections:
    boxes: NDArray[np.float32]  # (K, 4): x1, y1, x2, y2 in the upright original's pixels
    scores: NDArray[np.float32]  # (K,), best first
    classes: NDArray[np.int64]  # (K,), indices into the labels
    width: int
    height: int
    seconds: dict[str, float]  # by stage


class Detector:
    """Its coroutines belong to one event loop at a time. Cancelling one drops its work."""

    def __init__(
        self,
        model: Path = BUNDLED,
        device: Device = "auto",
        precision: Precision | None = None,
        *,
        threads: int | None = None,
        queue_size: int = QUEUE_SIZE,
        max_pixels: int = MAX_PIXELS,
    ) -> None:
        self.description = Description.read(model)
        self.threads = threads or host.usable_cpus()
        self.queue_size = queue_size
        self._max_pixels = max_pixels
        self._runtime = open_runtime(model, self.description, device, precision, self.threads)
        self.device, self.precision = self._runtime.device, self._runtime.precision
        self.batcher = Batcher(self._runtime)
        weakref.finalize(self, self.batcher.close)
        # One spare, so that a slow decode never holds up all the others.
        self._decoders = ThreadPoolExecutor(min(self.threads + 1, MAX_DECODERS), "decode")
        self._large_decoder = ThreadPoolExecutor(1, "decode-large")
        self._decoding = 0

    @property
    def queue_depth(self) -> int:
        return self._decoding + self.batcher.depth

    def warm_up(self) -> None:
        try:
            self._runtime.warm_up()
        except Exception as error:
            raise ModelError(f"{self.description.name} does not run: {one_line(error)}") from None

    def check_room(self, pictures: int = 1) -> None:
        if self.queue_depth + pictures > self.queue_size:
            raise QueueFullError(f"the queue of {self.queue_size} is full: try again shortly")

    async def prepare(self, source: bytes | Path) -> Prepared:
        """Admits a photo and decodes it. Its file's bytes are not needed after this."""
        self.check_room()
        self._decoding += 1
        try:
            run = asyncio.get_running_loop().run_in_executor
            outcome = await run(self._decoders, self._decode_unless_large, source)
            if isinstance(outcome, Photo):
                return await run(self._large_decoder, self._decode, outcome)
            return outcome
        finally:
            self._decoding -= 1

    async def infer(
        self, prepared: Prepared, query: Query, seconds_left: float = math.inf
    ) -> Detections:
        placed, keep = prepared.placed, slice(query.max_detections)
        rows = await asyncio.wrap_future(self.batcher.submit(placed, query, seconds_left))
        limits = np.array(placed.original * 2, np.float32)
        boxes = rows.boxes[keep] * (limits / np.array(placed.size * 2, np.float32))
        seconds = {
            "decode": prepared.decode_seconds,
            "queue": rows.queue_seconds,
            "inference": rows.inference_seconds,
        }
        return Detections(
            boxes.clip(0, limits), rows.scores[keep], rows.classes[keep], *placed.original, seconds
        )

    def detect_many(
        self,
        sources: Iterable[bytes | Path],
        threshold: float | None = None,
        classes: Sequence[str] = (),
        max_detections: int = DEFAULT_DETECTIONS,
    ) -> Iterator[Detections | FcosError]:
        """A result or an error for each photo, in order, with only a few in memory at once."""
        query = Query.checked(self.description, threshold, classes, max_detections)
        window = min(self.queue_size, 4 * self._runtime.streams * self._runtime.max_batch)

        async def detect(source: bytes | Path) -> Detections | FcosError:
            try:
                return await self.infer(await self.prepare(source), query)
            except FcosError as error:
                return error

        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            loop = runner.get_loop()
            tasks: deque[asyncio.Task[Detections | FcosError]] = deque()
            for source in sources:
                tasks.append(loop.create_task(detect(source)))
                if len(tasks) == window:
                    yield loop.run_until_complete(tasks.popleft())
            while tasks:
                yield loop.run_until_complete(tasks.popleft())

    def _decode_unless_large(self, source: bytes | Path) -> Prepared | Photo:
        photo = Photo(source, self._max_pixels)
        return photo if photo.width * photo.height > LARGE_PHOTO else self._decode(photo)

    def _decode(self, photo: Photo) -> Prepared:
        began = time.perf_counter()
        placed = place(photo, self.description.preprocessing)
        seconds = time.perf_counter() - began
        metrics.DECODE.observe(seconds)
        return Prepared(placed, seconds)
