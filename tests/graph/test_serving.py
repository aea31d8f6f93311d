"""Inference on the CPU: layers that keep their channels last, packed weights, and shapes that are new."""

import copy
import gc
import pickle
import threading

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd, sym
from ndgrad._compiler import versions
from ndgrad._core.derived import derived_bytes
from ndgrad._core.storage import memory_stats
from ndgrad.gluon import nn
from tests.graph.support import block_of, filled, versions_of
from tests.optable.spec import normal

pytestmark = pytest.mark.cpu_only


def assert_close(got, wanted):
    got, wanted = got.asnumpy(), wanted.asnumpy()
    np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=2e-4 * (abs(wanted).max(initial=0) + 1e-3))


def launches(report):
    return [each.members[0] if each.members else each.name for each in report.segments[0].forward]


# Networks.


class RandomNetwork:
    """Each step takes one of the images so far, and adds another."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        side = self.pick(6, 9, 16, 34)
        self.shapes = dict(data=(self.pick(1, 1, 2, 3), self.pick(1, 3, 16), side, side + self.pick(0, 2)))
        self.images = [sym.var("data")]
        for step in self.conv, self.conv, *[self.pick(*self.steps()) for _ in range(self.pick(4, 8, 14))]:
            x = self.images[-1] if self.random.random() < 0.8 else self.pick(*self.images)
            self.images.append(step(x, self.shape_of(x)))
        self.symbol = sym.Group([self.images[-1], self.pick(*self.images[1:])][: self.pick(1, 1, 2)])

    def steps(self):
        usual = self.conv, self.conv, self.batch_norm, self.activation, self.merge
        return *usual, *usual, self.depthwise, self.pool, self.enlarge, self.excite, self.rearrange

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def shape_of(self, x):
        return x.infer_shape(**self.shapes)[1][0]

    def conv(self, x, shape):
        side, stride, gap = self.pick(1, 1, 3, 3, 5), self.pick(1, 1, 1, 2), self.pick(1, 1, 1, 2)
        groups = self.pick(1, 1, 1, 2) if shape[1] % 2 == 0 else 1
        moves = dict(kernel=(side, side), stride=(stride, stride), dilate=(gap, gap), pad=(side // 2 * gap,) * 2)
        filters = self.pick(2, 16, 16, 32, 40)
        return sym.Convolution(x, num_filter=filters, num_group=groups, no_bias=self.pick(True, False), **moves)

    def depthwise(self, x, shape):
        stride = (self.pick(1, 2),) * 2
        return sym.Convolution(x, kernel=(3, 3), pad=(1, 1), stride=stride, num_filter=shape[1], num_group=shape[1])

    def batch_norm(self, x, _):
        return sym.BatchNorm(x, fix_gamma=self.pick(True, False), axis=self.pick(1, 1, 1, 1, 2, 3))

    def activation(self, x, _):
        leaky = [sym.LeakyReLU(x, act_type=kind) for kind in ("leaky", "prelu", "gelu")]
        return self.pick(
            x.relu(), x.relu(), x.clip(0, 2), x * x.sigmoid(), x + 1, x.astype("float64").astype("float32"), *leaky
        )

    def merge(self, x, shape):
        other = self.pick(*[each for each in self.images if self.shape_of(each)[2:] == shape[2:]])
        if self.shape_of(other) == shape and self.random.random() < 0.7:
            return self.pick(x + other, other + x, x - other, sym.concat(x, other, dim=2))
        return sym.concat(x, other, *[x] * self.pick(0, 0, 1, 3))

    def pool(self, x, shape):
        side, stride, pad = self.pick((2, 2, 0), (3, 2, 1), (3, 1, 1)) if min(shape[2:]) > 1 else (3, 1, 1)
        moves = dict(
            kernel=(side, side), stride=(stride, stride), pad=(pad, pad), count_include_pad=self.pick(True, False)
        )
        return sym.Pooling(x, pool_type=self.pick("max", "max", "avg", "sum"), **moves)

    def enlarge(self, x, shape):
        if max(shape[2:]) > 40:
            return x
        transposed = [sym.Deconvolution(x, num_filter=16, kernel=(n, n), stride=(2, 2), no_bias=False) for n in (2, 3)]
        return self.pick(*[sym.UpSampling(x, scale=n, sample_type="nearest") for n in (2, 3)], *transposed)

    def excite(self, x, shape):
        means = self.pick(sym.Pooling(x, global_pool=True, pool_type="avg"), x.max((2, 3), keepdims=True))
        gate = self.pick(sym.Convolution(means, kernel=(1, 1), num_filter=shape[1]), x.mean(1, keepdims=True))
        return sym.broadcast_mul(x, gate.sigmoid())

    def rearrange(self, x, shape):
        choices = [x.swapaxes(2, 3), x.transpose((0, 2, 3, 1)), x.flip(3), x.flip(1), x.softmax(axis=1)]
        choices += [x.slice_axis(axis, 1, None) for axis in (1, 2, 3) if shape[axis] > 1]
        choices += [x.pad("constant", (0, 0, 0, 0, 0, 1, 0, 1)), x.reshape((0, 0, -1, 1))]
        if shape[1] % 4 == 0:
            choices += [x.reshape((0, -4, 2, -1, -2)).swapaxes(1, 2).reshape((0, -3, -2)), x.depth_to_space(2)]
        return self.pick(*choices)


def bound(symbol, **shapes):
    executor = symbol.simple_bind(mx.cpu(), "null", **shapes)
    for key, (name, array) in enumerate({**executor.arg_dict, **executor.aux_dict}.items()):
        values = normal(*array.shape, key=key) / (np.sqrt(array[0].size) if "weight" in name else 1)
        array[:] = abs(values) + 0.5 if "var" in name else values
    return executor


def assert_as_interpreted(executor):
    got = [each.copy() for each in executor.forward()]
    assert versions_of(executor)
    for first, again in zip(got, executor.forward(), strict=True):
        assert np.array_equal(first.asnumpy(), again.asnumpy())
    executor.set_monitor_callback(lambda *_: None)
    for ours, wanted in zip(got, executor.forward(), strict=True):
        assert_close(ours, wanted)


@pytest.mark.parametrize("seed", range(60))
def test_random_networks(seed):
    network = RandomNetwork(seed)
    assert_as_interpreted(bound(network.symbol, **network.shapes))


def normed(x, filters, side, **options):
    x = sym.Convolution(x, kernel=(side, side), pad=(side // 2,) * 2, num_filter=filters, **options)
    return sym.BatchNorm(x, fix_gamma=False)


def residual_block(x):
    x = sym.Pooling(normed(x, 16, 7).relu(), kernel=(3, 3), stride=(2, 2))
    return sym.Pooling(
        (x + normed(sym.LeakyReLU(normed(x, 16, 3), act_type="prelu"), 16, 3)).relu(), global_pool=True, pool_type="sum"
    )


def inverted_block(x):
    x = normed(x, 8, 3)
    return (x + normed(normed(normed(x, 48, 1).clip(0, 6), 48, 3, num_group=48).clip(0, 6), 8, 1)).transpose(
        (0, 2, 3, 1)
    )


def pyramid(x):
    fine = normed(x, 16, 3)
    coarse = sym.UpSampling(normed(fine, 32, 3, stride=(2, 2)), scale=2, sample_type="nearest")
    return normed(sym.concat(coarse, fine), 16, 3)


def in_one_axis(x):
    x = sym.Convolution(x.reshape((0, 0, -1)), kernel=(5,), num_filter=16).relu()
    return sym.Convolution(sym.Pooling(x, kernel=(2,), stride=(2,)), kernel=(3,), dilate=(2,), num_filter=1)


@pytest.mark.parametrize(
    "network, names",
    [
        (residual_block, ["conv_nhwc"] * 3 + ["sum"]),
        (inverted_block, ["conv_nhwc", "conv_depthwise_nhwc", "conv_nhwc"]),
        (pyramid, ["conv_nhwc"] * 3 + ["cast"]),
        (in_one_axis, ["conv_nhwc", "pool_nhwc", "conv_nhwc"]),
    ],
)
def test_nothing_runs_between_the_layers(network, names):
    executor = bound(network(sym.var("data")), data=(2, 3, 32, 32))
    assert launches(executor.explain()) == names
    assert_as_interpreted(executor)


def test_a_prediction_may_be_followed_by_backward():
    x = sym.Dropout(normed(normed(sym.var("data"), 8, 1), 8, 3).tanh(), 0.5, mode="always")
    gradients = []
    for watched in False, True:
        executor = filled(x * x, data=(1, 3, 6, 6))
        for each in executor.aux_arrays:
            each[:] = 1
        if watched:
            executor.set_monitor_callback(lambda *_: None)
        else:
            assert "conv_nhwc" in launches(executor.explain())
        mx.random.seed(0)
        executor.forward()
        executor.arg_dict["data"][:] = 7  # backward sees the values that forward saw
        executor.backward(nd.ones((1, 8, 6, 6)))
        gradients.append(executor.grad_dict["data"])
    assert_close(*gradients)


# Packed weights.

LAYERS = {
    "direct": (lambda: nn.Conv2D(200, 1, in_channels=200), (1, 200, 3, 3)),
    "winograd": (lambda: nn.Conv2D(64, 3, in_channels=64), (1, 64, 14, 14)),
    "dense": (lambda: nn.Dense(300, in_units=260), (9, 260)),
    "recurrent": (lambda: gluon.rnn.LSTM(24, input_size=4), (6, 1, 4)),
}


def served(kind):
    """A block whose weight is packed by now, that weight's parameter, and an input."""
    make, shape = LAYERS[kind]
    block, x = make(), nd.array(normal(*shape))
    block.initialize(mx.init.Normal(0.2))
    block.hybridize()
    first, *later = [block(x).asnumpy() for _ in range(3)]
    assert all(np.array_equal(first, each) for each in later)
    weight = block.l0_h2h_weight if kind == "recurrent" else block.weight
    assert derived_bytes(weight.data()) >= 4 * weight.data().size
    return block, weight, x


def assert_as_eager(block, x):
    eager = copy.deepcopy(block)
    eager.hybridize(False)
    for _ in range(3):
        assert_close(block(x), eager(x))


def by_a_step(block, weight, x):
    with autograd.record():
        loss = block(x).square().mean()
    loss.backward()
    gluon.Trainer([weight], "adam", dict(learning_rate=0.5)).step(1)


def by_a_file(block, weight, x, path):
    other = copy.deepcopy(block)
    other.initialize(mx.init.Uniform(0.5), force_reinit=True)
    other.save_parameters(path)
    block.load_parameters(path)


def through_numpy(weight):
    np.from_dlpack(weight.data())[...] *= -1


CHANGES = {
    "set_data": lambda b, w, x, _: w.set_data(-w.data()),
    "in place": lambda b, w, x, _: w.data().__imul__(-2),
    "one element": lambda b, w, x, _: w.data().__setitem__((1, 2), 50),
    "a view": lambda b, w, x, _: w.data().reshape((-1,))[5:90].__setitem__(slice(None), 3),
    "out": lambda b, w, x, _: nd.negative(w.data(), out=w.data()),
    "copyto": lambda b, w, x, _: (w.data() * 3).copyto(w.data()),
    "an update operator": lambda b, w, x, _: nd.sgd_update(w.data(), nd.ones(w.shape), lr=0.3, out=w.data()),
    "a step": lambda b, w, x, _: by_a_step(b, w, x),
    "initialize": lambda b, w, x, _: w.initialize(mx.init.Uniform(0.5), force_reinit=True),
    "a file": lambda b, w, x, folder: by_a_file(b, w, x, folder / "other.params"),
    "DLPack": lambda b, w, x, _: through_numpy(w),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", LAYERS)
def test_a_changed_weight_shows_in_the_next_call(kind, change, tmp_path):
    block, weight, x = served(kind)
    before = block(x).asnumpy()
    CHANGES[change](block, weight, x, tmp_path)
    assert derived_bytes(weight.data()) == 0
    assert not np.allclose(block(x).asnumpy(), before)
    assert_as_eager(block, x)


@pytest.mark.parametrize("kind", LAYERS)
def test_nothing_is_kept_while_another_library_can_write(kind):
    block, weight, x = served(kind)
    lent = np.from_dlpack(weight.data())
    for _ in range(2):
        assert_as_eager(block, x)
        lent *= -1
    assert derived_bytes(weight.data()) == 0


def test_changed_statistics_show_in_the_next_call():
    block, x = nn.HybridSequential(), nd.array(normal(1, 3, 8, 8))
    block.add(nn.Conv2D(8, 3), nn.BatchNorm(), nn.PReLU(), nn.Conv2D(8, 1))
    block.initialize()
    block.hybridize()
    block(x)
    assert_as_eager(block, x)
    with autograd.record():
        block(x * 9)
    block[2].alpha.data()[:] = 3
    assert_as_eager(block, x)


def test_packed_weights_end_with_their_block():
    gc.collect()
    before = memory_stats()[0]
    block, weight, x = served("winograd")
    assert len(pickle.dumps(block)) < 3 * 4 * weight.data().size
    del block, weight, x
    gc.collect()
    assert memory_stats()[0] <= before


def test_ever_new_slices_of_a_weight_keep_a_bounded_amount():
    table, x = nd.array(normal(700, 200)), nd.ones((20, 200))
    for start in range(40):
        block = block_of(lambda F, x, table, start=start: F.dot(x, table[start : start + 600], transpose_b=True))
        for _ in range(2):
            assert_close(block(x, table), nd.dot(x, table[start : start + 600], transpose_b=True))
    assert 0 < derived_bytes(table) < 9 * 4 * table.size


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    "m, k, n",
    [(1, 700, 333), (3, 2500, 77), (7, 300, 257), (14, 1100, 65), (20, 3000, 40), (300, 500, 90), (131, 70, 1001)],
)
def test_products_with_a_weight(m, k, n, transposed, dtype):
    x, w = nd.array(normal(m, k), dtype=dtype), nd.array(normal(n, k) if transposed else normal(k, n), dtype=dtype)
    block = block_of(lambda F, x, w: (F.dot(x, w, transpose_b=transposed) + 1).relu())
    first, *later = [block(x, w).asnumpy() for _ in range(3)]
    wanted = x.asnumpy().astype("float64") @ (w.asnumpy().T if transposed else w.asnumpy())
    np.testing.assert_allclose(first, np.maximum(wanted + 1, 0), atol=1e-3)
    assert all(np.array_equal(first, each) for each in later)


def test_a_weight_that_another_thread_writes_is_never_left_stale():
    block, weight, x = served("winograd")
    writer = threading.Thread(target=lambda: [weight.data().__imul__(-1) for _ in range(301)])
    writer.start()
    while writer.is_alive():
        block(x)
    assert_as_eager(block, x)


def test_a_gradient_takes_no_pages_until_it_is_written():
    x = nd.ones((300, 300))
    x.attach_grad("add")
    assert not x.grad.asnumpy().any()
    for _ in range(2):
        with autograd.record():
            y = x * 2
        y.backward()
    assert (x.grad.asnumpy() == 4).all()


# New shapes.


def test_shapes_that_never_recur_are_not_compiled():
    block = block_of(lambda F, x: F.tanh(x * 2))
    for length in range(1, 200):
        block(nd.ones(length))
    assert len(versions_of(block)) == 1 and "waits for 2 more" in block.explain(nd.ones(200)).reason


def test_shapes_that_recur_are_compiled_when_that_has_paid():
    block, counts = block_of(lambda F, x: F.tanh(x * 2)), []
    for _ in range(versions.COMPILING // versions.SAVED_BY_OPERATOR):
        for length in range(1, 11):
            block(nd.ones(length))
        counts.append(len(versions_of(block)))
    assert counts[:4] == [1, 1, 1 + versions.MOST_STEADY, 1 + versions.MOST_STEADY] and counts[-1] == 10


def test_a_large_new_shape_is_compiled_at_once():
    block = block_of(lambda F, x: F.tanh(x * 2))
    block(nd.ones(3)), block(nd.ones(1 << 20))
    assert len(versions_of(block)) == 2


def test_lengths_that_are_interpreted_share_the_packed_weight():
    block, weight, _ = served("dense")
    kept = derived_bytes(weight.data())
    for rows in range(10, 30):
        x = nd.array(normal(rows, 260))
        assert_close(block(x), nd.FullyConnected(x, weight.data(), block.bias.data(), 300))
    assert derived_bytes(weight.data()) == kept and len(versions_of(block)) == 1
