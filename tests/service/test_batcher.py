"""The order and size of batches, with the tiny model held back until the queue is as wanted."""

import sys
import threading
import time
from dataclasses import replace

import pytest

from service.batcher import Batcher
from service.canvas import place
from service.description import Description
from service.errors import DeadlineError, InferenceError
from service.images import Photo
from service.query import Query
from service.runtime import CpuRuntime
from tests.service.live import PATIENCE, wait_for
from tests.service.tiny_model import encoded, scene

WIDE, TALL = (128, 96), (96, 128)


class Held(CpuRuntime):
    def __init__(self, model, threads):
        self.description = Description.read(model)
        super().__init__(model, self.description, None, threads)
        self.batcher, self.go, self.batches = Batcher(self), threading.Event(), []

    def run(self, inputs, alone):
        self.batches.append(([tuple(size) for size in inputs["sizes"]], alone))
        self.go.wait(PATIENCE)
        return super().run(inputs, alone)

    def submit(self, size, seconds_left=PATIENCE, **changes):
        placed = place(Photo(encoded(scene(size))), self.description.preprocessing)
        query = replace(Query.checked(self.description), **changes)
        return self.batcher.submit(placed, query, seconds_left)

    def occupy(self):
        future = self.submit(WIDE)
        wait_for(lambda: self.batches)
        return future

    def finish(self, futures):
        self.go.set()
        errors = [future.exception(PATIENCE) for future in futures]
        self.batcher.close()
        return errors


def test_the_oldest_goes_first_with_others_of_its_canvas(tiny_model):
    held = Held(tiny_model, threads=1)
    held.occupy()
    held.finish([held.submit(size) for size in (WIDE, TALL, WIDE, WIDE, WIDE, TALL)])
    assert [sizes for sizes, _ in held.batches[1:]] == [[WIDE] * 2, [TALL] * 2, [WIDE] * 2]


def test_a_lone_picture_gets_every_core_and_a_crowd_gets_one_each(tiny_model):
    held = Held(tiny_model, threads=2)
    held.occupy()
    futures = [held.submit(WIDE) for _ in range(4)]
    assert held.batches == [([WIDE], True)]
    held.finish(futures)
    assert ([WIDE] * 2, False) in held.batches


def test_a_cancelled_picture_leaves_the_queue_and_never_runs(tiny_model):
    held = Held(tiny_model, threads=1)
    running = held.occupy()
    assert held.submit(TALL).cancel()
    assert held.batcher.depth == 0
    assert held.finish([running, held.submit(WIDE)]) == [None, None]
    assert [sizes for sizes, _ in held.batches] == [[WIDE], [WIDE]]


def test_a_picture_that_would_finish_too_late_gives_way(tiny_model):
    held = Held(tiny_model, threads=1)
    held.occupy()
    time.sleep(0.2)  # so a batch is known to take longer than the next picture has left
    errors = held.finish([held.submit(TALL, seconds_left=0.2), held.submit(WIDE)])
    assert [type(error) for error in errors] == [DeadlineError, type(None)]
    assert [sizes for sizes, _ in held.batches] == [[WIDE], [WIDE]]


def test_a_batch_that_cannot_be_built_fails_and_the_next_one_works(tiny_model):
    held = Held(tiny_model, threads=1)
    held.occupy()
    errors = held.finish([held.submit(WIDE, threshold="high"), held.submit(TALL)])
    assert isinstance(errors[0], InferenceError)
    assert errors[1] is None


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_dead_stream_is_a_fault(tiny_model):
    held = Held(tiny_model, threads=1)
    assert held.batcher.fault(PATIENCE) is None
    held.run = lambda *_: sys.exit()
    held.submit(WIDE)
    assert wait_for(lambda: held.batcher.fault(PATIENCE)) == "an inference thread has died"
