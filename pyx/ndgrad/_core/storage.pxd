cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t


@cython.final
cdef class Block:
    cdef char* data
    cdef int64_t nbytes
    cdef object owner       # keeps foreign memory alive
    cdef int exports        # outsiders that can write here; an exported block is never shared
    cdef short size_class   # 0 unless the memory goes back to the cache
    cdef char readonly
    cdef double small[4]


@cython.final
cdef class Storage:
    cdef Block block


cdef Block new_block(int64_t nbytes)
cdef Block foreign_block(char* data, int64_t nbytes, object owner, bint readonly)
cdef Storage new_storage(Block block)

cdef extern from "Python.h":
    Py_ssize_t references "Py_REFCNT"(PyObject*)


cdef inline bint is_shared(Storage storage) noexcept:
    """Whether a write must first take a block of its own."""
    return references(<PyObject*>storage.block) > 1 and storage.block.exports == 0
