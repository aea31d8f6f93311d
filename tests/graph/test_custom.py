"""Operators in Python."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd, operator, sym
from tests.core.support import assert_values, variable
from tests.graph.support import block_of


class Scale(operator.CustomOp):
    def __init__(self, factor):
        self.factor, self.calls, self.kept = factor, 0, {}

    def forward(self, is_train, req, in_data, out_data, aux):
        self.calls, self.kept["data"] = self.calls + 1, in_data[0].asnumpy()
        self.assign(out_data[0], req[0], self.kept["data"] * in_data[1].asnumpy() * self.factor)
        self.assign(out_data[1], req[1], self.calls)
        self.assign(aux[0], "add" if is_train else "null", 1)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * in_data[1] * self.factor)
        self.assign(in_grad[1], req[1], (out_grad[0].asnumpy() * self.kept["data"]).sum(0) * self.factor)


@operator.register("scale")
class ScaleProp(operator.CustomOpProp):
    def __init__(self, factor):
        super().__init__()
        assert isinstance(factor, str)
        self.factor = float(factor)

    def list_arguments(self):
        return ["data", "weight"]

    def list_outputs(self):
        return ["output", "calls"]

    def list_auxiliary_states(self):
        return ["steps"]

    def infer_shape(self, in_shape):
        return [in_shape[0], in_shape[0][1:]], [in_shape[0], (1,)], [(1,)]

    def create_operator(self, ctx, shapes, dtypes):
        return Scale(self.factor)


def register(name, need_top_grad=True, **methods):
    work = type("Work", (operator.CustomOp,), methods)
    members = dict(
        create_operator=lambda *_: work(), __init__=lambda x: operator.CustomOpProp.__init__(x, need_top_grad)
    )
    operator.register(name)(type("Prop", (operator.CustomOpProp,), members))


def copying(self, is_train, req, in_data, out_data, aux):
    out_data[0][:] = in_data[0]


def scaled(F, x, w, steps):
    return F.Custom(x, steps=steps, weight=w, op_type="scale", factor=2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("hybrid", [False, True])
def test_two_calls_keep_their_own_state_and_add_their_gradients(hybrid, dtype):
    run = block_of(scaled) if hybrid else lambda *inputs: scaled(nd, *inputs)
    x, y, w = (variable(each, "add", dtype) for each in ([[1, 2]], [[10, 20]], [3, 4]))
    steps = nd.zeros(1, dtype=dtype)
    with autograd.record():
        total = run(x, w, steps)[0] + run(y, w, steps)[0]
    w[:] = 0
    total.backward()
    run(x, w, steps)
    assert total.dtype == np.dtype(dtype)
    for got, want in (total, [[66, 176]]), (x.grad, [[6, 8]]), (w.grad, [22, 44]), (steps, [2]):
        assert_values(got, want)


def test_a_symbol_infers_its_inputs_and_keeps_its_operator():
    graph = sym.load_json(sym.Custom(data=sym.var("x"), name="s", op_type="scale", factor=3).tojson())
    assert (graph.list_arguments(), graph.list_auxiliary_states()) == (["x", "s_weight"], ["s_steps"])
    assert graph.list_outputs() == ["s_output", "s_calls"]
    assert graph.infer_shape(x=(5, 2)) == ([(5, 2), (2,)], [(5, 2), (1,)], [(1,)])
    assert graph.infer_type(x="float64") == ([np.float64] * 2, [np.float64] * 2, [np.float64])
    bound = graph.simple_bind(mx.current_context(), x=(1, 2))
    for count in 1, 2:
        assert_values(bound.forward(True, x=nd.ones((1, 2)))[1], [count])
    bound.backward()
    assert_values(bound.grad_dict["s_weight"], [3, 3])


def test_a_deferred_parameter():
    class Layer(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.w = self.params.get("w", shape=(0,), init="ones", allow_deferred_init=True)
            self.steps = self.params.get("steps", shape=(1,), init="zeros", grad_req="null")

        def hybrid_forward(self, F, x, w, steps):
            return scaled(F, x, w, steps)[0]

    layer = Layer()
    layer.initialize()
    assert_values(layer(nd.ones((1, 3))), [[2, 2, 2]])


def test_a_loss_needs_no_head_gradient():
    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_data[0] - 1)

    register("loss", False, forward=copying, backward=backward)
    x = sym.var("x")
    bound = sym.Group([x * 2, sym.Custom(x, op_type="loss")]).simple_bind(mx.current_context(), x=(1,))
    bound.forward(True, x=nd.array([5]))
    bound.backward([nd.ones(1)])
    assert_values(bound.grad_dict["x"], [6])


def test_errors():
    register("half", forward=copying)
    x = variable([1])
    with autograd.record():
        y, constant = nd.Custom(x, op_type="half"), x * nd.Custom(nd.ones(1), op_type="half")
    constant.backward()
    for text, call in [
        ("does not define backward", lambda: y.backward(retain_graph=True)),
        ("create_graph", lambda: autograd.grad(y, [x], create_graph=True)),
        ("'absent' is not registered", lambda: nd.Custom(x, op_type="absent")),
        ("'absent' is not registered", lambda: sym.Custom(sym.var("x"), op_type="absent")),
        ("data, weight, steps", lambda: nd.Custom(x, op_type="scale", factor=1)),
        (r"wants \(2,\) for weight", lambda: scaled(nd, nd.ones((1, 2)), x, x)),
        ("only a subclass", lambda: operator.register("wrong")(Scale)),
    ]:
        with pytest.raises(mx.MXNetError, match=text):
            call()


def test_the_built_in_operators_are_listed():
    assert {"Activation", "take"} <= set(operator.get_all_registered_operators())
    found = operator.get_operator_arguments("Activation")
    assert (found.narg, found.names, found.types[0]) == (2, ["data", "act_type"], "NDArray-or-Symbol")
    assert "'relu'" in found.types[1]
