"""How the server starts, fails to start, and stops."""

import os
import signal
import socket
import subprocess

import pytest

from tests.service.live import FCOS, PATIENCE, environment, finish, serving, wait_for
from tests.service.tiny_model import assert_finds, encoded, scene, write_model

BOX = (20, 30, 100, 80)
PHOTO = encoded(scene(red=BOX))


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model")


@pytest.fixture
def gpu_without_cuda(tmp_path, monkeypatch):
    """NVIDIA's tool is on PATH, as where there is a GPU, and CUDA can reach no device."""
    (tmp_path / "nvidia-smi").touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")


def failure(model, *options):
    command = [*FCOS, "serve", "--model", model, "--port", "0", "--device", "cpu", *options]
    run = subprocess.run(
        command, env=environment(), capture_output=True, text=True, timeout=PATIENCE
    )
    assert run.returncode == 1
    (line,) = (run.stdout + run.stderr).splitlines()
    return line


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("model.json", lambda data: data[:30], "model.json is damaged"),
        ("model.json", lambda data: data.replace(b'"format": 1', b'"format": 2'), "upgrade fcos"),
        ("model.json", lambda data: data.replace(b'"red",', b""), "tiny does not run"),
        ("float32.onnx", lambda data: data[:300], "float32.onnx cannot be loaded"),
    ],
)
def test_a_damaged_model_is_one_line(model, file, damage, cause):
    (model / file).write_bytes(damage((model / file).read_bytes()))
    assert cause in failure(model)


def test_a_wrong_path_is_one_line(tmp_path):
    assert "missing is not a model folder" in failure(tmp_path / "missing")


def test_a_busy_port_is_one_line(model):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert f"port {port}: Address already in use" in failure(model, "--port", str(port))


def test_cuda_that_cannot_load_stops_start_up(model, gpu_without_cuda):
    assert "pip install 'onnxruntime-gpu[cuda,cudnn]'" in failure(model, "--device", "cuda")


def test_auto_falls_back_to_the_cpu_and_says_so(model, gpu_without_cuda):
    with serving(model=model, device="auto") as server:
        assert "the CPU will do the work. CUDA cannot be used" in server.log
        assert "(float32, cpu," in server.log
        assert server.client.get("/model").json()["device"] == "cpu"
        assert server.metric("fcos_model_info", device="cpu") == 1
        assert_finds(server.detect(PHOTO), red=BOX)

        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(PATIENCE) == 0
        assert "Traceback" not in server.log


def test_sigterm_fails_readiness_finishes_accepted_requests_and_exits_0(tmp_path):
    with serving(model=write_model(tmp_path, rounds=100), drain_seconds=2) as server:
        uploading = server.begin(PHOTO[:100], {"Content-Length": len(PHOTO)})
        queued = [server.begin(PHOTO) for _ in range(4)]
        server.process.terminate()
        wait_for(lambda: server.client.get("/readyz").status_code == 503)
        assert server.client.get("/healthz").status_code == 200

        def port_is_closed():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", server.port)) != 0

        wait_for(port_is_closed)
        uploading.sendall(PHOTO[100:])
        for caller in (uploading, *queued):
            assert_finds(finish(caller), red=BOX)
        assert server.process.wait(PATIENCE) == 0
