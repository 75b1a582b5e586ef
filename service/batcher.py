"""Gathers waiting pictures into batches, and runs them on the device's streams."""

import atexit
import logging
import math
import threading
import time
import weakref
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from service import metrics
from service.canvas import Placed
from service.errors import DeadlineError, InferenceError
from service.graph import Inputs
from service.query import Query
from service.runtime import Runtime

FAILURES_IN_A_ROW = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rows:
    """One picture's share of a batch's result."""

    boxes: NDArray[np.float32]  # (K, 4), in canvas pixels
    scores: NDArray[np.float32]
    classes: NDArray[np.int64]
    queue_seconds: float
    inference_seconds: float


@dataclass(frozen=True)
class Job:
    placed: Placed
    query: Query
    queued_at: float
    deadline: float


Batch = dict[Future[Rows], Job]


class Batcher:
    """Takes what is queued, oldest first, and never waits for a batch to fill."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._queue: Batch = {}
        self._running: dict[int, float] = {}  # when each busy stream began its batch
        self._alone = False  # whether the latest batch was given the whole device
        self._failures = 0
        self._latest_seconds = 0.0  # what the latest batch took
        self._closed = False
        self._changed = threading.Condition()
        self._streams = [
            threading.Thread(target=self._work, args=(n,), name=f"inference-{n}", daemon=True)
            for n in range(runtime.streams)
        ]
        for stream in self._streams:
            stream.start()
        _batchers.add(self)

    @property
    def depth(self) -> int:
        return len(self._queue)

    def submit(self, placed: Placed, query: Query, seconds_left: float = math.inf) -> Future[Rows]:
        """Queues a picture. Cancelling the future takes it out again."""
        future: Future[Rows] = Future()
        future.add_done_callback(self._forget)
        with self._changed:
            now = time.perf_counter()
            self._queue[future] = Job(placed, query, now, now + seconds_left)
            self._changed.notify()
        return future

    def fault(self, hung_seconds: float) -> str | None:
        """What is wrong with the streams that only a restart will cure."""
        if not all(stream.is_alive() for stream in self._streams):
            return "an inference thread has died"
        with self._changed:
            if any(time.perf_counter() - began > hung_seconds for began in self._running.values()):
                return f"a batch has been running for over {hung_seconds:g} seconds"
        if self._failures >= FAILURES_IN_A_ROW:  # as after a CUDA error, which lasts
            return f"the last {self._failures} batches failed"
        return None

    def close(self) -> None:
        """Ends each stream after its current batch."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def join(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        for stream in self._streams:
            stream.join(max(0, end - time.monotonic()))

    def _forget(self, future: Future[Rows]) -> None:
        with self._changed:
            self._queue.pop(future, None)

    def _work(self, stream: int) -> None:
        while True:
            with self._changed:
                self._running.pop(stream, None)
                self._changed.wait_for(lambda: self._closed or self._may_start())
                if self._closed:
                    return
                self._drop_doomed()
                self._alone = alone = not self._crowded()
                batch = self._take(1 if alone else len(self._streams))
                self._running[stream] = time.perf_counter()
                if self._may_start():
                    self._changed.notify()
            if batch:
                self._run(batch, alone)

    def _drop_doomed(self) -> None:
        """Fails the oldest pictures if their results would come too late, while others wait.

        Behind a queue longer than the deadline, every batch would otherwise be run in vain.
        """
        done_by = time.perf_counter() + 2 * self._latest_seconds
        while len(self._queue) > 1:
            future, job = next(iter(self._queue.items()))
            if job.deadline > done_by:
                return
            del self._queue[future]
            if future.set_running_or_notify_cancel():
                future.set_exception(DeadlineError("the queue is too slow to meet the deadline"))

    def _crowded(self) -> bool:
        """Whether there is enough work for a share of the device each to beat taking turns."""
        return len(self._queue) + len(self._running) > len(self._streams) / 2

    def _may_start(self) -> bool:
        return bool(self._queue) and (not self._running or (not self._alone and self._crowded()))

    def _take(self, takers: int) -> Batch:
        """The oldest picture and others on its canvas, leaving the other streams their share."""
        size = min(self._runtime.max_batch, math.ceil(len(self._queue) / takers))
        canvas = next(iter(self._queue.values())).placed.pixels.shape
        alike = (f for f, job in self._queue.items() if job.placed.pixels.shape == canvas)
        taken = {future: self._queue.pop(future) for future in list(islice(alike, size))}
        return {f: job for f, job in taken.items() if f.set_running_or_notify_cancel()}

    def _run(self, batch: Batch, alone: bool) -> None:
        jobs = batch.values()
        began = time.perf_counter()
        try:
            inputs: Inputs = {
                "pixels": np.stack([job.placed.pixels for job in jobs]),
                "sizes": np.array([job.placed.size for job in jobs], np.float32),
                "thresholds": np.array([job.query.threshold for job in jobs], np.float32),
                "class_mask": np.stack([job.query.class_mask for job in jobs]),
            }
            outputs = self._runtime.run(inputs, alone)
            seconds = time.perf_counter() - began
            results = [
                Rows(boxes[:count], scores[:count], classes[:count], began - job.queued_at, seconds)
                for job, boxes, scores, classes, count in zip(jobs, *outputs, strict=True)
            ]
        except Exception:
            self._failures += 1
            log.exception("A batch of %d failed", len(batch))
            for future in batch:
                future.set_exception(InferenceError("the model failed: the log has the cause"))
            return
        self._failures, self._latest_seconds = 0, seconds
        metrics.BATCH_SIZE.observe(len(batch))
        metrics.INFERENCE.observe(seconds)
        for future, rows in zip(batch, results, strict=True):
            metrics.QUEUE_WAIT.observe(rows.queue_seconds)
            future.set_result(rows)


_batchers: weakref.WeakSet[Batcher] = weakref.WeakSet()


@atexit.register
def _finish_running_batches() -> None:
    """A batch that ends while the interpreter does aborts it. A hung one is left behind."""
    for batcher in list(_batchers):
        batcher.close()
        batcher.join(seconds=5)
