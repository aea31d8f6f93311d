"""Several ranks end with the weights of one process on the whole batch."""

import functools
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import gluon, nd
from ndgrad._base import machine
from tests.core.support import ROOT
from tests.distributed.programs import WAYS
from tests.distributed.support import command, job, launch, needs_mpi, succeeded

pytestmark = needs_mpi


@functools.cache
def weights(ranks, store):
    """Of each rank. Every rank has another seed."""
    with tempfile.TemporaryDirectory() as folder:
        succeeded(launch(ranks, "-m", "tests.distributed.programs", mx.current_context().device_type, store, folder))
        return [dict(np.load(each)) for each in sorted(Path(folder).iterdir())]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("ranks, store", [(0, "dist_sync"), (2, "dist_sync"), (3, "dist_device_sync")])
def test_ranks_match_one_process_and_each_other(ranks, store, way):
    [alone], (first, *others) = weights(0, "device"), weights(ranks, store)
    assert len(others) == max(ranks - 1, 0) and first.keys() == alone.keys()
    for key in [each for each in alone if each.split()[0] == way]:
        for other in others:
            np.testing.assert_array_equal(other[key], first[key], key)
        if "normalized" not in way:  # each rank normalizes by its own samples
            np.testing.assert_allclose(first[key], alone[key], rtol=0, atol=2e-6, err_msg=key)


def test_two_contexts_match_one():
    [alone] = weights(0, "device")
    pairs = [(each, alone[key.replace("contexts", "eager")]) for key, each in alone.items() if "contexts" in key]
    if not pairs:
        pytest.skip("there is one GPU")
    for got, want in pairs:
        np.testing.assert_allclose(got, want, rtol=0, atol=2e-6)


def test_the_store():
    source = """
        arrays = [nd.full(shape, kv.rank + 1, dtype=dtype) for shape, dtype in [
            ((2, 3), "float16"), ((), "float64"), ((0, 2), "float32"), ((3,), "int64"), ((1 << 20) + 3, "float32")]]
        keys, outs = list(range(5)), [each * 0 for each in arrays]
        kv.init(keys, arrays)
        kv.pull(keys, outs)
        assert all((each.asnumpy() == 1).all() for each in outs)
        kv.push(keys, [[each, each] for each in arrays])
        kv.pull(keys, outs)
        assert all((each.asnumpy() == 12).all() for each in outs)
        kv.pushpull(3, big := arrays[3] + 2**60)
        assert (big.asnumpy() == 3 * 2**60 + 6).all() and (arrays[4].asnumpy() == kv.rank + 1).all()
        kv._barrier()
        os.write(1, f"{kv.rank},{kv.local_rank},{kv.num_workers},{kv.type} ".encode())
    """
    assert sorted(succeeded(job(3, source)).split()) == [f"{rank},{rank},3,dist_sync" for rank in range(3)]


def test_an_array_too_large_for_one_call_travels_in_pieces():
    source = """
        mx._mpi.buckets.PIECE = 16
        for key, size in enumerate([0, 4, 11]):
            kv.init(key, x := nd.array(np.arange(size) + kv.rank))
            kv.pull(key, first := nd.zeros(size))
            kv.pushpull(key, x)
            assert first.asnumpy().tolist() == list(range(size))
            assert x.asnumpy().tolist() == list(range(1, 2 * size, 2))
    """
    succeeded(job(2, source))


@pytest.mark.cpu_only
def test_np_parameters_in_half_precision():
    source = """
        mx.npx.set_np()
        net = gluon.nn.Dense(1, dtype="float16", use_bias=False)
        net.initialize(mx.init.Constant(kv.rank + 1))
        settings = dict(learning_rate=1, multi_precision=True)
        trainer = gluon.Trainer(net.collect_params(), "sgd", settings, kv, update_on_kvstore=False)
        with autograd.record():
            y = net(mx.np.ones((1, 1), "float16") * (kv.rank + 1))
        y.backward()
        trainer.step(4)
        assert [each.item() for each in (y, net.weight.grad(), net.weight.data())] == [kv.rank + 1, 3, 0.25]
    """
    succeeded(job(2, source))


@pytest.mark.cpu_only
def test_ranks_share_the_cores(monkeypatch):
    source = "os.write(1, b'%d ' % mx.runtime.thread_count())"
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert succeeded(job(2, source)).split() == [str(machine.thread_limit(neighbours=[machine.processors()] * 2))] * 2
    assert succeeded(job(2, source, OMP_NUM_THREADS="3")).split() == ["3", "3"]
    monkeypatch.setattr(machine, "processors", lambda: set(range(8)))
    everywhere, bound = [set(range(8))] * 3, [set(range(8)), set(range(8, 16))]
    assert [machine.thread_limit("/absent", each) for each in (everywhere, bound, everywhere * 9)] == [2, 8, 1]


@pytest.mark.cpu_only
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("length, parts", [(10, 3), (9, 3), (2, 5), (0, 2)])
def test_shards_are_equally_long_and_cover_the_data(length, parts, shuffle):
    for drop_last, each_has in (False, -(-length // parts)), (True, length // parts):
        samplers = [gluon.data.ShardedSampler(length, parts, at, shuffle, 7, drop_last) for at in range(parts)]
        shards = [list(each) for each in samplers]
        assert {len(each) for each in shards + samplers} == {each_has}
        assert len(set(np.ravel(shards))) == min(length, each_has * parts)


@pytest.mark.cpu_only
def test_a_shard_changes_with_the_epoch_and_can_resume():
    sampler, resumed = (gluon.data.ShardedSampler(100, 2, 1, shuffle=True) for _ in range(2))
    resumed.epoch = 1
    assert list(sampler) != list(sampler) == list(resumed)
    with pytest.raises(ValueError, match="below num_parts"):
        gluon.data.ShardedSampler(100, 2, 2)


@pytest.mark.cpu_only
def test_the_example_resumes_after_its_job_is_stopped(tmp_path):
    pytest.importorskip("sklearn")
    example = "-m", "examples.digits_distributed", "--checkpoints"
    with subprocess.Popen(
        command(2, *example, tmp_path / "a", "--epochs=500"), cwd=ROOT, stdout=subprocess.PIPE
    ) as first:
        next(line for line in first.stdout if line.startswith(b"epoch 2/"))
        first.send_signal(signal.SIGTERM)
    epochs = max(int(each.stem) for each in (tmp_path / "a").glob("*.states")) + 4
    resumed, whole = (succeeded(launch(2, *example, tmp_path / name, f"--epochs={epochs}")) for name in "ab")
    assert f"after {epochs - 4} epoch(s)" in resumed
    assert float(re.findall(r"([\d.]+)%", whole)[-1]) > 95
    got, want = (nd.load(tmp_path / name / f"{epochs}.params") for name in "ab")
    for name, array in want.items():
        np.testing.assert_array_equal(got[name].asnumpy(), array.asnumpy())


def test_a_step_after_allreduce_grads_sums_once():
    source = """
        net = dense(use_bias=False, in_units=2)
        trainer = gluon.Trainer(net.collect_params(), "sgd", dict(learning_rate=1), kvstore=kv)
        for backwards, reductions in (1, 1), (1, 2), (2, 1), (1, 0):
            net.weight.set_data(nd.zeros((1, 2)))
            for _ in range(backwards):
                with autograd.record():
                    y = net(nd.array([[1, kv.rank]]))
                y.backward()
                for _ in range(reductions):
                    trainer.allreduce_grads()
            trainer.step(1)
            assert net.weight.data().asnumpy().tolist() == [[-2, -1]], (backwards, reductions)
    """
    succeeded(job(2, source))


@pytest.mark.cpu_only
def test_sync_batch_norm_spans_the_ranks_and_their_devices():
    source = """
        def trained(norm, parts, store, hybrid=False):
            net, places = gluon.nn.HybridSequential(), [mx.cpu(at) for at in range(len(parts))]
            net.add(gluon.nn.Dense(2, in_units=2), norm, gluon.nn.Activation("tanh"))
            net.initialize(mx.init.Constant([[1, 2], [3, -1]]), places)
            net.hybridize(hybrid)
            trainer = gluon.Trainer(net.collect_params(), "sgd", dict(learning_rate=1), kvstore=store)
            for _ in range(2):
                with autograd.record():
                    autograd.backward([net(nd.array(x, place)).exp() for x, place in zip(parts, places)])
                trainer.step(9)
            return np.concatenate([each.list_data()[0].asnumpy().ravel() for each in net.collect_params().values()])

        x = np.random.default_rng(0).normal(1, 2, (9, 2))
        want, own = trained(gluon.nn.BatchNorm(), [x], "local"), np.split(x, [3])[kv.rank]
        for stated, parts, hybrid in (None, [own], False), (2, [own], True), (None, np.split(own, [1]), True):
            got = trained(gluon.contrib.nn.SyncBatchNorm(num_devices=stated), parts, kv, hybrid)
            np.testing.assert_allclose(got, want, 1e-4, 1e-5)
    """
    succeeded(job(2, source))
