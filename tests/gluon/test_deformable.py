"""The layers of `gluon.contrib.cnn`."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad.gluon.contrib.cnn import DeformableConvolution, ModulatedDeformableConvolution
from tests.optable.spec import normal
from tests.optable.warp import deformable, modulated

both = pytest.mark.parametrize("kind", [DeformableConvolution, ModulatedDeformableConvolution])


@both
def test_a_new_layer_is_a_plain_convolution(kind):
    layer, x = kind(6, 3, 2, 1, groups=2, num_deformable_group=2, activation="relu"), mx.nd.array(normal(2, 4, 7, 6))
    layer.initialize()
    got, weight = layer(x), layer.deformable_conv_weight.data()
    want = mx.nd.Convolution(x, weight, kernel=(3, 3), stride=(2, 2), pad=(1, 1), num_group=2, no_bias=True).relu()
    np.testing.assert_allclose(got.asnumpy(), want.asnumpy(), atol=1e-6)
    assert "4 -> 6" in repr(layer)


@both
@pytest.mark.parametrize("hybridize", [False, True])
def test_offsets_are_predicted_and_learnt(kind, hybridize):
    layer = kind(3, (2, 3), use_bias=False, offset_use_bias=False, offset_weight_initializer=mx.init.Normal(0.2))
    layer.initialize()
    layer.hybridize(hybridize)
    x = mx.nd.array(normal(1, 2, 4, 5))
    with mx.autograd.record():
        y = layer(x)
    y.backward()
    steering = mx.nd.Convolution(x, layer.offset_weight.data(), kernel=(2, 3), no_bias=True).asnumpy()
    reference, masks = (
        (deformable, []) if kind is DeformableConvolution else (modulated, [2 / (1 + np.exp(-steering[:, 12:]))])
    )
    weight = layer.deformable_conv_weight.data().asnumpy()
    want = reference(x.asnumpy(), steering[:, :12], *masks, weight, kernel=(2, 3), num_filter=3)
    np.testing.assert_allclose(y.asnumpy(), want, atol=1e-5)
    assert layer.offset_weight.grad().asnumpy().any()
    assert sorted(name.removeprefix(layer.prefix) for name in layer.collect_params()) == [
        "deformable_conv_weight",
        "offset_weight",
    ]


@both
@pytest.mark.parametrize("wrong", [dict(layout="NHWC"), dict(groups=3), dict(op_name="Convolution"), dict(adj=(1, 1))])
def test_what_cannot_be_honoured_is_refused(kind, wrong):
    with pytest.raises(mx.MXNetError, match=next(iter(wrong))):
        kind(4, **wrong)
