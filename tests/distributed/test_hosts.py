"""Jobs on two network namespaces, which stand for two machines and talk over TCP."""

import os
import shutil
import subprocess
import sys
import textwrap

import pytest

from tests.core.support import ROOT
from tests.distributed.support import MPIEXEC, PRELUDE, failure, needs_mpi, succeeded

pytestmark = [needs_mpi, pytest.mark.cpu_only]

UNSHARE = "unshare", "-rnmpf", "--mount-proc", "--kill-child"
PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
TRAINING = PRELUDE.format(context="cpu()")


@pytest.fixture(scope="module", autouse=True)
def namespaces():
    if not all(shutil.which(each, path=PATH) for each in ("unshare", "nsenter", "ip", "tc")):
        pytest.skip("needs util-linux and iproute2")
    probe = """
        mount -t sysfs none /sys
        ip link add name near type veth peer name far
        tc qdisc add dev near root tbf rate 1mbit burst 16k latency 1s
    """
    done = subprocess.run([*UNSHARE, "sh", "-ec", probe], env=dict(PATH=PATH), capture_output=True, text=True)
    if done.returncode:
        pytest.skip(f"cannot make linked namespaces: {done.stderr}")


def on_two_hosts(source, prelude="import os, sys, time, ndgrad as mx\n", ranks=2, rate="100mbit"):
    """Odd ranks are on the far host."""
    script = ROOT / "tests/distributed/two_hosts.sh"
    program = sys.executable, "-c", prelude + textwrap.dedent(source)
    env = os.environ | dict(PATH=PATH, MPIEXEC_TIMEOUT="60", NDGRAD_LINK_TIMEOUT="3")
    command = *UNSHARE, script, rate, MPIEXEC, "-n", str(ranks), *program
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=120)


def test_training_over_a_slow_link_outlasts_a_busy_rank_and_a_short_outage():
    source = """
        import ctypes, pathlib
        net = dense(20_000, in_units=2, use_bias=False)
        net.weight.data()[:] = kv.rank
        step = training(net, learning_rate=1)
        step()
        if kv.rank:
            os.system("ip link set wire down; sleep 0.3; ip link set wire up")
            ctypes.PyDLL(None).sleep(4)  # holds the GIL for longer than the link's timeout
        step()
        assert kv.local_rank == 0 and (net.weight.data().asnumpy() == [-4, -2]).all()
        assert int(pathlib.Path("/sys/class/net/wire/statistics/rx_bytes").read_text()) > 2 * 160_000
    """
    assert "ndgrad" not in succeeded(done := on_two_hosts(source, TRAINING, rate="4mbit")) + done.stderr


def test_a_broken_link_ends_the_ranks_on_both_sides():
    source = """
        step = training(dense(20_000))
        for count in range(10**9):
            step()
            if kv.rank == 1 and count == 2:
                os.system("ip link set wire down")
    """
    assert "rank 0 has lost its link to 10.0.0.2" in failure(on_two_hosts(source, TRAINING, ranks=4))


@pytest.mark.parametrize("end, delay", [("sys.exit(0)", 1), ("time.sleep(1); os._exit(1)", 0)])
def test_the_only_rank_of_a_host_exits_before_or_while_another_joins(end, delay):
    source = f"""
        if os.environ["PMI_RANK"] == "1":
            {end}
        time.sleep({delay})
        mx.kv.create("dist_sync")
    """
    assert "rank 1 exited before making its kvstore" in failure(on_two_hosts(source))


@pytest.mark.parametrize(
    "source",
    [
        "int(os.environ['PMI_RANK']) and os._exit(0); time.sleep(1)",
        "from mpi4py import MPI; MPI.COMM_WORLD.Barrier()",
        "os.system(sys.executable + ''' -c 'import ndgrad; ndgrad.kv.create(\"dist_sync\")' ''') and sys.exit(1)",
    ],
)
def test_ranks_that_make_no_store_end_normally(source):
    assert "ndgrad" not in succeeded(done := on_two_hosts(source)) + done.stderr


def test_an_exception_ends_ranks_that_have_made_no_store():
    source = "1 / (1 - int(os.environ['PMI_RANK'])); time.sleep(90)"
    assert "ZeroDivisionError" in failure(on_two_hosts(source))
