"""Convolutions that learn where to read their input."""

from typing import Any as _Any

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad._base.errors import Mismatch as _Mismatch
from ndgrad.gluon._hybrid import HybridBlock as _HybridBlock
from ndgrad.gluon.nn import Activation as _Activation
from ndgrad.gluon.nn._window import Lengths as _Lengths
from ndgrad.gluon.nn._window import describe_window as _describe_window

__all__ = ["DeformableConvolution", "ModulatedDeformableConvolution"]


class _Deformable(_HybridBlock):
    _operator: str
    _fields: int  # what the plain convolution predicts for each tap

    def __init__(
        self,
        channels: int,
        kernel_size: _Lengths = (1, 1),
        strides: _Lengths = (1, 1),
        padding: _Lengths = (0, 0),
        dilation: _Lengths = (1, 1),
        groups: int = 1,
        num_deformable_group: int = 1,
        layout: str = "NCHW",
        use_bias: bool = True,
        in_channels: int = 0,
        activation: str | None = None,
        weight_initializer: _Any = None,
        bias_initializer: _Any = "zeros",
        offset_weight_initializer: _Any = "zeros",
        offset_bias_initializer: _Any = "zeros",
        offset_use_bias: bool = True,
        op_name: str | None = None,
        adj: None = None,
        prefix: str | None = None,
        params: _Any = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        who = type(self).__name__
        if layout != "NCHW" or op_name not in (None, self._operator) or adj is not None:
            raise _Mismatch(f"{who}: takes only layout='NCHW', op_name={self._operator!r} and adj=None")
        window = _describe_window(self, 2, layout, kernel=kernel_size, stride=strides, dilate=dilation, pad=padding)
        kernel = window["kernel"]
        self._channels, self._taps = channels, kernel[0] * kernel[1] * num_deformable_group
        predicted = self._fields * self._taps
        if min(groups, channels, predicted) < 1 or any(each % groups for each in (channels, in_channels, predicted)):
            raise _Mismatch(
                f"{who}: channels={channels}, in_channels={in_channels} and the {predicted} channels of offsets "
                f"must be positive multiples of groups={groups}"
            )
        window["num_group"] = groups
        self._kwargs_offset = window | dict(num_filter=predicted, no_bias=not offset_use_bias)
        self._kwargs_deformable_conv: dict[str, _Any] = window | dict(
            num_filter=channels, no_bias=not use_bias, num_deformable_group=num_deformable_group
        )
        parts = [
            ("offset", predicted, offset_weight_initializer, offset_use_bias, offset_bias_initializer),
            ("deformable_conv", channels, weight_initializer, use_bias, bias_initializer),
        ]
        with self.name_scope():
            # MXNet's two layers list their parameters in opposite orders.
            for part, filters, weight_init, biased, bias_init in parts if self._fields == 2 else parts[::-1]:
                weight, bias, shape = f"{part}_weight", f"{part}_bias", (filters, in_channels // groups, *kernel)
                setattr(self, weight, self.params.get(weight, shape=shape, init=weight_init, allow_deferred_init=True))
                made = (
                    self.params.get(bias, shape=(filters,), init=bias_init, allow_deferred_init=True)
                    if biased
                    else None
                )
                setattr(self, bias, made)
            self.act = _Activation(activation, prefix=f"{activation}_") if activation else None

    def __repr__(self) -> str:
        given, shape = self._kwargs_deformable_conv, self._reg_params["deformable_conv_weight"].shape
        assert shape
        parts = [f"{shape[1] * given['num_group'] or None} -> {self._channels}"]
        parts += [f"kernel_size={given['kernel']}", f"stride={given['stride']}"]
        parts += [f"padding={given['pad']}"] * any(given["pad"]) + [f"dilation={given['dilate']}"] * (
            max(given["dilate"]) > 1
        )
        parts += [f"groups={given['num_group']}"] * (given["num_group"] > 1)
        parts += ["bias=False"] * given["no_bias"] + [repr(self.act)] * (self.act is not None)
        return f"{type(self).__name__}({', '.join(parts)})"

    def _steering(self, F: _Any, predicted: _Any) -> list[_Any]:
        return [predicted]

    def hybrid_forward(
        self,
        F: _Any,
        x: _Any,
        offset_weight: _Any,
        deformable_conv_weight: _Any,
        offset_bias: _Any = None,
        deformable_conv_bias: _Any = None,
    ) -> _Any:
        steering = self._steering(F, F.Convolution(x, offset_weight, offset_bias, **self._kwargs_offset))
        y = getattr(F.contrib, self._operator)(
            x, *steering, deformable_conv_weight, deformable_conv_bias, name="fwd", **self._kwargs_deformable_conv
        )
        return y if self.act is None else self.act(y)


class DeformableConvolution(_Deformable):
    """A 2-d convolution whose taps are moved by offsets, which a plain convolution of the same input predicts."""

    _operator, _fields = "DeformableConvolution", 2

    def _alias(self) -> str:
        return "deformable_conv"


class ModulatedDeformableConvolution(_Deformable):
    """A deformable convolution that also predicts a factor from 0 to 2 for each tap."""

    _operator, _fields = "ModulatedDeformableConvolution", 3

    def _alias(self) -> str:
        return "modulated_deformable_conv"

    def _steering(self, F: _Any, predicted: _Any) -> list[_Any]:
        offset = F.slice_axis(predicted, axis=1, begin=0, end=2 * self._taps)
        return [offset, F.sigmoid(F.slice_axis(predicted, axis=1, begin=2 * self._taps, end=None)) * 2]


_borrow(globals(), "Activation HybridBlock symbol")
