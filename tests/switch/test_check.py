"""`python -m ndgrad check`."""

import json
import re
import textwrap

import pytest

from ndgrad import sym
from ndgrad._switch.check import check
from ndgrad._switch.names import read_source
from tests.core.support import ROOT, run_python

pytestmark = pytest.mark.cpu_only


def missing_in(*sources):
    """In the first, without the causes."""
    project = [read_source(each.encode()) for each in sources]
    return [re.sub(r"\): .*", ")", text) for _, text in project[0].missing(project)]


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
        ("import mxnet as mx; mx.sym.Symbol.handle", ["mxnet.sym.Symbol.handle"]),
        ("from mxnet import nd; nd.clip(data=x, out=y, name='a', slope=2)", ["mxnet.nd.clip(slope=)"]),
        ("from mxnet import sym; sym.Dropout(x, p=0.5, lr_mult=2, __a__='', q=1)", ["mxnet.sym.Dropout(q=)"]),
    ],
)  # fmt: skip
def test_names(source, missing):
    assert missing_in(source) == missing


@pytest.mark.parametrize(
    "source, missing",
    [
        # Members.
        ("x = nd.ones(2); x.handle; x.shape; other.handle", ["NDArray.handle"]),
        ("def f(x):\n x._to_shared_mem(); x._own; x._data", ["NDArray._to_shared_mem"]),
        ("getattr(x, '_to_shared_mem'); getattr(x, '_sync_copyfrom', None)", ["NDArray._to_shared_mem"]),
        ("t = gluon.Trainer(p, 'sgd'); t._absent; t._updaters; t._own = 1; t._own", ["Trainer._absent"]),
        ("class A(gluon.Block):\n def f(self):\n  self._absent, self._children, self._b, self.c\n _b = 1",
         ["Block._absent"]),
        ("class A(nd.NDArray):\n def _at(self): ...", ["NDArray._at, so nothing calls this override"]),
        ("class A(Other, gluon.Block):\n def f(self):\n  self._of_other", []),
        ("class A(nd.NDArray):\n def f(self, x):\n  self._at = x._at\n  self._at", ["NDArray._at"]),
        ("gluon.rnn.LSTM(2).l0_i2h_weight", []),
        # Values.
        ("nd.Activation(x, 'cube'); nd.Activation(x, 'relu')", ["mxnet.nd.Activation(act_type='cube')"]),
        ("mx.sym.Pooling(x, kernel='(2, 2)', pool_type='min')", ["mxnet.sym.Pooling(pool_type='min')"]),
        ("mx.kv.create('dist_async'); mx.kv.create('horovod')", ["mxnet.kv.create(name='dist_async')"]),
        ("gluon.Trainer(p, 'sgd', {}, 'dist_async')", ["mxnet.gluon.Trainer(kvstore='dist_async')"]),
        ("module.fit(data, kvstore='dist_async')", ["fit(kvstore='dist_async')"]),
        ("mx.mod.Module(s, compression_params=dict(type='2bit'))",
         ["mxnet.mod.Module(compression_params={'type': '2bit'})"]),
        ("net.hybridize(static_alloc=True, absent=2)", ["hybridize(absent=2)"]),
        ("gluon.rnn.GRU(2, layout='CNT'); gluon.rnn.GRU(n, layout='NTC')", ["mxnet.gluon.rnn.GRU(...)"]),
        ("gluon.nn.Dense(n, prefix='a', absent=b)", ["mxnet.gluon.nn.Dense(absent=)"]),
        ("gluon.nn.Dense(2).load_parameters(f, absent=1)", ["Dense.load_parameters(absent=)"]),
        # Other ways to a name.
        ("getattr(nd, 'absent'); importlib.import_module('mxnet.rtc')", ["mxnet.nd.absent", "mxnet.rtc"]),
        ("from mxnet.autograd import *\ndef f(x): record(len(x), absent)", ["absent, from mxnet.autograd import *"]),
        ("from mxnet.autograd import *\nfrom other import *\nabsent", []),
        ("import numpy as np; np.float, np.NaN, np.linalg.norm, np.absent", ["numpy.absent"]),
    ],
)  # fmt: skip
def test_members_and_values(source, missing):
    assert missing_in(f"import mxnet as mx\nfrom mxnet import gluon, nd\n{source}") == missing


def test_a_member_that_another_file_defines_is_the_projects_own():
    assert missing_in("import mxnet; x._to_shared_mem()", "class A:\n def _to_shared_mem(self): ...") == []


def test_it_says_what_it_cannot_see(tmp_path, capsys):
    (tmp_path / "beside.py").write_text("")
    (tmp_path / "train.py").write_text("import os, beside, gluoncv, mxnet\ngetattr(mxnet.nd, name)")
    assert check([str(tmp_path)]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert "as far as reading them shows" in shown and "train.py:2" in shown and "the code of gluoncv;" in shown


def test_the_command_lists_each_use_and_runs_nothing(tmp_path):
    source = "import mxnet as mx\r\nopen('ran', 'w')  # é\r\n\r\nmx.rtc.CudaModule\r\n"
    (tmp_path / "train.py").write_bytes(source.encode("utf-8-sig"))
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/other.py").write_text("import mxnet.absent")
    done = run_python("-m", "ndgrad", "check", ".", cwd=tmp_path, PYTHONPATH=str(ROOT))
    assert done.returncode == 1
    assert done.stdout.startswith("./train.py:4: mxnet.rtc\n1 use(s) of what ndgrad lacks in 1 file(s).\n")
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
