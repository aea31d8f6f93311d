"""Runs an operator that a user has written in Python, as a `CustomOpProp` and its `CustomOp`."""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from ndgrad._base.errors import InvalidType, InvalidValue, MXNetError
from ndgrad._base.types import DType, Shape
from ndgrad._core import propagation, write
from ndgrad._core.array import NDArray, as_nd
from ndgrad._core.calls import record_call
from ndgrad._core.dispatch import frozen
from ndgrad._core.dtypes import as_dtype
from ndgrad._core.operator import published
from ndgrad._core.tape import is_training, set_recording
from ndgrad._core.watch import is_watched, watched
from ndgrad._ops.arguments import as_shape
from ndgrad._ops.shared.storage import zeros_stored_as
from ndgrad._primitives.loss import LOSS_SCALE
from ndgrad.context import Context

PROPERTIES: dict[str, type] = {}
MOST_SHAPES = 16  # for which one node keeps its instances


def _zeros(shape: Shape, dtype: DType, context: Context, stype: str | None = None) -> NDArray:
    return published(zeros_stored_as(stype, shape, dtype, context))


def _unrecorded(method: Any, *arguments: Any) -> None:
    recording = set_recording(False)
    try:
        method(*arguments)
    finally:
        set_recording(recording)


class Custom:
    """One use of a registered operator. As in MXNet, its property gets the parameters as text."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        self.attrs = {key: str(each) for key, each in params.items()}
        self.name = self.attrs.get("op_type")
        if self.name not in PROPERTIES:
            known = ", ".join(sorted(PROPERTIES)) or "none"
            raise InvalidValue(f"op_type {self.name!r} is not registered with operator.register; these are: {known}")
        self.prop = PROPERTIES[self.name](**{key: each for key, each in self.attrs.items() if key != "op_type"})
        self.arguments, self.outputs = list(self.prop.list_arguments()), list(self.prop.list_outputs())
        self.states = list(self.prop.list_auxiliary_states())
        self._idle: dict[Any, list[Any]] = {}

    def _inferred(self, method: str, given: list[Any], convert: Any) -> tuple[list[Any], list[Any]]:
        parts = [list(each) for each in getattr(self.prop, method)(given[: len(self.arguments)])]
        parts += [[]] * (len(parts) == 2)
        if (counts := list(map(len, parts))) != (wanted := list(map(len, (self.arguments, self.outputs, self.states)))):
            raise InvalidValue(
                f"{self.name}.{method} gave {counts} entries, for {wanted} arguments, outputs and auxiliary states"
            )
        return list(map(convert, parts[0] + parts[2])), list(map(convert, parts[1]))

    def shapes(self, given: Sequence[Shape]) -> tuple[list[Shape], list[Shape]]:
        """Of the inputs, and of the outputs."""
        return self._inferred("infer_shape", list(map(list, given)), as_shape)

    def dtypes(self, given: Sequence[DType]) -> tuple[list[DType], list[DType]]:
        return self._inferred("infer_type", list(given), as_dtype)

    def results(self, arrays: Sequence[NDArray]) -> list[tuple[Shape, DType]]:
        wanted, shapes = self.shapes([each.shape for each in arrays])
        for name, shape, array in zip(self.arguments + self.states, wanted, arrays, strict=True):
            if shape and shape != array.shape:
                raise InvalidValue(f"{self.name}.infer_shape wants {shape} for {name}, which has shape {array.shape}")
        return list(zip(shapes, self.dtypes([each._type for each in arrays])[1], strict=True))

    def run(self, arrays: Sequence[NDArray], context: Context) -> list[NDArray]:
        if is_watched():
            return watched(str(self.name), self._run, (arrays, context), opaque=False)
        return self._run(arrays, context)

    def _run(self, arrays: Sequence[NDArray], context: Context) -> list[NDArray]:
        """An instance may keep things for backward, so it serves no other call until the tape lets go of this one."""
        count, arrays = len(self.arguments), list(map(as_nd, arrays))
        like, inputs = self.results(arrays), list(map(frozen, arrays[:count]))
        shapes, dtypes = [each.shape for each in inputs], [each._type for each in inputs]
        if len(self._idle) > MOST_SHAPES:
            self._idle.clear()
        idle = self._idle.setdefault((context, *shapes, *dtypes), [])
        try:
            instance = idle.pop()
        except IndexError:
            instance = self.prop.create_operator(context, list(map(list, shapes)), dtypes)
        stypes = self.prop.infer_storage_type([each.stype for each in inputs])[1]
        outputs = [_zeros(*each, context, stype) for each, stype in zip(like, stypes, strict=True)]
        states = list(map(write.alias, arrays[count:]))
        _unrecorded(instance.forward, is_training(), ["write"] * len(like), _copies(inputs), outputs, states)
        if [(getattr(each, "shape", None), getattr(each, "_type", None)) for each in outputs] != like:
            raise InvalidType(f"{self.name}.forward must write into out_data, as with self.assign")
        call = _Call(str(self.name), instance, inputs, _copies(outputs), states, self.prop.need_top_grad_)
        weakref.finalize(call, idle.append, instance)
        return record_call(tuple(arrays[:count]), call.outputs, call)


def _copies(arrays: list[NDArray]) -> list[NDArray]:
    return list(map(frozen, arrays))


class _Call:
    def __init__(self, name: str, instance: Any, inputs: Any, outputs: Any, states: Any, needs_head: bool) -> None:
        self.needs_head = needs_head
        self.name, self.instance, self.inputs, self.outputs, self.states = name, instance, inputs, outputs, states

    def __repr__(self) -> str:
        return f"{self.name}.backward"

    def __call__(self, gradients: dict[int, NDArray], request: propagation.Request) -> list[NDArray | None]:
        if request.link:
            raise MXNetError(f"create_graph cannot pass through {self}, since its forward was not recorded")
        heads = [
            frozen(gradients[at]) if at in gradients else _zeros(each.shape, each._type, each.context)
            for at, each in enumerate(self.outputs)
        ]
        found = [_zeros(each.shape, each._type, each.context) for each in self.inputs]
        req = ["write" if wanted else "null" for wanted in request.wanted]
        _unrecorded(self.instance.backward, req, heads, _copies(self.inputs), _copies(self.outputs), found, self.states)
        found = found if self.needs_head else list(map(LOSS_SCALE.applied_to, found))
        return [frozen(each) if wanted else None for each, wanted in zip(found, request.wanted, strict=True)]
