"""What a graph must know about an operator beyond its signature. Most operators need no entry.

Each function takes `p`, which has the operator's parameters as attributes. In a shape, None is an unknown length.
"""

import collections
import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ndgrad._base.types import DType

Partial = tuple[int | None, ...]


@dataclass
class Traits:
    stored_as: str | None = None  # MXNet's registered name, which files hold
    variant: str | None = None  # for one that MXNet lacks: a note that tells it from the operator it is stored as
    required: tuple[str, ...] = ()  # parameters that only an array could stand in for

    # Inputs. `uses` says when each optional one is there, and `inputs` names all those of a variadic operator.
    uses: dict[str, Callable[[Any], Any]] = field(default_factory=dict)
    inputs: Callable[[Any], Sequence[str] | None] = lambda p: None
    auxiliary: tuple[str, ...] = ()  # states that the operator writes
    initializers: dict[str, str] = field(default_factory=dict)

    # Outputs: their names, or their number. MXNet counts at least `hidden` of them in a file's node_row_ptr.
    outputs: Callable[[Any], Sequence[str] | int] = lambda p: ["output"]
    hidden: int = 0
    needs_head: Callable[[Any], bool] = lambda p: True  # its gradient depends on that of its output

    # The changes of parameters that make it act, in every mode, as in training or as in inference. None if none do.
    in_mode: Callable[[Any, bool], dict[str, Any] | None] = lambda p, training: {}

    # Shapes.
    same_shape: slice = field(default_factory=lambda: slice(0))  # the inputs that are shaped like the first output
    input_shapes: Callable[[Any, Partial], dict[str, Partial]] | None = None  # given that of the first input
    from_output: Callable[[Any, Partial | None, Partial], Partial | None] | None = None  # refines the first input
    broadcasts: bool = False  # the output is shaped by broadcasting the inputs
    joins_along: Callable[[Any], int | None] | None = None  # on every other axis, all inputs are like the output
    summed_axes: Callable[[Any, int], tuple[Any, Any]] | None = None  # of two factors, given the second one's rank
    # In place of all the above: what follows for the inputs and the outputs, from what is known of the inputs.
    solved: Callable[[list[Partial | None]], tuple[list[Partial | None], list[Partial | None]]] | None = None
    open_shape: Callable[[Any], Partial | None] | None = None  # of a result that its consumers may complete
    completed: Callable[[Any, Any], dict[str, Any]] = lambda p, shape: dict(shape=shape)

    # Dtypes. Inputs and outputs share one, unless these or a `dtype` parameter say otherwise.
    apart: tuple[str, ...] | None = ()  # None: every input
    input_dtypes: Callable[[Any, Any], dict[str, DType]] | None = None  # defaults, given that of the first input
    result_dtypes: Callable[[Any, list[Any]], list[Any] | None] | None = None  # None for one that is shared
    solved_dtypes: Callable[[list[Any]], tuple[list[Any], list[Any]]] | None = None  # as `solved` is for shapes


TRAITS: dict[str, Traits] = collections.defaultdict(Traits)


# Other names that files may hold. Case and inner underscores do not count in those that start with an underscore.
OLD_NAMES: dict[str, str] = {}


def describe(names: str, **traits: Any) -> None:
    """Set traits of the operators whose first names are in `names`."""
    for name in names.split():
        for trait, value in traits.items():
            getattr(TRAITS[name], trait)  # which refuses a misspelt trait
            setattr(TRAITS[name], trait, value)


for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
