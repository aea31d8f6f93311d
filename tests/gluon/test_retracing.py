"""A hybridized block traces again when something that its trace read has changed, and only then."""

import copy
import dataclasses
import functools
import gc
import operator
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd, sym
from ndgrad.gluon import nn

TRACED = []


class Scale(gluon.HybridBlock):
    """Multiplies by `read(self)`."""

    def __init__(self, read=operator.attrgetter("factor"), **attributes):
        super().__init__()
        self.read = read
        for name, value in attributes.items():
            setattr(self, name, value)

    def hybrid_forward(self, F, x):
        if F is sym:
            TRACED.append(self.name)
        return x * self.read(self)


def nested(*blocks, depth=3):
    for _ in range(depth):
        net = nn.HybridSequential()
        net.add(*blocks)
        blocks = [net]
    net.hybridize()
    return net


def dense(factor):
    layer = nn.Dense(1, in_units=1, use_bias=False)
    layer.initialize(mx.init.Constant(factor))
    return layer


def value(net):
    return net(nd.ones((1, 1))).asscalar()


def traces(block):
    return TRACED.count(block.name)


@pytest.mark.parametrize(
    "change, wanted",
    [
        (lambda inner: inner.add(dense(5)), 30),
        (lambda inner: inner.register_child(dense(5), "0"), 15),
        (lambda inner: inner._children.pop("1"), 2),
        (lambda inner: setattr(inner[1], "weight", inner[0].weight), 4),
        (lambda inner: setattr(inner[0], "act", nn.HybridLambda("square")), 12),
        (lambda inner: setattr(inner[0], "hybrid_forward", lambda F, x, weight: -x), -3),
    ],
)
def test_a_change_deep_in_the_tree(change, wanted):
    net = nested(dense(2), dense(3))
    assert value(net) == 6
    change(net[0][0])
    assert value(net) == wanted


def test_a_hook_on_a_descendant_is_traced_until_it_is_detached():
    block, seen = Scale(factor=2), []
    net = nested(block)
    value(net)
    with block.register_forward_hook(lambda *args: seen.append(1)):
        value(net), value(net)
    value(net)
    assert (len(seen), traces(block)) == (1, 3)


@pytest.mark.parametrize("cast", [lambda layer: layer.cast("float64"), lambda layer: layer.weight.cast("float64")])
def test_a_cast_descendant_is_exported_with_its_dtype(cast, tmp_path):
    net = nested(dense(2))
    value(net)
    cast(net[0][0][0])
    net.export(tmp_path / "net")
    assert sym.load(tmp_path / "net-symbol.json").infer_type()[1] == [np.float64]


@dataclasses.dataclass
class Settings:
    inner: object


class Plain:
    factor = 2


@pytest.mark.parametrize(
    "first, read, change",
    [
        (2, lambda b: b.held, lambda b: setattr(b, "held", 5)),
        ([2], lambda b: b.held[-1], lambda b: b.held.append(5)),
        (dict(a=([2],)), lambda b: b.held["a"][0][0], lambda b: b.held["a"][0].insert(0, 5)),
        ({2}, lambda b: max(b.held), lambda b: b.held.add(5)),
        (np.array([2.0]), lambda b: b.held[0], lambda b: b.held.fill(5)),
        (Settings(Settings(2)), lambda b: b.held.inner.inner, lambda b: setattr(b.held.inner, "inner", 5)),
        (Plain(), lambda b: b.held.factor, lambda b: setattr(b.held, "factor", 5)),
        (functools.partial(abs, 2), lambda b: b.held(), lambda b: setattr(b, "held", functools.partial(abs, 5))),
        (0, lambda b: getattr(b, "other", 2), lambda b: setattr(b, "other", 5)),
        (2, lambda b: getattr(b, "held", 5), lambda b: delattr(b, "held")),
        ([2], lambda b: b.held[-1], lambda b: (setattr(b, "held", [2]), value(b), b.held.append(5))),
    ],
)
def test_an_attribute_that_was_read(first, read, change):
    block = Scale(read, held=first)
    net = nested(block)
    assert [value(net), value(net), traces(block)] == [2, 2, 1]
    change(block)
    before = traces(block)
    assert [value(net), value(net), traces(block) - before] == [5, 5, 1]


def test_attributes_of_a_class_and_its_bases():
    class Base(gluon.HybridBlock):
        factor, offset, terms = 2, 0, [0]

    class Affine(Base):
        def hybrid_forward(self, F, x):
            return x * self.factor + type(self).offset + sum(self.terms)

    net = nested(Affine())
    assert value(net) == 2
    Base.factor = 3
    assert value(net) == 3
    Affine.offset = 10
    assert value(net) == 13
    Base.terms.append(100)
    assert value(net) == 113
    Affine.hybrid_forward = lambda self, F, x: -x
    assert value(net) == -1


def test_a_parameters_grad_req():
    layer = dense(1)
    net = nested(Scale(lambda b: 2 if b.layer.weight.grad_req == "write" else 5, layer=layer))
    assert value(net) == 2
    layer.weight.grad_req = "null"
    assert value(net) == 5


def test_what_was_not_read_or_stays_equal_keeps_the_trace():
    block = Scale(lambda b: b.factor * b.sizes[0], factor=2.5, sizes=[2])
    net = nested(block)
    for step in range(3):
        block.step, net.log, block.factor, block.sizes = step, [step], 5 / 2, [2]
        assert value(net) == 5
    assert traces(block) == 1


def test_what_the_code_itself_sets_keeps_the_trace():
    def read(block):
        block.calls += 1
        block.log.append(block.calls)
        block.state = block.state or object()
        return block.factor + autograd.is_training()

    block = Scale(read, calls=0, log=[], factor=2, state=None)
    nets = nested(block), nested(block)
    for _ in range(3):
        for net in nets:
            with autograd.record():
                assert value(net) == 3
            assert value(net) == 2
    assert traces(block) == 4


def test_a_reset_to_what_was_read_keeps_the_trace():
    block = Scale(lambda b: b.state or setattr(b, "state", 7) or 2)
    net = nested(block)
    for _ in range(3):
        block.state = None
        assert value(net) == 2
    assert traces(block) == 1
    block.state = 5
    assert value(net) == 5


def test_the_steps_of_a_cell_share_one_trace():
    cell = gluon.rnn.LSTMCell(2, input_size=3)
    cell.initialize()
    cell.hybridize()
    cell.unroll(2, nd.ones((1, 2, 3)))
    trace = cell._cached_op
    cell.unroll(4, nd.ones((1, 4, 3)))
    assert cell._cached_op is trace


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_follows_its_own_attributes(copied):
    net = nested(Scale(factor=2), depth=1)
    value(net)
    other = copied(net)
    value(other)
    other[0].factor = 5
    assert (value(net), value(other)) == (2, 5)


def test_threads_trace_at_once():
    def run(factor):
        net = nested(Scale(factor=0))
        return [(setattr(net[0][0][0], "factor", factor * step), value(net))[1] for step in range(10)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(4))) == [[factor * step for step in range(10)] for factor in range(4)]
    assert gluon.Block.__getattribute__ is object.__getattribute__


def test_a_trace_makes_no_cycle_with_its_block():
    gc.disable()
    try:
        net = nested(dense(2))
        value(net)
        block = weakref.ref(net)
        del net
        assert block() is None
    finally:
        gc.enable()


FACTOR = 2


def by_the_global(x):
    return x * FACTOR


class ByTheGlobal(gluon.HybridBlock):
    def hybrid_forward(self, F, x):
        return by_the_global(x)


def test_a_global_number_is_followed(monkeypatch):
    net = nested(ByTheGlobal(), nn.HybridLambda(lambda F, x: x + FACTOR))
    assert value(net) == 4
    monkeypatch.setitem(globals(), "FACTOR", 5)
    assert value(net) == 10


def test_a_number_in_a_closure_is_followed():
    block = Scale(lambda _: factor)
    net, values = nested(block), []
    for factor in 2, 2, 3:  # noqa: B007
        values.append(value(net))
    assert (values, traces(block)) == ([2, 2, 3], 2)


class Settings:
    factor = 2

    def read(self, _=None):
        return self.factor


@dataclasses.dataclass(slots=True)
class Slotted:
    factor: int = 2


@pytest.mark.parametrize("kind", ["nested", "slots", "class", "class of an object", "method", "partial", "closure"])
def test_settings_are_followed_wherever_they_lie(kind):
    own, outer, slotted, table = type("Own", (Settings,), {}), Settings(), Slotted(), dict(factor=2)
    outer.middle = Settings()
    outer.middle.inner = inner = Settings()
    bound = functools.partial(lambda _, factor: factor, factor=2)
    block, change = {
        "nested": (Scale(lambda x: x.held.middle.inner.factor, held=outer), functools.partial(setattr, inner)),
        "slots": (Scale(lambda x: x.held.factor, held=slotted), functools.partial(setattr, slotted)),
        "class": (Scale(lambda x: x.held.factor, held=own), functools.partial(setattr, own)),
        "class of an object": (Scale(lambda x: x.held.factor, held=own()), functools.partial(setattr, own)),
        "method": (Scale(inner.read), functools.partial(setattr, inner)),
        "partial": (Scale(bound), bound.keywords.__setitem__),
        "closure": (Scale(lambda _: table["factor"]), table.__setitem__),
    }[kind]
    net = nested(block)
    assert (value(net), value(net), traces(block)) == (2, 2, 1)
    change("factor", 5)
    assert value(net) == 5
