"""The distribution named `mxnet`, and the recipe for SageMaker's archives."""

import importlib.metadata
import json
import shutil
import tarfile
import textwrap

import pytest
from packaging.requirements import Requirement

import ndgrad as mx
from tests.core.support import ROOT, run_python

pytestmark = pytest.mark.cpu_only


def test_the_distribution_named_mxnet(tmp_path):
    source, site = shutil.copytree(ROOT / "mxnet-shim", tmp_path / "source"), tmp_path / "site"
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"
    done = run_python("-m", "pip", "install", *offline, "--target", site, source)
    assert done.returncode == 0, done.stderr
    [installed] = importlib.metadata.distributions(path=[str(site)])
    assert (installed.name, installed.requires) == ("mxnet", ["ndgrad"])
    for each in "mxnet>=1.6,<2", "mxnet==1.9.1", "mxnet~=1.7", "mxnet<=1.9.1":
        assert installed.version in Requirement(each).specifier
    inner = "from mxnet.gluon import nn; import mxnet; print(nn.__name__, float(mxnet.nd.ones(3).sum().asnumpy()))"
    outer = (
        f"import mxnet, subprocess, sys; subprocess.run([sys.executable, '-c', {inner!r}]); print(mxnet.__version__)"
    )
    done = run_python("-c", outer, cwd=tmp_path, PYTHONPATH=f"{site}:{ROOT}")
    assert done.stdout == "ndgrad.gluon.nn 3.0\n1.9.1\n", done.stderr


LOADING = """
    import json
    import mxnet as mx
    from helper import OFFSET

    def model_fn(folder):
        return mx.gluon.SymbolBlock.imports(f"{folder}/model-symbol.json", "data", f"{folder}/model-0000.params")
"""
TRANSFORMING = """
    def transform_fn(net, body, content_type, accept):
        return json.dumps(float(net(mx.nd.array(json.loads(body))).sum().asnumpy()) + OFFSET), accept
"""


@pytest.mark.parametrize("script, answer", [("", [[32], [2]]), (LOADING, [[32], [2]]), (LOADING + TRANSFORMING, 134)])
def test_a_sagemaker_archive(script, answer, tmp_path):
    (folder := tmp_path / "model").mkdir()
    graph = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, no_bias=True, name="fc")
    graph = graph if script else mx.sym.LinearRegressionOutput(graph, name="out")
    mx.model.save_checkpoint(folder / "model", 0, graph, dict(fc_weight=mx.nd.array([[2, 3]])), {})
    (folder / "model-shapes.json").write_text('[{"name": "data", "shape": [1, 2]}]')
    if script:
        (folder / "code").mkdir()
        (folder / "code/inference.py").write_text(textwrap.dedent(script))
        (folder / "code/helper.py").write_text("OFFSET = 100")
    with tarfile.open(tmp_path / "model.tar.gz", "w:gz") as archive:
        archive.add(folder, ".")
    done = run_python("-m", "examples.sagemaker_model", tmp_path / "model.tar.gz", "[[1, 10], [1, 0]]")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == answer
