"""Pooling layers. Strides default to the window's size, and `ceil_mode` keeps a last window that is not full."""

from typing import Any

from ndgrad.gluon._hybrid import HybridBlock
from ndgrad.gluon.nn._window import Lengths, describe_window


class _Pooling(HybridBlock):
    def __init__(
        self,
        kind: str,
        rank: int,
        layout: str,
        size: Lengths = 1,
        strides: Lengths | None = None,
        padding: Lengths = 0,
        ceil_mode: bool = True,
        count_include_pad: bool | None = None,
        whole: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        strides = size if strides is None else strides
        self._kwargs = describe_window(self, rank, layout, kernel=size, stride=strides, pad=padding)
        self._kwargs.update(global_pool=whole, pool_type=kind, pooling_convention="full" if ceil_mode else "valid")
        if count_include_pad is not None:
            self._kwargs["count_include_pad"] = count_include_pad

    def _alias(self) -> str:
        return "pool"

    def __repr__(self) -> str:
        given = self._kwargs
        return (
            f"{type(self).__name__}(size={given['kernel']}, stride={given['stride']}, padding={given['pad']}, "
            f"ceil_mode={given['pooling_convention'] == 'full'}, global_pool={given['global_pool']}, "
            f"pool_type={given['pool_type']}, layout={given['layout']})"
        )

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Pooling(x, name="fwd", **self._kwargs)


class MaxPool1D(_Pooling):
    """The largest value of each window along one axis."""

    def __init__(
        self,
        pool_size: Lengths = 2,
        strides: Lengths | None = None,
        padding: Lengths = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__("max", 1, layout, pool_size, strides, padding, ceil_mode, **kwargs)


class MaxPool2D(_Pooling):
    """The largest value of each window along two axes."""

    def __init__(
        self,
        pool_size: Lengths = (2, 2),
        strides: Lengths | None = None,
        padding: Lengths = 0,
        layout: str = "NCHW",
        ceil_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__("max", 2, layout, pool_size, strides, padding, ceil_mode, **kwargs)


class MaxPool3D(_Pooling):
    """The largest value of each window along three axes."""

    def __init__(
        self,
        pool_size: Lengths = (2, 2, 2),
        strides: Lengths | None = None,
        padding: Lengths = 0,
        ceil_mode: bool = False,
        layout: str = "NCDHW",
        **kwargs: Any,
    ) -> None:
        super().__init__("max", 3, layout, pool_size, strides, padding, ceil_mode, **kwargs)


class AvgPool1D(_Pooling):
    """The mean of each window along one axis."""

    def __init__(
        self,
        pool_size: Lengths = 2,
        strides: Lengths | None = None,
        padding: Lengths = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__("avg", 1, layout, pool_size, strides, padding, ceil_mode, count_include_pad, **kwargs)


class AvgPool2D(_Pooling):
    """The mean of each window along two axes."""

    def __init__(
        self,
        pool_size: Lengths = (2, 2),
        strides: Lengths | None = None,
        padding: Lengths = 0,
        ceil_mode: bool = False,
        layout: str = "NCHW",
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__("avg", 2, layout, pool_size, strides, padding, ceil_mode, count_include_pad, **kwargs)


class AvgPool3D(_Pooling):
    """The mean of each window along three axes."""

    def __init__(
        self,
        pool_size: Lengths = (2, 2, 2),
        strides: Lengths | None = None,
        padding: Lengths = 0,
        ceil_mode: bool = False,
        layout: str = "NCDHW",
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__("avg", 3, layout, pool_size, strides, padding, ceil_mode, count_include_pad, **kwargs)


class GlobalMaxPool1D(_Pooling):
    """The largest value of each channel, over one axis."""

    def __init__(self, layout: str = "NCW", **kwargs: Any) -> None:
        super().__init__("max", 1, layout, whole=True, **kwargs)


class GlobalMaxPool2D(_Pooling):
    """The largest value of each channel, over two axes."""

    def __init__(self, layout: str = "NCHW", **kwargs: Any) -> None:
        super().__init__("max", 2, layout, whole=True, **kwargs)


class GlobalMaxPool3D(_Pooling):
    """The largest value of each channel, over three axes."""

    def __init__(self, layout: str = "NCDHW", **kwargs: Any) -> None:
        super().__init__("max", 3, layout, whole=True, **kwargs)


class GlobalAvgPool1D(_Pooling):
    """The mean of each channel, over one axis."""

    def __init__(self, layout: str = "NCW", **kwargs: Any) -> None:
        super().__init__("avg", 1, layout, whole=True, **kwargs)


class GlobalAvgPool2D(_Pooling):
    """The mean of each channel, over two axes."""

    def __init__(self, layout: str = "NCHW", **kwargs: Any) -> None:
        super().__init__("avg", 2, layout, whole=True, **kwargs)


class GlobalAvgPool3D(_Pooling):
    """The mean of each channel, over three axes."""

    def __init__(self, layout: str = "NCDHW", **kwargs: Any) -> None:
        super().__init__("avg", 3, layout, whole=True, **kwargs)
