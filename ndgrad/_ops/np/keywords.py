"""The keywords that all of NumPy's ufuncs share, and the `where` of its sums. Arrays and symbols take them alike."""

from collections.abc import Callable, Mapping
from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._ops.arguments import parsed

# The values that leave a result as it is. The stricter rules of casting would refuse calls, and are not checked.
_IDLE = dict(order=(None, "C", "F", "A", "K"), casting=("same_kind", "unsafe"), subok=(True, False))

Function = Callable[..., Any]


def shared_keywords(definition: Any) -> set[str]:
    """Those that a function takes beyond its signature."""
    if definition.takes_numbers:
        return {"where", *_IDLE}
    return set() if definition.neutral is None else {"where"}


def call_with_shared(
    definition: Any, function: Function, find: Callable[[str], Function], args: Any, kwargs: Mapping[str, Any], out: Any
) -> Any:
    """`function(*args, **kwargs)`, though it takes none of the shared keywords. `find` gives a function of `np`.

    Where the mask is false, a ufunc gives the element of `out`, or else 0.
    """
    own = dict(kwargs)
    shared = {key: own.pop(key) for key in shared_keywords(definition) & own.keys()}
    mask = shared.pop("where", True)
    for key, value in shared.items():
        if parsed(value) not in _IDLE[key]:
            raise ValueError(f"{key}: expected one of {', '.join(map(repr, _IDLE[key]))}, got {value!r}")
    if mask is True or mask is None:
        return function(*args, **own)
    if definition.takes_numbers:
        result = function(*args, **own)
        target = out[0] if isinstance(out, tuple) else out
        return find("where")(mask, result, find("zeros_like")(result) if target is None else target)
    first, *others = args or [own.pop("a")]
    kept = find("where")(mask, first, find("full_like")(first, definition.neutral))
    if not isinstance(kept, NDArray):  # a symbol has no shape yet, so its graph makes the check
        kept = kept.as_nd_ndarray().reshape_like(first.as_nd_ndarray()).as_np_ndarray()
    elif kept.shape != getattr(first, "shape", kept.shape):
        raise ValueError(f"where must broadcast to the shape {first.shape}")
    return function(kept, *others, **own)
