cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

cdef struct Mode:
    bint recording
    bint training
    int blocks            # how many `with` blocks have set these
    unsigned int escapes  # how often values were taken off the tape while recording
    PyObject* name        # of the operator whose body is running, or NULL

cdef enum Kind:
    PRIMITIVE   # `origin` is the Primitive
    VARIABLE    # `origin` is the gradient buffer, and `saved` holds the Writes of its array
    CALL        # `origin` is a Python backward function; its outputs are PART nodes
    PART        # `origin` is the output's position
    FREED       # `origin` is the Release, if a backward pass freed it


# One backward pass's freeing of its graph.
@cython.final
cdef class Release:
    cdef tuple variables  # the Writes of each that it met
    cdef int64_t time


@cython.final
cdef class Node:
    cdef object origin
    cdef tuple parents   # for each input, its Node or None; any further ones get no gradient
    cdef tuple saved
    cdef tuple shape
    cdef object context
    cdef object site     # of the operator that made it, if that was watched
    cdef object behind   # the variables that it was computed from: None, their Writes, or once freed their bits
    cdef int64_t serial  # the time when it was made
    cdef char code
    cdef char kind
    cdef char live       # a gradient can pass from here to a variable
    cdef char adds       # of a variable: grad_req is 'add'
    cdef char fresh      # of a variable: a backward pass has reached it since this was last cleared
    cdef char assigned   # made by a write into an existing array
    cdef char collected  # a CALL lies behind it, so the cycle collector follows it

cdef Mode* mode() noexcept
cdef Node new_node(Kind kind, object origin, tuple parents)
cdef void free_node(Node node) noexcept
cdef int64_t clock() noexcept
cdef int64_t tick() noexcept
cdef object bit_of_variable(Py_ssize_t position)
cdef bint has_expired(Node freed) except -1

cdef extern from "Python.h":
    bint PyObject_GC_IsTracked(object)
    void PyObject_GC_Track "(PyObject_GC_Track)"(void*)
    void PyObject_GC_UnTrack(void*)


cdef inline void show_to_collector(object item) noexcept:
    if not PyObject_GC_IsTracked(item):
        PyObject_GC_Track(<void*>item)
