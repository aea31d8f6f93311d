"""Refuses writes that would be lost in an extract: a copy, such as `x[:, 0]` or `x.T`, that looks like a view.

While the source lives, an extract takes no write if nothing but the writing statement holds it, which reference counts
tell. One with a name is an array of its own, as in MXNet, unless it is a slice in `np`, where NumPy's rules hold.
"""

from cpython.object cimport PyObject
from cpython.version cimport PY_VERSION_HEX

from ndgrad._core.array cimport NDArray, classed_like, fills_block, ndarray
from ndgrad._core.dispatch cimport publish
from ndgrad._core.storage cimport Life, Lineage, life_of, lineage_of, references

import sys

from ndgrad._base.errors import InvalidValue


def _count_holders(item):
    return references(<PyObject*>item)


# The references to a temporary that is passed to a function of Cython's, whose versions differ in this.
cdef Py_ssize_t HOLDERS_OF_AN_ARGUMENT = _count_holders(object())
# Before 3.11 a caller keeps its own reference to each argument of a Python function.
cdef Py_ssize_t HOLDERS_OF_A_PARAMETER = 1 if PY_VERSION_HEX >= 0x030B0000 else 2
# The caller's stack, the call's dict, its unpacked copy, the `kwargs` of `__call__`, and a variable here.
cdef Py_ssize_t HOLDERS_OF_A_KEYWORD = 5


cdef inline bint lives(Life life) noexcept:
    return life is not None and not life.ended


cdef int mark(NDArray extract, NDArray source, char kind) except -1:
    cdef Lineage ours = lineage_of(extract.storage)
    ours.source = life_of(source.storage)
    cdef Lineage theirs = source.storage.lineage
    if source.storage.extracted != PICKED:  # which NumPy copies too
        ours.root = theirs.root if lives(theirs.root) else theirs.source
    extract.storage.extracted = kind
    return 0


cdef int mark_extracts(object result, tuple operands) except -1:
    """For what an operator made of its first operand: an array, or a list of them."""
    if not operands or not isinstance(operands[0], NDArray):
        return 0
    if isinstance(result, NDArray):
        return mark(result, operands[0], REARRANGED)
    for each in result:
        mark(each, operands[0], REARRANGED)
    return 0


cdef NDArray published(NDArray part, NDArray source, char kind):
    cdef NDArray extract = classed_like(publish(part), source)
    mark(extract, source, kind)
    extract.storage.truth = source.storage.truth
    return extract


def sliced(NDArray part not None, NDArray source not None):
    """As users may hold it, the `part` that slices, or a transpose in `nd`, took from `source`."""
    return published(part, source, SLICED if isinstance(source, ndarray) else REARRANGED)


def picked(NDArray part not None, NDArray source not None):
    """As users may hold it, the `part` that index arrays took from `source`."""
    return published(part, source, PICKED)


cdef bint has_source(NDArray array) except -1:
    cdef Lineage lineage = array.storage.lineage
    return lineage is not None and (lives(lineage.source) or lives(lineage.root))


cdef inline bint is_numpy_slice(NDArray array) noexcept:
    """Such as `x[:, 0]` or a view of it; or `x.T[0]`, which is all that is left of another extract."""
    if not isinstance(array, ndarray) or array.storage.extracted == PICKED:
        return False
    return array.storage.extracted == SLICED or not fills_block(array) and references(<PyObject*>array.storage) == 1


cdef inline bint is_alone(NDArray array, Py_ssize_t holders) noexcept:
    """Whether it has no views, and no references but the `holders` that the write itself accounts for."""
    return references(<PyObject*>array) <= holders and references(<PyObject*>array.storage) == 1


cdef bint has_name(NDArray array, int depth) except -1:
    """A count can miss a variable: a call with `*args` holds fewer references, and Python 3.14 borrows locals."""
    frame = sys._getframe(depth)
    return any([each is array for scope in (frame.f_locals, frame.f_globals) for each in list(scope.values())])


cdef int check(NDArray target, bint alone, int depth) except -1:
    if has_source(target) and (is_numpy_slice(target) or alone and not has_name(target, depth)):
        raise InvalidValue("the write would go into a copy, and not reach the array that it was taken from; assign "
                           "with one key, as in x[1, 0] = 5 or x[:, 1] = result, or write into an explicit copy()")
    return 0


def check_setitem(NDArray target not None, bint alone):
    check(target, alone, 0)


def check_parameter(NDArray target not None):
    """For a Python function that writes into one of its parameters, and has no other reference to it yet."""
    check(target, is_alone(target, HOLDERS_OF_A_PARAMETER + HOLDERS_OF_AN_ARGUMENT), 1)


def check_keywords(dict kwargs not None):
    """For the `out` of an operator whose `__call__` is written in Python."""
    check_out(kwargs.get("out"), HOLDERS_OF_A_KEYWORD)


cdef int check_out(object out, Py_ssize_t holders) except -1:
    """For an array, or a list of them, to which the call has `holders` references."""
    if isinstance(out, NDArray):
        return check(<NDArray>out, is_alone(<NDArray>out, holders), 0)
    if isinstance(out, (list, tuple)):
        alone = references(<PyObject*>out) <= holders
        for each in out:
            if isinstance(each, NDArray):
                check(<NDArray>each, alone and is_alone(<NDArray>each, 2), 0)  # the list and `each`
    return 0


cdef int check_update(NDArray target) except -1:
    """For `+=` and its kin. In `x[:, 0] += 1` the extract is alone, and Python goes on to assign it to `x[:, 0]`."""
    return 0 if is_alone(target, HOLDERS_OF_AN_ARGUMENT) else check(target, False, 0)
