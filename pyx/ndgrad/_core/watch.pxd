cimport cython

cdef int watcher_count  # in the whole process


@cython.final
cdef class Site:
    cdef readonly str name
    cdef readonly tuple place, node
    cdef readonly bint opaque

cdef bint sees_this_thread() except -1
cdef Site current_site()
cpdef object watched(str name, function, tuple args, dict kwargs=*, bint writes=*, bint opaque=*)
cdef tuple watchers()
cdef int differentiate(Site site, step) except -1
cpdef bint is_watched() except -1


cdef inline bint watching() except -1:
    return watcher_count and sees_this_thread()
