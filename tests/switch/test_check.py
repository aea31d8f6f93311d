"""`python -m ndgrad check`."""

import json
import textwrap

import pytest

from ndgrad import sym
from ndgrad._switch.check import check
from ndgrad._switch.names import missing_names
from tests.core.support import ROOT, run_python

pytestmark = pytest.mark.cpu_only


@pytest.mark.parametrize(
    "source, missing",
    [
        ("import mxnet as mx; mx.nd.ones(2).anything; mx.cpu().x; mx.gluon.nn.Dense.collect_params", []),
        ("import mxnet as mx; mx.__version__.split; mx.nd.ndarray.NDArray", []),
        ("import mxnet as mx; mx.nd.sparse.absent(x).data", ["mxnet.nd.sparse.absent"]),
        ("import mxnet.rtc, os.absent", ["mxnet.rtc"]),
        ("from mxnet.gluon import nn as n, absent; n.Absent", ["mxnet.gluon.absent", "mxnet.gluon.nn.Absent"]),
        ("from mxnet import *; nd.absent", ["mxnet.nd.absent"]),
        ("from . import mxnet; mxnet.absent", []),
        ("import mxnet; s = mxnet.sym; s.absent; s = 3; s.other", ["mxnet.sym.absent"]),
        ("import mxnet; mxnet.Context.own = 3; mxnet.absent.x = 3", ["mxnet.absent"]),
        ("def f(mx):\n mx.absent\ndef g():\n mx.other\nimport mxnet as mx", ["mxnet.other"]),
        ("import mxnet\ndef f(self, F, x):\n F.contrib.edge_id(F.array(F.var))", ["mxnet.nd.contrib.edge_id"]),
        ("import mxnet\ndef f(x):\n F = getF(x)\n F.absent", ["mxnet.nd.absent"]),
        ("import torch.nn.functional as F\ndef f(x):\n F.absent", []),
        ("import mxnet as mx; mx.sym.Symbol.optimize_for", ["mxnet.sym.Symbol.optimize_for"]),
        ("from mxnet import nd; nd.relu(data=x, out=y, name='a', slope=2)", ["mxnet.nd.relu(slope=)"]),
        ("from mxnet import sym; sym.Dropout(x, p=0.5, lr_mult=2, __a__='', q=1)", ["mxnet.sym.Dropout(q=)"]),
    ],
)  # fmt: skip
def test_names(source, missing):
    assert [name for _, name in missing_names(source.encode())] == missing


def test_the_command_lists_each_use_and_runs_nothing(tmp_path):
    source = "import mxnet as mx\r\nopen('ran', 'w')  # é\r\n\r\nmx.rtc.CudaModule\r\n"
    (tmp_path / "train.py").write_bytes(source.encode("utf-8-sig"))
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/other.py").write_text("import mxnet.absent")
    done = run_python("-m", "ndgrad", "check", ".", cwd=tmp_path, PYTHONPATH=str(ROOT))
    assert (done.returncode, done.stdout) == (
        1,
        "./train.py:4: mxnet.rtc\n1 use(s) of what ndgrad lacks in 1 file(s).\n",
    )
    assert not (tmp_path / "ran").exists()


def test_a_graph(tmp_path, capsys):
    path = tmp_path / "net-symbol.json"
    x = sym.Dropout(sym.relu(sym.relu(sym.var("x"), name="a"), name="b"), name="c")
    sym.contrib.foreach(lambda row, _: (sym.tanh(row, name="d"), []), x, [])[0].save(path)
    assert check([str(path)]) == 0
    text = path.read_text().replace('"relu"', '"_contrib_edge_id"').replace('"tanh"', '"_sg_fused"')
    described = json.loads(text)
    described["nodes"][3]["attrs"] = dict(strength="3")
    path.write_text(json.dumps(described), "utf-16")
    assert check([str(path)]) == 1
    assert (
        capsys.readouterr()
        .out.replace(f"{path}: ", "")
        .startswith(
            textwrap.dedent("""\
            Nothing is missing in 1 file(s).
            ndgrad has no operator '_contrib_edge_id', in node 'a' and 1 more
            unknown argument 'strength'""")
        )
    )


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("old.py", b"import mxnet\nprint 'a'\n", "line 2 is not valid Python 3"),
        ("wide.py", "import mxnet".encode("utf-16"), "save it as UTF-8"),
        ("latin.py", b"x = '\xe9'", "not valid Python 3"),
        ("net.params", b"\x12\x01\0\0\0\0\0\0", "an MXNet array file"),
        ("cut-symbol.json", b'{"nodes": [', "cut short"),
        ("loop.json", b'{"nodes": [{"op": "relu", "name": "a", "inputs": [[0, 0]]}], "heads": [[0, 0]]}', "cycle"),
        ("absent.py", None, "No such file"),
    ],
)  # fmt: skip
def test_a_file_that_cannot_be_read(name, content, cause, tmp_path, capsys):
    if content:
        (tmp_path / name).write_bytes(content)
    assert check([str(tmp_path / name)]) == 2
    assert cause in capsys.readouterr().err
