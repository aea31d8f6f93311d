"""Checks that hold in both libraries. Each takes `mx`; as a program, this runs them all in MXNet."""

import os
import sys
import tempfile
from contextlib import contextmanager

import numpy as np

CHECKS = []
A, B, HEAD = (
    np.array([[1.0, -2.0], [3.0, 0.5]]),
    np.array([[2.0, 4.0], [-1.0, 3.0]]),
    np.array([[1.0, 2.0], [3.0, 4.0]]),
)


def check(function):
    CHECKS.append(function)
    return function


@contextmanager
def raises(kind=AssertionError):
    try:
        yield
    except kind:
        return
    raise RuntimeError(f"no {kind} was raised")


def spoiled(array):
    """With one wrong value, with a NaN, and with a wrong shape."""
    return [array + np.eye(2), np.where(np.eye(2), np.nan, array), np.ones((3, 3))]


def product(mx):
    return mx.sym.elemwise_mul(mx.sym.var("a"), mx.sym.var("b"), name="p")


def doubling(mx, slope):
    """A graph of 2x, whose backward claims `slope`."""

    class Double(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            self.assign(out_data[0], req[0], in_data[0] * 2)

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
            self.assign(in_grad[0], req[0], out_grad[0] * slope)

    @mx.operator.register(f"double_{slope}")
    class Description(mx.operator.CustomOpProp):
        def create_operator(self, ctx, shapes, dtypes):
            return Double()

    return mx.sym.Custom(mx.sym.var("a"), op_type=f"double_{slope}")


@check
def comparisons_fail_on_what_is_wrong(mx):
    t = mx.test_utils
    for function in t.assert_almost_equal, t.assert_allclose, t.assert_almost_equal_with_err, t.compare_ndarray_tuple:
        for convert in np.array, mx.nd.array:
            function(convert(A), convert(A))
            for wrong in spoiled(A):
                with raises((AssertionError, ValueError, mx.MXNetError)):
                    function(convert(A), convert(wrong))
    assert t.almost_equal(A, A + 1e-9) and t.same(A, A.copy())
    assert not any(t.almost_equal(A, wrong) for wrong in spoiled(A)[:2])
    assert not any(t.same(A, wrong) for wrong in [*spoiled(A), A[None]])
    with raises():
        t.assert_almost_equal(A, A[None], use_broadcast=False)
    with raises():
        t.assert_almost_equal(np.array([np.inf]), np.array([-np.inf]))


@check
def tolerances_follow_the_rougher_dtype(mx):
    t, one = mx.test_utils, np.ones(2)
    for dtype, near, far in ("float16", 0.1, 0.12), ("float32", 1e-3, 1.2e-3), ("float64", 9e-6, 2e-5):
        t.assert_almost_equal(one.astype(dtype), one + near)
        with raises():
            t.assert_almost_equal(one.astype(dtype), one + far)
    t.assert_almost_equal(one, one + 0.5, atol={np.dtype("float64"): 0.6})
    t.assert_almost_equal(np.full(2, 0.1, "float32"), 0.1, rtol=0, atol=0)
    assert t.get_tols(one.astype("int32"), one.astype("uint8"), None, None) == (0, 0)


@check
def nans_and_outliers_can_be_excused(mx):
    t, (off, holed, _) = mx.test_utils, spoiled(A)
    t.assert_almost_equal(holed, holed, equal_nan=True)
    t.assert_almost_equal_ignore_nan(A, holed)
    t.assert_almost_equal_with_err(A, off, etol=0.5)
    with raises():
        t.assert_almost_equal(holed, holed)
    with raises():
        t.assert_almost_equal_ignore_nan(A + 1, holed)
    with raises():
        t.assert_almost_equal_with_err(A, off, etol=0.49)


@check
def same_array_sees_shared_memory(mx):
    x = mx.nd.array(A)
    assert mx.test_utils.same_array(x, x.reshape((2, 2))) and not mx.test_utils.same_array(x, x.copy())
    assert (x.asnumpy() == A).all()


@check
def forward_is_checked(mx):
    t, graph = mx.test_utils, product(mx)
    (output,) = t.check_symbolic_forward(graph, dict(b=B, a=A), dict(p_output=A * B), dtype=np.float64)
    assert output.dtype == np.float64 and (t.simple_forward(graph, a=A, b=B) == A * B).all()
    for wrong in spoiled(A * B):
        with raises((AssertionError, ValueError)):
            t.check_symbolic_forward(graph, [A, B], [wrong])
    with raises(ValueError):
        t.check_symbolic_forward(graph, dict(a=A), [A])


@check
def backward_is_checked_under_each_request(mx):
    t, graph = mx.test_utils, product(mx)
    for request in "write", "add", ["add", "null"], dict(a="write", b="add"):
        grads = t.check_symbolic_backward(graph, [A, B], [HEAD], [HEAD * B, HEAD * A], grad_req=request)
        assert sorted(grads) == ["a", "b"]
        for wrong in spoiled(HEAD * B):
            with raises((AssertionError, ValueError, mx.MXNetError)):
                t.check_symbolic_backward(graph, [A, B], [HEAD], [wrong, HEAD * A], grad_req=request)
    grads = t.check_symbolic_backward(graph, dict(a=A, b=B), dict(p_output=HEAD), dict(b=HEAD * A))
    assert list(grads) == ["b"] and (grads["b"].asnumpy() == HEAD * A).all()


@check
def auxiliary_states_are_used(mx):
    t = mx.test_utils
    graph = mx.sym.BatchNorm(mx.sym.var("x"), eps=1e-5, fix_gamma=False, use_global_stats=True, name="n")
    location, states = [A, np.full(2, 3.0), np.zeros(2)], [np.ones(2), np.full(2, 4.0)]
    t.check_symbolic_forward(graph, location, [(A - 1) * 1.5], aux_states=states)
    t.check_symbolic_backward(graph, location, [HEAD], dict(x=HEAD * 1.5), aux_states=states)
    named = dict(n_moving_mean=states[0], n_moving_var=states[1])
    t.check_numeric_gradient(graph, location, named, numeric_eps=0.1, rtol=1e-2)


@check
def finite_differences_find_a_wrong_gradient(mx):
    t = mx.test_utils
    for nodes in None, ["a"], dict(a="add"):
        t.check_numeric_gradient(doubling(mx, 2), [A], grad_nodes=nodes, numeric_eps=0.1)
        for slope in 2.1, float("nan"):
            with raises():
                t.check_numeric_gradient(doubling(mx, slope), [A], grad_nodes=nodes, numeric_eps=0.1)
    executor = product(mx).simple_bind(t.default_context(), a=A.shape, b=B.shape)
    found = t.numeric_grad(executor, dict(a=A.copy(), b=B.copy()), eps=0.125)
    assert np.allclose(found["a"], B) and np.allclose(found["b"], A)


@check
def consistency_is_checked(mx):
    t, context = mx.test_utils, mx.current_context()
    setups = [dict(ctx=context, a=(2, 2), b=(2, 2), type_dict=dict(a=each)) for each in (np.float32, np.float64)]
    truth = t.check_consistency(product(mx), setups, arg_params=dict(a=A, b=B))
    assert truth["p_output"].dtype == np.float64 and (truth["a"].asnumpy() == A * B * B).all()
    t.check_consistency(product(mx), setups, arg_params=dict(a=A, b=B), ground_truth=truth)
    with raises():
        t.check_consistency(product(mx), setups, arg_params=dict(a=A + 1, b=B), ground_truth=truth)
    a, setups = mx.sym.var("a"), [dict(ctx=context, a=(2, 2))] * 2
    for other in a + 1, a * float("nan"), mx.sym.BlockGrad(a) + a * 0, mx.sym.tile(a, (2, 2)):
        with raises((AssertionError, mx.MXNetError)):
            t.check_consistency([mx.sym.identity(each, name="o") for each in (a * 1, other)], setups)


@check
def optimizers_are_compared(mx):
    t, sgd = mx.test_utils, mx.optimizer.SGD
    t.compare_optimizer(sgd(momentum=0.9), sgd(momentum=0.9), (3, 4), np.float32)
    t.compare_optimizer(sgd(momentum=0.9), sgd(momentum=0.9), [(3, 4), (2,)], np.float32, ntensors=2)
    for other in sgd(learning_rate=0.5), sgd(rescale_grad=float("nan")):
        with raises():
            t.compare_optimizer(sgd(), other, (3, 4), np.float32)


@check
def hybridizing_is_checked(mx):
    def builder(traced):
        class Net(mx.gluon.HybridBlock):
            def hybrid_forward(self, F, x):
                return traced(F, x) if F is mx.sym else x * 2

        return Net

    @mx.test_utils.use_np
    def run(traced, reference=None):
        mx.test_utils.check_gluon_hybridize_consistency(builder(traced), [mx.np.array(A, "float32")], reference)

    run(lambda F, x: x + x, lambda x: x * 2)
    for wrong in [lambda F, x: x * 3], [lambda F, x: x * float("nan")], [lambda F, x: x * 2, lambda x: x]:
        with raises((AssertionError, mx.MXNetError)):
            run(*wrong)


@check
def generators_are_checked(mx):
    t, draw = mx.test_utils, np.random.RandomState(0)
    buckets, probs = t.gen_buckets_probs_with_ppf(lambda q: 2 * q, 4)
    assert len(t.verify_generator(lambda n: draw.uniform(0, 2, n), buckets, probs, nsamples=2000)) == 5
    for wrong in lambda n: draw.uniform(0, 1.7, n), lambda n: np.full(n, np.nan):
        with raises((AssertionError, ValueError)):
            t.verify_generator(wrong, buckets, probs, nsamples=2000)
    p, observed, expected = t.chi_square_check(
        lambda n: np.repeat([0, 1, 2], [6, 2, 8]), [0, 1, 2], [0.25, 0.25, 0.5], 16
    )
    assert np.isclose(p, np.exp(-1)) and list(observed) == [6, 2, 8] and list(expected) == [4, 4, 8]
    signs = np.tile([-1.0, 1.0], 50)
    assert [t.mean_check(lambda n, x=x: signs + x, 0, 1, 100) for x in (0.29, 0.31, np.nan)] == [True, False, False]
    assert [t.var_check(lambda n, x=x: signs * x**0.5, 1, 100) for x in (1.41, 1.42, np.nan)] == [True, False, False]


@check
def seeded_inputs_repeat(mx):
    t = mx.test_utils
    np.random.seed(0)
    assert (t.rand_shape_2d(), t.rand_shape_3d(), t.rand_shape_nd(3)) == ((6, 1), (4, 4, 8), (10, 4, 6))
    np.random.seed(0)
    assert np.allclose(t.rand_ndarray((2,)).asnumpy(), [1.7640524, 0.4001572])
    assert [each.shape for each in t.random_arrays((2,), ())] == [(2,), ()]
    assert t.random_uniform_arrays((3,), low=2, high=3)[0].min() >= 2
    assert sorted(t.random_sample([1, 2, 3], 3)) == [1, 2, 3]
    matrices = t.new_matrix_with_real_eigvals_nd((2, 3, 3)), t.new_sym_matrix_with_real_eigvals_nd((2, 3, 3))
    assert all(np.isreal(np.linalg.eigvals(each)).all() for each in matrices)
    assert np.allclose(matrices[1], matrices[1].swapaxes(1, 2))


@check
def references_are_numpys(mx):
    t, cube = mx.test_utils, np.arange(24.0).reshape(2, 3, 4)
    assert t.same(t.np_reduce(cube, (0, 2), True, np.max), cube.max((0, 2), keepdims=True))
    assert t.np_reduce(cube, None, False, np.sum) == 276
    assert t.same(t.collapse_sum_like(cube, (3, 1)), cube.sum((0, 2))[:, None])
    assert t.same(t.assign_each(A, abs), abs(A)) and t.same(t.assign_each2(A, B, max), np.maximum(A, B))
    assert t.create_2d_tensor(2, 3).asnumpy().tolist() == [[0, 0, 0], [1, 1, 1]]
    total = mx.sym.var("a") + mx.sym.var("b")
    assert t.same_symbol_structure(product(mx), product(mx)) and not t.same_symbol_structure(product(mx), total)


@check
def the_surroundings_are_restored(mx):
    t, calls, before = mx.test_utils, [], mx.current_context()
    with raises(KeyError), t.environment("AN_EXAMPLE", "1"):
        with t.environment(dict(AN_EXAMPLE=None)):
            assert "AN_EXAMPLE" not in os.environ
        raise KeyError(int(os.environ["AN_EXAMPLE"]))
    assert "AN_EXAMPLE" not in os.environ
    with mx.cpu(1):
        t.set_default_context(mx.cpu(2))
        assert t.default_context() == mx.nd.ones(1).context == mx.cpu(2)
    assert t.default_context() == before
    with raises():
        t.retry(3)(lambda: t.assert_exception(calls.append, ValueError, 1))()
    assert len(calls) == 3
    outer = mx.engine.set_bulk_size(3)
    with mx.engine.bulk(5):
        assert mx.engine.set_bulk_size(6) == 5
    assert mx.engine.set_bulk_size(outer) == 3


@check
def a_registry_of_ones_own(mx):
    class Shape:
        def __init__(self, size=1):
            self.size = size

    register, alias, create = (
        getattr(mx.registry, f"get_{each}_func")(Shape, "shape") for each in ("register", "alias", "create")
    )

    @register
    @alias("Box")
    class Square(Shape):
        pass

    create.__doc__ = "Makes a shape."
    assert mx.registry.get_registry(Shape) == dict(square=Square, box=Square)
    made = create("BOX", 2), create(shape="box", size=2), create('["box", {"size": 2}]'), create(Square(2))
    assert [(type(each), each.size) for each in made] == [(Square, 2)] * 4
    with raises():
        create("circle")
    with raises():
        register(int)
    assert mx.registry.get_registry(mx.init.Initializer)["xavier"] is mx.init.Xavier
    assert isinstance(mx.registry.get_create_func(mx.metric.EvalMetric, "metric")("acc"), mx.metric.Accuracy)


@check
def the_helpers_of_base(mx):
    base = mx.base

    class Meta(type):
        pass

    class Named(base.with_metaclass(Meta, dict)):
        @base.classproperty
        def title(cls):
            return cls.__name__

    assert (Named.title, Named().title, type(Named), Named.__bases__) == ("Named", "Named", Meta, (dict,))
    assert (base._as_list(1), base._as_list((1,)), base.py_str(b"a"), repr(base._Null)) == ([1], (1,), "a", "_Null")
    for kind in base.NotSupportedForSparseNDArray, base.NotImplementedForSymbol:
        assert issubclass(kind, mx.MXNetError) and all(word in str(kind(len, "+=", 1)) for word in ("len", "+=", "int"))
    with mx.test_utils.environment("MXNET_HOME", "somewhere"):
        assert base.data_dir() == "somewhere"
    assert mx.error.InternalError is base.error_types["InternalError"]
    features = mx.runtime.Features()
    assert features.is_enabled("lapack") and repr(features["CAFFE"]) == "✖ CAFFE" and len(features) == 32
    with raises(RuntimeError):
        features.is_enabled("magic")


def nested_block(mx):
    class Nested(mx.gluon.HybridBlock):
        def __init__(self):
            super().__init__(prefix="net_")
            with self.name_scope():
                self.dense, self.shift = mx.gluon.nn.Dense(2), self.params.get("shift", shape=(1,))

        def hybrid_forward(self, F, x, absent, pair, shift):
            return [F.broadcast_add(self.dense(x), shift), [pair[0] + pair[1], -x]]

    net = Nested()
    net.initialize()
    return net, (mx.nd.array(A), None, [mx.nd.array(B), mx.nd.array(HEAD)])


@check
def a_block_has_its_private_members(mx):
    net, inputs = nested_block(mx)
    assert (net._prefix, dict(net._children), net._reg_params) == ("net_", dict(dense=net.dense), dict(shift=net.shift))
    assert (net._active, net._flags, net._cached_graph, net._in_format, net._out_format) == (False, [], (), None, None)
    net.hybridize(static_alloc=True)
    net(*inputs)
    assert net._active and dict(net._flags) == dict(static_alloc=True, static_shape=False, inline_limit=2)
    assert (net._in_format, net._out_format) == ([0, -1, [0, 0]], [0, [0, 0]]) and net._cached_op is not None
    for variables, output in net._cached_graph, net._get_graph(*inputs):
        assert [each.name for each in variables] == ["data0", "data1", "data2"] and len(output) == 3
    net._cached_graph, net._cached_op = (), None
    assert not net._cached_graph and net._cached_op is None


@check
def an_imported_block_takes_the_formats_that_it_is_given(mx):
    net, inputs = nested_block(mx)
    net.hybridize()
    first, (second, third) = net(*inputs)
    with tempfile.TemporaryDirectory() as folder:
        net.export(f"{folder}/m")
        names = ["data0", "data1", "data2"]
        block = mx.gluon.SymbolBlock.imports(
            f"{folder}/m-symbol.json", names, f"{folder}/m-0000.params", mx.current_context()
        )
    assert block._in_format == [0, 0, 0] and len(block._cached_graph[1]) == 3
    block._in_format, block._out_format = net._in_format, net._out_format
    one, (two, three) = block(*inputs)
    mx.test_utils.compare_ndarray_tuple((first, second, third), (one, two, three))


@check
def an_initializer_overrides_each_role(mx):
    roles = dict(weight="weight", bias="bias", gamma="gamma", beta="beta", min="zero", max="one")
    roles |= dict(other="default", weight_quantize="quantized_weight", bias_quantize="quantized_bias")
    seen = []
    methods = {f"_init_{role}": lambda self, name, array, role=role: seen.append(role) for role in roles.values()}
    own = type("Own", (mx.init.Initializer,), methods)()
    for ending in roles:
        own(mx.init.InitDesc(f"layer_{ending}"), mx.nd.zeros(2))
    assert seen == list(roles.values())


@check
def an_optimizer_uses_its_private_members(mx):
    class Plain(mx.optimizer.Optimizer):
        def update(self, index, weight, grad, state):
            self._update_count(index)
            weight -= self._get_lr(index) * (grad + self._get_wd(index) * weight)

    optimizer = Plain(learning_rate=0.5, wd=1.0, param_idx2name={0: "a_weight", 1: "a_bias"}, begin_num_update=3)
    optimizer.set_lr_mult({"a_bias": 2})
    weight = mx.nd.ones(1) * 4
    mx.optimizer.get_updater(optimizer)(0, mx.nd.ones(1), weight)
    assert (weight.asscalar(), optimizer._index_update_count, optimizer.aggregate_num) == (1.5, {0: 4}, 0)
    assert (optimizer._get_lrs([0, 1]), optimizer._get_wds([0, 1])) == ([0.5, 1], [1, 0])


@check
def an_aggregating_optimizer_gets_lists(mx):
    class Grouped(mx.optimizer.Optimizer):
        def update(self, indices, weights, grads, states):
            groups.append(list(indices))
            self._update_count(indices)
            for at, weight in enumerate(weights):
                weight -= self._get_lrs(indices)[at] * grads[at]

    optimizer, groups = Grouped(learning_rate=0.5), []
    optimizer.aggregate_num = 2
    weights = [mx.nd.ones(1, dtype=each) for each in ("float32", "float64", "float32", "float32")]
    update = mx.optimizer.get_updater(optimizer)
    update([0, 1, 2, 3], [each.copy() for each in weights], weights)
    update(1, weights[1].copy(), weights[1])
    assert groups == [[0, 2], [3], [1], [1]] and [each.asscalar() for each in weights] == [0.5, 0.25, 0.5, 0.5]
    mx.optimizer.SGD(learning_rate=1).update([0, 2], weights[::2], [mx.nd.ones(1)] * 2, [None, None])
    assert weights[2].asscalar() == -0.5


@check
def an_optimizer_gets_nd_arrays_in_numpy_mode(mx):
    class Watching(mx.optimizer.Optimizer):
        def update(self, index, weight, grad, state):
            seen.extend([self.allow_np_array, type(weight), type(grad)])

    seen = []
    mx.util.use_np(lambda: mx.optimizer.get_updater(Watching())(0, mx.np.ones(1), mx.np.ones(1)))()
    assert seen == [True, mx.nd.NDArray, mx.nd.NDArray]


def saved_model(mx, hybridized):
    net, inner = mx.gluon.nn.Sequential(), mx.gluon.nn.HybridSequential()
    inner.add(mx.gluon.nn.Dense(3, "tanh"), mx.gluon.nn.BatchNorm())
    net.add(inner, mx.gluon.nn.Dense(2))
    net.initialize(mx.init.Normal(1))
    net.hybridize(hybridized)
    return net


def exchange(mx, source, target):
    """Load the model that `source` holds, if there is one, and save another as `target`."""
    x = mx.nd.array(A)
    if source:
        net = saved_model(mx, False)
        net.load(source)
        mx.test_utils.assert_almost_equal(net(x), np.load(f"{source}.npy"))
        assert net[0]._active
    net = saved_model(mx, True)
    np.save(f"{target}.npy", net(x).asnumpy())
    net.save(target)


if __name__ == "__main__":
    import mxnet

    if sys.argv[1:]:
        exchange(mxnet, *sys.argv[1:])
    else:
        for each in CHECKS:
            each(mxnet)
        print("passed", len(CHECKS))
