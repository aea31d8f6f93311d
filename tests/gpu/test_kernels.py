"""The GPU against the CPU, at sizes and layouts that take each path through the kernels."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd
from ndgrad._core.device import device_of
from ndgrad._core.storage import bytes_taken
from ndgrad._cuda import flat_chain
from tests.core.support import run_alone, run_python
from tests.gpu.support import assert_devices_agree, needs_emulator
from tests.optable.spec import EVERY_DTYPE, FLOATS, normal

# (outer, length, inner): a team for each line, teams that span warps, segments, and segments of segments.
LINES = [
    (70, 3, 1),
    (9, 131, 1),
    (3, 4099, 1),
    (2, 70001, 1),
    (5, 7, 33),
    (2, 300, 40),
    (1, 30011, 3),
    (3, 2100, 35),
    (2, 1500, 48),
]
every_line = pytest.mark.parametrize("shape", LINES, ids=str)
every_dtype = pytest.mark.parametrize("dtype", EVERY_DTYPE)


def whole(*shape, dtype="float32", below=5, key=0):
    """Small whole numbers, which add up exactly in any order."""
    return np.random.default_rng([key, *shape]).integers(-below, below, shape).astype(dtype)


def shifted(x, by=1):
    """The same values, in memory that is not aligned for a pack."""
    flat = x.reshape((-1,))
    return nd.concat(flat[:by], flat, dim=0)[by:].reshape(x.shape)


@every_dtype
@pytest.mark.parametrize("width", [1, 3, 4, 17, 32])
def test_broadcasting_at_any_alignment(dtype, width):
    x, row, column = (whole(*shape, dtype=dtype) for shape in [(37, width), (width,), (37, 1)])

    def program(x, row, column):
        return nd.broadcast_maximum(nd.broadcast_maximum(shifted(x), row), shifted(column, 3))

    assert_devices_agree(program, x, row, column, backward=dtype in FLOATS)


@every_dtype
def test_windows_are_written_at_any_alignment(dtype):
    def program(x, values):
        x[1:, 16:48] = values
        x[1:, 3:35] = values
        x[:-1, 63::-2] = values
        x[2:].reshape((-1,))[1:][:] *= x.reshape((-1,))[129:]
        return nd.concat(x, x[:, :5], x, dim=1)

    def unrecorded(*arrays):
        with mx.autograd.pause():
            return program(*arrays)

    assert_devices_agree(unrecorded, whole(9, 64, dtype=dtype), whole(8, 32, dtype=dtype), backward=False)


def test_more_axes_than_a_view_holds():
    shape = (2, 3) * 4
    other = whole(*[length if axis % 2 else 1 for axis, length in enumerate(shape)])
    assert_devices_agree(lambda x, y: nd.transpose(x * y), whole(*shape), other)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int8"])
@pytest.mark.parametrize("axes", [(0, 2, 3, 1), (3, 2, 1, 0), (1, 3, 0, 2), (1, 0, 2, 3)], ids=str)
def test_tiled_transposes(dtype, axes):
    assert_devices_agree(lambda x: nd.transpose(x, axes), whole(9, 35, 3, 67, dtype=dtype))


def test_a_grid_strides_over_more_work_than_it_has_threads():
    # The emulator's grids have 512 blocks at most.
    x = whole(1201, 1001)
    assert_devices_agree(lambda x: (x.T + x.T[0]).reshape((-1, 7)).sum(axis=1) * 2, x)


def test_offsets_beyond_2_to_the_31():
    script = """
        from ndgrad._cuda.launch import empty
        x = empty((2**15 + 1, 2**16), nd.zeros(1, dtype="int8"))
        x[::2**15, :3] = nd.array([[1, 2, 3], [4, 5, 6]])
        x[nd.array([2**15]), nd.array([1])] = 7
        rows = nd.take(x, nd.array([2**15, 0]))
        print(x[::2**15, :3].asnumpy().tolist(), rows[:, :3].asnumpy().tolist())
    """
    assert run_alone(script, NDGRAD_POISON="0") == "[[1, 2, 3], [4, 7, 6]] [[4, 7, 6], [1, 2, 3]]"


@every_line
@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "int64"])
def test_reductions_and_scans(shape, dtype):
    x = whole(*shape, dtype=dtype, below=100)
    assert_devices_agree(lambda x: nd.concat(x.sum(1), shifted(x).sum(1), x.max(1), dim=0), x, backward=False)
    assert_devices_agree(lambda x: nd.concat(x.argmax(1), x.argmin(1), dim=0), x, backward=False)
    assert_devices_agree(lambda x: nd.cumsum(x, 1), x)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bool"])
@pytest.mark.parametrize("axes", [(0, 2), (1, 3), (0, 2, 4), (0, 1, 3, 4)], ids=str)
def test_reductions_over_scattered_axes(axes, dtype):
    assert_devices_agree(lambda x: x.sum(axes), whole(3, 40, 5, 2, 300, dtype=dtype), backward=False)


@every_line
def test_extremes_pass_on_nan_and_norms_keep_their_range(shape):
    x = normal(*shape)
    assert_devices_agree(
        lambda x: nd.norm(x, axis=1),
        x * 1e200 ** whole(shape[0], 1, shape[2], below=2).clip(-1).astype("f8"),
        tolerance=1e-12,
    )
    x[0, -1], x[-1, shape[1] // 2] = np.nan, np.nan
    assert_devices_agree(
        lambda x: nd.concat(x.min(1), x.argmax(1), x.norm(axis=1), dim=0), x, tolerance=1e-12, backward=False
    )


@every_line
def test_products_with_zeros(shape):
    x = (1 + normal(*shape) / 300).astype("float32")
    x[0, 1], x[-1, -1] = 0, 0
    assert_devices_agree(lambda x: x.prod(1), x, tolerance=1e-6)


@every_line
@pytest.mark.parametrize("dtype, tolerance", [("float32", 2e-5), ("float64", 1e-12)])
def test_softmax_and_the_norms(shape, dtype, tolerance):
    x, vector = normal(*shape).astype(dtype), normal(shape[1]).astype(dtype)
    masked = np.where(np.arange(shape[1])[:, None] < shape[1] // 2, -np.inf, x).astype(dtype)
    assert_devices_agree(lambda x: nd.softmax(x, axis=1, temperature=0.7), masked, tolerance=tolerance)
    assert_devices_agree(lambda x: nd.log_softmax(shifted(x), axis=1), x, tolerance=tolerance)
    far = x + 1000
    assert_devices_agree(lambda *each: nd.LayerNorm(*each, axis=1), far, vector, vector, tolerance=10 * tolerance)

    def batch_norm(x, gamma, beta):
        return nd.BatchNorm(
            x, gamma, beta, nd.zeros_like(gamma.detach()), nd.ones_like(gamma.detach()), fix_gamma=False
        )

    for order in (1, 0, 2), (2, 0, 1):
        vector = normal(shape[0]).astype(dtype)
        assert_devices_agree(batch_norm, far.transpose(order), vector, vector, tolerance=10 * tolerance)


@every_dtype
@pytest.mark.parametrize("shape", [(300, 1), (70, 5), (3, 1024), (2, 1025), (3, 5000)], ids=str)
def test_sorting_is_stable(shape, dtype):
    x = whole(*shape, dtype=dtype, below=40)
    if dtype in FLOATS:
        x[:, ::7] = np.nan
    for k in {1, min(shape[1], 1100), shape[1]}:
        for ascending in False, True:
            assert_devices_agree(lambda x: nd.topk(x, k=k, is_ascend=ascending, dtype="int64"), x, backward=False)  # noqa: B023


@pytest.mark.parametrize("count", [5, 128, 129, 5000])
@pytest.mark.parametrize("length", [1, 3, 2000])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int32"])
def test_scatters_with_repeats(count, length, dtype):
    index = np.random.default_rng(count).integers(length, size=count)
    table = whole(2, length, 3, dtype=dtype)
    assert_devices_agree(lambda x, index: nd.take(x, index, axis=1), table, index)

    def assigned(values, index):
        target = nd.zeros((length, 3), dtype=dtype)
        target[index] = values
        return target

    assert_devices_agree(assigned, whole(count, 3, dtype=dtype), index)


@pytest.mark.parametrize("shape", [(7,), (3, 4), (40, 3, 50), (0, 3)], ids=str)
def test_masks(shape):
    for mask in whole(*shape) > 1, np.zeros(shape, bool):
        assert_devices_agree(lambda x, mask: x[mask], whole(*shape, 2), mask)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("m, k, n", [(1030, 9, 1027), (33, 9000, 5), (1, 1, 1), (130, 0, 3)])
def test_our_matrix_product(m, k, n, dtype, monkeypatch):
    monkeypatch.setitem(device_of(mx.gpu()).cache, "cublas", None)
    a, b = whole(m, k, dtype=dtype, below=2), whole(k, n, dtype=dtype, below=2)
    assert_devices_agree(nd.dot, a, b, backward=m < 1000)
    assert_devices_agree(lambda a, b: nd.dot(a, b, True, True), a.T, b.T, backward=False)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "image, weight, options",
    [
        ((3, 4, 6, 7), (6, 4, 1, 1), {}),
        ((3, 80, 6, 6), (90, 80, 1, 1), {}),
        ((3, 4, 2, 3), (6, 2, 1, 1), dict(num_group=2)),
        ((3, 4, 13, 12), (6, 4, 1, 1), dict(stride=(2, 2))),
        ((3, 4, 7, 7), (6, 2, 3, 3), dict(num_group=2, pad=(1, 1))),
        ((3, 8, 3, 3), (5, 8, 2, 2), {}),
        ((2, 40, 5, 6), (70, 40, 3, 3), dict(pad=(1, 1), stride=(2, 2))),
        ((2, 3, 11, 12), (4, 3, 3, 2), dict(stride=(2, 3), dilate=(2, 2), pad=(3, 1))),
        ((2, 3, 14), (4, 3, 4), dict(stride=(4,), dilate=(6,), pad=(9,))),
        ((1, 2, 1), (3, 2, 1), dict(stride=(7,), pad=(3,))),
        ((2, 4, 5, 4, 6), (6, 2, 3, 1, 2), dict(num_group=2, stride=(2, 2, 1), pad=(1, 0, 2))),
        ((2, 1, 5000), (2, 1, 3), {}),
        ((2, 3, 9, 8), (3, 1, 3, 3), dict(num_group=3, pad=(1, 1))),
        ((2, 3, 9, 8), (6, 1, 3, 2), dict(num_group=3, stride=(2, 1), dilate=(1, 3), pad=(0, 2))),
        ((1, 2, 4200), (2, 1, 3), dict(num_group=2)),
        ((2, 2, 4, 3, 5), (4, 1, 2, 2, 3), dict(num_group=2, pad=(1, 0, 1))),
    ],
)
def test_each_way_to_convolve(image, weight, options, dtype):
    def program(x, w):
        return nd.Convolution(x, w, kernel=weight[2:], num_filter=weight[0], no_bias=True, **options)

    assert_devices_agree(program, whole(*image, dtype=dtype, below=2), whole(*weight, dtype=dtype, below=2))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("lengths", [(4, 8), (3, 0, 1, 2), (1, 2) * 90])
def test_a_concatenation(lengths, axis, dtype):
    parts = [whole(*(2, 3, 4)[:axis], each, *(2, 3, 4)[axis + 1 :], dtype=dtype) for each in lengths]
    assert_devices_agree(lambda *parts: nd.concat(*parts, dim=axis), *parts, backward=False)


@pytest.mark.parametrize("count", [3, 90])
def test_one_launch_updates_every_weight(count, monkeypatch):
    def trained(context):
        params = [mx.gluon.Parameter(f"w{at}", shape=(1 + at * 151 % 9000,), lr_mult=1 + at % 3) for at in range(count)]
        for each in params:
            each.initialize("ones", context)
            each.grad()[:] = nd.arange(each.shape[0], ctx=context)
            each.data()._fresh_grad = True
        mx.gluon.Trainer(params, "sgd", dict(learning_rate=0.25, momentum=0.5)).step(1)
        return [each.data().asnumpy().tolist() for each in params]

    calls, launch = [], flat_chain.FlatKernel.__call__
    monkeypatch.setattr(flat_chain.FlatKernel, "__call__", lambda *args: calls.append(launch(*args)))
    assert trained(mx.gpu()) == trained(mx.cpu()) and len(calls) == 1


@pytest.mark.parametrize("mode", ["rnn_relu", "rnn_tanh", "lstm", "gru"])
@pytest.mark.parametrize("padded", [False, True])
def test_fused_recurrent_cells(mode, padded):
    def program(x, weights, *states):
        lengths = dict(use_sequence_length=True, sequence_length=nd.array([7, 2, 5])) if padded else {}
        settings = dict(state_size=19, num_layers=1, mode=mode, bidirectional=True, state_outputs=True)
        return nd.concat(*[each.reshape(-1) for each in nd.RNN(x, weights, *states, **settings, **lengths)], dim=0)

    random, gates = np.random.default_rng(0), dict(lstm=4, gru=3).get(mode, 1)
    shapes = [(7, 3, 4), (2 * gates * 19 * (4 + 19 + 2),), *[(2, 3, 19)] * (1 + (mode == "lstm"))]
    assert_devices_agree(program, *[random.normal(0, 0.3, shape) for shape in shapes], tolerance=1e-10)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_convolution_in_large_tiles(dtype):
    def program(x, w):
        return nd.Convolution(x, w, kernel=2, num_filter=130, no_bias=True)

    assert_devices_agree(program, whole(3, 2, 2731, dtype=dtype), whole(130, 2, 2, dtype=dtype), backward=False)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("stride", [1, 2])
def test_an_infinite_weight_reaches_only_the_elements_under_it(stride, dtype, monkeypatch):
    monkeypatch.setitem(device_of(mx.gpu()).cache, "cudnn", None)
    x, w = nd.ones((1, 2, 7), dtype=dtype), nd.ones((3, 2, 3), dtype=dtype)
    w[0, 0, 0] = np.inf
    x.attach_grad()
    with mx.autograd.record():
        y = nd.Convolution(x, w, kernel=3, stride=stride, num_filter=3, no_bias=True)
    y.backward()
    under = np.zeros((1, 2, 7), bool)
    under[0, 0, :5:stride] = True
    assert np.array_equal(~np.isfinite(x.grad.asnumpy()), under) and not np.isnan(x.grad.asnumpy()).any()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "draw",
    [
        lambda **given: nd.random.uniform(-3, 7.1, **given),
        lambda **given: nd.random.normal(0.3, 1.7, **given),
        lambda **given: nd.random.exponential(2.3, **given),
        lambda **given: nd.random.gamma(0.4, 1.3, **given),
        lambda **given: nd.random.poisson(3.3, **given) + nd.random.poisson(300, **given),
        lambda **given: nd.random.negative_binomial(3, 0.4, **given),
        lambda shape, dtype: nd.Dropout(nd.ones(shape, dtype=dtype), p=0.3),
        lambda shape, dtype: nd.random.randint(-(2**40), 3**30, shape, "int64"),
        lambda shape, dtype: nd.random.shuffle(nd.arange(shape, dtype=dtype)),
        lambda shape, dtype: nd.random.multinomial(nd.arange(5, dtype=dtype), shape),
    ],
)
def test_a_seed_gives_the_same_bits_on_both_devices(draw, dtype):
    assert_devices_agree(lambda: nd.concat(draw(shape=2051, dtype=dtype), draw(shape=3, dtype=dtype), dim=0))


@needs_emulator
def test_no_kernel_lacks_a_barrier():
    with_barriers = "transposes or scans or sorting or matrix_product or convolve or (softmax and float32)"
    command = ["-m", "pytest", "-qx", "-p", "no:cacheprovider", "--context=gpu", __file__, "-k", with_barriers]
    done = run_python(*command, CUDA_EMULATOR_REVERSE="1")
    assert done.returncode == 0, done.stdout[-3000:]


@pytest.mark.parametrize("dtype, tolerance", [("float16", 2e-2), ("float32", 1e-4), ("float64", 1e-11)])
def test_attention_over_tiles_of_every_axis(dtype, tolerance):
    def program(q, k, v, bias):
        q, k, v = (each.swapaxes(1, 2) for each in (q, k, v))
        return nd.scaled_dot_product_attention(q, k, v, bias=bias, use_bias=True, causal=True, dropout=0.2)

    shapes = (1, 70, 2, 67), (1, 131, 2, 67), (1, 131, 2, 130), (2, 1, 131)
    inputs = [normal(*shape, key=key).astype(dtype) for key, shape in enumerate(shapes)]
    assert_devices_agree(program, *inputs, tolerance=tolerance)


def test_attention_never_holds_all_the_scores():
    x = nd.array(normal(1, 700, 4))
    x.attach_grad()
    before = bytes_taken()
    with mx.autograd.record():
        out = nd.scaled_dot_product_attention(x, x, x, causal=True)
    out.backward()
    assert 0 < bytes_taken() - before < 700 * 700
