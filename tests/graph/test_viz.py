import shutil
from xml.etree import ElementTree

import pytest

import ndgrad as mx
from ndgrad import sym
from tests.graph.support import network, unrolled_lstm

SHAPE = dict(data=(7, 2, 5, 6))


def test_the_summary(capsys):
    mx.viz.print_summary(network(), SHAPE, line_length=80)
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if line[0] not in "_="]
    assert rows[1:] == [
        ["data(null)", "2x5x6", "0"],
        ["conv(Convolution)", "4x3x4", "76", "data"],
        ["bn(BatchNorm)", "4x3x4", "8", "conv"],
        ["act(Activation)", "4x3x4", "0", "bn"],
        ["fc(FullyConnected)", "3", "147", "act"],
        ["softmax_label(null)", "0"],
        ["softmax(SoftmaxOutput)", "3", "0", "fc"],
        ["softmax_label"],
        ["Total", "params:", "231"],
    ]


def test_a_shared_parameter_counts_once(capsys):
    mx.viz.print_summary(unrolled_lstm(3), dict(data=(2, 3, 4)))
    assert "Total params: 220\n" in capsys.readouterr().out


def test_unknown_shapes(capsys):
    mx.viz.print_summary(network())
    assert "Total params: unknown" in capsys.readouterr().out
    with pytest.raises(mx.MXNetError, match="shape of data"):
        mx.viz.print_summary(network(), dict(fc_bias=(3,)))


def test_the_drawing():
    pytest.importorskip("graphviz")
    source = mx.viz.plot_network(
        network(), shape=SHAPE, dtype=dict(data="float16"), node_attrs=dict(shape="egg")
    ).source
    assert (source.count("->"), source.count("shape=egg"), source.count("4x3x4(float16)")) == (6, 7, 3)
    assert "conv_weight" not in source and "conv_weight" in mx.viz.plot_network(network(), hide_weights=False).source


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
@pytest.mark.parametrize("name", ['a"]; b [label="', "<b>x</b>", "back\\N\\", "a:b &amp; {c|d}"])
def test_a_name_stays_text_in_the_drawing(name):
    pytest.importorskip("graphviz")
    svg = mx.viz.plot_network(sym.exp(sym.Variable(name), name="e"), title=name).pipe("svg")
    assert [each.text for each in ElementTree.fromstring(svg).iterfind(".//{*}text")] == [name, "e", "exp"]


def test_a_summary_escapes_what_a_terminal_would_obey(capsys):
    mx.viz.print_summary(sym.relu(sym.var("é\r\x9b"), name="a\n\u202eb"))
    printed = capsys.readouterr().out
    assert r"a\n\u202eb(relu)" in printed and printed.count(r"é\r\x9b") == 2


def test_a_name_makes_no_fields_in_a_record_shape():
    pytest.importorskip("graphviz")
    assert r"\{a\|\<b\>\}" in mx.viz.plot_network(sym.var("{a|<b>}"), node_attrs=dict(shape="record")).source
