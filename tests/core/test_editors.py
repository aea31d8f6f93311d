"""What a type checker sees of the names that are made at import. Editors read the same stubs."""

import pydoc
import re

import pytest

from ndgrad import nd, np, sym
from tests.core.support import ROOT, run_python

pytestmark = pytest.mark.cpu_only
SCRIPT = """
import ndgrad as mx
from ndgrad import autograd, gluon, nd, np, npx, sym

x = nd.array([[4, 0]])
x.attach_grad()
with autograd.record():
    y = nd.take(x * 2, nd.zeros(1, dtype="int32"), axis=1, mode="wrap").sum(axis=0)
y.backward()
nd.relu(x, out=x)
net = gluon.nn.Dense(2)
net.initialize(mx.init.Xavier())
gluon.Trainer(net.collect_params(), "sgd").step(1)
reveal_type(y)  # NDArray
reveal_type(nd.linalg.gemm2(x, x.T))  # NDArray
reveal_type(npx.relu(np.ones((2, 3))[0] + 1).mean())  # ndarray
reveal_type(np.linalg.inv([[1.0]]))  # ndarray
reveal_type(sym.FullyConnected(sym.var("x"), num_hidden=3, name="fc").sum())  # Symbol
nd.take(x, x, axes=1)  # Unexpected keyword argument "axes"
np.sum(x, keepdims="no")  # incompatible type "str"
sym.take(x)  # incompatible type "NDArray"
"""


def test_a_script_passes_mypy_but_for_its_mistakes(tmp_path):
    pytest.importorskip("mypy")
    if not (ROOT / "ndgrad/_stubs/top.pyi").exists():
        pytest.skip("this build could not import itself to write the stubs")
    (tmp_path / "script.py").write_text(SCRIPT)
    report = run_python("-m", "mypy", "script.py", cwd=tmp_path, PYTHONPATH=str(ROOT)).stdout
    said = {int(line): text for line, text in reversed(re.findall(r"^script.py:(\d+): (.*)", report, re.M))}
    expected = {at: line.partition("# ")[2] for at, line in enumerate(SCRIPT.splitlines(), 1) if "# " in line}
    assert said.keys() == expected.keys() and all(text in said[at] for at, text in expected.items()), report


@pytest.mark.parametrize(
    "function, parts",
    [
        (nd.take, ["a: NDArray,", "axis: int = 0", "out=None", "-> NDArray", "The slices of `a`"]),
        (np.take, ["axis: int | None = None", "-> ndarray", "The slices along"]),
        (nd.sum, ["axis: int | Sequence[int] | None"]),
        (sym.power, ["left", "right", "power"]),
        (sym.np.sum, ["(a: Any, "]),
        (sym.take, ["a: Symbol | None = None", "name=None", "-> Symbol", "The slices of `a`"]),
    ],
)
def test_help(function, parts):
    text = pydoc.plain(pydoc.render_doc(function))
    assert [part for part in parts if part not in text] == [], text
