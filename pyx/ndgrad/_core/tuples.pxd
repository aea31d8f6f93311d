# Filling a tuple in place costs half of what going through a list does, and small calls feel it.
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_SET_ITEM


cdef inline void put(tuple fresh, Py_ssize_t at, object item) noexcept:
    """Set an item of a tuple from PyTuple_New."""
    Py_INCREF(item)
    PyTuple_SET_ITEM(fresh, at, item)
