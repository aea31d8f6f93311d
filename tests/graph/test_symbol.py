"""Making symbols, naming them, and looking inside."""

import copy
import pickle

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd, sym
from tests.core.support import assert_values, in_threads
from tests.graph.support import network

A, B = sym.Variable("a"), sym.Variable("b")


def test_parameters_and_states_are_made_and_listed():
    net = network()
    parameters = ["conv_weight", "conv_bias", "bn_gamma", "bn_beta"], ["fc_weight", "fc_bias", "softmax_label"]
    assert net.list_arguments() == ["data", *parameters[0], *parameters[1]]
    assert net.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    assert net.list_inputs() == ["data", *parameters[0], *net.list_auxiliary_states(), *parameters[1]]
    assert (net.list_outputs(), net.name, repr(net)) == (["softmax_output"], "softmax", "<Symbol softmax>")
    assert net.attr_dict()["bn_moving_var"]["__init__"] == '["one", {}]'
    assert net.get_children().list_outputs() == ["fc_output", "softmax_label"] and A.get_children() is None
    assert net.get_internals()["act_output"].list_arguments() == ["data", *parameters[0]]
    assert "act = Activation(bn_output, act_type=tanh)" in net.debug_str()


def test_automatic_names_are_mxnets():
    with mx.name.NameManager():
        made = [A + B, A + B, 1 - A, 2**A, -A, A > 1, sym.Concat(A, B), sym.concat(A, B), sym.zeros(2), A.flatten()]
        with mx.name.Prefix("net_"):
            made += sym.FullyConnected(A, num_hidden=2), sym.exp(A, name="e")
        made.append(sym.split(A, 2))
    names = "_plus0 _plus1 _rminusscalar0 _rpower_scalar0 _mulscalar0 _greater_scalar0 concat0 concat1 _zeros0 flatten0"
    assert [each.name for each in made] == [*names.split(), "net_fullyconnected0", "net_e", "split0"]
    assert made[-3].list_arguments()[1:] == ["net_fullyconnected0_weight", "net_fullyconnected0_bias"]
    assert made[-1].list_outputs() == ["split0_output0", "split0_output1"]


def test_scopes_belong_to_their_thread():
    with mx.name.Prefix("outer_"), mx.AttrScope(ctx_group="outer"):
        [made] = in_threads(lambda _: sym.exp(A), [0])
    assert (made.name, made.list_attr()) == ("exp0", {})


def test_attributes():
    with mx.AttrScope(ctx_group="one", __tag__="x"), mx.AttrScope(__tag__="y"):
        data = sym.Variable("data", attr=dict(mood="glad"), lr_mult=2, shape=(0, 3), dtype="float16", init="ones")
        dense = sym.FullyConnected(data, num_hidden=2, name="fc", wd_mult=0.5)
    assert [data.attr(key) for key in ("mood", "lr_mult", "__lr_mult__", "__tag__", "no")] == [
        "glad",
        "2",
        "2",
        "y",
        None,
    ]
    assert [data.attr(f"__{key}__") for key in ("shape", "dtype", "init")] == ["(0, 3)", "2", "ones"]
    assert dense.attr_dict()["fc_bias"] == dense.list_attr()
    assert (dense.attr("num_hidden"), dense.attr("ctx_group"), dense.attr("__wd_mult__")) == ("2", "one", "0.5")
    dense._set_attr(mirror_stage="True")
    assert dense.attr("__mirror_stage__") == "True" and sym.Variable("v").list_attr() == {}


def test_groups_are_indexed():
    group = sym.Group([A, sym.split(B, 2, name="s")])
    assert (len(group), group.name, repr(group)) == (3, None, "<Symbol group [a, s, s]>")
    assert [each.list_outputs() for each in group] == [["a"], ["s_output0"], ["s_output1"]]
    assert group[1:].list_outputs() == ["s_output0", group["s_output1"].list_outputs()[0]]


def test_composition_and_copies_leave_the_original():
    square = A * A + B
    composed = square(a=sym.Variable("c") + 1, name="top")
    assert (square.list_arguments(), composed.list_arguments(), composed.name) == (["a", "b"], ["c", "b"], "top")
    assert_values(composed.eval(b=nd.array([2]), c=nd.array([2]))[0], [11])
    for twin in copy.copy(square), copy.deepcopy(square), pickle.loads(pickle.dumps(square)):
        assert twin.tojson() == square.tojson()
        twin.get_internals()["a"]._set_attr(lr_mult="3")
    assert A.list_attr() == {}


def test_every_infix_form():
    a, b = np.array([1.0, 2, 3]), np.array([3.0, 2, 0.5])
    for operator in "+", "-", "*", "/", "%", "**", "==", "!=", "<", "<=", ">", ">=":
        for form in f"a {operator} b", f"a {operator} 2", f"2 {operator} a", f"two {operator} a":
            symbol, values = eval(form, dict(a=A, b=B, two=np.float32(2))), eval(form, dict(a=a, b=b, two=2))
            assert_values(symbol.eval(a=nd.array(a), b=nd.array(b))[0], values)
    assert_values(sym.concatenate([abs(-A), sym.hypot(A, 0)]).eval(a=nd.array([-2]))[0], [2, 2])
    assert (sym.maximum(1, 2), sym.pow(base=2, exp=3)) == (2, 8)


@pytest.mark.parametrize(
    "make, text",
    [
        (lambda: sym.FullyConnected(A), "num_hidden"),
        (lambda: sym.FullyConnected(A, num_hidden="many"), "num_hidden"),
        (lambda: sym.FullyConnected(A, bias=B, num_hidden=2, no_bias=True), "not bias"),
        (lambda: sym.exp(A, base=2), "unknown argument 'base'"),
        (lambda: sym.exp(A, out=B), "no out"),
        (lambda: sym.exp(nd.ones(1)), "must be a Symbol"),
        (lambda: sym.exp(sym.split(A, 2)), "2 outputs"),
        (lambda: sym.concat(), "input"),
        (lambda: sym.power(A, base=2), "2 for the left one"),
        (lambda: sym.subtract(right=A, rhs=1), "0 for the left one"),
        (lambda: sym.np.exp(A.as_np_ndarray(), attr=dict(mood="glad")), "mood"),
        (lambda: sym.split(A, 10**12), "outputs"),
        (lambda: sym.BatchNorm(A, moving_mean=B + 1), "must be a variable"),
        (lambda: nd.exp(A), "expected an NDArray"),
        (lambda: A + nd.ones(1), "NDArray"),
        (lambda: bool(A), "neither true nor false"),
        (lambda: A[1], "none of the 1"),
        (lambda: A["b"], "no outputs are named 'b'"),
        (lambda: A(c=B), "no variable is named c"),
        (lambda: sym.Group([]), "at least one"),
        (lambda: sym.Variable("v", colour="red"), "colour"),
        (lambda: sym.Variable("v", stype="coo"), "coo"),
        (lambda: mx.AttrScope(size=3), "strings"),
    ],
)
def test_mistakes_are_named(make, text):
    with pytest.raises(mx.MXNetError, match=text):
        make()


def test_an_absent_input_takes_no_position():
    loss = sym.CTCLoss(sym.var("x"), sym.var("label"), sym.var("sizes"), use_label_lengths=True)
    assert loss.list_arguments() == ["x", "label", "sizes"]
