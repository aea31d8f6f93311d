cimport cython

cdef double now() noexcept nogil
cdef double time_on_core() noexcept nogil


@cython.final
cdef class Throttle:
    cdef int ceiling  # 0 for none
    cdef double credit, credited_at, changed_at, pause

    cpdef int allowed(self, int most, double time) noexcept
    cpdef void note(self, int threads, double end, double wait) noexcept
