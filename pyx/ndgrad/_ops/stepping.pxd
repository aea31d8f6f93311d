cimport cython
from libc.stdint cimport uint64_t

from ndgrad._core.array cimport NDArray
from ndgrad._cpu.flat_chain cimport Numbers, Pass


# Those of one call, sorted by what was given. Steps may share them.
@cython.final
cdef class Settings(Numbers):
    cdef list arrays  # or None
    cdef uint64_t kinds


# One weight's step. Its targets are the new weight, any master copy, and the states that are present. Its sources are
# the gradient, the weight if that is not stepped in place, and the settings that are arrays.
@cython.final
cdef class Step(Pass):
    cdef NDArray weight
    cdef unsigned int present  # a bit for each state
    cdef bint has_master, in_place
    cdef bint marks_stale      # once it is taken, the weight's gradient is no longer fresh


cdef class Stepper:
    cdef Py_ssize_t state_count
    cdef bytes kinds
    cdef dict kernels
    cdef uint64_t last_key
    cdef object last_kernel

    cdef Step checked(self, NDArray weight, NDArray grad, NDArray master, object states, bint in_place)
    cdef Settings sorted(self, tuple given)
    cdef int settle(self, Step step, Settings settings, bint follows) except -1
    cdef tuple variant_of(self, Step step, Settings settings, bint follows)


cdef int take(list steps) except -1
