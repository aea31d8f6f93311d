"""Instruction sets, threads, forks and container limits."""

import os
import textwrap

import pytest

from ndgrad import runtime
from ndgrad._base import machine as _machine
from ndgrad._core.storage import SANITIZED
from tests.core.support import BUILT_SETS, run_alone, run_python

pytestmark = pytest.mark.cpu_only
needs_openmp = pytest.mark.skipif(not runtime.has_openmp(), reason="this build is single-threaded")
# These test Python code, over kernels that the rest also reach.
SAME_ON_EVERY_SET = """test_machine test_package test_docs test_editors deep_tape
    test_a_loaded_symbol_gives test_an_executor_gives_the_eager test_aliases_and_methods test_out_is_filled"""


@pytest.mark.parametrize("name", [each for each in BUILT_SETS if each != runtime.instruction_set()])
def test_the_other_instruction_sets(name):
    assert run_alone("print(mx.runtime.instruction_set())", NDGRAD_ISA=name) == name
    others = "not ({})".format(" or ".join(SAME_ON_EVERY_SET.split()))
    folders = [f"tests/{each}" for each in ("core", "formats", "gluon", "graph", "numpy", "optable")]
    done = run_python("-m", "pytest", "-qx", "-p", "no:cacheprovider", "-k", others, *folders, NDGRAD_ISA=name)
    assert done.returncode == 0, done.stdout[-3000:]


def test_an_unknown_instruction_set_is_refused():
    assert "NDGRAD_ISA is 'mmx'" in run_python("-c", "import ndgrad", NDGRAD_ISA="mmx").stderr


COUNT_THREADS = """
    before = set(os.listdir("/proc/self/task"))
    large, small, seen = nd.ones(1 << 20), nd.ones(60_000), set()
    for _ in range(5):
        assert (float((small + small).sum()), float((large + large).sum())) == (120_000, 2 << 20)
        seen |= set(os.listdir("/proc/self/task"))
    print(mx.runtime.thread_count(), 1 + len(seen - before))
"""


@needs_openmp
@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="threads cannot be listed")
@pytest.mark.parametrize(
    "setting, printed",
    [({}, "6 6"), (dict(OMP_THREAD_LIMIT="3"), "3 3"), (dict(OMP_MAX_ACTIVE_LEVELS="0"), "6 1")],
    ids=["jobs of two sizes", "a limit", "a team smaller than asked"],
)
def test_threads_are_started_once(setting, printed):
    assert run_alone(COUNT_THREADS, OMP_NUM_THREADS="6", **setting) == printed


@needs_openmp
@pytest.mark.parametrize("setting", [dict(OMP_PROC_BIND="true"), dict(OMP_PLACES="cores")], ids=str)
def test_binding_threads_does_not_cost_any(setting, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    script = "print(mx.runtime.thread_count(), sorted(mx._cpu.parallel.processors()))"
    assert run_alone(script, **setting) == run_alone(script)


@needs_openmp
def test_threadpoolctl_limits_the_threads():
    pytest.importorskip("threadpoolctl")
    script = """
        import threadpoolctl
        with threadpoolctl.threadpool_limits(2, "openmp"):
            print(mx.runtime.thread_count())
        print(mx.runtime.thread_count())
    """
    assert run_alone(script, OMP_NUM_THREADS="6").split() == ["2", "6"]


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


@pytest.mark.skipif(SANITIZED, reason="nothing is cached")
@pytest.mark.skipif(not os.path.exists("/proc/self/smaps_rollup"), reason="pages cannot be counted")
def test_the_cache_leaves_room_under_a_containers_limit():
    script = """
        import importlib.util, re, sys
        spec = importlib.util.spec_from_file_location("ndgrad._base.machine", "ndgrad/_base/machine.py")
        sys.modules[spec.name] = machine = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(machine)
        machine.memory_limit = lambda: 512 << 20
        from ndgrad import nd
        from ndgrad._core.storage import memory_stats

        arrays = [nd.ones(4 << 20) for _ in range(10)]
        del arrays
        offered = int(re.search(r"LazyFree: *([0-9]+)", open("/proc/self/smaps_rollup").read())[1]) >> 10
        cached, array = memory_stats()[1] >> 20, nd.ones(80 << 20)
        print(cached, offered, sum(memory_stats()) >> 20)
    """
    cached, offered, held = map(int, run_python("-c", textwrap.dedent(script)).stdout.split())
    assert cached == 160 and 64 <= offered <= 96 and held <= 384


def test_a_containers_limit_does_not_count_its_hosts_swap(tmp_path):
    files = {"proc/meminfo": "SwapTotal: 8000000 kB", "proc/self/cgroup": "0::/", "sys/fs/cgroup/memory.max": "4096"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert _machine.memory_limit(tmp_path) == 4096
