"""The absolute difference of two arrays of one shape."""

from ndgrad._core.dispatch import Primitive
from ndgrad._primitives.elementwise import sign, times

# The tape keeps the operands, where `abs(a - b)` would keep their difference. So many windows of the same two arrays
# take no more memory than one.
distance = Primitive(
    "distance",
    # The rules subtract the other way round, or the compiler would save this difference for them.
    forward=lambda a, b: abs(b - a),
    vjp=dict(a=lambda g, a, b: times(g, sign(a - b)), b=lambda g, a, b: times(-g, sign(a - b))),
    uses=dict(a=lambda used: used, b=lambda used: used),
)
