"""The server's life: take the port, load and warm the model, serve, drain."""

import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import uvicorn

from service import host, logs
from service.app import create_app
from service.connection import Connection
from service.detector import Detector
from service.errors import SettingsError
from service.gate import Gate
from service.settings import Settings

# Longer than a balancer's usual 60, or it would reuse a connection just as this end closes it.
KEEP_ALIVE_SECONDS = 75

log = logging.getLogger(__name__)


class Server(uvicorn.Server):
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        super().__init__(
            uvicorn.Config(
                create_app(gate),
                http=Connection,
                ws="none",
                lifespan="off",
                log_config=None,
                log_level="warning",
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=int(gate.settings.deadline_seconds) + 2,
            )
        )

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's own, does not raise the signal again at the end, so the exit is 0."""
        if sig == signal.SIGTERM:  # a balancer needs time to notice; a person at Ctrl-C does not
            self.config.timeout_lame_duck = self._gate.settings.drain_seconds
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = self._gate.draining = True


def run(settings: Settings) -> None:
    logs.configure(settings.log_format, settings.log_level)
    host.limit_heap_growth()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until there is something to drain
    with _address_errors(settings):
        listener = _bind(settings.host, settings.port)
    detector = Detector(
        settings.model,
        settings.device,
        settings.precision,
        threads=settings.threads,
        queue_size=settings.queue_size,
        max_pixels=settings.max_pixels,
    )
    detector.warm_up()
    server = Server(Gate(detector, settings))
    gc.freeze()  # or each full collection would stall requests to walk every imported module
    for sig in (signal.SIGINT, signal.SIGTERM):
        signal.signal(sig, server.handle_exit)
    with _address_errors(settings):
        listener.listen(server.config.backlog)
    address, port = listener.getsockname()[:2]
    log.info(
        "Serving %s (%s, %s, %d threads) on http://%s:%d",
        detector.description.name,
        detector.precision,
        detector.device,
        detector.threads,
        f"[{address}]" if ":" in address else address,
        port,
    )
    server.run([listener])
    log.info("Stopped")


def _bind(address: str, port: int) -> socket.socket:
    """Takes the port without listening: callers are turned away, not kept waiting, until ready."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    if os.name == "posix":  # on Windows, this would share a port that is in use
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind((address, port))
    return listener


@contextmanager
def _address_errors(settings: Settings) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SettingsError(
            f"cannot listen on {settings.host} port {settings.port}: {error.strerror}"
        ) from None
