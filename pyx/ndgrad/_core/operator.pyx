"""The boundary between users and operators: arguments, array classes, `out=`, error messages and infix forms.

It is Cython because a small operator's whole cost is about that of two Python calls. An operator's body sees only
plain NDArrays. Its results are of class ndarray if it is one of NumPy's, or if it was given such an array.
"""

cimport cython
from cpython.object cimport PyObject
from libc.math cimport INFINITY

from ndgrad._core.array cimport NDArray, check_together, classed_like, is_tracked, ndarray, turned_numpy, twin
from ndgrad._core.composite cimport Composite, first_composite, is_composite
from ndgrad._core.dispatch cimport Primitive, apply, publish, tie
from ndgrad._core.dtypes cimport BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, is_float
from ndgrad._core.extracts cimport check_out, check_update, mark_extracts
from ndgrad._core.masks cimport COMPARES, NO_RULE, TRUTHS, derived, is_marked, note_write, state_after
from ndgrad._core.notes cimport Note, new_note, note_operand, takes_notes
from ndgrad._core.replay cimport Replayable, call_as_one
from ndgrad._core.storage cimport references
from ndgrad._core.tape cimport Mode, mode
from ndgrad._core.watch cimport watched, watching
from ndgrad._core.write cimport check_write, modify, write

from types import MethodType

from ndgrad._base.errors import REPORTED, report

cdef enum:
    HOLDERS_OF_OUT = 3  # the caller's stack, the call's tuple or dict, and a variable here

cdef dict SIGNS = dict(add=1, subtract=-1)
cdef object autocast = None


def set_autocast(policy):
    """None, or what casts the operands under mixed precision; see _ops/precision.py."""
    global autocast
    autocast = policy


cpdef bint is_beyond_float16(object value) except -1:
    """Whether it is a finite number outside the normal range."""
    return isinstance(value, (float, int)) and (0 < abs(value) < 2.0 ** -14 or 65504 < abs(value) < INFINITY)


cdef int float_codes(object values) except -1:
    """A bit for the dtype of each float array, also in lists."""
    cdef int bits = 0
    for value in values:
        if isinstance(value, NDArray):
            bits |= is_float((<NDArray>value).code) << (<NDArray>value).code
        elif type(value) is list or type(value) is tuple:
            bits |= float_codes(value)
    return bits


cdef bint are_mixed(object a, object b) except -1:
    cdef int bits = float_codes((a, b))
    return bits & (bits - 1) != 0


@cython.final
cdef class Parameter:
    """Converts one argument. Values whose type is exactly `plain` need no conversion.

    If it is `placed`, it may make arrays, and `convert` also gets the call's arguments, to put them beside those.
    With `several`, it takes a sequence of arrays, and with `numbers`, Python's floats and small integers as they are.
    """

    cdef object plain, convert
    cdef bint placed, several, numbers

    def __init__(self, plain, convert, bint placed=False, bint several=False, bint numbers=False):
        self.plain, self.convert, self.placed, self.several, self.numbers = plain, convert, placed, several, numbers

    cdef object accept(self, object value, tuple args, dict kwargs, bint* numpy):
        if isinstance(value, ndarray):
            numpy[0], value = True, twin(value, False)
            if self.plain is NDArray:
                return value
        if not self.placed:
            return self.convert(value)
        if self.numbers and (type(value) is float or type(value) is int and value.bit_length() < 64):
            return value
        if self.several and type(value) in (list, tuple) and are_arrays(value):
            return tuple([twin(each, False) for each in value])
        return self.convert(value, (*args, *kwargs.values()) if kwargs else args)


cdef bint are_arrays(object items) except -1:
    for item in items:
        if not isinstance(item, NDArray):
            return False
    return True


cdef bint need_no_promotion(tuple operands) noexcept:
    """Whether they are floating-point arrays of one dtype, perhaps with numbers."""
    cdef int code = -1
    for operand in operands:
        if isinstance(operand, NDArray):
            if not is_float((<NDArray>operand).code) or code not in (-1, (<NDArray>operand).code):
                return False
            code = (<NDArray>operand).code
        elif type(operand) is not float and type(operand) is not int:
            return False
    return code >= 0


cdef inline Composite sparse_argument(tuple args, dict kwargs):
    for value in args:
        if type(value) is list or is_composite(value):
            return first_composite((*args, *kwargs.values()) if kwargs else args)
    if kwargs:
        for value in kwargs.values():
            if type(value) is list or is_composite(value):
                return first_composite(kwargs.values())
    return None


cdef int check_devices(tuple given) except -1:
    """Before any work, since an operator may write to one input before it reads the next."""
    cdef NDArray first = None
    for value in given:
        if isinstance(value, NDArray):
            first = <NDArray>value if first is None else first
            check_together(first, <NDArray>value)
    return 0


cdef object finish(object result, tuple given, bint numpy):
    """Publish what an operator returned, which may be one of its inputs."""
    if not isinstance(result, NDArray):
        if type(result) is list or type(result) is tuple:
            return type(result)([finish(each, given, numpy) for each in result])
        return result
    # A result that depends on no input's values still belongs to the graph, and gives them zeros.
    cdef bint loose = mode().recording and not is_tracked(result)
    cdef bint borrowed = numpy and references(<PyObject*>(<NDArray>result).storage) > 1
    for value in given:
        borrowed = borrowed or value is result or loose and isinstance(value, NDArray) and is_tracked(value)
    if borrowed or numpy and isinstance(result, ndarray):
        result = tie(result, given if loose else ())
    return turned_numpy(publish(result)) if numpy else publish(result)


cdef class Operator(Replayable):
    """A function on arrays as users call it. A subclass supplies `_describe`, `_inherit`, `_fit` and
    `_with_other_keywords`.

    `direct` is a primitive or a function that does the same for operands that need no promotion. Outside NumPy's
    operators it must be an elementwise primitive of one operand.
    """

    cdef object body
    cdef readonly str _name
    cdef tuple positional
    cdef Parameter variadic
    cdef dict named
    cdef Py_ssize_t out_at, arity
    cdef bint numpy
    cdef object direct
    cdef public bint _extracts
    cdef public int _mask_rule
    cdef public int _recast     # under mixed precision, a bit for each dtype that it casts even when all share it
    cdef public object _around  # None, or `around(function, *args)`, through which each call that is not replayed goes
    cdef public str _first      # None, or another name for the first parameter

    def __init__(self, str name, body, bint numpy=False, direct=None):
        self._name, self.body, self.numpy, self.direct = name, body, numpy, direct
        self.arity = -1 if direct is None else body.__code__.co_argcount

    def __get__(self, instance, owner):
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args, **kwargs):
        if watching():
            check_out(kwargs.get("out"), HOLDERS_OF_OUT + 1)  # it is still in `kwargs`
            return watched(self._name, MethodType(Operator.__call__, self), args, kwargs)
        cdef Note note = new_note(self, args, kwargs) if takes_notes() and self.needs_note(args, kwargs) else None
        try:
            return self.call(args, kwargs) if note is None else note.attach(self.call(args, kwargs))
        except REPORTED as error:
            raise report(error, self._name, args, kwargs) from None

    cdef inline bint needs_note(self, tuple args, dict kwargs) except -1:
        """Not if the tape will hold just the `direct` primitive, which says as much."""
        if kwargs or self.arity != 1 or type(self.direct) is not Primitive or self.numpy:
            return True
        return autocast is not None or not need_no_promotion(args)

    cdef object call(self, tuple args, dict kwargs):
        cdef Composite sparse = sparse_argument(args, kwargs)
        if sparse is not None:
            return sparse._operate(self, args, kwargs or {})
        if autocast is not None and self.needs_casts(args, kwargs):
            args, kwargs = autocast.arguments(self, args, kwargs or {})
        if len(args) == self.arity and not kwargs and type(self.direct) is Primitive and need_no_promotion(args):
            if self.numpy:
                return turned_numpy(apply(<Primitive>self.direct, args))
            if type(args[0]) is NDArray and not is_marked(args[0]):
                return apply(<Primitive>self.direct, args)
        if self.named is None:
            self.positional, self.variadic, self.out_at, self.named = self._describe()
        out = None
        if kwargs:
            out = kwargs.pop("out", None)
            kwargs.pop("name", None)  # only a symbol has one
            if not args and self._first in kwargs:
                args = (kwargs.pop(self._first),)
        if 0 <= self.out_at < len(args):
            args, kwargs, out = self._take_out(args, kwargs or {}, out, self.out_at)
        if out is None:
            return self.run_or_replay(args, kwargs)
        check_out(out, HOLDERS_OF_OUT)
        return self._into(args, kwargs, out) if self._around is None else self._around(self._into, args, kwargs, out)

    cdef bint needs_casts(self, tuple args, dict kwargs) except -1:
        cdef int bits = float_codes(args) | (float_codes(kwargs.values()) if kwargs else 0)
        if mode().name != NULL:
            return False
        if bits & (self._recast | (bits - 1)):
            return True
        return bits == 1 << FLOAT16 and any(map(is_beyond_float16, (*args, *kwargs.values()) if kwargs else args))

    cpdef _into(self, tuple args, dict kwargs, out):
        result = self.evaluate(args, kwargs, out)
        return result if out is None else self.deliver(result, out)

    cdef object run(self, tuple args, dict kwargs):
        if len(args) == self.arity and not kwargs and self.numpy and need_no_promotion(args):
            args = tuple([twin(each, False) if isinstance(each, ndarray) else each for each in args])
            return turned_numpy(publish(call_as_one(self.direct, args, None, args)))
        return self._into(args, kwargs, None) if self._around is None else self._around(self._into, args, kwargs, None)

    cdef object evaluate(self, tuple args, dict keywords, object out):
        cdef Py_ssize_t at, count = len(self.positional)
        cdef list converted = None
        cdef dict kwargs = keywords
        cdef Parameter parameter
        cdef bint numpy = self.numpy
        if keywords:
            for key, value in keywords.items():
                parameter = self.named.get(key)
                if parameter is None:
                    return self._with_other_keywords(args, keywords, out)
                if type(value) is not parameter.plain:
                    kwargs = keywords.copy() if kwargs is keywords else kwargs
                    kwargs[key] = parameter.accept(value, args, keywords, &numpy)
        for at in range(len(args)):
            parameter = <Parameter>self.positional[at] if at < count else self.variadic
            if parameter is None:
                raise TypeError(f"takes at most {count} arguments and out, got {len(args)}")
            if type(args[at]) is not parameter.plain:
                value = parameter.accept(args[at], args, keywords, &numpy)
                if value is not args[at]:
                    converted = converted or list(args)
                    converted[at] = value
        if converted is not None:
            args = tuple(converted)
        if out is not None:
            args, kwargs = self._inherit(out, args, kwargs or {})
        return self.run_body(args, kwargs, numpy)

    def _evaluate(self, tuple args, dict kwargs, out):
        return self.evaluate(args, kwargs, out)

    def _on_converted(self, list arrays, dict params):
        """A call with a graph's parameters, which it has converted once for all calls."""
        cdef bint is_plain = not watching() and self._around is None and type(self).__call__ is Operator.__call__
        for array in arrays:
            is_plain = is_plain and type(array) is NDArray
        if not is_plain:
            return self(*arrays, **params)
        try:
            return self.run_body(tuple(arrays), params, self.numpy)
        except REPORTED as error:
            raise report(error, self._name, tuple(arrays), params) from None

    cdef object run_body(self, tuple args, dict kwargs, bint numpy):
        cdef tuple given = args + tuple(kwargs.values()) if kwargs else args
        check_devices(given)
        cdef Mode* state = mode()
        cdef PyObject* outer = state.name
        state.name = <PyObject*>self._name
        try:
            result = finish(call_as_one(self.body, args, kwargs, given), given, numpy)
        finally:
            state.name = outer
        if self._extracts:
            mark_extracts(result, given)
        return result if self._mask_rule == NO_RULE else derived(self._mask_rule, result, given)

    cdef object deliver(self, object result, object out):
        results = result if type(result) is list or type(result) is tuple else [result]
        targets = out if isinstance(out, (list, tuple)) else [out]
        if len(targets) != len(results) or not are_arrays(targets):
            raise TypeError(f"out must be {len(results)} NDArray(s), got {type(out).__name__}")
        if self.numpy:
            results = [self._fit(value, target) for target, value in zip(targets, results)]
        for target, value in zip(targets, results):
            check_write(target, value)
        for target, value in zip(targets, results):
            write(target, value)
            note_write(target, (<NDArray>value).storage.truth)
        return out[0] if self.numpy and type(out) is tuple and len(out) == 1 else out


cdef inline bint needs_care(object array, object number) except -1:
    """Whether they are an array and a number, which its dtype may not hold."""
    if not isinstance(array, NDArray) or is_float((<NDArray>array).code) or isinstance(number, NDArray):
        return False
    if type(number) is not int or (<NDArray>array).code == BOOL:
        return True
    return not (-0x7FFFFFFF <= number <= 0x7FFFFFFF if (<NDArray>array).code in (INT32, INT64) else 0 <= number < 128)


@cython.final
cdef class Infix:
    """A binary Python operator of one class of arrays. `coerce(other, array)` handles an operand that is not of that
    class, nor a number. For ndarray, `function` is an Operator. For NDArray, `with_number(function, a, b)` handles
    integers or bools that meet a number, and `mask_rule` is one of those in masks.pyx."""

    cdef str name
    cdef object function, coerce, with_number, kind
    cdef int mask_rule
    cdef Primitive direct  # what does the same for floats of one dtype

    def __init__(self, str name, function, coerce, with_number=None, int mask_rule=NO_RULE):
        self.name, self.function, self.coerce = name, function, coerce
        self.with_number, self.mask_rule = with_number, mask_rule
        self.kind = ndarray if isinstance(function, Operator) else NDArray
        if self.kind is ndarray and type((<Operator>function).direct) is Primitive:
            self.direct = (<Operator>function).direct
        elif type(function) is Primitive:
            self.direct = function

    cdef inline object operand(self, object value, object other):
        if type(value) is self.kind or type(value) is float or type(value) is int:
            return value
        if isinstance(value, NDArray):
            if isinstance(value, ndarray) != (self.kind is ndarray):
                raise TypeError("an nd array and an np array do not combine; use as_np_ndarray() or as_nd_ndarray()")
            return value._dense() if is_composite(value) else value
        return self.coerce(value, other)

    cdef inline object evaluate(self, object a, object b):
        if self.with_number is not None and (needs_care(a, b) or needs_care(b, a)):
            return publish(self.with_number(self.function, a, b))
        if type(self.function) is Primitive:
            return apply(<Primitive>self.function, (a, b))
        if self.kind is ndarray:
            return (<Operator>self.function).call((a, b), None)
        return publish(self.function(a, b))

    cdef inline bint is_plain(self, object value) noexcept:
        return type(value) is self.kind and not (<NDArray>value).storage.truth

    cdef inline bint is_one_step(self, object a, object b) except -1:
        """Whether the tape will hold just the `direct` primitive."""
        if self.direct is None or self.mask_rule == COMPARES or autocast is not None:
            return False
        if type(a) is float or type(a) is int:
            a, b = b, a
        if not self.is_plain(a) or (<NDArray>a).code != FLOAT32 and (<NDArray>a).code != FLOAT64:
            return False
        return type(b) is float or type(b) is int or self.is_plain(b) and (<NDArray>b).code == (<NDArray>a).code

    def compute(self, a, b):
        if watching():
            return watched(self.name, self.compute, (a, b))
        if not takes_notes():
            return self.result_of(a, b)
        if self.is_one_step(a, b):
            return note_operand(<NDArray>self.result_of(a, b), self.direct, a, b)
        cdef Note note = new_note(self.function if self.kind is ndarray else self.name, (a, b), None)
        return note.attach(self.result_of(a, b))

    cdef inline object result_of(self, object a, object b):
        cdef NDArray result
        try:
            if autocast is not None and mode().name == NULL:
                is_steep = self.name == "power" or self.name == "divide" and not isinstance(a, NDArray)
                if is_steep or are_mixed(a, b) or is_beyond_float16(a) or is_beyond_float16(b):
                    a, b = autocast.operands(a, b, is_steep)
            if self.direct is not None and self.is_plain(a) and is_float((<NDArray>a).code):
                if type(b) is float or type(b) is int or self.is_plain(b) and (<NDArray>b).code == (<NDArray>a).code:
                    result = <NDArray>apply(self.direct, (a, b))
                    if self.mask_rule == COMPARES:
                        result.storage.truth = TRUTHS
                    return turned_numpy(result) if self.kind is ndarray else result
            left, right = self.operand(a, b), self.operand(b, a)
            if left is NotImplemented or right is NotImplemented:
                return NotImplemented
            if self.mask_rule == COMPARES or is_marked(left) or is_marked(right):
                return derived(self.mask_rule, self.evaluate(left, right), (left, right))
            return self.evaluate(left, right)
        except REPORTED as error:
            raise report(error, self.name, (a, b), {}) from None

    def update(self, NDArray target, b):
        if target.storage.extracted:
            check_update(target)
        if watching():
            return watched(self.name, self._update, (target, b), None, True)
        return self._update(target, b)

    cpdef _update(self, NDArray target, b):
        try:
            if is_composite(b) and self.name in SIGNS and b._add_to(target, SIGNS[self.name]):
                return target
            right = self.operand(b, target)
            if right is NotImplemented:
                return NotImplemented
            function = self.function
            if autocast is not None and self.kind is NDArray and are_mixed(target, right):
                write(target, autocast.like(self.compute(target, right), target))
                return target
            if self.kind is ndarray and need_no_promotion((target, right)):
                function = (<Operator>function).direct
            if type(function) is Primitive and not needs_care(target, right):
                modify(target, function, (right,))
            elif self.kind is ndarray:
                (<Operator>self.function).deliver(self.evaluate(target, right), target)
            else:
                write(target, self.evaluate(target, right))
            if is_marked(target):
                note_write(target, state_after(self.mask_rule, (target, right)))
            return target
        except REPORTED as error:
            raise report(error, f"in-place {self.name}", (target, b), {}) from None


def published(NDArray array not None, NDArray like=None):
    """A primitive's result as users may hold it, in the class of `like`."""
    return classed_like(publish(array), like)
