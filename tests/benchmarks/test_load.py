"""The load generator, against a server whose clock moves only when it finishes a batch."""

import socket
import threading
from collections import deque
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest

from benchmarks import load
from benchmarks.load import BenchmarkError, Load, get, throughput


@contextmanager
def bursty_server(monkeypatch, clients, batch, status=200):
    """Once every client waits, answers the oldest `batch`: 4 a second, after a slow start."""
    clock, waiting = [0], deque()
    monkeypatch.setattr(load, "time", SimpleNamespace(perf_counter=lambda: clock[0]))

    def serve():
        with suppress(OSError):
            while True:
                while len(waiting) < clients:
                    waiting.append(listener.accept()[0])
                    waiting[-1].recv(1000)
                clock[0] += batch / 4 if clock[0] else 100
                for _ in range(batch):
                    with waiting.popleft() as connection:
                        connection.sendall(b"HTTP/1.1 %d \r\n\r\nbusy" % status)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        with Load(listener.getsockname()[1]) as generator:
            yield generator
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize(("clients", "batch"), [(1, 1), (8, 1), (8, 8), (64, 2), (64, 16)])
def test_neither_the_start_nor_bursts_bias_the_throughput(monkeypatch, clients, batch):
    with bursty_server(monkeypatch, clients, batch) as generator:
        latencies = generator.latencies([get("/")] * 8, clients, seconds=3)
    assert throughput(clients, latencies) == 4
    assert len(latencies) == max(16, clients)


def test_a_refusal_is_an_error_and_not_a_quick_reply(monkeypatch):
    with (
        bursty_server(monkeypatch, 1, 1, status=503) as generator,
        pytest.raises(BenchmarkError, match=r"503.*busy"),
    ):
        generator.latencies([get("/")], 1, seconds=1)
