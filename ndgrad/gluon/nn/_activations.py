"""Activation functions as layers."""

from typing import Any

from ndgrad import initializer
from ndgrad import ndarray as nd
from ndgrad._base.errors import InvalidType, Mismatch
from ndgrad._core.array import NDArray
from ndgrad._core.replay import Replayed
from ndgrad.gluon._hybrid import HybridBlock

_QUARTER = initializer.Constant(0.25)


class Activation(HybridBlock):
    """The function of `nd.Activation` that `activation` names, such as 'relu', 'sigmoid' or 'tanh'."""

    def __init__(self, activation: str, **kwargs: Any) -> None:
        if not isinstance(activation, str):
            raise InvalidType(f"activation must be a name such as 'relu', got {type(activation).__name__}")
        self._act_type = activation
        super().__init__(**kwargs)

    def _alias(self) -> str:
        return self._act_type

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._act_type})"

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Activation(x, act_type=self._act_type, name="fwd")


class LeakyReLU(HybridBlock):
    """`x` where it is positive, and elsewhere `alpha * x`."""

    def __init__(self, alpha: float, **kwargs: Any) -> None:
        if alpha < 0:
            raise Mismatch(f"LeakyReLU: alpha must not be negative, got {alpha}")
        super().__init__(**kwargs)
        self._alpha = alpha

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._alpha})"

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="leaky", slope=self._alpha, name="fwd")


class PReLU(HybridBlock):
    """A LeakyReLU that learns its slope: one for all, or one for each of `in_channels`."""

    def __init__(self, alpha_initializer: Any = _QUARTER, in_channels: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha = self.params.get("alpha", shape=(in_channels,), init=alpha_initializer)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(in_channels={(self.alpha.shape or (0,))[0]})"

    def hybrid_forward(self, F: Any, x: Any, alpha: Any) -> Any:
        return F.LeakyReLU(x, gamma=alpha, act_type="prelu", name="fwd")


class ELU(HybridBlock):
    """`x` where it is positive, and elsewhere `alpha * (exp(x) - 1)`."""

    def __init__(self, alpha: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._alpha = alpha

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._alpha})"

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="elu", slope=self._alpha)


class SELU(HybridBlock):
    """An ELU, scaled to keep a mean of 0 and a variance of 1."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def __repr__(self) -> str:
        return type(self).__name__

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="selu", name="fwd")


class GELU(HybridBlock):
    """`x` times the standard normal distribution function at `x`."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def __repr__(self) -> str:
        return type(self).__name__

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="gelu", name="fwd")


def _swish(F: Any, x: Any, beta: float) -> Any:
    return x * F.sigmoid(x * beta, name="fwd")


_eager_swish = Replayed(lambda x, beta: _swish(nd, x, beta))


class Swish(HybridBlock):
    """`x * sigmoid(beta * x)`."""

    def __init__(self, beta: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._beta = beta

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._beta})"

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return _eager_swish(x, self._beta) if isinstance(x, NDArray) else _swish(F, x, self._beta)
