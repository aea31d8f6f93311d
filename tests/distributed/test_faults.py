"""A fault on one rank ends the whole job, with a message. A job that hung would be ended after half a minute."""

import textwrap

import pytest

import ndgrad as mx
from ndgrad import gluon, nd
from ndgrad._mpi import links
from tests.core.support import run_alone
from tests.distributed.support import failure, job, launch, needs_mpi, succeeded

pytestmark = [needs_mpi, pytest.mark.cpu_only]


@pytest.mark.parametrize("rank", [0, 2])
@pytest.mark.parametrize(
    "fault, message",
    [
        ("1 / 0", "ZeroDivisionError"),
        ("raise KeyboardInterrupt", "failed, so the job ends"),
        ("os.kill(os.getpid(), 9)", "signal 9"),
        ("sys.exit(3)", "has ended"),
        ("break", "has ended"),
        ("mx._mpi.world.world().mpi.Finalize(); break", "has ended"),
    ],
)
def test_a_rank_fails_and_the_checkpoint_is_whole(fault, message, rank, tmp_path):
    source = f"""
        net = dense(300_000)
        step = training(net)
        for count in range(10**9):
            step()
            if kv.rank == {rank} and count == 3:
                {fault}
            if kv.rank == 0:
                net.save_parameters({str(tmp_path / "last.params")!r})
    """
    assert message in failure(job(3, source, MPIEXEC_TIMEOUT="30"))
    assert nd.load(tmp_path / "last.params")["weight"].shape == (300_000, 2)


def test_an_interrupt_that_is_caught_lets_a_rank_save_and_then_ends_the_job(tmp_path):
    source = f"""
        import pathlib, signal, time
        saved = pathlib.Path({str(tmp_path / "saved")!r})
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        step = training(dense())
        step()
        signal.alarm(1)
        try:
            time.sleep(9) if kv.rank else step()
        except KeyboardInterrupt:
            print("saved", kv.rank, flush=True)
            kv.rank or saved.touch()
            while not saved.exists():  # a rank that ended sooner would fail the other's step before its alarm
                time.sleep(0.01)
    """
    report = failure(job(2, source, MPIEXEC_TIMEOUT="30"))
    assert report.count("saved") == 2 and "rank 0 left an exchange unfinished" in report


@pytest.mark.parametrize("imports", ["os, sys", "os, sys, ndgrad"])
@pytest.mark.parametrize("end", ["sys.exit(0)", "os._exit(2)"])
def test_a_rank_exits_before_it_joins(imports, end):
    source = f"import {imports}; int(os.environ['PMI_RANK']) or {end}; import ndgrad; ndgrad.kv.create('dist_sync')"
    assert "exited before making its kvstore" in failure(launch(2, "-c", source, MPIEXEC_TIMEOUT="30"))


def test_ranks_that_make_no_store_end_when_they_like():
    source = "import os, time, ndgrad; int(os.environ['PMI_RANK']) or os._exit(0); time.sleep(1); print('done')"
    done = launch(2, "-c", source, MPIEXEC_TIMEOUT="30")
    assert (succeeded(done), done.stderr) == ("done\n", "")


def test_a_rank_may_join_late_and_with_a_default_socket_timeout():
    source = """if True:
        import os, socket, time
        socket.setdefaulttimeout(5)
        import ndgrad
        time.sleep(int(os.environ["PMI_RANK"]))
        ndgrad.kv.create("dist_sync")._barrier()
    """
    done = launch(2, "-c", source, MPIEXEC_TIMEOUT="30")
    assert (succeeded(done), done.stderr) == ("", "")


@pytest.mark.parametrize(
    "child, end",
    [
        ("os.fork() or (time.sleep(60), os._exit(0))", "os._exit(0)"),
        ("os.fork() or (os.setsid(), select.select([read], [], [], 60), os._exit(0))", "os._exit(1)"),
        ("os.system('sleep 60 &')", "os.kill(os.getpid(), 9)"),
    ],
)
def test_a_rank_ends_abruptly_while_a_child_holds_its_descriptors(child, end):
    source = f"""
        import select, time, ndgrad
        if int(os.environ["PMI_RANK"]):
            read = os.pidfd_open(os.getppid())  # a child that leaves the session stays as long as the launcher
            {child}
        kv = ndgrad.kv.create("dist_sync")
        kv.rank and {end}
        kv._barrier()
    """
    report = failure(launch(2, "-c", "import os" + textwrap.dedent(source), MPIEXEC_TIMEOUT="30"))
    assert "rank 1 ended abruptly" in report


def test_ranks_end_with_their_launcher():
    source = "import time; kv._barrier(); kv.rank or os.kill(os.getppid(), 9); time.sleep(60)"
    failure(job(2, source, MPIEXEC_TIMEOUT="30"))  # mpiexec waits while any rank holds the proxy's descriptors


@pytest.mark.parametrize("text", ["", "1", "ten", "2.5", "86401"])
def test_a_bad_link_timeout_is_refused(text, monkeypatch):
    monkeypatch.setenv("NDGRAD_LINK_TIMEOUT", text)
    with pytest.raises(ValueError, match="NDGRAD_LINK_TIMEOUT must be"):
        links.timeout()


def test_a_rank_fails_before_it_joins():
    source = "import os, ndgrad; assert os.environ['PMI_RANK'] == '0', 'early'; ndgrad.kv.create('dist_sync')"
    assert "early" in failure(launch(2, "-c", source, MPIEXEC_TIMEOUT="30"))


@pytest.mark.parametrize(
    "source, message",
    [
        ("training(dense(1 + kv.rank))", "'dense0_bias' has shape (1,) on rank 0, and (2,) on rank 1"),
        ("training(dense(prefix=f'net{kv.rank}_'))", "where rank 1 has the parameter 'net1_bias'"),
        ("training(dense(use_bias=not kv.rank))", "rank 0 has the parameter 'dense0_bias'"),
        ("training(net := dense()); net(nd.ones((1, 2 + kv.rank)))", "rank 1 has 'dense0_weight' of shape (1, 3)"),
        ("training(dense())(1 + kv.rank)", "must follow from the global batch size"),
        ("training(dense(), learning_rate=1 + kv.rank)()", "rank 1 has the learning rate 2"),
        ("step = training(net := dense()); net.bias.data()[:] = kv.rank; step()", "'dense0_bias' has other values"),
        ("net = gluon.nn.Dense(1); kv.rank or net.initialize(); training(net)", "has values on rank 0, but not on all"),
        ("training(dense(), optimizer='sgld')()", "each would add noise of its own"),
        ("training(dense(), take='update')()", "call allreduce_grads() before update()"),
        ("kv.init(0, x := nd.ones(1)); kv.rank or kv.set_optimizer(mx.optimizer.SGD()); kv.push(0, x)", "1 pushes"),
        ("kv.init(kv.rank, nd.ones(1))", "where rank 1 has 1 of shape (1,)"),
        ("kv.init(0, nd.ones(1)); kv.push(0, nd.ones(1)) if kv.rank else kv._barrier()", "barrier while rank 1 pushes"),
    ],
)  # fmt: skip
def test_ranks_that_differ_are_told(source, message):
    assert message in failure(job(2, source, MPIEXEC_TIMEOUT="30"))


def test_modules_that_differ_are_told():
    source = """
        module = mx.mod.Module(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2 + kv.rank), label_names=None)
        module.fit(mx.io.NDArrayIter(np.ones((4, 2))), kvstore="dist_sync", num_epoch=1)
    """
    assert "of shape (3, 2)" in failure(job(2, source, MPIEXEC_TIMEOUT="30"))


@pytest.mark.parametrize("name", ["OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "DMLC_NUM_WORKER"])
def test_another_launcher_is_refused(name):
    assert "each would train alone" in failure(job(0, "", **{name: "4"}))


def test_some_ranks_may_finalize_mpi_themselves():
    succeeded(job(2, "from mpi4py import MPI; kv.rank or MPI.Finalize()", MPIEXEC_TIMEOUT="30"))


ON_A_THREAD = "from concurrent.futures import ThreadPoolExecutor as Pool; Pool().submit(kv._barrier).result()"


@pytest.mark.parametrize(
    "source, setting, message",
    [
        ("", dict(MPI4PY_RC_INITIALIZE="0"), "call MPI.Init_thread() before"),
        ("from mpi4py import MPI; MPI.Finalize(); kv._barrier()", {}, "cannot be used after MPI.Finalize()"),
        (ON_A_THREAD, dict(MPI4PY_RC_THREAD_LEVEL="funneled"), "only its first thread"),
    ],
)
def test_calls_that_mpi_forbids_are_refused(source, setting, message):
    assert message in failure(job(0, source, **setting))


def test_another_thread_may_exchange():
    succeeded(job(2, ON_A_THREAD, MPIEXEC_TIMEOUT="30"))


def test_a_missing_mpi4py_names_the_extra():
    source = """
        import sys
        sys.modules["mpi4py"] = None
        try:
            mx.gluon.Trainer([], "sgd", kvstore="dist_sync")
        except ImportError as error:
            print(error)
    """
    assert 'pip install "ndgrad[dist]"' in run_alone(source)


def test_dist_async_is_refused():
    for make in mx.kv.create, lambda name: gluon.Trainer([], "sgd", kvstore=name):
        with pytest.raises(ValueError, match="no parameter server; use 'dist_sync'"):
            make("dist_async")
