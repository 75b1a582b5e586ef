"""A real `fcos serve` process on a free loopback port, for any test that needs one."""

import http.client
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

FCOS = [sys.executable, "-m", "fcos_cli"]
PATIENCE = 60  # only a failing test ever waits this long


def environment(**settings):
    """This process's environment, with these as its only FCOS_* variables."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("FCOS_")}
    return kept | {f"FCOS_{name.upper()}": str(value) for name, value in settings.items()}


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program} on PATH")


def wait_for(condition):
    end = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < end, "timed out"
        time.sleep(0.02)
    return result


class Server:
    def __init__(self, process, log_file):
        self.process, self._log_file = process, log_file
        self.port = int(wait_for(self._announcement)[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = httpx.Client(base_url=self.url, timeout=PATIENCE, trust_env=False)

    def _announcement(self):
        assert self.process.poll() is None, self.log
        return re.search(r" on http://\S+:(\d+)", self.log)

    @property
    def log(self):
        return self._log_file.read_text()

    def detect(self, photo, headers=None, **params):
        return self.client.post("/detect", content=photo, params=params, headers=headers)

    def metric(self, name, **labels):
        """The sum of the samples that have this name and these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.client.get("/metrics").text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def begin(self, body, headers=None, path="/detect"):
        """Sends a POST, or the start of one, and returns the socket. See `finish`."""
        headers = headers or {"Content-Length": len(body)}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        connection.sendall(f"POST {path} HTTP/1.1\r\nHost: test\r\n{head}\r\n".encode() + body)
        return connection


def finish(connection):
    """The reply on a socket from `Server.begin`."""
    with connection, http.client.HTTPResponse(connection) as reply:
        reply.begin()
        return httpx.Response(reply.status, headers=reply.getheaders(), content=reply.read())


@contextmanager
def serving(**settings):
    """`with serving(model=folder, api_key="k") as server:` takes any setting by its name."""
    env = environment(**{"port": 0, "device": "cpu"} | settings)
    with tempfile.TemporaryDirectory() as folder:
        log_file = Path(folder) / "log"
        with log_file.open("w") as log:
            process = subprocess.Popen([*FCOS, "serve"], env=env, stdout=log, stderr=log)
        try:
            server = Server(process, log_file)
            with server.client:
                yield server
        finally:
            process.kill()
            process.wait()
