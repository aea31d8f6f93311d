"""Symbol files and checkpoints."""

import json
import pickle

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd, sym
from tests.core.support import ROOT, assert_values
from tests.graph.support import filled, network

A = sym.Variable("a")
SAMPLES = ROOT.parent / "shared/mxnet-files"
needs_samples = pytest.mark.skipif(not SAMPLES.exists(), reason="the files that MXNet wrote are not here")


def graph(*nodes, **rest):
    """A chain of operators after the variable `a`. Each is its name and further fields."""
    chain = [dict(op=op, name=f"n{at}", inputs=[[at, 0, 0]]) | fields for at, (op, fields) in enumerate(nodes)]
    return json.dumps(dict(nodes=[dict(op="null", name="a", inputs=[]), *chain], heads=[[len(nodes), 0]]) | rest)


def test_scalars_are_kept_in_full():
    symbol = sym.load_json(((A * (1 / 3) + 1e-9) ** 2.5).tojson())
    assert_values(symbol.eval(a=nd.array([2], dtype="float64"))[0], [(2 / 3 + 1e-9) ** 2.5], rtol=1e-14)
    assert int(sym.load_json((A + (2**60 + 1)).tojson()).eval(a=nd.zeros(1, dtype="int64"))[0]) == 2**60 + 1


def test_names_and_attributes_stay_text(tmp_path):
    odd = 'a "b"\\n\n\t\x00é中😀 __import__("os")'
    sym.exp(sym.Variable(odd, attr={odd: odd}), name=odd).save(tmp_path / "odd.json")
    loaded = sym.load(tmp_path / "odd.json")
    assert (loaded.name, loaded.get_children().list_attr()) == (odd, {odd: odd})
    assert json.loads((tmp_path / "odd.json").read_text("utf-8"))["nodes"][0]["name"] == odd


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("indent", [None, "\t", 9])
def test_any_way_of_saving_the_text_gives_the_same_graph(encoding, indent, tmp_path):
    original = network().tojson()
    top = json.loads(original, object_pairs_hook=lambda pairs: dict(reversed(pairs)))
    text = "\n " + json.dumps(top, indent=indent).replace("\n", "\r\n")
    (tmp_path / "g").write_bytes(text.encode(encoding))
    assert sym.load(str(tmp_path / "g")).tojson() == sym.load_json("\ufeff" + text).tojson() == original


def test_nodes_may_come_in_any_order():
    nodes = [dict(op="exp", name="e", inputs=[[1, 0]]), dict(op="null", name="a", inputs=[])]
    assert sym.load_json(json.dumps(dict(nodes=nodes, heads=[[0, 0]]))).tojson() == sym.exp(A, name="e").tojson()


@pytest.mark.parametrize(
    "key, spellings",
    [
        ("kernel", ["(3, 3)", "[3,3]", "(3L, 3L)", " ( 3 ,3, ) ", "(03,+3)", [3, 3]]),
        ("global_pool", ["True", "true", "TRUE", "1", " 1 ", True]),
        ("count_include_pad", ["None", " None", None]),
        ("stride", ["()", "[]", "None"]),
        ("pad", ["1", "(1,)", "[1]", "(1)", "1L", 1]),
        ("pool_type", ["avg", " avg "]),
    ],
)
def test_every_spelling_of_an_attribute_gives_the_same_graph(key, spellings):
    assert len({sym.load_json(graph(("Pooling", dict(attrs={key: each})))).tojson() for each in spellings}) == 1


@pytest.mark.parametrize(
    "text, value", [("1e-05", 1e-5), (".5", 0.5), ("2.f", 2), ("-Infinity", -np.inf), ("1E+2", 100)]
)
def test_spellings_of_numbers(text, value):
    assert_values(sym.load_json(graph(("_plus_scalar", dict(attrs=dict(scalar=text))))).eval(a=nd.zeros(1))[0], [value])


def test_the_oldest_spelling():
    text = graph(
        (
            "_RMinusScalar",
            dict(param=dict(scalar="1"), attr=dict(ctx_group="g", data_lr_mult="2"), backward_source_id=-1),
        ),
        ("_Plus", dict(inputs=[[0, 0], [1, 0]])),
        ("BatchNorm", dict(inputs=[[2, 0], [0, 0], [0, 0]])),
        ("argmax", dict(param=dict(axis="-1"))),
    )
    old, new = sym.load_json(text), sym.load_json(text[:-1] + ', "attrs": {"mxnet_version": ["int", 905]}}')
    assert old.list_auxiliary_states() == ["n2_moving_mean", "n2_moving_var"]
    assert (old.attr_dict()["a"]["__lr_mult__"], old.attr_dict()["n0"]["__ctx_group__"]) == ("2", "g")
    assert [node["op"] for node in json.loads(old.tojson())["nodes"]][1:3] == ["_rminus_scalar", "elemwise_add"]
    assert (old.attr("axis"), new.attr("axis")) == (None, "-1")


def test_mixed_precision_casts_are_left_out_unless_asked_for():
    symbol = sym.exp(sym.amp_multicast(sym.amp_cast(A, "float16"), A, num_outputs=2)[0], name="e")
    assert symbol.tojson() == sym.exp(A, name="e").tojson()
    assert "amp_multicast" in pickle.loads(pickle.dumps(symbol)).tojson(remove_amp_cast=False)


@pytest.mark.parametrize(
    "content, cause",
    [
        ("", "empty"),
        (graph(("exp", {}))[:-20], "cut short"),
        ("[1]", "not a symbol's JSON"),
        ('{"a": ' + "[" * 10**6, "nested too deeply"),
        ('{"nodes": []}', "'heads' is missing"),
        (graph(heads=[]), "no heads"),
        (graph(heads=[[4, 0]]), "refers to node 4"),
        (graph(heads=[[0, 1]]), "output 1 of 'a'"),
        (graph(heads=[[0.0, 0]]), "integers"),
        (graph(("exp", dict(inputs=[[2, 0]])), ("exp", {})), "cycle"),
        (graph(("exp", dict(inputs=[[1, 0]]))), "node 'n0'.*cycle"),
        (graph(("Teleport", {})), "node 'n0'.*no operator 'Teleport'"),
        (graph(("add", {})), "no operator 'add'"),
        (graph(("elemwise_add", {})), "needs the inputs lhs, rhs"),
        (graph(("exp", dict(inputs=[[0, 0]] * 2))), "takes 1 input"),
        (graph(("null", {})), "no inputs"),
        (graph(("sum", dict(attrs=dict(axes="1")))), "unknown argument 'axes'"),
        (graph(("sum", dict(attrs=dict(axis="__import__('os').abort()")))), "axis"),
        (graph(("SliceChannel", dict(attrs=dict(num_outputs="99999999999")))), "outputs"),
        (graph(("exp", dict(name=3))), "node 1: 'name' must be a str"),
        (b"\x12\x01" + bytes(30), "MXNet array file"),
        (pickle.dumps({}), "pickle"),
        ('{"é": 1}'.encode("latin-1"), "Unicode"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_named_with_the_cause(content, cause, tmp_path):
    (tmp_path / "bad.json").write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(mx.MXNetError, match=f"bad.json: .*{cause}"):
        sym.load(tmp_path / "bad.json")


def test_any_damage_to_the_structure_gives_an_mxnet_error():
    def damaged(value):
        yield from [None, -1, 10**30, "x", [], [[]], {}, True]
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            for each in damaged(value[key]):
                yield value | {key: each} if isinstance(value, dict) else [*value[:key], each, *value[key + 1 :]]

    outcomes = set()
    for top in damaged(json.loads(network().tojson())):
        try:
            outcomes.add(len(sym.load_json(json.dumps(top)).infer_shape_partial((2, 2, 5, 5))))
        except mx.MXNetError:
            outcomes.add("refused")
    assert outcomes == {3, "refused"}


def test_a_checkpoint_returns_whole_and_survives_a_failed_save(tmp_path):
    bound, prefix = filled(network(), data=(2, 2, 5, 5)), tmp_path / "net"
    mx.model.save_checkpoint(prefix, 7, network(), bound.arg_dict, bound.aux_dict)
    with pytest.raises(mx.MXNetError):
        mx.model.save_checkpoint(prefix, 7, A, dict(a="no array"), {})
    with pytest.raises(mx.MXNetError, match=r"net-symbol\.json"):
        sym.Variable("\ud800").save(tmp_path / "net-symbol.json")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["net-0007.params", "net-symbol.json"]
    symbol, arguments, states = mx.model.load_checkpoint(str(prefix), 7)
    assert_values(symbol.eval(**arguments, **states)[0], bound.forward()[0].asnumpy(), rtol=0)
    nd.save(tmp_path / "net-0008.params", dict(weight=nd.ones(1)))
    with pytest.raises(mx.MXNetError, match=r"net-0008\.params.*'weight'"):
        mx.model.load_params(prefix, 8)


@needs_samples
@pytest.mark.parametrize("name, epoch", [("cnn", 0), ("module", 3)])
def test_mxnets_models_give_their_recorded_outputs(name, epoch):
    symbol, arguments, states = mx.model.load_checkpoint(SAMPLES / name, epoch)
    recorded = np.load(SAMPLES / f"{name}.npz")
    bound = symbol.simple_bind(mx.current_context(), "null", data=recorded["input"].shape)
    bound.copy_params_from(arguments, states)
    assert_values(bound.forward(data=recorded["input"])[0], recorded["output"], rtol=1e-4, atol=2e-5)
    assert json.loads(symbol.tojson())["heads"] == json.loads((SAMPLES / f"{name}-symbol.json").read_text())["heads"]


@needs_samples
def test_a_graph_from_mxnet_0_8():
    symbol = sym.load(SAMPLES / "save_000800.json")
    assert symbol.infer_shape(data=(2, 7))[1:] == ([(2, 10)], [(10,), (10,)])
    assert symbol.attr_dict()["fc1_weight"]["lr_mult"] == "1.2"
