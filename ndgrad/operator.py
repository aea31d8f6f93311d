"""Operators that are written in Python, for `nd.Custom` and `sym.Custom`."""

from collections.abc import Callable as _Callable
from collections.abc import Sequence as _Sequence
from typing import Any as _Any
from typing import NamedTuple as _NamedTuple

from ndgrad._base.errors import InvalidType as _InvalidType
from ndgrad._base.errors import InvalidValue as _InvalidValue
from ndgrad._graph import lookup as _lookup
from ndgrad._graph.call import is_storable as _is_storable
from ndgrad._ops.registry import OPERATORS as _OPERATORS
from ndgrad._ops.shared.custom import PROPERTIES as _PROPERTIES

__all__ = ["CustomOp", "CustomOpProp", "OperatorArguments", "get_all_registered_operators", "get_operator_arguments"]
__all__ += ["register"]

_Arrays = _Sequence[_Any]


class CustomOp:
    """The work of an operator. Both methods write their results with `assign`; nothing in them is recorded."""

    def forward(self, is_train: bool, req: list[str], in_data: _Arrays, out_data: _Arrays, aux: _Arrays) -> None:
        raise _InvalidType(f"{type(self).__name__} must define forward")

    def backward(
        self, req: list[str], out_grad: _Arrays, in_data: _Arrays, out_data: _Arrays, in_grad: _Arrays, aux: _Arrays
    ) -> None:
        """Fill `in_grad`, which starts as zeros. To say that there is no gradient, define it to do nothing."""
        raise _InvalidType(f"a gradient is asked of {type(self).__name__}, which does not define backward")

    def assign(self, dst: _Any, req: str, src: _Any) -> None:
        """Write `src` to `dst`, add it, or do nothing, as `req` says."""
        if req not in ("null", "write", "inplace", "add"):
            raise _InvalidValue(f"req must be 'null', 'write', 'inplace' or 'add', not {req!r}")
        if req != "null":
            value = dst.copy()
            value[:] = src
            dst[:] = dst + value if req == "add" else value


class CustomOpProp:
    """What an operator takes and gives. Without `need_top_grad` it is a loss, which needs no head gradient."""

    need_top_grad_ = True

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def list_arguments(self) -> list[str]:
        return ["data"]

    def list_outputs(self) -> list[str]:
        return ["output"]

    def list_auxiliary_states(self) -> list[str]:
        return []

    def infer_shape(self, in_shape: _Arrays) -> _Any:
        """The shapes of the arguments, the outputs and the auxiliary states. An unknown one comes as an empty list."""
        return in_shape, [in_shape[0]] * len(self.list_outputs()), []

    def infer_type(self, in_type: _Arrays) -> _Any:
        return in_type, *[[in_type[0]] * len(each) for each in (self.list_outputs(), self.list_auxiliary_states())]

    def infer_storage_type(self, in_stype: _Arrays) -> _Any:
        """The storage types of the arguments, the outputs and the auxiliary states. Inputs arrive as they are."""
        return in_stype, *[["default"] * len(each) for each in (self.list_outputs(), self.list_auxiliary_states())]

    def infer_storage_type_backward(
        self, ograd_stype: _Arrays, in_stype: _Arrays, out_stype: _Arrays, igrad_stype: _Arrays, aux_stype: _Arrays
    ) -> _Any:
        """It is never asked: `backward` writes dense gradients, and their buffers decide how they are stored."""
        return tuple([["default"] * len(x) for x in (ograd_stype, in_stype, out_stype, igrad_stype, aux_stype)])

    def declare_backward_dependency(self, out_grad: _Arrays, in_data: _Arrays, out_data: _Arrays) -> list[_Any]:
        """A hint for saving memory. Here `backward` always gets everything."""
        return [*(out_grad if self.need_top_grad_ else ()), *in_data, *out_data]

    def create_operator(self, ctx: _Any, in_shapes: _Arrays, in_dtypes: _Arrays) -> CustomOp:
        raise _InvalidType(f"{type(self).__name__} must define create_operator")


def register(reg_name: str) -> _Callable[[type], type]:
    """A decorator that makes a subclass of `CustomOpProp` the `op_type` of this name."""

    def enter(klass: type) -> type:
        if not (isinstance(klass, type) and issubclass(klass, CustomOpProp)):
            raise _InvalidType(f"only a subclass of CustomOpProp can be registered, not {klass!r}")
        _PROPERTIES[reg_name] = klass
        return klass

    return enter


class OperatorArguments(_NamedTuple):
    narg: int
    names: list[str]
    types: list[str]


def get_all_registered_operators() -> list[str]:
    """The built-in operators of `nd`, by the names that a graph can hold."""
    return [name for name, each in _OPERATORS.items() if "." not in name and _is_storable(each)]


def get_operator_arguments(op_name: str) -> OperatorArguments:
    found = _lookup.find(op_name)
    hints = found.signature.annotations
    kinds = dict.fromkeys(["data"] if found.variadic else found.slots, "NDArray-or-Symbol" + "[]" * found.variadic)
    for name in found.converters:
        default = "required" if name in found.required else f"optional, default={found.defaults[name]!r}"
        kinds[name] = f"{hints[name].__name__ if isinstance(hints[name], type) else hints[name]}, {default}"
    return OperatorArguments(len(kinds), list(kinds), list(kinds.values()))
