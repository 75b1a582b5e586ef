import os

import pytest

from service import host
from service.detector import Detector

V1 = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Lays out the control groups of a 64-core host."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)

    def lay_out(membership, groups):
        files = {f"sys/fs/cgroup/{name}": text for name, text in groups.items()}
        for name, text in {"proc/self/cgroup": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return lay_out


@pytest.mark.parametrize(
    ("membership", "groups", "cpus"),
    [
        ("0::/", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/", {"cpu.max": "50000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/", {"cpu.max": "9900000 100000\n"}, 64),
        ("0::/", {}, 64),
        ("0::/pod/app", {"pod/cpu.max": "200000 100000", "pod/app/cpu.max": "max 100000"}, 2),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/a1", V1 | {"cpu/cpu.cfs_quota_us": "200000\n"}, 2),
        ("2:cpu,cpuacct:/", V1 | {"cpu/cpu.cfs_quota_us": "-1\n"}, 64),
    ],
)
def test_the_quota_is_read(machine, membership, groups, cpus):
    assert host.usable_cpus(machine(membership, groups)) == cpus


def test_a_quota_of_two_gives_two_compute_threads(machine, monkeypatch, tiny_model):
    root = machine("0::/", {"cpu.max": "200000 100000"})
    monkeypatch.setattr(host.usable_cpus, "__defaults__", (root,))
    detector = Detector(tiny_model, "cpu")
    detector.warm_up()
    sessions = detector._runtime._sessions.values()
    assert [session.get_session_options().intra_op_num_threads for session in sessions] == [2, 1]
    assert detector._runtime.streams == 2
