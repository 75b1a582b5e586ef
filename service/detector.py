"""The detector without HTTP: a photo's bytes in, boxes in its upright pixels out."""

import asyncio
import math
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from service import host, metrics
from service.batcher import Batcher, Rows
from service.canvas import Placed, place
from service.description import BUNDLED, Description, Precision, Size
from service.errors import FcosError, ModelError, QueueFullError, one_line
from service.images import MAX_PIXELS, Photo
from service.merging import FAINTEST, merge
from service.query import DEFAULT_DETECTIONS, Query
from service.runtime import Device, open_runtime
from service.tiles import MAX_TILES, Grid

QUEUE_SIZE = 128
MAX_DECODERS = 16
LARGE_PHOTO = 16_000_000  # pixels; larger photos share one thread, which bounds their memory

T = TypeVar("T")


@dataclass(frozen=True)
class Prepared:
    views: list[Placed]  # the whole photo, then the grid's tiles
    grid: Grid | None
    original: Size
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
        self._most_tiles = min(MAX_TILES, queue_size - 1)  # or a photo might never find room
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

    async def prepare(self, source: bytes | Path, tile: bool = False) -> Prepared:
        """Admits a photo and decodes it. Its file's bytes are not needed after this."""
        with self._admitted(1):
            grid = await self._plan(source) if tile else None
            with self._admitted(len(grid.corners) if grid else 0):
                return await self.with_photo(source, lambda photo: self._decode(photo, grid))

    async def with_photo(self, source: bytes | Path, work: Callable[[Photo], T]) -> T:
        """Does work that decodes the photo, on a thread that suits its size."""

        def unless_large() -> T | Photo:
            photo = Photo(source, self._max_pixels)
            return photo if photo.width * photo.height > LARGE_PHOTO else work(photo)

        run = asyncio.get_running_loop().run_in_executor
        outcome = await run(self._decoders, unless_large)
        if isinstance(outcome, Photo):
            return await run(self._large_decoder, work, outcome)
        return outcome

    async def infer(
        self, prepared: Prepared, query: Query, seconds_left: float = math.inf
    ) -> Detections:
        if grid := prepared.grid:
            size, rows = grid.size, await self._run_tiles(prepared.views, grid, query, seconds_left)
        else:
            [whole] = prepared.views
            size = whole.size
            rows = await asyncio.wrap_future(self.batcher.submit(whole, query, seconds_left))
        keep = slice(query.max_detections)
        limits = np.array(prepared.original * 2, np.float32)
        boxes = (rows.boxes[keep] * (limits / np.array(size * 2, np.float32))).clip(0, limits)
        seconds = {
            "decode": prepared.decode_seconds,
            "queue": rows.queue_seconds,
            "inference": rows.inference_seconds,
        }
        return Detections(boxes, rows.scores[keep], rows.classes[keep], *prepared.original, seconds)

    def detect_many(
        self,
        sources: Iterable[bytes | Path],
        threshold: float | None = None,
        classes: Sequence[str] = (),
        max_detections: int = DEFAULT_DETECTIONS,
        tile: bool = False,
    ) -> Iterator[Detections | FcosError]:
        """A result or an error for each photo, in order, with only a few in memory at once."""
        query = Query.checked(self.description, threshold, classes, max_detections, tile)
        room = self.queue_size // (1 + self._most_tiles if tile else 1)
        window = min(room, 4 * self._runtime.streams * self._runtime.max_batch)

        async def detect(source: bytes | Path) -> Detections | FcosError:
            try:
                return await self.infer(await self.prepare(source, tile), query)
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

    @contextmanager
    def _admitted(self, pictures: int) -> Iterator[None]:
        self.check_room(pictures)
        self._decoding += pictures
        try:
            yield
        finally:
            self._decoding -= pictures

    async def _plan(self, source: bytes | Path) -> Grid | None:
        run = asyncio.get_running_loop().run_in_executor
        photo = await run(self._decoders, Photo, source, self._max_pixels)
        size = photo.width, photo.height
        return Grid.plan(size, self.description.preprocessing, self._most_tiles)

    def _decode(self, photo: Photo, grid: Grid | None) -> Prepared:
        began = time.perf_counter()
        preprocessing = self.description.preprocessing
        views = grid.cut(photo, preprocessing) if grid else [place(photo, preprocessing)]
        seconds = time.perf_counter() - began
        metrics.DECODE.observe(seconds)
        return Prepared(views, grid, (photo.width, photo.height), seconds)

    async def _run_tiles(
        self, views: list[Placed], grid: Grid, query: Query, seconds_left: float
    ) -> Rows:
        """The views' merged result. Its inference time runs from the first batch to the last."""
        began = time.perf_counter()
        # A faint piece of an object still shows how far the object reaches.
        faint = replace(query, threshold=min(query.threshold, FAINTEST))
        jobs = [asyncio.wrap_future(self.batcher.submit(v, faint, seconds_left)) for v in views]
        try:
            results = await asyncio.gather(*jobs)
        finally:
            for job in jobs:  # if one fails, the rest are of no use
                job.cancel()
        waited = min(rows.queue_seconds for rows in results)
        seconds = time.perf_counter() - began - waited
        run = asyncio.get_running_loop().run_in_executor
        merged = await run(self._decoders, merge, results, grid, views[0].size, query)
        return Rows(*merged, waited, seconds)
