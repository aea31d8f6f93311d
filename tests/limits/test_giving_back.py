"""Memory that arrays no longer use goes back to the system."""

import sys
import textwrap

import pytest

from ndgrad._core.storage import SANITIZED
from tests.core.support import run_python

pytestmark = pytest.mark.skipif(SANITIZED or sys.platform != "linux", reason="it counts the process's pages")
PRELUDE = """
    import resource, time, numpy, ndgrad as mx
    def mib(field="VmRSS"):
        return int(open("/proc/self/status").read().split(field + ":")[1].split()[0]) >> 10
    def fill():
        arrays = [mx.nd.ones(size) for size in [5_000] * 2000 + [200_000] * 100 + [10_000_000] * 3]
        return mx.nd.ones(5_000)  # which stays on top of the heap
    mx.nd.ones(1_000_000).sum()
    before = mib()
"""


def printed(script):
    return list(map(int, run_python("-c", textwrap.dedent(PRELUDE) + textwrap.dedent(script)).stdout.split()))


def test_empty_cache_gives_all_of_it_back():
    cached, left = printed("""
        kept = fill()
        cached = mib() - before
        mx.cpu().empty_cache()
        print(cached, mib() - before)
    """)
    assert cached > 200 and left < 10


def test_an_idle_process_gives_it_back_by_itself():
    [left] = printed("""
        kept, start = fill(), time.monotonic()
        while mib() - before >= 10 and time.monotonic() - start < 60:
            time.sleep(0.05)
        print(mib() - before)
    """)
    assert left < 10


def test_numpy_can_have_it_under_a_limit_on_addresses():
    assert printed("""
        resource.setrlimit(resource.RLIMIT_AS, (mib("VmSize") + 600 << 20,) * 2)
        arrays = [mx.nd.empty(25 << 20) for _ in range(4)]
        del arrays
        print(numpy.empty(400 << 20, "uint8").size >> 20)
    """) == [400]
