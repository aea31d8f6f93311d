"""The layers of a plain network: dense, dropout, embedding and flattening."""

from typing import Any

from ndgrad._base.errors import Mismatch
from ndgrad._base.types import Shape
from ndgrad.gluon._hybrid import HybridBlock
from ndgrad.gluon._parameter import Parameter
from ndgrad.gluon.nn._activations import Activation


class Affine(HybridBlock):
    """A layer with a `weight`, perhaps a `bias`, and perhaps an activation `act`."""

    bias: Parameter | None
    act: Activation | None

    def _add_parts(
        self,
        shape: Shape,
        outputs: int,
        dtype: Any,
        use_bias: bool,
        weight_init: Any,
        bias_init: Any,
        activation: str | None,
    ) -> None:
        common = dict(dtype=dtype, allow_deferred_init=True)
        self.weight = self.params.get("weight", shape=shape, init=weight_init, **common)
        self.bias = self.params.get("bias", shape=(outputs,), init=bias_init, **common) if use_bias else None
        with self.name_scope():
            self.act = None if activation is None else Activation(activation, prefix=f"{activation}_")


class Dense(Affine):
    """`activation(x @ weight.T + bias)`, over all axes but the first, or with `flatten=False` over the last.

    With `in_units=0`, the first input gives their number.
    """

    def __init__(
        self,
        units: int,
        activation: str | None = None,
        use_bias: bool = True,
        flatten: bool = True,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_units: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._units, self._in_units, self._flatten = units, in_units, flatten
        self._add_parts((units, in_units), units, dtype, use_bias, weight_initializer, bias_initializer, activation)

    def __repr__(self) -> str:
        assert self.weight.shape
        return f"{type(self).__name__}({self.weight.shape[1] or None} -> {self._units}, {self.act or 'linear'})"

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        y = F.FullyConnected(
            x, weight, bias, num_hidden=self._units, no_bias=bias is None, flatten=self._flatten, name="fwd"
        )
        return y if self.act is None else self.act(y)


class Dropout(HybridBlock):
    """In training, zero a random share `rate` of the input and scale up the rest. One choice holds along `axes`."""

    def __init__(self, rate: float, axes: Any = (), **kwargs: Any) -> None:
        if not 0 <= rate <= 1:
            raise Mismatch(f"Dropout: rate must be from 0 to 1, got {rate}")
        super().__init__(**kwargs)
        self._rate, self._axes = rate, axes

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p = {self._rate}, axes={self._axes})"

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Dropout(x, p=self._rate, axes=self._axes, name="fwd") if self._rate else F.identity(x)


class Embedding(HybridBlock):
    """A learned vector of `output_dim` for each of `input_dim` indices.

    With `sparse_grad` the gradient is row-sparse, and most optimizers move only the rows that a batch has used.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        sparse_grad: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = dict(input_dim=input_dim, output_dim=output_dim, dtype=dtype, sparse_grad=sparse_grad)
        self.weight = self.params.get(
            "weight", shape=(input_dim, output_dim), dtype=dtype, init=weight_initializer, allow_deferred_init=True,
            grad_stype="row_sparse" if sparse_grad else "default",
        )  # fmt: skip

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self._kwargs['input_dim']} -> {self._kwargs['output_dim']}, {self.weight.dtype})"
        )

    def cast(self, dtype: Any) -> None:
        super().cast(dtype)
        self._kwargs["dtype"] = self.weight.dtype.name

    def hybrid_forward(self, F: Any, x: Any, weight: Any) -> Any:
        return F.Embedding(x, weight, name="fwd", **self._kwargs)


class Flatten(HybridBlock):
    """Merge all axes but the first."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def __repr__(self) -> str:
        return type(self).__name__

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Flatten(x)
