"""The boundary between users and operators: arguments, `out=`, error messages and infix forms.

It is Cython because a small operator's whole cost is about that of two Python calls.
"""

cimport cython

from ndgrad._core.array cimport NDArray, check_together, is_tracked
from ndgrad._core.dispatch cimport Primitive, apply, publish, tie
from ndgrad._core.tape cimport mode
from ndgrad._core.write cimport check_write, modify, write

from types import MethodType

from ndgrad._errors import REPORTED, report


@cython.final
cdef class Parameter:
    """Converts one argument. Values whose type is exactly `plain` need no conversion."""

    cdef object plain, convert

    def __init__(self, plain, convert):
        self.plain, self.convert = plain, convert


cdef inline object accept(Parameter parameter, object value):
    return value if type(value) is parameter.plain else parameter.convert(value)


cdef int check_devices(tuple given) except -1:
    """Before any work, since an operator may write to one input before it reads the next."""
    cdef NDArray first = None
    for value in given:
        if isinstance(value, NDArray):
            first = <NDArray>value if first is None else first
            check_together(first, <NDArray>value)
    return 0


cdef object finish(object result, tuple given):
    """Publish what an operator returned, which may be one of its inputs."""
    if not isinstance(result, NDArray):
        return [finish(each, given) for each in result] if type(result) is list else result
    # A result that depends on no input's values still belongs to the graph, and gives them zeros.
    cdef bint loose = mode().recording and not is_tracked(result)
    for value in given:
        if value is result or loose and isinstance(value, NDArray) and is_tracked(value):
            return publish(tie(result, given if loose else ()))
    return publish(result)


cdef object deliver(object result, object out):
    results = result if type(result) is list else [result]
    targets = out if isinstance(out, (list, tuple)) else [out]
    if len(targets) != len(results) or not all([isinstance(each, NDArray) for each in targets]):
        raise TypeError(f"out must be {len(results)} NDArray(s), got {type(out).__name__}")
    for target, value in zip(targets, results):
        check_write(target, value)
    for target, value in zip(targets, results):
        write(target, value)
    return out


cdef class Operator:
    """A function on arrays as users call it. A subclass supplies `_describe` and `_inherit`."""

    cdef readonly object __wrapped__
    cdef readonly str _name
    cdef tuple positional
    cdef Parameter variadic
    cdef dict named

    def __init__(self, str name, function):
        self._name, self.__wrapped__ = name, function

    def __get__(self, instance, owner):
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args, **kwargs):
        if self.named is None:
            self.positional, self.variadic, self.named = self._describe()
        try:
            return self.call(args, kwargs)
        except REPORTED as error:
            raise report(error, self._name, args, kwargs) from None

    cdef object call(self, tuple args, dict kwargs):
        cdef Py_ssize_t at, count = len(self.positional)
        cdef list converted = None
        cdef Parameter parameter
        out = None
        if kwargs:
            out = kwargs.pop("out", None)
            kwargs.pop("name", None)  # only a symbol has one
            for key, value in kwargs.items():
                parameter = self.named.get(key)
                if parameter is None:
                    raise TypeError(f"unknown argument {key!r}; the arguments are {', '.join(self.named)}")
                kwargs[key] = accept(parameter, value)
        if len(args) > count and self.variadic is None:
            if len(args) > count + 1 or out is not None:
                raise TypeError(f"takes at most {count} arguments and out, got {len(args)}")
            args, out = args[:count], args[count]
        for at in range(len(args)):
            value = accept(<Parameter>self.positional[at] if at < count else self.variadic, args[at])
            if value is not args[at]:
                converted = converted or list(args)
                converted[at] = value
        if converted is not None:
            args = tuple(converted)
        if out is not None:
            args, kwargs = self._inherit(out, args, kwargs)
        cdef tuple given = args + tuple(kwargs.values()) if kwargs else args
        check_devices(given)
        result = finish(self.__wrapped__(*args, **kwargs) if kwargs else self.__wrapped__(*args), given)
        return result if out is None else deliver(result, out)


@cython.final
cdef class Infix:
    """A binary Python operator. `coerce(other, array)` handles an operand that is no array or number."""

    cdef str name
    cdef object function, coerce

    def __init__(self, str name, function, coerce):
        self.name, self.function, self.coerce = name, function, coerce

    cdef inline object operand(self, object value, object other):
        if isinstance(value, NDArray) or type(value) is float or type(value) is int:
            return value
        return self.coerce(value, other)

    cdef inline object evaluate(self, object a, object b):
        if type(self.function) is Primitive:
            return apply(<Primitive>self.function, (a, b))
        return publish(self.function(a, b))

    def compute(self, a, b):
        try:
            left, right = self.operand(a, b), self.operand(b, a)
            if left is NotImplemented or right is NotImplemented:
                return NotImplemented
            return self.evaluate(left, right)
        except REPORTED as error:
            raise report(error, self.name, (a, b), {}) from None

    def update(self, NDArray target, b):
        try:
            right = self.operand(b, target)
            if right is NotImplemented:
                return NotImplemented
            if type(self.function) is Primitive:
                modify(target, self.function, (right,))
            else:
                write(target, self.evaluate(target, right))
            return target
        except REPORTED as error:
            raise report(error, f"in-place {self.name}", (target, b), {}) from None


def published(NDArray array not None):
    """A primitive's result as users may hold it."""
    return publish(array)
