"""The record of an operator: all that is known of it, stated once beside its body.

A fact that is a function takes `p`, which has the call's settings as attributes. In a shape, None is an unknown length.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ndgrad._base.types import DType
from ndgrad._core.array import NDArray
from ndgrad._ops.signature import Signature

Partial = tuple[int | None, ...]
Shapes = list[Partial | None]
Settings = dict[str, Any]
FIRST, ALL = slice(1), slice(None)  # of the inputs
_MEANT_FOR_NUMPY = "base", "decimals", "where"  # a logarithm, a rounding or a mask that would silently not be applied

# What mixed precision casts an operator's floats to: 16 bits, float32, the widest among them, or nothing.
Precision = Literal["narrow", "wide", "widest", "own"]


class WideIf(NamedTuple):
    """The precision "wide" where a setting has one of these values, and else "widest"."""

    setting: str
    values: tuple[str, ...]


@dataclass(kw_only=True, eq=False)
class GraphFacts:
    """What a graph must know about a node, and a signature cannot say. The defaults suit most operators."""

    # Inputs.
    optional: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)  # when each such input is there
    input_names: Callable[[Any], Sequence[str] | None] = lambda p: None  # of a variadic one; None if any number will do
    auxiliary: tuple[str, ...] = ()  # states that the operator writes
    initializers: Mapping[str, str] = field(default_factory=dict)  # of the variables that are made for it

    # Outputs.
    outputs: Sequence[str] | int | Callable[[Any], Sequence[str] | int] = ("output",)  # their names, or their number
    outputs_in_mxnet: int = 0  # with its hidden ones, which a file's node_row_ptr counts
    needs_head_grad: bool | Callable[[Any], bool] = True  # a loss layer makes its own gradient

    # The changes of settings that make it act, in every mode, as in training or as in inference. None if none do.
    in_mode: Callable[[Any, bool], Settings | None] = lambda p, training: {}
    # Whether in training it waits for calls on other devices or ranks, which no program can.
    shares_batch: Callable[[Any], bool] | None = None

    # Shapes. Outputs follow from inputs by running the body, so these only pass shapes sideways and back.
    same_shape: slice = field(default_factory=lambda: slice(0))  # the inputs that are shaped like the first output
    pairs_shapes: bool = False  # each output is shaped like the input in its place
    input_shapes: Callable[[Any, Partial], dict[str, Partial]] | None = None  # of weights and labels, given the data's
    from_output: Callable[[Any, Partial | None, Partial], Partial | None] | None = None  # refines the first input
    broadcasts: bool = False  # the output is shaped by broadcasting the inputs
    joins_along: Callable[[Any], int | None] | None = None  # on every other axis, all inputs are like the output
    summed_axes: Callable[[Any, int], tuple[Any, Any]] | None = None  # of two factors, given the second one's rank
    open_shape: Callable[[Any], Partial | None] | None = None  # of a result that its consumers may complete
    completed: Callable[[Any, Any], Settings] = lambda p, shape: dict(shape=shape)  # the settings that give that shape
    # In place of all those: what follows for the inputs and the outputs, from what is known of the inputs.
    solve_shapes: Callable[[Shapes], tuple[Shapes, Shapes]] | None = None
    # Shapes do not depend on dtypes, so the body runs with float32 in place of an unknown one. The exceptions:
    stand_in_dtypes: Callable[[Any], dict[str, DType]] | None = None  # for inputs that must not be floats
    may_be_masks: tuple[str, ...] = ()  # inputs that pick other elements as bools than as positions

    # Dtypes. Inputs and outputs share one, unless these or a `dtype` setting say otherwise.
    own_dtype: tuple[str, ...] | Literal["all"] = ()  # the inputs that need not share it
    input_dtypes: Callable[[Any, Any], dict[str, DType]] | None = None  # defaults for those, given the first input's
    result_dtypes: Callable[[Any, list[Any]], list[Any] | None] | None = None  # None for one that shares it
    solve_dtypes: Callable[[list[Any]], tuple[list[Any], list[Any]]] | None = None  # as `solve_shapes`
    # Whether, with these inputs, `result_dtypes` hold only for the usual shapes, and the body has the last word.
    dtypes_need_shapes: Callable[[Any, list[Any]], bool] | None = None
    precision: Precision | WideIf = "widest"  # "wide" if 16 bits lack the range or the digits for its results


@dataclass(kw_only=True, eq=False)
class Definition(GraphFacts):
    body: Callable[..., Any]

    # Names in programs.
    name: str
    aliases: Sequence[str] = ()
    method: bool = False  # arrays and symbols have it as a method too
    npx: str | None = None  # its name in `npx`, where it takes and gives `np` arrays

    # MXNet gives it no parameters, and so takes any keyword. None leaves that to the signature.
    takes_any_keyword: bool | None = None
    refuses: Sequence[str] = ()  # but not these, with which its kin here or in other libraries give other numbers

    # The stored form.
    stored_as: str | None = None  # MXNet's registered name, which files hold, if that is not `name`
    read_as: Sequence[str] = ()  # other names in files; after a leading underscore, case and underscores do not count
    variant: str | None = None  # for one that MXNet lacks: a note that tells it from the operator it is stored as
    required: tuple[str, ...] = ()  # settings that eager code may leave to the shape of a weight, and a graph may not
    gives_list: bool = False  # its symbol is a list, also of one output

    # What a result remembers of its inputs.
    # It copies where NumPy gives a view, so a mask stays one, and a write may be lost; see _core/extracts.pyx.
    rearranges: bool = False
    on_masks: str | None = None  # what it makes of the results of comparisons: one of the RULES in _core/masks.pyx

    # Speed.
    direct: Callable[..., Any] | None = None  # does the same for floats of one dtype, which need no promotion
    replays: bool = True  # False if the body depends on more than its arguments and the mode; see _core/replay.pyx

    @functools.cached_property
    def signature(self) -> Signature:
        """It is read on first use, to keep import fast."""
        return Signature(self.body)

    def ignores(self, keyword: str, value: Any = None) -> bool:
        """Whether a keyword that the signature lacks is passed over, as in MXNet. Not if it asks for other numbers."""
        if keyword.startswith("__") and keyword.endswith("__"):  # an attribute, which only a graph keeps
            return True
        takes_any = not self.signature.attributes if self.takes_any_keyword is None else self.takes_any_keyword
        return takes_any and keyword not in (*_MEANT_FOR_NUMPY, *self.refuses) and not isinstance(value, NDArray)


def always(*dtypes: DType | None) -> Callable[[Any, list[Any]], list[Any]]:
    """For `result_dtypes` that depend on nothing."""
    return lambda p, given: list(dtypes)


def numbered_if_several(count: int) -> Sequence[str] | int:
    """For `outputs`. MXNet leaves the number out of the name of an only output."""
    return ["output"] if count == 1 else count
