"""How many threads and how much memory this process may use, container limits included."""

import math
import os
from collections.abc import Iterator

_MOST_THREADS = 1024


def _read(path: str) -> str:
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return ""


def _cgroup_numbers(root: str, controller: str, *names: str) -> Iterator[list[int]]:
    """The limits in the named files of our control group and of each group above it."""
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        parts = [part for part in group.split("/") if part]
        for depth in range(len(parts) + 1):
            folder = os.path.join(f"{root}/sys/fs/cgroup", controller if controllers else "", *parts[:depth])
            words = " ".join(_read(f"{folder}/{name}") for name in names).split()
            if words and all(word.isdigit() for word in words):  # no limit reads "max" or -1
                yield [int(word) for word in words]


def thread_limit(root: str = "") -> int:
    """`OMP_NUM_THREADS` if it is set, else the processors that affinity and the CPU quota allow."""
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return min(int(asked), _MOST_THREADS)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = _cgroup_numbers(root, "cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([allowed, *(math.ceil(quota[0] / quota[1]) for quota in quotas if len(quota) == 2)])


def memory_limit(root: str = "") -> int:
    """Bytes of physical memory and swap, or the container's limit if that is less."""
    lines = _read(f"{root}/proc/meminfo").splitlines()
    swap = sum(1024 * int(line.split()[1]) for line in lines if line.startswith("SwapTotal:"))
    limits = _cgroup_numbers(root, "memory", "memory.max", "memory.limit_in_bytes")
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *(limit[0] for limit in limits)]) + swap
