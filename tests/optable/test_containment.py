"""An infinity or NaN in one element reaches only the results that read it, and no gradient if those are unused."""

import numpy as np
import pytest

import ndgrad as mx
from tests.optable.spec import arrays, reference_results
from tests.optable.test_table import ROWS, dtypes_of, forward, variables

pytestmark = pytest.mark.filterwarnings("ignore")
LARGEST = 3000

# These may keep IEEE's 0 * inf among the terms of a gradient.
PRODUCTS = """dot batch_dot FullyConnected linalg.gemm linalg.gemm2 linalg.syrk Convolution Convolution_v1 Deconvolution
UpSampling RNN contrib.DeformableConvolution contrib.ModulatedDeformableConvolution
contrib.interleaved_matmul_selfatt_qk contrib.interleaved_matmul_selfatt_valatt contrib.interleaved_matmul_encdec_qk
contrib.interleaved_matmul_encdec_valatt npx.batch_dot npx.fully_connected npx.convolution npx.deconvolution npx.rnn
np.dot np.matmul np.tensordot np.inner np.vdot np.einsum np.convolve np.correlate np.linalg.matrix_power
np.linalg.multi_dot"""
# Their gradient does not come from the head.
LOSS_LAYERS = "SoftmaxOutput LinearRegressionOutput LogisticRegressionOutput SVMOutput IdentityAttachKLSparseReg"
# A slope may read what the value does not: the exponent's of x ** 0, a cofactor at rank 0, a sample's on a pixel.
WIDER_SLOPES = "broadcast_power np.linalg.det BilinearSampler"
ANY_GRADIENT = {*PRODUCTS.split(), *LOSS_LAYERS.split(), *WIDER_SLOPES.split()}
# The inputs, by position, that some result reads although changing them to other finite values does not show it.
READ_ANYWAY = {
    "contrib.box_iou": [0],  # a box that is far from another
    "contrib.box_nms": [0],  # a score decides the order
    "contrib.Proposal": [1],
    "contrib.MultiProposal": [1],
    "contrib.DeformablePSROIPooling": [1, 2],  # the place of a sample that is outside the image
    "contrib.DeformableConvolution": [1],
    "contrib.ModulatedDeformableConvolution": [1],
    "SpatialTransformer": [1],
    "BilinearSampler": [1],
    "all_finite": [0],
    "multi_all_finite": [0, 1],
    "np.interp": [0, 1],
    "random_pdf_uniform": [0],  # a sample that is outside the support
    "random_pdf_dirichlet": [0],
    "contrib.fft": [0],  # a term whose factor is 0
    "np.linalg.pinv": [0],
    "np.linalg.lstsq": [1],
}


def results(op, case, host):
    """None for a call that is refused."""
    try:
        return np.concatenate([[], *[each.asnumpy().ravel() for each in forward(op, case, variables(host))[0]]])
    except mx.MXNetError:
        return None


def changed(new, old):
    return np.ones(old.shape, bool) if new is None or new.shape != old.shape else ~np.isclose(new, old, 1e-9, 1e-12)


def with_element(host, at, place, value):
    x = host[at].copy()
    x.flat[place] = value
    return [*host[:at], x, *host[at + 1 :]]


def referenced(op, case, host):
    """The reference's floating-point results, if it gives any."""
    try:
        found = map(np.asarray, reference_results(op, case, host))
        return np.concatenate([[], *[each.ravel() for each in found if each.dtype.kind == "f"]])
    except (TypeError, ValueError, OverflowError, IndexError):
        return np.zeros(0)


def has_finite_gradients(op, case, host, unused):
    inputs = variables(host)
    outputs, heads = forward(op, case, inputs)
    masks = np.split(unused, np.cumsum([each.size for each in heads])[:-1])
    heads = arrays([np.where(mask.reshape(x.shape), 0, x.asnumpy()) for mask, x in zip(masks, heads, strict=True)])
    heads = [head.as_in_context(output.context) for head, output in zip(heads, outputs, strict=True)]
    with mx.autograd.record():
        anchors = [mx.nd.BlockGrad(inputs[at]) for at in case.data]
    mx.autograd.backward(outputs + anchors, heads + [None] * len(anchors), train_mode=case.train)
    return all(np.isfinite(inputs[at].grad.asnumpy()).all() for at in case.data)


def check_element(op, case, host, clean, at, place, junk):
    spoilt = with_element(host, at, place, junk)
    got = results(op, case, spoilt)
    if got is None or got.shape != clean.shape:
        return
    reached = changed(got, clean)
    reading = np.zeros_like(reached)
    for value in host[at].flat[place] + 0.3, -1e3, 1e3, 0:
        moved = results(op, case, with_element(host, at, place, value))
        reading |= moved is not None and changed(moved, clean)
    unexplained = reached & ~reading
    if unexplained.any() and at not in READ_ANYWAY.get(op.name, ()):
        want = referenced(op, case, spoilt)
        assert want.shape == got.shape, f"{junk} spreads from element {place} of input {at}"
        np.testing.assert_allclose(got[unexplained], want[unexplained], err_msg=f"element {place} of input {at}")
    if op.name not in ANY_GRADIENT and not has_finite_gradients(op, case, spoilt, reached | reading):
        assert not has_finite_gradients(op, case, host, reached | reading), f"{junk} at {place} of input {at}"


@pytest.mark.parametrize("op", [op for op in ROWS if not op.check], ids=lambda op: op.name)
def test_an_element_that_is_not_finite(op):
    for case in op.cases:
        if "float64" not in dtypes_of(op, case) or not case.data:
            continue
        host = case.host_inputs("float64")
        if any(host[at].size > LARGEST or not np.isfinite(host[at]).all() for at in case.data):
            continue
        clean = results(op, case, host)
        for at in case.data if clean.size and np.isfinite(clean).all() else ():
            size = host[at].size
            for place, junk in {0: np.nan, size // 2: np.inf, size - 1: np.nan}.items() if size else ():
                check_element(op, case, host, clean, at, place, junk)
