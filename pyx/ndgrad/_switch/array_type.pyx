"""Changes to NumPy's array type, which Python code cannot make."""

from cpython.ref cimport PyObject

import numpy

cdef extern from "Python.h":
    ctypedef object (*unaryfunc)(object)
    ctypedef int (*inquiry)(object) except -1
    ctypedef struct PyNumberMethods:
        inquiry nb_bool
        unaryfunc nb_int
        unaryfunc nb_float
    ctypedef struct PyTypeObject:
        PyNumberMethods* tp_as_number
        PyObject* tp_dict
    ctypedef struct PyWrapperDescrObject:
        void* d_wrapped
    void PyType_Modified(PyTypeObject* kind)

cdef PyNumberMethods strict = (<PyTypeObject*>numpy.ndarray).tp_as_number[0]


cdef object _without_axes(array):
    return numpy.asarray(array).reshape(()) if array.ndim and array.size == 1 else array


cdef object _as_float(array):
    return strict.nb_float(_without_axes(array))


cdef object _as_int(array):
    return strict.nb_int(_without_axes(array))


cdef int _as_bool(array) except -1:
    return strict.nb_bool(array) if array.size else 0


cdef _loosen(kind):
    """A subclass holds copies of the slots, unless it defines the conversions itself."""
    cdef PyNumberMethods* slots = (<PyTypeObject*>kind).tp_as_number
    if slots.nb_float == strict.nb_float:
        slots.nb_float = _as_float
    if slots.nb_int == strict.nb_int:
        slots.nb_int = _as_int
    if slots.nb_bool == strict.nb_bool:
        slots.nb_bool = _as_bool
    for each in type.__subclasses__(kind):
        _loosen(each)


def loosen_conversions():
    """`float` and `int` take an array of one element, whatever its shape. An empty array is false."""
    _loosen(numpy.ndarray)
    # Later subclasses get their slots from these.
    as_float, as_int, as_bool = numpy.ndarray.__float__, numpy.ndarray.__int__, numpy.ndarray.__bool__
    (<PyWrapperDescrObject*>as_float).d_wrapped = <void*>_as_float
    (<PyWrapperDescrObject*>as_int).d_wrapped = <void*>_as_int
    (<PyWrapperDescrObject*>as_bool).d_wrapped = <void*>_as_bool


def set_method(type kind, str name, method):
    members = <dict>(<PyTypeObject*>kind).tp_dict
    members[name] = method
    PyType_Modified(<PyTypeObject*>kind)
