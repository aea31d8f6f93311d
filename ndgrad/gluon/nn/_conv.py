"""Convolutions, their transposes, and padding."""

from typing import Any

import numpy

from ndgrad._base.errors import Mismatch
from ndgrad.gluon._hybrid import HybridBlock
from ndgrad.gluon.nn._dense import Affine
from ndgrad.gluon.nn._window import Lengths, describe_window


class ReflectionPad2D(HybridBlock):
    """Mirror `padding` rows and columns at each edge of an image. Eight numbers are the `pad_width` of `nd.pad`."""

    def __init__(self, padding: Any = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._padding = tuple(padding) if numpy.ndim(padding) else (0,) * 4 + (padding,) * 4
        if len(self._padding) != 8:
            raise Mismatch(f"ReflectionPad2D: padding must be one integer or eight, got {padding!r}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(padding={self._padding})"

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.pad(x, mode="reflect", pad_width=self._padding)


class _Conv(Affine):
    """A window with `adj` makes it a transposed convolution."""

    def __init__(
        self,
        window: dict[str, Any],
        channels: int,
        in_channels: int,
        groups: int,
        activation: str | None,
        use_bias: bool,
        weight_initializer: Any,
        bias_initializer: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if min(groups, channels) < 1 or in_channels < 0 or channels % groups or in_channels % groups:
            raise Mismatch(
                f"{type(self).__name__}: channels={channels} and in_channels={in_channels} must be positive multiples "
                f"of groups={groups}"
            )
        self._channels, self._in_channels = channels, in_channels
        self._kwargs: dict[str, Any] = window | dict(num_filter=channels, num_group=groups, no_bias=not use_bias)
        if "adj" in window:
            self._op_name, self.outpad = "Deconvolution", window["adj"]
            shape = [in_channels, *window["kernel"]]
            shape.insert(window["layout"].index("C"), channels // groups)
        else:
            self._op_name = "Convolution"
            shape = [channels, *window["kernel"]]
            shape.insert(window["layout"].index("C"), in_channels // groups)
        self._add_parts(tuple(shape), channels, "float32", use_bias, weight_initializer, bias_initializer, activation)

    def _alias(self) -> str:
        return "conv"

    def __repr__(self) -> str:
        given, shape = self._kwargs, self.weight.shape
        assert shape
        inputs = shape[0] if "adj" in given else shape[given["layout"].index("C")] * given["num_group"]
        parts = [f"{inputs or None} -> {self._channels}", f"kernel_size={given['kernel']}", f"stride={given['stride']}"]
        for label, key, usual in ("padding", "pad", 0), ("dilation", "dilate", 1), ("output_padding", "adj", 0):
            if set(given.get(key, ())) - {usual}:
                parts.append(f"{label}={given[key]}")
        parts += [f"groups={given['num_group']}"] * (given["num_group"] > 1)
        parts += ["bias=False"] * (self.bias is None) + [repr(self.act)] * (self.act is not None)
        return f"{type(self).__name__}({', '.join(parts)})"

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        y = getattr(F, self._op_name)(x, weight, bias, name="fwd", **self._kwargs)
        return y if self.act is None else self.act(y)


class Conv1D(_Conv):
    """Convolution along one axis. With `in_channels=0`, the first input gives their number."""

    def __init__(
        self,
        channels: int,
        kernel_size: Lengths,
        strides: Lengths = 1,
        padding: Lengths = 0,
        dilation: Lengths = 1,
        groups: int = 1,
        layout: str = "NCW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        window = describe_window(self, 1, layout, kernel=kernel_size, stride=strides, dilate=dilation, pad=padding)
        super().__init__(
            window, channels, in_channels, groups, activation, use_bias, weight_initializer, bias_initializer, **kwargs
        )


class Conv2D(_Conv):
    """Convolution along two axes. With `in_channels=0`, the first input gives their number."""

    def __init__(
        self,
        channels: int,
        kernel_size: Lengths,
        strides: Lengths = (1, 1),
        padding: Lengths = (0, 0),
        dilation: Lengths = (1, 1),
        groups: int = 1,
        layout: str = "NCHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        window = describe_window(self, 2, layout, kernel=kernel_size, stride=strides, dilate=dilation, pad=padding)
        super().__init__(
            window, channels, in_channels, groups, activation, use_bias, weight_initializer, bias_initializer, **kwargs
        )


class Conv3D(_Conv):
    """Convolution along three axes. With `in_channels=0`, the first input gives their number."""

    def __init__(
        self,
        channels: int,
        kernel_size: Lengths,
        strides: Lengths = (1, 1, 1),
        padding: Lengths = (0, 0, 0),
        dilation: Lengths = (1, 1, 1),
        groups: int = 1,
        layout: str = "NCDHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        window = describe_window(self, 3, layout, kernel=kernel_size, stride=strides, dilate=dilation, pad=padding)
        super().__init__(
            window, channels, in_channels, groups, activation, use_bias, weight_initializer, bias_initializer, **kwargs
        )


class Conv1DTranspose(_Conv):
    """The transpose of `Conv1D`, which enlarges. `output_padding` lengthens the end of each axis."""

    def __init__(
        self,
        channels: int,
        kernel_size: Lengths,
        strides: Lengths = 1,
        padding: Lengths = 0,
        output_padding: Lengths = 0,
        dilation: Lengths = 1,
        groups: int = 1,
        layout: str = "NCW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        window = describe_window(
            self, 1, layout, kernel=kernel_size, stride=strides, dilate=dilation, pad=padding, adj=output_padding
        )
        super().__init__(
            window, channels, in_channels, groups, activation, use_bias, weight_initializer, bias_initializer, **kwargs
        )


class Conv2DTranspose(_Conv):
    """The transpose of `Conv2D`, which enlarges. `output_padding` lengthens the end of each axis."""

    def __init__(
        self,
        channels: int,
        kernel_size: Lengths,
        strides: Lengths = (1, 1),
        padding: Lengths = (0, 0),
        output_padding: Lengths = (0, 0),
        dilation: Lengths = (1, 1),
        groups: int = 1,
        layout: str = "NCHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        window = describe_window(
            self, 2, layout, kernel=kernel_size, stride=strides, dilate=dilation, pad=padding, adj=output_padding
        )
        super().__init__(
            window, channels, in_channels, groups, activation, use_bias, weight_initializer, bias_initializer, **kwargs
        )


class Conv3DTranspose(_Conv):
    """The transpose of `Conv3D`, which enlarges. `output_padding` lengthens the end of each axis."""

    def __init__(
        self,
        channels: int,
        kernel_size: Lengths,
        strides: Lengths = (1, 1, 1),
        padding: Lengths = (0, 0, 0),
        output_padding: Lengths = (0, 0, 0),
        dilation: Lengths = (1, 1, 1),
        groups: int = 1,
        layout: str = "NCDHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        window = describe_window(
            self, 3, layout, kernel=kernel_size, stride=strides, dilate=dilation, pad=padding, adj=output_padding
        )
        super().__init__(
            window, channels, in_channels, groups, activation, use_bias, weight_initializer, bias_initializer, **kwargs
        )
