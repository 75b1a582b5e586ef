"""Finding, starting and waiting for outside programs."""

import contextlib
import shutil
import socket
import subprocess
import time

import httpx
import pytest

from tests.conftest import ROOT

DOCKER = ROOT / "docker"


def need(program):
    return shutil.which(program) or pytest.skip(f"needs {program} on PATH: see .ci/install-tools")


def run(program, *arguments, **options):
    """The program's output; it must succeed."""
    done = subprocess.run([need(program), *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextlib.contextmanager
def running(program, *arguments, **options):
    with subprocess.Popen([need(program), *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, process=None, seconds=90):
    """The first true result of a condition, which may fail to connect until then."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert not process or process.poll() is None, f"{process.args[0]} has stopped"
        with contextlib.suppress(httpx.TransportError):
            if result := condition():
                return result
        time.sleep(0.05)
    pytest.fail(f"still waiting after {seconds} s")


def replaced(text, changes):
    """A shipped config with other addresses. Each must be there, so that none goes stale."""
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, str(new))
    return text
