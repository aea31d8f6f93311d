"""Control flow on arrays, in the form that a graph can also hold."""

from collections.abc import Callable
from typing import Any

from ndgrad._base.errors import InvalidValue
from ndgrad._base.nests import as_arguments, leaves, pair, refilled
from ndgrad._core.array import NDArray, ndarray
from ndgrad._ops.arguments import parsed
from ndgrad._ops.shared import control


def foreach(body: Callable[..., Any], data: Any, init_states: Any, name: str = "foreach") -> tuple[Any, Any]:
    """Call `body(row, states)` along the first axis of `data`. It returns outputs and new states.

    The result is the outputs of all steps, stacked, and the last states. Each may be an array or lists of them.
    """
    sequences, states, steps = leaves(data, NDArray, "data"), init_states, []
    leaves(states, NDArray, "init_states")
    for at in range(control.length_of(sequences)):
        rows = [control.row(each, at, isinstance(each, ndarray)) for each in sequences]
        outputs, states = pair(body(refilled(data, iter(rows)), states), "body")
        steps.append([each.copy() for each in leaves(outputs, NDArray, "the outputs of body")])
    return refilled(outputs, iter(control.stacked(steps, len(steps)))), states


def while_loop(
    cond: Callable[..., Any], func: Callable[..., Any], loop_vars: Any, max_iterations: Any = None, name: str = "while"
) -> tuple[Any, Any]:
    """Call `func(*loop_vars)` as long as `cond(*loop_vars)` holds. It returns outputs and new `loop_vars`.

    The result is the outputs, stacked and filled up with zeros to `max_iterations`, and the last `loop_vars`.
    """
    most, steps, outputs = most_iterations(max_iterations), list[control.Arrays](), None
    count = len(leaves(loop_vars, NDArray, "loop_vars"))
    if not count:
        raise InvalidValue("while_loop needs at least one array in loop_vars")
    while len(steps) < most and control.holds(cond(*as_arguments(loop_vars))):
        outputs, loop_vars = pair(func(*as_arguments(loop_vars)), "func")
        steps.append([each.copy() for each in leaves(outputs, NDArray, "the outputs of func")])
        if (found := len(flat := leaves(loop_vars, NDArray, "the new loop_vars"))) != count:
            raise InvalidValue(f"func returned {found} loop_vars for {count}")
        loop_vars = refilled(loop_vars, iter(flat))
    return refilled(outputs, iter(control.stacked(steps, most))), loop_vars


def cond(pred: Any, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str = "cond") -> Any:
    """`then_func()` if the one element of `pred` is not 0, and otherwise `else_func()`."""
    return then_func() if control.holds(pred) else else_func()


def most_iterations(given: Any) -> int:
    value = given.asscalar() if isinstance(given, NDArray) else given
    if (value := parsed(value)) is None or value < 0 or value != int(value):
        raise InvalidValue(f"while_loop needs max_iterations, a whole number of 0 or more, got {value}")
    return int(value)
