cimport cython
from libc.stdint cimport int64_t

cdef struct Mode:
    bint recording
    bint training
    int blocks            # how many `with` blocks have set these
    unsigned int escapes  # how often recorded values were read out while recording

cdef enum Kind:
    PRIMITIVE   # `origin` is the Primitive
    VARIABLE    # `origin` is the gradient buffer
    CALL        # `origin` is a Python backward function; its outputs are PART nodes
    PART        # `origin` is the output's position
    FREED


@cython.final
cdef class Node:
    cdef object origin
    cdef tuple parents   # for each input, its Node or None; any further ones get no gradient
    cdef tuple saved
    cdef tuple shape
    cdef object context
    cdef object site     # of the operator that made it, if that was watched
    cdef int64_t serial  # larger in every later node
    cdef char code
    cdef char kind
    cdef char live       # a gradient can pass from here to a variable
    cdef char adds       # of a variable: grad_req is 'add'
    cdef char fresh      # of a variable: a backward pass has reached it since this was last cleared
    cdef char assigned   # made by a write into an existing array

cdef Mode* mode() noexcept
cdef Node new_node(Kind kind, object origin, tuple parents)
cdef void free_node(Node node) noexcept
