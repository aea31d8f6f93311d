"""Losses and metrics against MXNet 1.9.1, and long CTC sequences against PyTorch."""

import json
import subprocess

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import ndgrad as mx
from tests.compat import scores
from tests.compat.environment import MXNET_PYTHON, needs_mxnet
from tests.core.support import ROOT
from tests.gluon.loss_cases import CALLS
from tests.gluon.metric_cases import CASES


@pytest.fixture(scope="module")
def theirs():
    command = [MXNET_PYTHON, "-m", "tests.compat.scores"]
    return json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True, timeout=120).stdout)


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("at", [at for at, call in enumerate(CALLS) if call.like_mxnet], ids=lambda at: CALLS[at].name)
@needs_mxnet
def test_losses(at, hybrid, theirs):
    for got, want in zip(scores.of_loss(mx, CALLS[at], hybrid), theirs["losses"][at], strict=True):
        assert_allclose(got, np.array(want, "float32"), rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize("at", range(len(CASES)), ids=lambda at: CASES[at].name)
@needs_mxnet
def test_metrics(at, theirs):
    case = CASES[at]
    (config, *got), (their_config, *want) = scores.of_metric(mx, case), theirs["metrics"][at]
    assert config == their_config | {key: case.options[key] for key in case.options if key == "average"}
    if case.name == "pearsonr" and case.pooled:  # MXNet gives the global score as the local one, and 0 as the global
        del got[2], want[3]
    assert_allclose(got, want, rtol=1e-6)


@needs_mxnet
def test_mxnet_runs_an_exported_loss(theirs):
    graph = mx.gluon.loss.SoftmaxCELoss()(*map(mx.sym.var, "xyw"))
    program = """import sys, mxnet as mx
given = dict(x=mx.nd.array([[0, 0]]), y=mx.nd.array([1]), w=mx.nd.array([[3]]))
print(mx.sym.load_json(sys.argv[1]).eval(**given)[0].asscalar())"""
    printed = subprocess.check_output([MXNET_PYTHON, "-c", program, graph.tojson()], timeout=120)
    assert_allclose(float(printed), 3 * np.log(2), rtol=1e-4)


@needs_mxnet
def test_signatures(theirs):
    ours = scores.signatures(mx)
    assert ours == {name: theirs["signatures"][name] for name in ours}


@pytest.mark.parametrize("blank_label", ["first", "last"])
def test_ctc_against_torch(blank_label):
    rng, first = np.random.default_rng(0), blank_label == "first"
    logits, label = rng.standard_normal((120, 6, 5)) * 4, rng.integers(0, 4, (6, 30)) + first
    times, sizes = np.array([120, 90, 31, 1, 50, 64]), np.array([30, 12, 30, 1, 0, 25])
    x = torch.tensor(logits, requires_grad=True)
    want = torch.nn.functional.ctc_loss(
        x.log_softmax(2), *map(torch.tensor, (label, times, sizes)), 0 if first else 4, "none", zero_infinity=True
    )
    want.sum().backward()
    data = mx.nd.array(logits)
    data.attach_grad()
    with mx.autograd.record():
        got = mx.nd.CTCLoss(data, *map(mx.nd.array, (label, times, sizes)), True, True, blank_label)
    got.backward()
    # zero_infinity gives PyTorch's impossible labels no gradient, but also a loss of 0.
    assert_allclose(got.asnumpy(), np.where(want.detach().numpy() == 0, np.inf, want.detach().numpy()), rtol=1e-6)
    assert_allclose(data.grad.asnumpy(), x.grad.numpy(), atol=2e-6)
