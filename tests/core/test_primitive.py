"""What a declaration can say, shown by primitives that exist only here. Their kernels are NumPy's, on the host."""

import gc
import weakref

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad._compiler.versions import VersionCache
from ndgrad._core.declaration import ANY_DTYPE
from ndgrad._core.dispatch import PRIMITIVES, Primitive
from ndgrad._core.host import fill, host_view
from ndgrad._core.kernels import KERNELS, kernel
from ndgrad._core.operator import published
from ndgrad._core.shapes import broadcast, same_shape
from ndgrad._core.storage import memory_stats
from ndgrad._primitives import elementwise, layout, reduce
from ndgrad._primitives.elementwise import over, times
from ndgrad._primitives.linalg import present
from ndgrad._primitives.matmul import matmul
from ndgrad._primitives.softmax import softmax
from tests.autograd.support import Cube
from tests.core.support import assert_values, settled_bytes, variable
from tests.optable.spec import normal

on_host = pytest.mark.cpu_only
FLOATS = np.float32, np.float64
launches = []


@pytest.fixture(autouse=True)
def leave_no_trace():
    launches.clear()
    yield
    for table in PRIMITIVES, KERNELS:
        for name in [name for name in table if name.startswith("test_")]:
            del table[name]


def declare(name, function=None, served=FLOATS, **declaration):
    def run(out, *args):
        outs = out if type(out) is tuple else (out,)
        launches.append([each.shape for each in outs])
        results = function(*[host_view(each) if isinstance(each, nd.NDArray) else each for each in args])
        for target, result in zip(outs, results if type(out) is tuple else [results], strict=True):
            if target.size:
                fill(target, result)

    if function:
        kernel(f"test_{name}", served)(run)
    return Primitive(f"test_{name}", **declaration)


def wide(dtype):
    return np.float32 if dtype is np.float16 else dtype


def gradient_of(function, x):
    with autograd.record():
        y = published(function(x))
    y.backward()
    return x.grad


# Dtypes.


@on_host
@pytest.mark.parametrize("left", ["int8", "uint8"])
def test_a_product_of_bytes_gives_int32(left):
    product = declare(
        "product",
        lambda a, b: a.astype(np.int32) @ b.astype(np.int32),
        (np.int8, np.uint8),
        shape=lambda a, b: (a.shape[0], b.shape[1]),
        dtypes=dict(b=np.int8),
        dtype=np.int32,
        vjp=dict(a=None, b=None),
    )
    a, b = nd.full((2, 300), 127, dtype=left), nd.full((300, 1), -128, dtype="int8")
    assert product(a, b).dtype is np.int32 and product(a, b).asnumpy().tolist() == [[-127 * 128 * 300]] * 2
    with pytest.raises(TypeError, match="test_product needs b to be int8, got int32"):
        product(a, b.astype("int32"))
    with pytest.raises(TypeError, match="float32 arrays are not supported"):
        product(a.astype("float32"), b)


def test_each_input_may_have_a_fixed_dtype():
    add = declare(
        "add",
        forward=lambda a, b: layout.cast(a, np.int32) + layout.cast(b, np.int32),
        dtypes=dict(a=np.int8, b=np.uint8),
        vjp=dict(a=None, b=None),
    )
    assert_values(add(-100, nd.array([200], dtype="uint8")), [100])
    with pytest.raises(TypeError, match="needs a to be int8, got uint8"):
        add(nd.ones(1, dtype="uint8"), 1)


@on_host
def test_a_number_gets_the_dtype_of_its_input_also_in_backward():
    scaled = declare(
        "scaled",
        lambda x, scale: x * scale,
        shape=same_shape,
        dtypes=dict(scale=wide),
        vjp=dict(x=lambda g, scale: scaled(g, scale), scale=None),
    )
    x = variable([2.0**-10], dtype="float16")
    with autograd.record():
        y = scaled(x, 2.0**20)  # which float16 cannot hold
    y.backward(nd.array([2.0**-12], dtype="float16"))
    assert y.dtype is x.grad.dtype is np.float16 and (y.asscalar(), x.grad.asscalar()) == (1024, 256)
    with pytest.raises(TypeError, match="needs scale to be float32, got float16"):
        scaled(x, x)


@on_host
def test_a_result_can_follow_from_inputs_of_any_dtype():
    add = declare(
        "add",
        np.add,
        shape=same_shape,
        dtypes=dict(b=ANY_DTYPE),
        dtype=lambda a, b: np.result_type(a, b),
        vjp=dict(a=None, b=None),
    )
    total = add(nd.ones(1), nd.array([2**30], dtype="int32"))
    assert total.dtype is np.float64 and total.asscalar() == 2**30 + 1
    assert add(nd.ones(1), 0.5).dtype is np.float32


def test_only_a_rule_makes_an_input_differ():
    pair = declare("pair", forward=lambda x, index: x + index, vjp=dict(x=None, index=None))
    assert_values(pair(nd.ones(1), 0.5), [1.5])
    with pytest.raises(TypeError, match="cannot combine float32 with int64"):
        pair(nd.ones(1), nd.ones(1, dtype="int64"))


@on_host
def test_float32_statistics_beside_float16_data():
    def vjp(g, x):
        terms = [] if g[0] is None else [layout.widened(g[0]) - reduce.mean(layout.widened(g[0]), (0,))]
        terms += [] if g[1] is None else [layout.broadcast_to(g[1] / x.size, x.shape)]
        assert g[1] is None or g[1].dtype is np.float32
        return layout.cast(sum(terms), x.dtype)

    centred = declare(
        "centred",
        lambda x: (x - x.mean(), x.mean()),
        shape=lambda x: [x.shape, (1,)],
        outputs=("y", "mean"),
        dtype=[None, wide],
        vjp=dict(x=vjp),
    )
    x = variable([2048, 2050], dtype="float16")
    with autograd.record():
        y, mean = centred(x)
    assert (y.dtype, mean.dtype, mean.asscalar()) == (np.float16, np.float32, 2049)
    autograd.backward([y, mean], [nd.array([1, 0], dtype="float16"), nd.array([4])])
    assert_values(x.grad, [2.5, 1.5])


# A fused kernel and gradient, with a residual, beside a composition.


def composed_attention(q, k, v):
    return matmul(softmax(matmul(q, k, False, True), 1, 1.0, False), v, False, False)


def attention_in_numpy(q, k, v):
    scores = q @ k.T
    log_sums = np.logaddexp.reduce(scores, 1, keepdims=True)
    return np.exp(scores - log_sums) @ v, log_sums


def attention_vjp(g, q, k, v, log_sums):
    launches.append(log_sums.dtype)
    g, q, k, v = map(layout.widened, (g, q, k, v))
    weights = elementwise.exp(matmul(q, k, False, True) - log_sums)
    g_scores = weights * matmul(g, v, False, True)
    g_scores = g_scores - weights * reduce.sum(g_scores, (1,))
    return matmul(g_scores, k, False, False), matmul(g_scores, q, True, False), matmul(weights, g, True, False)


def declare_attention(function=attention_in_numpy, served=FLOATS, composition=composed_attention):
    return declare(
        "attention",
        function,
        served,
        shape=lambda q, k, v: [(len(q), v.shape[1]), (len(q), 1)],
        inputs=("q", "k", "v"),
        residuals=("log_sums",),
        dtype=[None, lambda q, k, v: wide(q)],
        vjp=attention_vjp,
        composition=composition,
    )


def value_and_gradients(function, dtype):
    inputs = [variable(normal(*shape), dtype=dtype) for shape in [(3, 4), (5, 4), (5, 2)]]
    with autograd.record():
        y = function(*inputs)
    y.backward(nd.array(normal(3, 2), dtype=dtype))
    return [y, *[each.grad for each in inputs]]


def assert_like_the_composition(attention, dtype, tolerance):
    expected = value_and_gradients(composed_attention, "float64")
    for got, want in zip(value_and_gradients(attention, dtype), expected, strict=True):
        assert got.dtype is np.dtype(dtype).type
        assert_values(got, want.asnumpy(), tolerance, tolerance)


@on_host
@pytest.mark.parametrize("dtype, saved, tolerance", [("float16", np.float32, 1e-2), ("float64", np.float64, 1e-12)])
def test_a_kernel_and_its_rule_share_a_residual(dtype, saved, tolerance):
    assert_like_the_composition(declare_attention(), dtype, tolerance)
    assert launches == [[(3, 2), (3, 1)], saved]


@on_host
def test_a_residual_is_empty_unless_a_gradient_is_needed():
    attention, x = declare_attention(), variable(normal(3, 3))
    assert_values(attention(x, x, x), composed_attention(x, x, x).asnumpy(), atol=1e-6)
    with autograd.record():
        attention(*[nd.stop_gradient(x)] * 3)
    assert launches == [[(3, 3), (0,)]] * 2


@pytest.mark.parametrize("function, served", [(None, ()), (attention_in_numpy, (np.float32,))])
def test_the_composition_runs_where_no_kernel_serves(function, served):
    attention = declare_attention(function, served)
    assert_like_the_composition(attention, "float64", 1e-12)
    x = nd.array(normal(3, 3), dtype="float64")
    assert_values(attention(x, x, x), composed_attention(x, x, x).asnumpy())
    assert launches == []


def test_a_device_has_its_own_choice():
    assert_like_the_composition(declare_attention(), "float32", 1e-5)
    assert bool(launches) == (mx.current_context().device_type == "cpu")


def test_higher_orders_go_through_the_composition():
    attention, results = declare_attention(), []
    for function in attention, composed_attention:
        x, v = variable(normal(3, 3), dtype="float64"), variable(normal(3, 2), dtype="float64")
        with autograd.record():
            [slope] = autograd.grad(function(x, x * 2, v).square(), [x], create_graph=True)
            loss = slope.square()
        loss.backward()
        tangent = autograd.jvp(lambda x, function=function, v=v: function(x, x, v), x, nd.ones_like(x))[1]
        results.append([slope, x.grad, v.grad, tangent])
    for got, want in zip(*results, strict=True):
        assert_values(got, want.asnumpy(), 1e-10, 1e-12)


@on_host
def test_a_first_order_rule_without_a_composition_refuses_higher_orders():
    attention, x = declare_attention(composition=None), variable(normal(3, 3))
    with autograd.record(), pytest.raises(mx.MXNetError, match="test_attention has no derivatives beyond the first"):
        autograd.grad(attention(x, x, x), [x], create_graph=True)


@on_host
def test_a_rule_that_can_be_differentiated_serves_every_order():
    exp = declare("exp", np.exp, shape=same_shape, vjp=dict(x=lambda g, out: g * out), composition=pytest.fail)
    x = variable([1, 2])
    assert_values(gradient_of(lambda x: autograd.grad(exp(x), [x], create_graph=True)[0], x), np.exp([1, 2]))


# Several outputs.


def root_and_cube_vjp(g, x, root):
    launches.append([each is not None for each in g])
    terms = None if g[0] is None else over(g[0], root + root), None if g[1] is None else times(g[1], 3 * x * x)
    return sum(present(terms))


@pytest.fixture(params=[pytest.param("kernel", marks=on_host), "forward"])
def root_and_cube(request):
    """With a third output, the whole part of `x`, as integers."""
    shared = dict(
        outputs=("root", "cube", "whole"),
        vjp=dict(x=root_and_cube_vjp),
        pole=dict(x=lambda _, root: (root, None, None)),
        uses=dict(x=lambda used: sum(present(used))),
    )
    if request.param == "forward":
        return declare("both", forward=lambda x: (x.sqrt(), x * x * x, layout.cast(x, np.int32)), **shared)
    dtype = [None, None, np.int32]
    return declare("both", lambda x: (np.sqrt(x), x**3, x), shape=lambda x: [x.shape] * 3, dtype=dtype, **shared)


@pytest.mark.parametrize("used, slope", [((0,), 0.25), ((1,), 48), ((0, 1, 1), 96.25)])
def test_the_rule_gets_none_for_an_unused_output(root_and_cube, used, slope):
    x = variable([4])
    assert_values(gradient_of(lambda x: sum(map(root_and_cube(x).__getitem__, used)), x), [slope])
    assert launches[-1] == [at in used for at in range(3)]


def test_an_integer_output_passes_no_gradient(root_and_cube):
    assert_values(gradient_of(lambda x: root_and_cube(x)[2].astype("float32") * x, variable([4.5])), [4])
    assert [False, False, True] not in launches


def test_outputs_have_every_order(root_and_cube):
    def derivative(function):
        return lambda x: autograd.grad(function(x), [x], create_graph=True)[0]

    def product(x):
        root, cube, _ = root_and_cube(x)
        return root * cube

    x = variable([4], dtype="float64")
    assert_values(gradient_of(derivative(derivative(product)), x), [3.5 * 2.5 * 1.5 * 2], 1e-12)
    # This rule reads an output that the loss does not use.
    assert_values(gradient_of(derivative(lambda x: root_and_cube(x)[1]), x), [24])
    tangents = autograd.jvp(lambda x: root_and_cube(x)[:2], x, nd.ones_like(x))[1]
    assert [each.asscalar() for each in tangents] == [0.25, 48]


def test_a_gradient_can_be_differentiated_for_an_output_that_its_rule_read(root_and_cube):
    x = variable([4])
    with autograd.record():
        root = root_and_cube(x)[0]
        [slope] = autograd.grad(root, [x], create_graph=True)
    assert_values(autograd.grad(slope, [root])[0], [-0.125])  # of 1 / (2 * root)


def test_a_pass_from_one_output_frees_the_call(root_and_cube):
    x = variable([4])
    with autograd.record():
        root, cube, _ = root_and_cube(x)
    root.backward(retain_graph=True)
    cube.backward()
    assert_values(x.grad, [48])
    with autograd.record():
        later = root_and_cube(cube)[0]
    for head in root, cube, later:
        with pytest.raises(mx.MXNetError, match="freed the graph"):
            head.backward()
    x -= 1  # after an update, what the old value gave is a constant
    assert_values(gradient_of(lambda x: root_and_cube(root * 2)[0] * x, x), [2])


def test_an_overwritten_element_loses_its_history_and_the_rule_sees_the_old_one(root_and_cube):
    x = variable([4, 16])
    with autograd.record():
        root, cube, _ = root_and_cube(x)
    root[0:1][:] = 100
    x[:] = 0
    autograd.backward([root, cube])
    assert_values(x.grad, [48, 768.125])


def test_a_pole_counts_only_where_the_loss_uses_it(root_and_cube):
    x = variable([0, 4])
    assert_values(gradient_of(lambda x: root_and_cube(x)[0] * nd.array([0, 1]), x), [0, 0.25])
    assert_values(gradient_of(lambda x: root_and_cube(x)[1].square(), x), [0, 6 * 4**5])
    assert_values(gradient_of(lambda x: root_and_cube(x)[0].square(), x), [np.nan, 1])


def test_uses_reach_a_pole_behind_several_outputs(root_and_cube):
    x = variable([0, 0, 8])
    gradient = gradient_of(lambda x: root_and_cube(x.cbrt())[1] * nd.array([1, 0, 1]), x)
    assert_values(gradient, [np.nan, 0, 1])


def test_uses_pass_through_linear_outputs():
    halves = declare(
        "halves",
        forward=lambda x: (layout.part(x, 0, 0, 1), layout.part(x, 0, 1, 1)),
        outputs=("first", "second"),
        vjp=dict(x=lambda g: layout.concat(*[nd.zeros(1) if each is None else each for each in g], 0)),
        linear=True,
    )
    assert_values(gradient_of(lambda x: halves(x.sqrt())[1].square(), variable([0, 0])), [0, np.nan])


def test_anomaly_detection_names_the_primitive(root_and_cube):
    x = variable([0])
    with autograd.record():
        root = root_and_cube(x)[0]
    with pytest.raises(FloatingPointError, match="test_both"), autograd.detect_anomaly():
        root.backward()


@pytest.mark.cpu_only  # memory_stats counts only the host's memory
def test_outputs_are_freed_without_the_collector(root_and_cube):
    x = variable(np.ones(1 << 16))
    before = settled_bytes()
    gc.disable()
    try:
        with autograd.record():
            outputs = root_and_cube(x)
            slope = autograd.grad(outputs[1], [x], create_graph=True)
        assert memory_stats()[0] > before
        del outputs, slope
        assert memory_stats()[0] == before
    finally:
        gc.enable()


def test_the_collector_follows_outputs_to_a_function(root_and_cube):
    cube = Cube()
    with autograd.record():
        cube.cycle = root_and_cube(cube(variable([2])))[0]
    alive = weakref.ref(cube)
    del cube
    gc.collect()
    assert alive() is None


def test_several_outputs_compile(root_and_cube):
    def function(arrays, _context):
        root, cube, _ = root_and_cube(arrays[0])
        return [root + 1, cube]

    def compiled(x):
        return cache.version_for([x], x.context).run([x], x.context)

    cache, x = VersionCache(function), variable([4, 16])
    assert_values(gradient_of(lambda x: sum(compiled(x)), x), [48.25, 768.125])
    assert_values(gradient_of(lambda x: compiled(x)[0], x), [0.25, 0.125])
    launches.clear()
    assert_values(gradient_of(lambda x: compiled(x)[0], x), [0.25, 0.125])
    assert [True, False, False] not in launches  # a program ran, and not the rule


@pytest.mark.parametrize("steps", [2, 7])
def test_a_checkpoint_drops_residuals_and_finds_them_again(steps):
    def layer(x):
        return nd.RNN(x, weight, state, state, state_size=2, num_layers=1, mode="lstm")

    x, weight, state = variable(normal(steps, 3, 2)), nd.array(normal(48)), nd.zeros((1, 3, 2))
    expected = gradient_of(layer, x).asnumpy()
    assert_values(gradient_of(autograd.checkpoint(layer), x), expected)


@pytest.mark.parametrize(
    "declaration, message",
    [
        (dict(shape=same_shape, vjp=dict(x=None)), "needs a kernel, or both"),
        (dict(shape=same_shape, forward=abs, vjp=dict(x=None)), "needs one of"),
        (dict(forward=abs, inputs=("x",), composition=abs), "needs `vjp`"),
        (dict(forward=abs, vjp=dict(x=lambda g, y: g)), "a rule reads `y`"),
        (dict(forward=abs, vjp=dict(x=None), dtypes=dict(y=np.int8)), "`y` is not an input"),
        (dict(forward=abs, vjp=dict(x=None), outputs=("x", "y")), "no name twice"),
        (dict(forward=abs, vjp=dict(x=None), outputs=("y", "z"), dtype=[None]), "a dtype for each"),
        (dict(view=abs, vjp=dict(x=None), outputs=("y", "z")), "a single result"),
        (dict(shape=broadcast, vjp=dict(x=None), dtypes=dict(x=np.int8)), "share one dtype"),
    ],
)
def test_a_wrong_declaration_is_refused(declaration, message):
    with pytest.raises(TypeError, match=f"test_wrong: .*{message}"):
        declare("wrong", **declaration)
    assert "test_wrong" not in PRIMITIVES
