"""How many threads and how much memory this process may use, container limits included."""

import math
import os
from collections.abc import Iterator, Sequence

MOST_THREADS = 1024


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


def processors() -> set[int]:
    """Those that this process may run on."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def thread_limit(root: str = "", neighbours: Sequence[set[int]] = (), own: set[int] | None = None) -> int:
    """`OMP_NUM_THREADS` if it is set, else as many of the processors, or of `own`, as the CPU quota allows.

    `neighbours` are the processors of each rank on this machine, this one too. They share what they have in common.
    """
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return min(int(asked), MOST_THREADS)
    own = own or processors()
    allowed = len(own) // max(1, sum(not own.isdisjoint(each) for each in neighbours))
    quotas = _cgroup_numbers(root, "cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    shares = [math.ceil(quota[0] / quota[1]) // max(1, len(neighbours)) for quota in quotas if len(quota) == 2]
    return max(1, min([allowed, *shares]))


def memory_limit(root: str = "") -> int:
    """Bytes of physical memory and swap, or the container's limit if that is less."""
    lines = _read(f"{root}/proc/meminfo").splitlines()
    swap = sum(1024 * int(line.split()[1]) for line in lines if line.startswith("SwapTotal:"))
    limits = _cgroup_numbers(root, "memory", "memory.max", "memory.limit_in_bytes")
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical + swap, *(limit[0] for limit in limits)])
