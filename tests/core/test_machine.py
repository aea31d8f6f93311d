"""Instruction sets, threads, forks and container limits."""

import os

import pytest

from ndgrad import _machine, runtime
from tests.core.support import BUILT_SETS, run_alone, run_python

pytestmark = pytest.mark.cpu_only


@pytest.mark.parametrize("name", [each for each in BUILT_SETS if each != runtime.instruction_set()])
def test_the_other_instruction_sets(name):
    assert run_alone("print(mx.runtime.instruction_set())", NDGRAD_ISA=name) == name
    others = "not (test_machine or test_package or deep_tape or 2_to_the_31)"
    folders = [f"tests/{each}" for each in ("core", "formats", "gluon", "graph", "numpy", "optable")]
    done = run_python("-m", "pytest", "-qx", "-p", "no:cacheprovider", "-k", others, *folders, NDGRAD_ISA=name)
    assert done.returncode == 0, done.stdout[-3000:]


def test_an_unknown_instruction_set_is_refused():
    assert "NDGRAD_ISA is 'mmx'" in run_python("-c", "import ndgrad", NDGRAD_ISA="mmx").stderr


def test_a_forked_child_computes():
    script = """
        import signal
        x = nd.ones(1 << 20)
        (x + x).sum()
        if os.fork() == 0:
            signal.alarm(30)
            os._exit(int((x + x).sum()) >> 20)
        print(os.waitstatus_to_exitcode(os.wait()[1]), int(x.sum()))
    """
    assert run_alone(script, OMP_NUM_THREADS="2") == f"2 {1 << 20}"


@pytest.mark.parametrize(
    "files, threads, memory",
    [
        ({"proc/self/cgroup": "0::/a/b", "a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3, None),
        ({"proc/self/cgroup": "0::/", "cpu.max": "50000 100000", "memory.max": "1000000\n"}, 1, 1000000),
        ({"proc/self/cgroup": "0::/", "cpu.max": "max 100000", "memory.max": "max"}, 6, None),
        (
            {
                "proc/self/cgroup": "4:cpu,cpuacct:/docker/1f\n3:memory:/docker/1f",
                "cpu/cpu.cfs_quota_us": "200000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "5000",
            },
            2,
            5000,
        ),
        ({"proc/self/cgroup": "4:cpu:/", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 6, None),
        ({}, 6, None),
    ],
)
def test_affinity_and_container_limits(files, threads, memory, tmp_path, monkeypatch):
    for name, text in files.items():
        path = tmp_path / (name if name.startswith("proc") else f"sys/fs/cgroup/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.setenv("OMP_NUM_THREADS", "")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6), raising=False)
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    assert (_machine.thread_limit(tmp_path), _machine.memory_limit(tmp_path)) == (threads, memory or physical)
    monkeypatch.setenv("OMP_NUM_THREADS", "7,2")
    assert _machine.thread_limit(tmp_path) == 7
