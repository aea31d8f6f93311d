"""`nd.Custom`."""

from typing import Any

from ndgrad._base.errors import InvalidType
from ndgrad._base.nests import as_arguments
from ndgrad._core import write
from ndgrad._core.array import NDArray, like
from ndgrad._ops.precision import wide_inputs
from ndgrad._ops.shared import custom
from ndgrad.context import current_context


def Custom(*data: NDArray, name: str | None = None, out: Any = None, **kwargs: Any) -> Any:
    """Run the operator that `operator.register` has named `op_type`. Its inputs may also be given by name."""
    named = {key: kwargs.pop(key) for key in list(kwargs) if isinstance(kwargs[key], NDArray)}
    use = custom.Custom(kwargs)
    roles = use.arguments + use.states
    arrays = [*data, *[named.pop(role, None) for role in roles[len(data) :]]]
    if named or len(arrays) != len(roles) or not all(isinstance(each, NDArray) for each in arrays):
        raise InvalidType(f"Custom: {use.name} takes one NDArray for each of {', '.join(roles) or 'no inputs'}")
    count = len(use.arguments)
    inputs: list[Any] = arrays
    inputs[:count] = wide_inputs(inputs[:count])
    with inputs[0].context if inputs else current_context() as context:
        results = [like(each, inputs[0]) if inputs else each for each in use.run(inputs, context)]
    if out is None:
        return results[0] if len(results) == 1 else results
    for target, result in zip(as_arguments(out), results, strict=True):
        write.write(target, result)
    return out
