"""What the networks share. The nesting of containers and the order of layers fix the names in weight files."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from ndgrad._base.errors import Mismatch
from ndgrad.gluon._hybrid import HybridBlock
from ndgrad.gluon._parameter import Contexts
from ndgrad.gluon.model_zoo._store import Root, get_model_file
from ndgrad.gluon.nn._activations import Activation
from ndgrad.gluon.nn._containers import HybridSequential
from ndgrad.gluon.nn._conv import Conv2D
from ndgrad.gluon.nn._norm import BatchNorm
from ndgrad.gluon.nn._pool import MaxPool2D

Layers = Iterable[HybridBlock]
T = TypeVar("T")
MODELS: dict[str, Callable[..., Any]] = {}  # by the names that `get_model` and weight files use


class Classifier(HybridBlock):
    """`features` describes an image, and `output` scores the classes from that."""

    features: HybridBlock
    output: HybridBlock

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self.output(self.features(x))


class Branches(HybridSequential):
    """Gives its input to every child, and joins the channels of their results."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.concat(*[branch(x) for branch in self._children.values()], dim=1)


def chain(layers: Layers, prefix: str = "", kind: type[HybridSequential] = HybridSequential) -> HybridSequential:
    """A container of `layers`. Those that a generator makes are named within `prefix`."""
    container = kind(prefix=prefix)
    with container.name_scope():
        container.add(*layers)
    return container


def conv(channels: int, size: int, stride: int = 1, use_bias: bool = False, **kwargs: Any) -> Conv2D:
    """Padded to keep the image's size, but for the stride."""
    return Conv2D(channels, size, stride, size // 2, use_bias=use_bias, **kwargs)


def norm_relu() -> list[HybridBlock]:
    return [BatchNorm(), Activation("relu")]


def stem(channels: int) -> list[HybridBlock]:
    """Shrinks an image fourfold."""
    return [conv(channels, 7, 2), *norm_relu(), MaxPool2D(3, 2, 1)]


def choose(table: dict[Any, T], key: Any, what: str) -> T:
    if key not in table:
        raise Mismatch(f"{what} must be one of {', '.join(map(repr, table))}, got {key!r}")
    return table[key]


def finished(net: Classifier, name: str, pretrained: bool, ctx: Contexts, root: Root) -> Any:
    """`net`, if `pretrained` with the weights of the model `name` from `root`, on `ctx`."""
    if pretrained:
        net.load_parameters(get_model_file(name, root), ctx)
    return net


def named_model(model: str, build: Callable[..., Classifier], *args: Any, **fixed: Any) -> Callable[..., Any]:
    """The public function that makes the model `model`, as `build(*args, **fixed)`."""

    def make(pretrained: bool = False, ctx: Contexts = None, root: Root = None, **kwargs: Any) -> Any:
        return finished(build(*args, **kwargs | fixed), model, pretrained, ctx, root)

    make.__doc__ = f"The model {model!r}, if `pretrained` with the weights from `root`. Its class takes `kwargs`."
    MODELS[model] = make
    return make


def published(namespace: dict[str, Any]) -> list[str]:
    """The names under which a module holds functions from `named_model`, which take those names."""
    names = [name for name, value in namespace.items() if value in MODELS.values()]
    for name in names:
        namespace[name].__name__ = namespace[name].__qualname__ = name
    return names
