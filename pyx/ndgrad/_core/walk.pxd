from libc.stdint cimport int64_t

from ndgrad._core.sums cimport Slot
from ndgrad._core.tape cimport Node, Release


cdef class Walk:
    cdef dict slots      # by node, for those that may be looked for
    cdef list order      # every node after its parents
    cdef list variables  # the Writes of each, in the order of their bits
    cdef set targets     # None: all variables
    cdef set steep       # the targets whose uses are asked for
    cdef int64_t oldest  # the serial of the first target, or 0; none lies behind a node that is no newer
    cdef bint bounded    # it looks no further than the targets
    cdef bint retain

    cdef int find(self, list heads) except -1
    cdef Slot receiver(self, Slot slot, Py_ssize_t at)
    cdef Release release(self)
