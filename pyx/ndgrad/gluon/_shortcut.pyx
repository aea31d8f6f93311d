"""The way from a hybridized block's call to its graph, for a call that is like the one before. In Python it would take
longer than a small network does."""

cimport cython

from ndgrad._core.array cimport NDArray, ndarray, twin
from ndgrad._core.tape cimport mode

from ndgrad.gluon._parameter import Parameter

cdef object plain_parameter = Parameter  # a subclass may have a `data` of its own


cpdef list arrays_for(list sources, object flat, object context):
    """Each source is a position in `flat`, or a parameter."""
    return [flat[each] if type(each) is int else array_of(each, context) for each in sources]


cdef object array_of(object parameter, object context):
    arrays = parameter._data if type(parameter) is plain_parameter else None
    if type(arrays) is list and len(<list>arrays) == 1 and (<NDArray?>(<list>arrays)[0]).context is context:
        return (<list>arrays)[0]
    return parameter.data(context)


@cython.final
cdef class Shortcut:
    """Runs a trace for as long as it is current, on arguments of the classes that `args` have, in the present modes.

    `finish(heads)` gives the result. Without it there is one head, which takes the class that `in_numpy` says.
    """

    cdef tuple classes
    cdef list sources
    cdef object is_current, run, finish
    cdef bint recording, training, in_numpy

    def __init__(self, trace, tuple args, finish, bint in_numpy):
        self.classes, self.finish, self.in_numpy = tuple([type(each) for each in args]), finish, in_numpy
        self.sources, self.is_current, self.run = trace.sources, trace.is_current, trace.runner.run
        self.recording, self.training = mode().recording, mode().training

    def result(self, x, tuple others):
        """None if this call must go the long way."""
        cdef Py_ssize_t at
        if mode().recording != self.recording or mode().training != self.training:
            return None
        if 1 + len(others) != len(self.classes) or type(x) is not self.classes[0]:
            return None
        for at in range(len(others)):
            if type(others[at]) is not self.classes[at + 1]:
                return None
        if not self.is_current():
            return None
        context = (<NDArray>x).context
        heads = self.run(arrays_for(self.sources, (x,) + others, context), context, None, None)
        return twin(heads[0], self.in_numpy) if self.finish is None else self.finish(heads)


def eager_arguments(parameters, NDArray like not None):
    """The parameters' arrays by name, on the context and in the class of `like`."""
    cdef bint in_numpy = isinstance(like, ndarray)
    return {name: twin(array_of(each, like.context), in_numpy) for name, each in parameters.items()}
