"""The characteristic polynomial of one matrix. As for `cofactors`, two primitives give every order."""

import ndgrad._cpu.characteristic  # noqa: F401
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._primitives import matrices as mat
from ndgrad._primitives.determinants import for_each_direction, with_direction

# The coefficients, differentiated once along each matrix in `directions`.
_coefficients = Primitive(
    "characteristic",
    shape=lambda a, _: (len(a) + 1,),
    vjp=dict(
        a=lambda g, a, directions: _gradient(g, a, directions),
        directions=lambda g, a, directions: for_each_direction(lambda others: _gradient(g, a, others), directions),
    ),
)
# Their gradient, for a head.
_gradient = Primitive(
    "characteristic_grad",
    shape=lambda _, a, directions: a.shape,
    vjp=dict(
        head=lambda g, a, directions: _coefficients(a, with_direction(directions, g)),
        a=lambda g, head, a, directions: _gradient(head, a, with_direction(directions, g)),
        directions=lambda g, head, a, directions: for_each_direction(
            lambda others: _gradient(head, a, with_direction(others, g)), directions
        ),
    ),
)


def characteristic(a: NDArray) -> NDArray:
    return _coefficients(a, mat.zeros((0, *a.shape), a))
