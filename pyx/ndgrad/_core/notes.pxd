cimport cython
from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray
from ndgrad._core.tape cimport mode


@cython.final
cdef class Note:
    cdef readonly object maker
    cdef object first, second  # the first arguments; most calls have no more, and so need no tuple for the collector
    cdef list others
    cdef int count
    cdef readonly dict kwargs
    cdef int64_t time

    cpdef attach(self, result)

cpdef Note new_note(maker, tuple args, dict kwargs)
cdef NDArray note_operand(NDArray result, primitive, a, b)


cdef inline bint takes_notes() noexcept:
    """What an operator's body calls needs none."""
    return mode().recording and mode().name == NULL
