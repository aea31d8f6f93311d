"""Shapes and dtypes."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import gluon, nd, sym
from tests.core.support import assert_values
from tests.graph.support import filled, network, unrolled_lstm

A, B = sym.Variable("a"), sym.Variable("b")
X, Y = A.as_np_ndarray(), B.as_np_ndarray()
PARAMETERS = [(4, 2, 3, 3), (4,), (4,), (4,), (3, 48), (3,)]


def test_parameter_shapes_follow_from_the_data():
    wanted = [(7, 2, 5, 6), *PARAMETERS, (7,)], [(7, 3)], [(4,), (4,)]
    assert network().infer_shape(data=(7, 2, 5, 6)) == network().infer_shape((7, 2, 5, 6)) == wanted


def test_partial_shapes():
    assert network().infer_shape_partial(data=(0, 2, 5, 6))[:2] == ([(0, 2, 5, 6), *PARAMETERS, (0,)], [(0, 3)])
    assert network().infer_shape_partial(data=(7, 2, 0, 6))[0][5] == (3, 0)
    assert network().infer_shape_partial()[:2] == ([()] * 8, [()])
    with pytest.warns(UserWarning, match="shape of data, softmax_label"):
        assert network().infer_shape(data=(0, 2, 5, 6)) == (None, None, None)


def test_a_variables_own_shape_counts_unless_another_is_given():
    x = sym.FullyConnected(sym.Variable("x", shape=(2, 3)), sym.Variable("w", shape=(4, 0)), num_hidden=4, no_bias=True)
    assert (x.infer_shape()[0], x.infer_shape(x=(5, 6))[0]) == ([(2, 3), (4, 3)], [(5, 6), (4, 6)])


@pytest.mark.parametrize(
    "symbol, shape",
    [
        (sym.exp(A * 2) + B, (2, 3)),
        (sym.add_n(sym.Dropout(A), B, B), (2, 3)),
        (sym.concat(A, B, dim=0) * sym.ones((7, 3)), (5, 3)),
        (sym.FullyConnected(A + sym.zeros((0, 9)), num_hidden=3) + B, (2, 9)),
        (sym.split(sym.transpose(A + sym.zeros((6, 0))), 2)[1] + B, (6, 2)),
    ],
)
def test_shapes_flow_backward(symbol, shape):
    assert symbol.infer_shape(b=(2, 3))[0][0] == shape


def test_an_rnn_state_gets_its_batch_size():
    lstm = sym.load_json(unrolled_lstm(3).tojson())
    assert lstm.infer_shape(data=(2, 3, 4))[1] == [(2, 5)]
    bound = filled(lstm, data=(2, 3, 4))
    single = bound.reshape(data=(1, 3, 4))
    assert_values(single.forward()[0], bound.forward()[0][:1].asnumpy(), atol=1e-6)
    assert sym.concat(A, sym.zeros((0, 2))).infer_shape(a=(3, 1))[1] == [(3, 3)]


def test_ranges_and_draws_take_their_consumers_shape():
    assert_values(
        (A + sym.arange(1, step=0.1, repeat=2, infer_range=True)).eval(a=nd.zeros(6))[0], [1, 1, 1.1, 1.1, 1.2, 1.2]
    )
    assert len(set((A + sym.random.uniform()).eval(a=nd.zeros(5))[0].asnumpy())) == 5


def test_inference_allocates_nothing_and_draws_nothing():
    mx.random.seed(1)
    wanted = nd.random.uniform().asscalar()
    mx.random.seed(1)
    assert sym.Dropout(sym.dot(A, A), mode="always").infer_shape(a=(10**7, 10**7))[1] == [(10**7, 10**7)]
    assert nd.random.uniform().asscalar() == wanted


@pytest.mark.parametrize(
    "symbol, shapes, texts",
    [
        (network(), dict(data=(7, 2, 5, 6), fc_weight=(3, 47)), ["node 'fc'", "(3, 48)", "(3, 47)"]),
        (network(), dict(data=(7,)), ["node 'conv'", "(7,)"]),
        (sym.elemwise_add(A, B, name="sum"), dict(a=(2, 0), b=(3, 4)), ["node 'sum'", "(2, 0)", "(3, 4)"]),
        (sym.concat(A, B, name="join"), dict(a=(2, 0), b=(3, 4)), ["node 'join'", "(2, 0)", "(3, "]),
        (A, dict(c=(1,)), ["no variable is named c"]),
        (A, dict(a="big"), ["variable 'a'"]),
    ],
)
def test_a_clash_names_the_node_and_the_shapes(symbol, shapes, texts):
    with pytest.raises(mx.MXNetError) as raised:
        symbol.infer_shape(**shapes)
    assert [text for text in texts if text not in str(raised.value)] == []


def test_dtypes():
    half, single = np.float16, np.float32
    assert network().infer_type(data="float16") == ([*[half] * 3, single, single, *[half] * 3], [half], [single] * 2)
    assert network().infer_type(fc_bias=np.float64)[0] == [np.float64] * 8
    assert sym.Embedding(A, input_dim=2, output_dim=2).infer_type("int32")[:2] == ([np.int32, single], [single])
    assert (sym.cast(A, "int8") + B).infer_type_partial() == ([None, np.int8], [np.int8], [])
    with pytest.warns(UserWarning, match="dtype of a, b"):
        assert (A + B).infer_type() == (None, None, None)
    with pytest.raises(mx.MXNetError, match="node 'sum': dtypes float16 and int32"):
        sym.elemwise_add(A, B, name="sum").infer_type(a="float16", b="int32")


@pytest.mark.parametrize(
    "symbol, given, wanted",
    [
        (sym.np.exp(X), {}, [None]),
        (sym.np.add(X, [0.5]), {}, [None]),
        (sym.np.add(X, [0.5]), dict(a="float64"), [np.float64]),
        (sym.np.add(X, [1]), dict(a="int8"), [np.int64]),
        (X + 1, dict(a="int8"), [np.int8]),
        (Y + X, dict(a="int8"), [None]),
        (X > Y, {}, [np.bool_]),
        (sym.np.sum(X, dtype="float16"), {}, [np.float16]),
        (sym.np.take(Y, X), dict(b="uint8"), [np.uint8]),
        (sym.Group(sym.np.unique(X, return_counts=True)), {}, [None, np.int64]),
    ],
)
def test_a_dtype_is_unknown_if_it_depends_on_an_unknown_one(symbol, given, wanted):
    assert symbol.infer_type_partial(**given)[1] == wanted


def test_inference_refuses_a_dtype_that_the_function_does_unless_it_is_only_a_default():
    with pytest.raises(mx.MXNetError, match="node 'bits': needs integers or bools, not float32"):
        sym.np.bitwise_and(X, 1, name="bits").infer_type(a="float32")
    assert gluon.SymbolBlock(X & 1, X)(mx.np.array([2, 3], "int32")).tolist() == [0, 1]


def test_no_default_comes_before_a_dtype_that_follows():
    c = sym.Variable("c")
    # `b` is read first, but its dtype follows from that of `a`, which is given last or not at all.
    graph = sym.Group([sym.relu(B), B + sym.np.cumsum(X).as_nd_ndarray(), A + c])
    bound = graph.simple_bind(mx.cpu(), "null", dict(c="int8"), a=(2,))
    assert [each.dtype for each in bound.arg_arrays] == [np.int64, np.int8, np.int8]
    graph = sym.Group([sym.relu(B), B + (X * c.astype("float64").as_np_ndarray()).as_nd_ndarray()])
    bound = graph.simple_bind(mx.cpu(), "null", a=(2,), c=(2,))
    assert [each.dtype for each in bound.arg_arrays] == [np.float64, np.float32, np.float32]


def test_an_untyped_variable_takes_its_dtype_through_arithmetic_with_numbers():
    assert ((A * 0.5 + 1) + B).infer_type(b="float16")[0] == [np.float16] * 2
    assert sym.SoftmaxOutput(A, B - 1).infer_type(a="float64")[0] == [np.float64] * 2


def test_an_index_that_may_be_a_mask_gives_no_shape():
    def picked(**stated):
        return X[sym.Variable("b", **stated).as_np_ndarray()]

    with mx.util.np_shape():
        shapes = [picked(dtype=each).infer_shape_partial(a=(4, 3), b=(4,))[1] for each in (None, "bool", "int32")]
        assert shapes == [[None], [None], [(4, 3)]]
        assert picked(dtype="int32").infer_shape_partial(a=(-1, 3), b=(4,))[1] == [(4, 3)]
        assert X[sym.np.argsort(Y)].infer_shape(a=(4, 3), b=(2,))[1] == [(2, 3)]
        assert (X & Y).infer_shape(a=(4, 1), b=(3,))[1] == [(4, 3)]
        layer = sym.npx.fully_connected(picked(), num_hidden=2, no_bias=True, name="fc")
        bound = layer.simple_bind(mx.cpu(), "null", a=(4, 3), b=(5,))
        assert bound.arg_dict["fc_weight"].shape == (2, 3)
        assert bound.reshape(a=(4, 3), b=(2,)).outputs[0].shape == (2, 2)


@pytest.mark.parametrize("search", [lambda x: sym.argmax(x, 1), lambda x: sym.argmin(x, 1), sym.argmax_channel])
@pytest.mark.parametrize("length, wanted", [(2049, np.float16), (2050, np.float32)])
def test_the_dtype_of_a_position_follows_from_the_length_of_its_axis(search, length, wanted):
    assert search(sym.Variable("a", shape=(1, length))).infer_type(a="float16")[1] == [wanted]
    bound = (search(A) * 2 == B).simple_bind(mx.cpu(), "null", dict(a="float16"), a=(1, length))
    assert (bound.arg_dict["b"].dtype, bound.forward()[0].dtype) == (wanted, wanted)


def test_without_a_length_the_dtype_of_a_position_is_unknown_or_comes_with_a_warning():
    def step(row, states):
        return sym.argmax(row, 0), states

    for positions in sym.argmax(A, 1), sym.contrib.foreach(step, A, [])[0]:
        assert positions.infer_type_partial(a="float16")[1] == [None]
        with pytest.warns(UserWarning, match="depends on a shape"):
            assert (positions == B).infer_type(a="float16") == ([np.float16] * 2, [np.float16], [])
        bound = (positions == B).simple_bind(mx.cpu(), "null", dict(a="float16"), a=(2, 3000))
        assert bound.arg_dict["b"].dtype == np.float32
    assert sym.argmax(A, 1).infer_type_partial(a="float64")[1] == [np.float64]


def test_an_unknown_length_is_taken_only_from_an_axis_that_it_decides():
    rows, target = sym.Variable("rows", shape=(0, 5)), sym.Variable("target", shape=(3, 5))
    assert (sym.take(rows, A) + target).infer_shape_partial(a=(0,))[0] == [(0, 5), (3,), (3, 5)]
    assert (sym.broadcast_add(rows, A) + target).infer_shape_partial(a=(0, 5))[0][:2] == [(0, 5), (0, 5)]
    assert (A.repeat(2, axis=0).sum(1) + B).infer_shape_partial(a=(0, 0), b=(6,))[0][0] == (0, 0)
    assert (sym.stack(rows, A, axis=1).sum(1) + target).infer_shape(a=(0, 5))[0] == [(3, 5)] * 3


def test_a_slice_of_an_unknown_length_may_end_early():
    part = A.slice(begin=(0, 0), end=(10, 2))
    assert part.infer_shape_partial(a=(0, 4))[1] == [(0, 2)]
    assert (part + B).infer_shape_partial(a=(0, 4), b=(3, 2))[1] == [(3, 2)]


@pytest.mark.parametrize(
    "symbol",
    [
        sym.Pooling(A, kernel=(2,), stride=(10**7,)),
        sym.Convolution(A, kernel=(1,), stride=(30000,), num_filter=3),
        A.slice((None, None, 5), (None, None, 10)),
        A.slice((None, None, -(10**6)), (None, None, 5 - 10**6)),
        A.slice((None, None, 10**5), (None, None, None)),
        A.slice((None,) * 3, (None,) * 3, (None, None, 2**33)),
        A.as_np_ndarray()[..., 9000:9005],
        sym.np.diff(A.as_np_ndarray(), 5000),
    ],
)
def test_a_length_that_varies_only_far_from_ordinary_ones_stays_unknown(symbol):
    with mx.util.np_shape():
        assert symbol.infer_shape_partial(a=(2, 3, -1))[1] == [(2, 3, -1)]


def test_no_length_follows_from_a_result_that_may_be_clipped():
    assert (A.slice((0,), (5000,)) + B).infer_shape_partial(a=(0,), b=(5000,))[0][0] == (0,)
    assert A.squeeze().infer_shape_partial(a=(0, 3))[1] == [()]
    valid = sym.np.convolve(A.as_np_ndarray(), B.as_np_ndarray(), "valid")
    assert valid.infer_shape_partial(a=(0,), b=(0,))[1] == [(0,)]


def test_a_first_state_takes_its_batch_size_through_attention():
    state = sym.zeros((0, 4), name="state")
    scores = sym.broadcast_mul(A, state.expand_dims(1)).sum(2, keepdims=True)
    seen = sym.broadcast_mul(A, scores.softmax(axis=1)).sum(1)
    assert_values((seen + state).eval(a=nd.ones((3, 2, 4)))[0], np.ones((3, 4)))
    assert sym.broadcast_add(A, B).infer_shape_partial(a=(0, 0, 1, 1), b=(3, 0, 1))[1] == [(0, 3, 0, 1)]


def test_a_rearranged_label_takes_its_shape_from_the_loss():
    assert sym.SoftmaxOutput(A, B.reshape((-1,))).infer_shape(a=(6, 5), b=(0, 2))[0] == [(6, 5), (3, 2)]
    assert sym.SoftmaxOutput(A, B.reshape((-1,))).infer_shape_partial(a=(7, 5), b=(0, 2))[0][1] == (0, 2)
    assert (A - B.expand_dims(-1)).infer_shape(a=(4, 1))[0] == [(4, 1), (4,)]
