"""Runs an operator that a user has written in Python, as a `CustomOpProp` and its `CustomOp`."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from ndgrad._core import engine, write
from ndgrad._core.array import NDArray, as_legacy
from ndgrad._core.dtypes import as_dtype
from ndgrad._core.operator import published
from ndgrad._core.tape import is_training, set_recording
from ndgrad._errors import InvalidType, InvalidValue, MXNetError
from ndgrad._ops.arguments import as_shape
from ndgrad._primitives import layout
from ndgrad._types import DType, Shape
from ndgrad.context import Context

PROPERTIES: dict[str, type] = {}
MOST_INSTANCES = 16  # of one node, for different shapes


def _zeros(shape: Shape, dtype: DType, context: Context) -> NDArray:
    return published(layout.full(shape, 0, dtype, context))


def _on_copy(instance: Any, base: Any, method: str, **arguments: Any) -> Any:
    """A copy of `base` after it has run `method`. Calls then do not mix, and `instance` still gets what they set."""
    own = copy.copy(base)
    before, recording = dict(vars(own)), set_recording(False)
    try:
        getattr(own, method)(*arguments.values())
    finally:
        set_recording(recording)
    vars(instance).update(
        {key: each for key, each in vars(own).items() if key not in before or before[key] is not each}
    )
    vars(own).update({key: engine.frozen(each) for key, each in vars(own).items() if _is_constant(each)})
    return own


def _is_constant(value: Any) -> bool:
    """An operator may keep a tape of its own for backward."""
    return isinstance(value, NDArray) and not write.is_live(value)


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
        self._instances: dict[Any, Any] = {}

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

    def _instance(self, arrays: Sequence[NDArray], context: Context) -> Any:
        shapes, dtypes = [each.shape for each in arrays], [each._type for each in arrays]
        key = context, *shapes, *dtypes
        if (found := self._instances.get(key)) is None:
            if len(self._instances) >= MOST_INSTANCES:
                self._instances.clear()
            found = self._instances[key] = self.prop.create_operator(context, list(map(list, shapes)), dtypes)
        return found

    def run(self, arrays: Sequence[NDArray], context: Context) -> list[NDArray]:
        count, arrays = len(self.arguments), list(map(as_legacy, arrays))
        like, instance = self.results(arrays), self._instance(arrays[:count], context)
        outputs, given = [_zeros(*each, context) for each in like], list(map(write.alias, arrays))
        arguments = dict(is_train=is_training(), req=["write"] * len(like), in_data=given[:count], out_data=outputs)
        own = _on_copy(instance, instance, "forward", **arguments, aux=given[count:])
        if [(getattr(each, "shape", None), getattr(each, "_type", None)) for each in outputs] != like:
            raise InvalidType(f"{self.name}.forward must write into out_data, as with self.assign")
        inputs, results = list(map(engine.frozen, given[:count])), list(map(engine.frozen, outputs))
        call = _Call(str(self.name), instance, own, inputs, results, given[count:])
        return engine.record_call(tuple(arrays[:count]), results, call)


class _Call:
    def __init__(self, name: str, instance: Any, own: Any, inputs: Any, outputs: Any, states: Any) -> None:
        self.name, self.instance, self.own = name, instance, own
        self.inputs, self.outputs, self.states = inputs, outputs, states

    def __repr__(self) -> str:
        return f"{self.name}.backward"

    def __call__(self, gradients: dict[int, NDArray], request: engine.Request) -> list[NDArray | None]:
        if request.link:
            raise MXNetError(f"create_graph cannot pass through {self}, since its forward was not recorded")
        heads = [
            engine.frozen(gradients[at]) if at in gradients else _zeros(each.shape, each._type, each.context)
            for at, each in enumerate(self.outputs)
        ]
        found = [_zeros(each.shape, each._type, each.context) for each in self.inputs]
        saved = dict(in_data=list(map(engine.frozen, self.inputs)), out_data=list(map(engine.frozen, self.outputs)))
        req = ["write" if wanted else "null" for wanted in request.wanted]
        _on_copy(self.instance, self.own, "backward", req=req, out_grad=heads, **saved, in_grad=found, aux=self.states)
        return [engine.frozen(each) if wanted else None for each, wanted in zip(found, request.wanted, strict=True)]
