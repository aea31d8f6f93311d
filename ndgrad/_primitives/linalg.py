"""Linear systems and determinants, on batches of square matrices."""

from collections.abc import Callable, Sequence

import ndgrad._cpu.linalg  # noqa: F401
from ndgrad._core.array import NDArray
from ndgrad._core.dispatch import Primitive
from ndgrad._core.engine import Request, frozen, record_call
from ndgrad._core.tape import is_recording
from ndgrad._core.write import is_live
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives import matrices as mat
from ndgrad._primitives.matrices import times, transposed
from ndgrad._types import Shape

Gradients = dict[int, NDArray]


def is_differentiated(*arrays: NDArray) -> bool:
    return is_recording() and any(map(is_live, arrays))


def attached(
    a: NDArray, results: Sequence[NDArray], rule: Callable[[Gradients, NDArray, list[NDArray]], NDArray]
) -> list[NDArray]:
    """Constant `results`, recorded as functions of `a` with one `rule(gradients, a, results)`.

    Unlike a primitive's rule, it serves several results, and sees which of them the loss uses at all.
    """
    if not is_differentiated(a):
        return list(results)
    kept, constants = layout.cast(a, a.dtype), [frozen(each) for each in results]

    def backward(gradients: Gradients, request: Request) -> list[NDArray]:
        return [rule(gradients, kept, request.link(constants) if request.link else constants)]

    return record_call((kept,), constants, backward)


def _square(a: NDArray, *_: object) -> Shape:
    mat.side(a)
    return a.shape


def _solution_shape(a: NDArray, b: NDArray) -> Shape:
    if b.shape[:-1] != _square(a)[:-1]:
        raise ValueError(f"matrices of shape {a.shape} do not fit right-hand sides of shape {b.shape}")
    return b.shape


def _solve_vjp(g: NDArray, a: NDArray, out: NDArray) -> list[NDArray]:
    back = solve(transposed(a), g)
    return [-times(back, transposed(out)), back]


solve = Primitive("solve", shape=_solution_shape, inputs=("a", "b"), vjp=_solve_vjp)
# Unless it is `strict`, a singular matrix gives NaN and no error.
inverse = Primitive(
    "inverse", shape=_square, params=("strict",), vjp=dict(a=lambda g, out: -times(transposed(out), g, transposed(out)))
)


def solve_triangle(a: NDArray, b: NDArray, lower: bool) -> NDArray:
    """Elimination finds nothing to do in an upper triangle, so this is plain substitution."""
    if not lower:
        return solve(mat.triangle(a, False), b)
    return mat.backwards(solve_triangle(mat.backwards(a, -2, -1), mat.backwards(b, -2), False), -2)


def symmetric(a: NDArray, lower: bool) -> NDArray:
    """The symmetric matrices that one triangle of `a` describes.

    Where `a` is symmetric already, both triangles share the gradient, as in MXNet. Elsewhere that would be wrong.
    """

    def rule(gradients: Gradients, a: NDArray, _: list[NDArray]) -> NDArray:
        shared = (gradients[0] + transposed(gradients[0])) * 0.5
        # Each pair has its own scale, so that a large element elsewhere hides no difference.
        sizes, roots = abs(a), elementwise.sqrt(abs(mat.diagonal(a)))
        scales = elementwise.minimum(sizes, transposed(sizes)) + mat.as_column(roots) * mat.as_row(roots)
        close = abs(a - transposed(a)) <= scales * mat.epsilon(a) ** 0.5
        alike = 1 - mat.largest(1 - close, -2, -1)
        return elementwise.where(alike, shared, mat.triangle(shared, lower) * (2 - mat.identity(a)))

    mat.side(a)
    return attached(a, [mat.mirrored(frozen(a), lower)], rule)[0]


def _cholesky_vjp(g: NDArray, out: NDArray) -> NDArray:
    upper = transposed(out)
    middle = mat.mirrored(times(upper, g), True) * 0.5
    return solve_triangle(upper, transposed(solve_triangle(upper, middle, False)), False)


# Of matrices that come from `symmetric`.
cholesky = Primitive("cholesky", shape=_square, vjp=dict(a=_cholesky_vjp))


def _as_direction(g: NDArray) -> NDArray:
    return layout.reshape(g, (*g.shape[:-2], 1, *g.shape[-2:]))


def _cofactors_vjp(g: NDArray, a: NDArray, directions: NDArray) -> NDArray:
    return cofactors(a, layout.concat(directions, _as_direction(g), a.ndim - 2))


def _directions_vjp(g: NDArray, a: NDArray, directions: NDArray) -> NDArray:
    axis, count = a.ndim - 2, directions.shape[-3]
    ring = layout.concat(directions, directions, axis)
    others = [layout.narrow(ring, axis, at + 1, count - 1) for at in range(count)]
    return layout.concat(*[_as_direction(_cofactors_vjp(g, a, each)) for each in others], axis) if count else directions


# The determinant's gradient, differentiated once along each matrix on the last axis but two of `directions`.
# Higher derivatives are symmetric in their directions, so every order is this one primitive, at any rank.
cofactors = Primitive("cofactors", shape=_square, vjp=dict(a=_cofactors_vjp, directions=_directions_vjp))


def _for_each_matrix(g: NDArray) -> NDArray:
    return layout.reshape(g, (*g.shape, 1, 1))


def _det_vjp(g: NDArray, a: NDArray) -> NDArray:
    return _for_each_matrix(g) * cofactors(a, mat.zeros((*a.shape[:-2], 0, *a.shape[-2:]), a))


det = Primitive("det", shape=lambda a: _square(a)[:-2], vjp=dict(a=_det_vjp))
_slogdet = Primitive("slogdet", shape=lambda a: [_square(a)[:-2]] * 2, vjp=dict(a=None))


def _logarithm_rule(gradients: Gradients, a: NDArray, _: list[NDArray]) -> NDArray:
    return _for_each_matrix(gradients[0]) * transposed(inverse(a, False))


def slogdet(a: NDArray) -> list[NDArray]:
    sign, logarithm = _slogdet(frozen(a))
    return [sign, *attached(a, [logarithm], _logarithm_rule)]


def _characteristic_vjp(g: NDArray, a: NDArray, out: NDArray) -> NDArray:
    # The gradient of each coefficient is minus a step of Horner's scheme on the transpose.
    step = unit = mat.identity(a)
    result = -mat.columns(g, 1, 2) * unit
    for at in range(1, len(a)):
        step = times(transposed(a), step) + mat.columns(out, at, at + 1) * unit
        result = result - mat.columns(g, at + 1, at + 2) * step
    return result


# The coefficients of one matrix's characteristic polynomial.
characteristic = Primitive("characteristic", shape=lambda a: (len(a) + 1,), vjp=dict(a=_characteristic_vjp))
