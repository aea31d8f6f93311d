"""Eight Python threads at once, which take turns as often as the interpreter allows."""

import sys
import threading

import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn
from tests.core.support import assert_values, in_threads
from tests.limits.support import bits, stack_of, trainer_of, weights
from tests.optable.spec import normal

pytestmark = pytest.mark.cpu_only
COUNT = 8


@pytest.fixture(autouse=True)
def short_turns():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def at_once(function):
    gate = threading.Barrier(COUNT)
    return in_threads(lambda key: (gate.wait(600), function(key))[1], range(COUNT))


class Patterned(mx.init.Initializer):
    """Threads share the generator, so their draws would depend on the order in which they run."""

    def _init_weight(self, name, array):
        array[:] = normal(*array.shape) / 9


def network(hybrid):
    net = stack_of(hybrid, nn.Conv1D(16, 3), nn.BatchNorm(), nn.GlobalAvgPool1D(), nn.Dense(64, "tanh"), nn.Dense(3))
    net.initialize(Patterned(), force_reinit=True)
    return net


def batch(key):
    """The larger ones make kernels release the GIL."""
    return nd.array(normal(2 + key, 4, 5 + 150 * key, key=key))


def test_each_trains_its_own_model_while_all_share_a_teacher_a_loss_and_one_record_scope():
    def train(key):
        net, x = network(hybrid=key % 2 == 1), batch(key)
        trainer = trainer_of(net)
        for _ in range(15):
            target = teacher(x)
            with recording:
                losses = loss(net(x), target + key)
            assert not autograd.is_recording() and not autograd.is_training()
            losses.backward()
            trainer.step(len(x))
        return bits(*weights(net))

    teacher, loss, recording = network(True), gluon.loss.L2Loss(), autograd.record()
    loss.hybridize()
    assert at_once(train) == [train(key) for key in range(COUNT)]


@pytest.mark.parametrize("hybrid", [False, True])
def test_all_make_the_first_call_of_one_block_with_shapes_of_their_own(hybrid):
    for _ in range(5):
        layers = nn.Conv1D(16, 3), nn.BatchNorm(), nn.GlobalMaxPool1D(), nn.Dense(8), nn.Dense(3)
        net = stack_of(hybrid, *layers)
        results = at_once(lambda key, net=net: net(batch(key // 2)))
        for key, result in enumerate(results):
            assert_values(result, net(batch(key // 2)).asnumpy(), atol=1e-6)


def test_a_shared_scope_gives_each_its_own_settings_back():
    scopes, gate = (autograd.pause(), mx.cpu(9), mx.AttrScope(__shared__="x")), threading.Barrier(COUNT)

    def run(key):
        with autograd.record(key % 2 == 1), mx.cpu(key), mx.AttrScope(__own__=str(key)):
            with scopes[0], scopes[1], scopes[2]:
                gate.wait(600)
                inside = autograd.is_recording(), mx.current_context(), mx.sym.Variable("x").attr("__own__")
            return *inside, autograd.is_recording(), autograd.is_training(), mx.current_context()

    assert at_once(run) == [(False, mx.cpu(9), str(key), True, key % 2 == 1, mx.cpu(key)) for key in range(COUNT)]


def test_a_first_call_may_come_while_parameters_are_collected():
    class Interrupting(list):
        """Stands for another thread, which gets its turn in the middle of the search for stray blocks."""

        def __iter__(self):
            if self:
                self.pop()()
            return super().__iter__()

    layer = nn.Dense(2)
    layer.initialize()
    layer.notes = dict(first=Interrupting([lambda: (layer(nd.ones((1, 3))), layer.notes.update(second=1))]))
    assert [each.shape for each in layer.collect_params().values()] == [(2, 3), (2,)]
