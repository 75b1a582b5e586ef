"""Replicas come and go under steady load, and every request still gets its own answer."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.docker.programs import wait_for
from tests.docker.stack import served
from tests.service.tiny_model import assert_finds, encoded, scene

PADDING = [0, 0, *[20_000_000] * 4]  # a caller each: most uploads are large


@contextmanager
def steady_load(client):
    """Yields a function that waits for more replies. Any lost request fails the test."""
    stop, replies = threading.Event(), []

    def call(index):
        box = (20 + 20 * index, 30, 60 + 20 * index, 90)
        photo = encoded(scene(red=box)).ljust(PADDING[index], b"\0")
        while not stop.wait(0.05):
            assert_finds(client.post("/detect", content=photo), red=box)
            replies.append(index)

    def more(count=18):
        goal = len(replies) + count
        wait_for(lambda: len(replies) >= goal or any(caller.done() for caller in callers))

    with ThreadPoolExecutor(len(PADDING)) as pool:
        callers = [pool.submit(call, index) for index in range(len(PADDING))]
        try:
            yield more
        finally:
            stop.set()
        for caller in callers:
            caller.result()
    print(f"{len(replies)} requests, {sum(PADDING[i] > 0 for i in replies)} large, none lost")


def test_a_rolling_restart_loses_no_request(stack):
    old = [stack.add_replica(), stack.add_replica()]
    with steady_load(stack.start_balancer()) as more:
        more()
        for replica, address in zip(old, [old[0].host, None], strict=True):  # kept, then new
            replica.process.terminate()
            assert replica.process.wait() == 0
            stack.unlist(replica)
            new = stack.add_replica(address)
            wait_for(lambda new=new: served(new))
        more()


def test_killing_a_replica_loses_no_request(stack):
    victim, _ = stack.add_replica(), stack.add_replica()
    with steady_load(stack.start_balancer()) as more:
        wait_for(lambda: served(victim))
        victim.process.send_signal(signal.SIGSTOP)  # so that it surely dies holding requests
        more()
        victim.process.kill()
        more()
    assert "reset by peer" in stack.log.read_text()


def test_a_request_is_retried_even_if_the_replicas_changed_while_it_waited(stack):
    victim, _ = stack.add_replica(), stack.add_replica()
    with steady_load(stack.start_balancer()) as more:
        victim.process.send_signal(signal.SIGSTOP)
        more()
        stack.unlist(victim)
        try:
            new = stack.add_replica()
            wait_for(lambda: served(new))
        finally:
            victim.process.kill()
        more()
