"""Layers that normalize, then multiply by `gamma` (learned if `scale`) and add `beta` (learned if `center`)."""

from typing import Any

from ndgrad._core.dtypes import NARROW_FLOATS, as_dtype
from ndgrad.gluon._hybrid import HybridBlock
from ndgrad.gluon._parameter import Parameter
from ndgrad.gluon._parameter_dict import ParameterDict


class _Norm(HybridBlock):
    _kwargs: dict[str, Any]
    _frozen_for_good = False  # whether setting `grad_req` leaves what is not learned alone

    def _vector(self, name: str, length: int, init: Any, learned: bool) -> Parameter:
        return self.params.get(
            name,
            grad_req="write" if learned else "null",
            shape=(length,),
            init=init,
            allow_deferred_init=True,
            differentiable=learned or not self._frozen_for_good,
        )

    def _add_affine(self, length: int, center: bool, scale: bool, beta_init: Any, gamma_init: Any) -> None:
        self._center, self._scale = center, scale
        self.gamma = self._vector("gamma", length, gamma_init, scale)
        self.beta = self._vector("beta", length, beta_init, center)

    def __repr__(self) -> str:
        assert self.gamma.shape
        shown = self._kwargs | ({} if "num_groups" in self._kwargs else dict(in_channels=self.gamma.shape[0] or None))
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in shown.items())})"


class _BatchNorm(_Norm):
    _frozen_for_good = True
    fuse_relu = False

    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = dict(
            axis=axis, eps=epsilon, momentum=momentum, fix_gamma=not scale, use_global_stats=use_global_stats
        )
        if in_channels:
            self.in_channels = in_channels
        self._add_affine(in_channels, center, scale, beta_initializer, gamma_initializer)
        self.running_mean = self._vector("running_mean", in_channels, running_mean_initializer, False)
        self.running_var = self._vector("running_var", in_channels, running_variance_initializer, False)

    def cast(self, dtype: Any) -> None:
        """Its parameters stay float32 under float16, which is too coarse for running statistics."""
        super().cast("float32" if as_dtype(dtype) in NARROW_FLOATS else dtype)

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any) -> Any:
        norm = F._internal._contrib_BatchNormWithReLU if self.fuse_relu else F.BatchNorm
        return norm(x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs)


class BatchNorm(_BatchNorm):
    """Normalize each channel along `axis`: in training by the batch's statistics, and otherwise by running ones.

    Those keep the share `momentum` of their value at each step. With `use_global_stats`, training uses them too.
    """


class BatchNormReLU(_BatchNorm):
    """`BatchNorm`, and then relu."""

    fuse_relu = True


class InstanceNorm(_Norm):
    """Normalize each channel along `axis` of each sample."""

    def __init__(
        self,
        axis: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._axis, self._epsilon = axis, epsilon
        self._kwargs = dict(eps=epsilon, axis=axis, center=center, scale=scale)
        self._add_affine(in_channels, center, scale, beta_initializer, gamma_initializer)

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any) -> Any:
        def channels_swapped(value: Any) -> Any:
            return value if self._axis == 1 else F.swapaxes(value, dim1=1, dim2=self._axis)

        return channels_swapped(F.InstanceNorm(channels_swapped(x), gamma, beta, eps=self._epsilon, name="fwd"))


class LayerNorm(_Norm):
    """Normalize along `axis`."""

    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._axis, self._epsilon = axis, epsilon
        self._kwargs = dict(eps=epsilon, axis=axis, center=center, scale=scale)
        self._add_affine(in_channels, center, scale, beta_initializer, gamma_initializer)

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        return F.LayerNorm(data, gamma, beta, axis=self._axis, eps=self._epsilon)


class GroupNorm(_Norm):
    """Normalize each of `num_groups` runs of a sample's channels. `gamma` and `beta` have one value for each group."""

    def __init__(
        self,
        num_groups: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._num_groups, self._epsilon = num_groups, epsilon
        self._kwargs = dict(eps=epsilon, num_groups=num_groups, center=center, scale=scale)
        self._add_affine(num_groups, center, scale, beta_initializer, gamma_initializer)

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        return F.GroupNorm(data, gamma, beta, num_groups=self._num_groups, eps=self._epsilon)
