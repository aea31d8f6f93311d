"""What `np` arrays and `np` symbols have in common: their infix forms, and methods that differ from the functions."""

from collections.abc import Callable
from typing import Any

ARITHMETIC = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "true_divide", "floordiv": "floor_divide",
    "mod": "mod", "pow": "power", "matmul": "matmul", "divmod": "divmod", "and": "bitwise_and", "or": "bitwise_or",
    "xor": "bitwise_xor", "lshift": "left_shift", "rshift": "right_shift",
}  # fmt: skip
COMPARISONS = dict(eq="equal", ne="not_equal", lt="less", le="less_equal", gt="greater", ge="greater_equal")
UNARY = dict(neg="negative", pos="positive", abs="absolute", invert="invert")


def shared_methods(find: Callable[[str], Callable[..., Any]]) -> dict[str, Any]:
    """`find` gives a function of `np` by its name."""
    reshaped, transposed, clipped = find("reshape"), find("transpose"), find("clip")

    def reshape(self: Any, *shape: Any, order: str = "C") -> Any:
        """`np.reshape`, with the shape as a tuple or as separate lengths."""
        lengths = shape[0] if len(shape) == 1 else shape or None
        return reshaped(self, lengths) if order == "C" else reshaped(self, lengths, order)

    def transpose(self: Any, *axes: Any) -> Any:
        """`np.transpose`, with the axes as a tuple or separately."""
        return transposed(self, axes[0] if len(axes) == 1 else axes) if axes else transposed(self)

    def clip(self: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
        """`np.clip`, with other names for the bounds."""
        return clipped(self, min, max, out=out)

    def compress(self: Any, condition: Any, axis: int | None = None) -> Any:
        """`np.compress` of this array."""
        return find("compress")(condition, self, axis)

    methods = dict(reshape=reshape, transpose=transpose, clip=clip, compress=compress, T=property(transposed))
    return methods | dict(flatten=find("ravel"), copy=find("copy"), round=find("around"), real=property(find("real")))
