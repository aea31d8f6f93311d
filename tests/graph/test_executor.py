"""Binding and running."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd, sym
from tests.core.support import assert_values, in_threads, variable
from tests.graph.support import filled, network
from tests.optable.spec import normal

A, B = sym.Variable("a"), sym.Variable("b")
IMAGES = (6, 2, 5, 5)


def here():
    return mx.current_context()


@pytest.mark.parametrize("index_req", ["null", None])
@pytest.mark.parametrize("req", ["write", "add"])
def test_transpose_take_transpose_flatten(req, index_req):
    graph = sym.take(A.transpose(), B).transpose().flatten()
    bound = graph.simple_bind(here(), dict(a=req, b=index_req or req), a=(2, 4), b=(3,))
    bound.grad_dict["a"][:] = 7
    once = np.array([[0, 2, 0, 4], [0, 5, 0, 10]])
    for turn in 1, 2, 3:
        assert_values(
            bound.forward(True, a=np.arange(8).reshape(2, 4), b=nd.array([3, 1, 3]))[0], [[3, 1, 3], [7, 5, 7]]
        )
        bound.backward(nd.array([[1, 2, 3], [4, 5, 6]]))
        assert_values(bound.grad_dict["a"], once if req == "write" else 7 + turn * once)


@pytest.mark.parametrize("req, dirt", [("write", 0), ("add", 7)])
def test_a_double_transpose_beside_another_use(req, dirt):
    buffer, head = nd.full((2, 3), 7), normal(2, 3)
    bound = (A.transpose().transpose() + A * 2).bind(here(), [nd.ones((2, 3))], [buffer], [req])
    bound.forward(True)
    bound.backward([nd.array(head)])
    assert_values(buffer, 3 * head + dirt)


@pytest.mark.parametrize(
    "factors, slopes", [([3, 0, -2], [0, -6, 0]), ([0, 6, 0], [0, 0, 0]), ([1e-25, 2e-25, 3], [6e-25, 3e-25, 0])]
)
def test_prod_at_zeros_and_under_underflow(factors, slopes):
    bound = sym.prod(A, axis=1).simple_bind(here(), a=(1, 3))
    bound.forward(True, a=np.array([factors]))
    bound.backward()
    assert_values(bound.grad_dict["a"], [slopes])


@pytest.mark.parametrize("wanted", ["data", "conv_weight", "conv_bias"])
def test_one_gradient_alone_is_the_same(wanted):
    every, one = (filled(network(), grad_req=req, data=IMAGES) for req in ("write", {wanted: "write"}))
    for bound in every, one:
        bound.forward(True)
        bound.backward()
    assert [name for name, each in one.grad_dict.items() if each is not None] == [wanted]
    assert_values(one.grad_dict[wanted], every.grad_dict[wanted].asnumpy(), rtol=0)


def test_one_of_two_outputs_and_clipped_indices():
    values, places = sym.topk(A, k=2, ret_typ="both")
    assert [each.eval(a=nd.array([1, 5, 3]))[0].asnumpy().tolist() for each in (values, places)] == [[5, 3], [1, 2]]
    bound = sym.Embedding(A, B, input_dim=3, output_dim=1).simple_bind(here(), a=(4,))
    bound.forward(True, a=nd.array([-1, 2.5, 2, 0]))
    bound.backward(nd.array([[1], [2], [4], [8]]))
    assert_values(bound.grad_dict["b"], [[9], [0], [6]])


def test_graphs_are_built_and_run_on_any_thread():
    assert in_threads(lambda factor: float((A.square() * factor).eval(a=nd.array([3]))[0]), [2, 5]) == [18, 45]


def test_training_moves_the_states_and_lowers_the_loss():
    bound = filled(network(), data=IMAGES)
    [output], labels = bound.outputs, bound.arg_dict["softmax_label"]
    assert output.shape == (6, 3) == bound.forward()[0].shape
    assert not bound.aux_dict["bn_moving_mean"].asnumpy().any()
    for _ in range(40):
        assert bound.forward(is_train=True)[0] is output is bound.output_dict["softmax_output"]
        bound.backward()
        for name in bound.arg_dict.keys() - {"data", "softmax_label"}:
            bound.arg_dict[name] -= 0.1 * bound.grad_dict[name]
    assert bound.aux_dict["bn_moving_mean"].asnumpy().all()
    assert_values(output.argmax(axis=1), labels.asnumpy())


def test_backward_sees_what_forward_saw_and_may_repeat():
    a, buffer = nd.array([3]), nd.zeros(1)
    bound = (A * A).bind(here(), [a], [buffer], "add")
    bound.forward(True)[0][:] = 0
    a[:] = 100
    for _ in range(2):
        bound.backward()
    assert_values(buffer, [12])


def test_an_executor_keeps_out_of_the_users_tape():
    x, buffer = variable([3]), nd.zeros(1)
    bound = (A * A).bind(here(), [x], [buffer])
    with autograd.record():
        y = bound.forward()[0] * x
        bound.backward()
    y.backward()
    assert (float(x.grad), float(buffer)) == (9, 6)


def test_heads_that_are_variables_constants_blocked_or_repeated():
    twice = A * 2
    bound = sym.Group([A, twice, twice, sym.ones(2), sym.BlockGrad(B), sym.MakeLoss(A)]).simple_bind(
        here(), a=(2,), b=(2,)
    )
    bound.grad_dict["b"][:] = 7
    bound.forward(True, a=nd.array([1, 2]))[0][:] = 5
    bound.backward([nd.full(2, each) for each in (1, 10, 100, 1000)])
    assert [each.asnumpy().tolist() for each in (*bound.grad_arrays, bound.arg_arrays[0])] == [
        [222, 222],
        [0, 0],
        [1, 2],
    ]


def test_variables_of_one_name_share_their_arrays():
    bound = (A * sym.Variable("a")).simple_bind(here(), a=(1,))
    bound.forward(True, a=nd.array([3]))
    bound.backward()
    assert_values(bound.grad_dict["a"], [6])


def test_mixed_precision():
    bound = filled(network(), type_dict=dict(data="float16"), data=IMAGES)
    bound.forward(True)
    bound.backward()
    assert [bound.grad_dict[name].dtype for name in ("conv_weight", "bn_gamma")] == [np.float16, np.float32]


def test_reshape_shares_what_it_can():
    bound = filled(network(), data=IMAGES)
    small = bound.reshape(data=(2, 2, 5, 5), softmax_label=(2,))
    assert small.arg_dict["fc_weight"] is bound.arg_dict["fc_weight"] and small.aux_arrays[0] is bound.aux_arrays[0]
    small.arg_dict["data"][:] = 1
    assert (bound.arg_dict["data"].asnumpy()[:2] == 1).all()
    assert_values(small.forward()[0], bound.forward()[0].asnumpy()[:2], atol=1e-6)
    with pytest.raises(mx.MXNetError, match="partial_shaping"):
        bound.reshape(data=(2, 2, 5, 5))
    with pytest.raises(mx.MXNetError, match="allow_up_sizing"):
        bound.reshape(partial_shaping=True, data=(9, 2, 5, 5))
    assert bound.reshape(True, True, data=(9, 2, 5, 5)).forward()[0].shape == (9, 3)


def test_simple_bind_shares_parameters_and_buffers():
    first, spare = filled(network(), data=IMAGES), {}
    options = dict(shared_arg_names=["fc_weight"], shared_exec=first, shared_buffer=spare, data=(2, 2, 5, 5))
    second, third = (network().simple_bind(here(), **options) for _ in range(2))
    assert second.grad_dict["fc_weight"] is first.grad_dict["fc_weight"] and second.aux_arrays[1] is first.aux_arrays[1]
    assert second.arg_dict["data"] is third.arg_dict["data"] is spare["data"] is not first.arg_dict["data"]


def test_copy_params_from_changes_all_or_nothing():
    bound = network().simple_bind(here(), data=IMAGES)
    good = dict(fc_bias=nd.ones(3, dtype="float64"))
    for extra, text in (dict(other=nd.ones(1)), "other"), (dict(conv_bias=nd.ones(5)), r"\(5,\).*\(4,\)"):
        with pytest.raises(mx.MXNetError, match=text):
            bound.copy_params_from(good | extra)
    assert_values(bound.arg_dict["fc_bias"], [0] * 3)
    bound.copy_params_from(good | dict(other=nd.ones(1)), dict(bn_moving_var=nd.ones(4, mx.cpu())), True)
    assert float(bound.arg_dict["fc_bias"].sum() + bound.aux_dict["bn_moving_var"].sum()) == 7


def test_groups_of_nodes_run_on_their_own_contexts():
    with mx.AttrScope(ctx_group="far"):
        far = sym.FullyConnected(A, num_hidden=1, name="fc")
    bound = filled(sym.Group([far, far * 3]), group2ctx=dict(far=mx.cpu(1)), a=(1, 2))
    bound.forward(True)
    bound.backward()
    assert [each.context for each in (*bound.outputs, bound.grad_dict["fc_weight"])] == [mx.cpu(1), here(), mx.cpu(1)]
    assert_values(bound.grad_dict["fc_weight"], 4 * bound.arg_dict["a"].asnumpy())


def test_a_monitor_sees_each_value():
    bound, seen = sym.exp(sym.negative(A, name="n"), name="e").bind(here(), [nd.zeros(1)]), {}
    bound.set_monitor_callback(lambda name, array: seen.update({name: float(array)}), monitor_all=True)
    bound.forward()
    assert seen == dict(a=0, n_data=0, n_output=0, e_data=0, e_output=1)


@pytest.mark.parametrize(
    "use, text",
    [
        (lambda x: (A + B).bind(here(), dict(a=x)), "args lacks b"),
        (lambda x: (A + B).bind(here(), [x]), "1 arrays for the 2"),
        (lambda x: (A + B).bind(here(), [x, np.ones(2)]), "'b' must be an NDArray"),
        (lambda x: (A + B).bind(here(), [x, nd.ones(3)]), r"node '_plus\d+'.*\(2,\) and \(3,\)"),
        (lambda x: (A + B).bind(here(), [x, x.astype("int8")]), "float32 with int8"),
        (lambda x: A.bind(here(), [x], [nd.ones(3)]), "gradient of 'a'"),
        (lambda x: A.bind(here(), [x], [x]), "of its own"),
        (lambda x: A.bind(here(), [x], grad_req="sum"), "'sum'"),
        (lambda x: A.bind("cpu", [x]), "Context"),
        (lambda x: sym.BatchNorm(A, B, B).bind(here(), [x, x]), "aux_states lacks"),
        (lambda x: (A + B).simple_bind(here()), "shape of a, b"),
        (lambda x: A.bind(here(), [x]).forward(b=x), "no argument is named b"),
        (lambda x: A.bind(here(), [x]).forward(a=nd.ones(3)), r"\(3,\).*\(2,\)"),
        (lambda x: A.simple_bind(here(), a=2).backward(), "forward pass first"),
        (lambda x: sym.take(A, B, mode="raise", name="t").eval(a=x, b=x + 5), "node 't'.*out of range"),
    ],
)
def test_mistakes_are_named(use, text):
    with pytest.raises(mx.MXNetError, match=text):
        use(nd.ones(2))


def test_a_missing_or_misshapen_head_gradient_is_refused():
    bound = sym.Group([A + 1, sym.exp(A, name="e")]).simple_bind(here(), a=2)
    bound.forward(True)
    for heads, text in ([nd.ones(2)], "lacks 'e_output'"), ([nd.ones(2), nd.ones(3)], r"\(3,\)"):
        with pytest.raises(mx.MXNetError, match=text):
            bound.backward(heads)


@pytest.mark.cpu_only
def test_a_deep_graph_needs_no_recursion():
    x = A
    for _ in range(20_000):
        x = x + A
    bound = sym.load_json(x(a=A).tojson()).simple_bind(here(), a=(1,))
    bound.forward(True)
    bound.backward()
    assert_values(bound.grad_dict["a"], [20_001])


def test_an_image_of_bytes_does_not_stop_training():
    net = sym.FullyConnected(A.transpose().astype("float32"), num_hidden=1, name="fc")
    bound = net.simple_bind(here(), type_dict=dict(a="uint8"), a=(2, 3))
    bound.forward(is_train=True, a=np.full((2, 3), 200))
    bound.backward()
    assert bound.grad_dict["a"] is None
    assert_values(bound.grad_dict["fc_weight"], [[600, 600]])
    assert net.simple_bind(here(), dict(a="write"), dict(a="uint8"), a=(2, 3)).grad_dict["a"].dtype is np.uint8


def test_reshape_ignores_the_label_of_a_graph_that_has_none():
    assert (A * 2).simple_bind(here(), a=(4, 2)).reshape(a=(3, 2), softmax_label=(3,)).forward()[0].shape == (3, 2)


def test_a_loss_layer_ignores_a_head_gradient_of_any_shape():
    bound = sym.MakeLoss(A * 3).simple_bind(here(), a=(2,))
    bound.forward(is_train=True)
    bound.backward(nd.zeros((1,)))
    assert_values(bound.grad_dict["a"], [3, 3])


def test_softmax_output_that_uses_its_head_gradient_needs_one():
    bound = sym.Group([B * 2, sym.SoftmaxOutput(A, out_grad=True, name="s")]).simple_bind(here(), a=(1, 2), b=(1,))
    bound.forward(is_train=True)
    bound.backward([nd.ones((1,)), nd.full((1, 2), 4)])
    assert_values(bound.grad_dict["a"], [[-2, 2]])
    with pytest.raises(mx.MXNetError, match="lacks 's_output'"):
        bound.backward([nd.ones((1,))])


def test_a_smaller_bucket_uses_the_memory_of_a_larger_one():
    buffer = {}
    large = (A * 2).simple_bind(here(), shared_buffer=buffer, a=(3, 2))
    small = (A * 2).simple_bind(here(), shared_buffer=buffer, a=(1, 2))
    small.forward(is_train=True, a=nd.ones((1, 2)))
    small.backward()
    assert buffer["a"] is large.arg_dict["a"]
    assert_values(buffer["a"], [[1, 1], [0, 0], [0, 0]])
    assert_values(large.grad_dict["a"], [[2, 2], [0, 0], [0, 0]])
