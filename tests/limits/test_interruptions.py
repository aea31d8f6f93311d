"""A Ctrl-C, a failed allocation and a full disk leave the process usable, gradients consistent and old files whole."""

import gc
import inspect
import itertools
import os
import resource
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.gluon import nn
from tests.core.support import variable
from tests.limits.support import bits, in_child, limited, needs_proc, stack_of, trainer_of, weights, with_room_for
from tests.optable.spec import normal

pytestmark = pytest.mark.cpu_only


def settings():
    scopes = mx.current_context(), mx.name.NameManager.current, mx.AttrScope.current
    return autograd.is_recording(), autograd.is_training(), mx.is_np_array(), mx.is_np_shape(), gc.isenabled(), *scopes


def interrupted(action, at):
    """Whether `action` got a KeyboardInterrupt on entering its `at`-th Python function, as from a Ctrl-C."""
    calls = itertools.count()

    def tracer(frame, event, argument):
        # Python drops an exception in a generator that is being closed.
        if not frame.f_code.co_flags & inspect.CO_GENERATOR and next(calls) == at:
            raise KeyboardInterrupt

    outer = sys.gettrace()
    try:
        sys.settrace(tracer)
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(outer)
    return False


def gradients(net):
    return [each.grad for each in weights(net) if each.grad is not None]


def small_net(hybrid):
    mx.random.seed(1)
    return stack_of(hybrid, nn.Dense(4, "tanh"), nn.LayerNorm(), nn.Dense(2))


def one_pass(net):
    with autograd.record(), mx.cpu(), mx.util.np_shape(False), mx.name.Prefix("x"), mx.AttrScope(__key__="x"):
        loss = net(nd.array(normal(3, 5))).square()
    loss.backward()


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("req", ["write", "add"])
def test_a_pass_that_is_interrupted_anywhere_changes_no_gradient(hybrid, req):
    net, before = small_net(hybrid), settings()
    net.collect_params().setattr("grad_req", req)
    one_pass(net)
    wanted = bits(*[each + (req == "add") * 7 for each in gradients(net)])
    for each in gradients(net):
        each[:] = 7
    old, at = bits(*gradients(net)), 0
    while interrupted(lambda: one_pass(net), at):
        assert (bits(*gradients(net)), settings()) == (old, before)
        at += 1
    assert at > 20 and bits(*gradients(net)) == wanted


@pytest.mark.parametrize("hybrid", [False, True])
def test_a_first_call_that_is_interrupted_can_be_made_again(hybrid):
    before = settings()
    for at in itertools.count(step=41):
        net = small_net(hybrid)
        if not interrupted(lambda: one_pass(net), at):  # noqa: B023
            break
        assert settings() == before
        one_pass(net)
        got = [each.asnumpy() for each in gradients(net)]
        net.hybridize(False)
        one_pass(net)
        for ours, eager in zip(got, gradients(net), strict=True):
            np.testing.assert_allclose(ours, eager.asnumpy(), atol=1e-5)
    assert at > 400


class OwnSGD(mx.optimizer.SGD):
    """It has its own `update`, so it steps one weight at a time."""

    def update(self, *arguments):
        super().update(*arguments)


@pytest.mark.parametrize("kind", [mx.optimizer.SGD, OwnSGD])
def test_a_step_that_was_interrupted_is_not_silently_taken_twice(kind):
    partial = 0
    for at in itertools.count():
        net = small_net(False)
        one_pass(net)
        trainer, old = mx.gluon.Trainer(net.collect_params(), kind(learning_rate=0.01)), bits(*weights(net))
        wanted = [(each - 0.01 * each.grad).asnumpy() for each in weights(net)]
        if not interrupted(lambda: trainer.step(1), at):  # noqa: B023
            break
        if bits(*weights(net)) != old:
            partial += 1
            with pytest.raises(UserWarning, match="ignore_stale_grad"):
                trainer.step(1)
        trainer.step(1, ignore_stale_grad=True)
        for got, want in zip(weights(net), wanted, strict=True):
            np.testing.assert_allclose(got.asnumpy(), want, atol=1e-6)
    assert bool(partial) == (kind is OwnSGD)  # a built-in one steps all the weights or none


def signal_during_backward(hybrid):
    """The timer counts the process's own time, so load does not move the signal out of the pass."""
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    net = stack_of(hybrid, *[nn.Dense(256, "tanh", in_units=256) for _ in range(30)])
    with autograd.record():
        loss = net(nd.array(normal(2048, 256)))
    old = bits(*gradients(net))
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.005)
        loss.backward(retain_graph=True)
    assert bits(*gradients(net)) == old
    loss.backward(retain_graph=True)
    new = bits(*gradients(net))
    loss.backward()
    assert bits(*gradients(net)) == new != old


@pytest.mark.parametrize("hybrid", [False, True])
def test_a_signal_stops_a_long_backward(hybrid):
    in_child(signal_during_backward, hybrid, OMP_NUM_THREADS="1")


def short_of_memory():
    """With more and more room, so that each allocation of a pass is in turn the one that fails."""
    size = 2**20
    for req, hybrid, kept in itertools.product(["write", "add"], [False, True], [False, True]):
        block = nn.HybridLambda(lambda F, a, b, c: F.sum(a * a) + F.sum(b) + F.sum(F.tanh(c * 0)))
        block.hybridize(hybrid)
        inputs = [variable(np.ones(size), req) for _ in range(3)]
        for each in inputs:
            each.grad[:] = 7
        copies = [each.grad.copy() for each in inputs if kept]  # lazy, so a write to the buffer must allocate
        for room in range(1, 100):
            try:
                mx.cpu().empty_cache()
                with with_room_for(room * size * 2):
                    with autograd.record():
                        loss = block(*inputs)
                    loss.backward()
                break
            except MemoryError:
                assert all((each.grad.asnumpy() == 7).all() for each in inputs), (req, hybrid, room)
                assert not autograd.is_recording()
        assert room > 2 and all((each.asnumpy() == 7).all() for each in copies)
        for each, slope in zip(inputs, (2, 1, 0), strict=True):
            assert (each.grad.asnumpy() == slope + 7 * (req == "add")).all()


@needs_proc
def test_a_failed_allocation_changes_no_gradient():
    in_child(short_of_memory, OMP_NUM_THREADS="1", MALLOC_MMAP_THRESHOLD_="65536")


def test_views_of_one_buffer_both_add_to_it():
    a, b, buffer = nd.ones(2), nd.ones((1, 2)), nd.ones(2)
    autograd.mark_variables([a, b], [buffer, buffer.reshape((1, 2))], "add")
    with autograd.record():
        loss = (a * 2).sum() + (b * 4).sum()
    loss.backward()
    assert buffer.asnumpy().tolist() == [7, 7]


def ways_to_save(width):
    """Each writes files into the present folder. Their contents depend on `width`."""
    net, x = stack_of(True, nn.Dense(width)), nd.ones((1, 3))
    trainer = trainer_of(net)
    with autograd.record():
        loss = net(x)
    loss.backward()
    trainer.step(1)
    symbol = mx.sym.FullyConnected(mx.sym.Variable("data"), num_hidden=width, name="fc")
    module = mx.mod.Module(symbol, label_names=None)
    buckets = mx.mod.BucketingModule(lambda key: (symbol, ["data"], None), 1)
    for each in module, buckets:
        each.bind([("data", (1, 3))])
        each.init_params()
        each.init_optimizer(optimizer="adam")
        each.forward(mx.io.DataBatch([x], bucket_key=1, provide_data=[("data", (1, 3))]))
        each.backward([nd.ones((1, width))])
        each.update()
    return [
        lambda: net.save_parameters("net.params"),
        lambda: net.collect_params().save("dict.params"),
        lambda: net.export("export"),
        lambda: net.save("block"),
        lambda: trainer.save_states("trainer.states"),
        lambda: symbol.save("symbol.json"),
        lambda: module.save_checkpoint("module", 0, save_optimizer_states=True),
        lambda: buckets.save_checkpoint("buckets", 0, save_optimizer_states=True),
    ]


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def full_disk(folder):
    """With more and more room, so that each file of a checkpoint is in turn the one that does not fit."""
    os.chdir(folder)
    for save in ways_to_save(2):
        save()
    for save in ways_to_save(200):
        old = contents()
        for room in 2 ** np.arange(16):
            try:
                with limited(resource.RLIMIT_FSIZE, int(room)):
                    save()
                break
            except OSError as error:
                assert isinstance(error, mx.MXNetError) and contents() == old
        assert room > 1 and contents() != old and contents().keys() == old.keys()


def test_a_full_disk_leaves_every_old_file_of_a_checkpoint(tmp_path):
    in_child(full_disk, str(tmp_path))


def test_an_interrupted_checkpoint_is_all_old_or_all_new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    first, second = (ways_to_save(width)[-2] for width in (2, 3))
    second()
    new = contents()
    first()
    old, at = contents(), 0
    while interrupted(second, at):
        assert contents() in (old, new)
        first()
        at += 3
    assert at > 100 and contents() == new != old


def records_on_a_full_disk(folder, key):
    os.chdir(folder)
    with mx.recordio.MXIndexedRecordIO("x.idx", "x.rec", "w", str) as writer:
        writer.write_idx("first", b"1")
        old = contents()
        with limited(resource.RLIMIT_FSIZE, 50), pytest.raises(OSError, match=r"x\.(rec|idx)"):
            writer.write_idx(key, bytes(100 - len(key)))
        assert contents() == old
        writer.write_idx("last", b"2")
    with mx.recordio.MXIndexedRecordIO("x.idx", "x.rec", "r", str) as reader:
        assert {each: reader.read_idx(each) for each in reader.keys} == dict(first=b"1", last=b"2")


@pytest.mark.parametrize("key", ["k", "k" * 99], ids=["in the record", "in the index"])
def test_a_record_that_does_not_fit_leaves_no_trace(tmp_path, key):
    in_child(records_on_a_full_disk, str(tmp_path), key)
