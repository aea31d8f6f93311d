# Cython shows the cycle collector each object that it takes from a freelist, and our `__cinit__` would only undo that,
# which costs small operators 3%. `show_to_collector` calls the function behind this macro.
cdef extern from *:
    """
    #define PyObject_GC_Track(object) ((void)(object))
    """
