"""A call of a primitive: its inputs are checked, its kernel or what stands for one runs, and it is recorded."""

cimport cython
from cpython.tuple cimport PyTuple_New
from libc.stdint cimport int64_t

from ndgrad._core.array cimport (
    NDArray, classed_like, device_under, fills_block, is_released, is_tracked, new_array, new_on_host, new_scalar,
    set_history, share, stamp
)
from ndgrad._core.composite cimport is_composite
from ndgrad._core.declaration cimport Declaration, check_input_dtype, declared, input_code, result_code
from ndgrad._core.dtypes cimport FLOAT32, FLOAT64, code_of, is_narrow, name_of, type_of
from ndgrad._core.kernels cimport BRIEF_BYTES, copy_into, copy_of, launch, listeners
from ndgrad._core.recording cimport history, record, record_results, would_round
from ndgrad._core.shapes cimport common_shape
from ndgrad._core.tape cimport FREED, PRIMITIVE, Node, mode, new_node, show_to_collector
from ndgrad._core.tuples cimport put

from ndgrad._core.kernels import has_kernel

cdef dict table = declared()
cdef object last_number = None
cdef NDArray last_operand = None
cdef int64_t calls = 0
PRIMITIVES = table


@cython.final
cdef class Primitive(Declaration):
    """An operation with a kernel and a gradient, called as `primitive(*inputs, *params)`.

    docs/extending.md describes the declaration.
    """

    def __call__(self, *args):
        if not self.variadic and len(args) != len(self.inputs) + len(self.params):
            raise TypeError(f"{self.name} takes {self.inputs + self.params}, got {len(args)} arguments")
        return apply(self, args)


cdef Primitive primitive(str name):
    return table[name]


cdef int64_t call_count() noexcept:
    """Of all primitives, so far."""
    return calls


cdef object apply(Primitive prim, tuple args):
    global calls
    calls += 1
    cdef NDArray first = brief_operand(prim, args) if prim.broadcasts else None
    if first is not None:
        return apply_briefly(prim, args, first)
    first = leading_input(prim, args)
    cdef tuple arrays = with_arrays(prim, args, first)
    cdef bint recorded = mode().recording and any_history(args)
    if prim.composition is not None and runs_composition(prim, arrays, first, recorded):
        return prim.composition(*arrays)
    if prim.gives_tuple:
        return apply_for_results(prim, arrays, first, recorded)
    if arrays is not args and is_narrow(first.code) and prim.broadcasts and would_round(prim, first.code, args):
        out = computed_in_float32(prim, args, first.code)
        if device_under(first) is not None and device_under(first).observer is not None:
            # It must see the numbers unrounded.
            arrays = tuple([x if isinstance(x, NDArray) else new_scalar(x, FLOAT32, first.context) for x in args])
    elif prim.shape is not None:
        out = compute(prim, arrays, first)
    else:
        out = prim.view(*arrays) if prim.forward is None else run_forward(prim, arrays)
    if recorded:
        # A formula's rules may want its Python numbers unrounded.
        set_history(out, record(prim, args if prim.broadcasts else arrays, out))
    if first is not None and first.storage.block.device is not None and device_under(first).observer is not None:
        return device_under(first).observer(prim, arrays, out)
    return out


@cython.boundscheck(False)
@cython.wraparound(False)
cdef inline NDArray brief_operand(Primitive prim, tuple args):
    """The first array, if all are small ones on the host, alike in shape and in a wide float dtype. Then the checks of
    an elementwise call would take longer than its kernel."""
    cdef NDArray array, first = None
    for item in args:
        if type(item) is float or type(item) is int:
            continue
        if not isinstance(item, NDArray):
            return None
        array = <NDArray>item
        if array.strides is not None or device_under(array) is not None or array.storage.block.nbytes > BRIEF_BYTES:
            return None
        if first is None:
            first = array
        elif array.code != first.code or array.shape is not first.shape and array.shape != first.shape:
            return None
    if first is None or first.code != FLOAT32 and first.code != FLOAT64 or first.size == 0 or listeners:
        return None
    return first if prim.code < 0 and prim.composition is None and prim.kernel.codes >> first.code & 1 else None


cdef inline NDArray apply_briefly(Primitive prim, tuple args, NDArray first):
    cdef NDArray out = new_on_host(first)
    prim.kernel.run(out, with_arrays(prim, args, first))
    if mode().recording and any_history(args):
        set_history(out, record(prim, args, out))
    return out


cdef object apply_for_results(Primitive prim, tuple args, NDArray first, bint recorded):
    """For one with several outputs, or with residuals, which the caller does not get."""
    cdef tuple results
    if prim.forward is None:
        results = compute_results(prim, args, first, recorded and any_live(args))
    else:
        results = run_forward(prim, args)
    if recorded:
        record_results(prim, args, results)
    return results[:len(prim.outputs)] if prim.several else results[0]


cdef bint runs_composition(Primitive prim, tuple args, NDArray first, bint recorded) except -1:
    if prim.rules is None and prim.joint is None:
        return recorded
    if prim.shape is None:
        return not (recorded and any_live(args))
    cdef int code = result_code(prim, 0, args, FLOAT32) if first is None else first.code
    if has_kernel(prim.name, result_context(prim, args, first), type_of(code)):
        return False
    prim.shape(*args)  # for its checks, which hold on every device
    return True


cdef bint any_history(tuple args) except -1:
    cdef bint found = False
    for item in args:
        if isinstance(item, NDArray) and (<NDArray>item).node is not None and history(<NDArray>item) is not None:
            found |= is_tracked(<NDArray>item) or is_released(<NDArray>item)
    return found


cdef bint any_live(tuple args) except -1:
    """Whether one needs a gradient. If its graph was freed, backward will have to say so."""
    for item in args:
        if isinstance(item, NDArray) and (<NDArray>item).node is not None and (<NDArray>item).node.live:
            return True
    return False


# The inputs.

@cython.boundscheck(False)
@cython.wraparound(False)
cdef NDArray leading_input(Primitive prim, tuple args):
    """The input that gives the shared dtype and the context, after checking that the others agree."""
    cdef NDArray first = None, array
    cdef Py_ssize_t at, count = len(args) - len(prim.params)
    if prim.input_dtypes is not None:
        return leading_input_by_rules(prim, args)
    for at in range(count):
        if not isinstance(args[at], NDArray):
            continue
        array = <NDArray>args[at]
        if first is None:
            first = array
        elif array.code != first.code:
            raise TypeError(f"cannot combine {name_of(first.code)} with {name_of(array.code)}; use astype")
    if first is None and (count or prim.variadic):
        raise TypeError("needs at least one NDArray")
    return first


@cython.boundscheck(False)
@cython.wraparound(False)
cdef NDArray leading_input_by_rules(Primitive prim, tuple args):
    """The first array that has no dtype rule; or the first of all, if each input has one."""
    cdef NDArray first = None
    cdef Py_ssize_t at
    for at in range(len(prim.inputs)):
        if isinstance(args[at], NDArray) and (prim.input_dtypes[at] is None or None not in prim.input_dtypes):
            first = <NDArray>args[at]
            break
    else:
        raise TypeError("needs at least one NDArray")
    for at in range(len(prim.inputs)):
        if isinstance(args[at], NDArray) and (args[at] is not first or prim.input_dtypes[at] is not None):
            check_input_dtype(prim, at, (<NDArray>args[at]).code, first.code)
    return first


@cython.boundscheck(False)
@cython.wraparound(False)
cdef tuple with_arrays(Primitive prim, tuple args, NDArray first):
    """Turn the numbers among the inputs into 0-d arrays."""
    cdef Py_ssize_t at = 0, count = len(args) - len(prim.params)
    while at < count and isinstance(args[at], NDArray):
        at += 1
    if at == count:
        return args
    cdef tuple converted = PyTuple_New(len(args))
    for at in range(len(args)):
        item = args[at]
        if at < count and not isinstance(item, NDArray) and not (item is None and is_optional(prim, at)):
            code = first.code if prim.input_dtypes is None else input_code(prim, at, first.code)
            item = operand_for(prim, item, code, first)
        put(converted, at, item)
    return converted


cdef inline bint is_optional(Primitive prim, Py_ssize_t at) noexcept:
    return not prim.variadic and prim.optional >> at & 1


cdef inline NDArray operand_for(Primitive prim, object number, int code, NDArray first):
    """A loop often gives the same number again. An elementwise kernel on the host only reads it."""
    global last_number, last_operand
    if not (prim.broadcasts and (type(number) is float or type(number) is int) and device_under(first) is None):
        return new_scalar(number, code, first.context)
    if number is not last_number or last_operand.code != code or last_operand.context is not first.context:
        last_operand, last_number = new_scalar(number, code, first.context), number
    return last_operand


# The results.

cdef inline object result_context(Primitive prim, tuple args, NDArray first):
    return first.context if prim.context_at < 0 else args[len(args) - len(prim.params) + prim.context_at]


@cython.boundscheck(False)
@cython.wraparound(False)
cdef NDArray compute(Primitive prim, tuple args, NDArray first):
    cdef int code = prim.code
    if code < 0:
        code = FLOAT32 if first is None else first.code
        if prim.dtype_at >= 0 or prim.result_dtypes is not None:
            code = result_code(prim, 0, args, code)
    shape = common_shape(args) if prim.broadcasts else prim.shape(*args)
    cdef NDArray out = copy_of(args[0]) if prim.updates else new_array(shape, code, result_context(prim, args, first))
    run(prim, out, args, code if first is None else first.code)
    return out


cdef tuple compute_results(Primitive prim, tuple args, NDArray first, bint with_residuals):
    cdef list shapes = prim.shape(*args), results = [], present = []
    cdef Py_ssize_t at
    cdef int shared = result_code(prim, 0, args, FLOAT32) if first is None else first.code
    check_count(prim, len(shapes))
    context = result_context(prim, args, first)
    for at, shape in enumerate(shapes):
        if shape is None:
            results.append(None)
            continue
        shape = shape if with_residuals or at < len(prim.outputs) else (0,)
        present.append(new_array(shape, result_code(prim, at, args, shared), context))
        results.append(present[-1])
    run(prim, tuple(present), args, shared)
    return tuple(results)


cdef object run_forward(Primitive prim, tuple args):
    """Off the tape. An output may be an input or another output, so each becomes a lazy copy."""
    cdef bint recording = mode().recording
    mode().recording = False
    try:
        results = prim.forward(*args)
    finally:
        mode().recording = recording
    if not prim.gives_tuple:
        return share(<NDArray?>results)
    check_count(prim, len(results))
    outputs = [None if each is None else share(<NDArray?>each) for each in results[:len(prim.outputs)]]
    return (*outputs, *results[len(prim.outputs):])


cdef int check_count(Primitive prim, Py_ssize_t count) except -1:
    if count != len(prim.outputs) + len(prim.residuals):
        raise TypeError(f"{prim.name} declares {prim.outputs + prim.residuals}, but gave {count} results")
    return 0


cdef NDArray computed_in_float32(Primitive prim, tuple args, int code):
    cdef tuple wide = tuple([copy_of(each, FLOAT32) if isinstance(each, NDArray) else each for each in args])
    cdef NDArray out = apply(prim, wide)
    return copy_of(out, code) if out.code == FLOAT32 else out


cdef inline int run(Primitive prim, object out, tuple args, int code) except -1:
    return launch(prim.kernel, out, args[1:] if prim.updates else args, code, prim.updates)


cdef int apply_into(Primitive prim, NDArray out, tuple args) except -1:
    """Run an elementwise or updating primitive in place, unrecorded. `out` is its first input."""
    cdef tuple given = args
    args = with_arrays(prim, args, leading_input(prim, args))
    shape = common_shape(args) if prim.broadcasts else prim.shape(*args)
    if shape is not out.shape and shape != out.shape:
        raise ValueError(f"cannot write a result of shape {shape} into an array of shape {out.shape}")
    if args is not given and is_narrow(out.code) and prim.broadcasts and would_round(prim, out.code, given):
        return copy_into(out, computed_in_float32(prim, given, out.code))
    return run(prim, out, args, out.code)


# Arrays that leave an operator.

cpdef NDArray tie(NDArray array, tuple others):
    """A lazy copy of `array` whose history also reaches `others`, which get no gradient through it."""
    cdef NDArray result = array._frozen() if is_composite(array) else share(array)
    cdef Node node
    if not (mode().recording and any_history((array,) + others)):
        return result
    cdef tuple tied = tuple([(<NDArray>each).node for each in others if isinstance(each, NDArray) and is_tracked(each)])
    node = record(table["reshape"], (array, array.shape), result)
    if node is None and tied:
        node = stamp(new_node(PRIMITIVE, table["reshape"], (None,)), result)
    if tied and node.kind != FREED:
        node.parents += tied
        node.collected |= any([(<Node>each).collected for each in tied])
        if node.collected:
            show_to_collector(node)
    set_history(result, node)
    return result


cdef NDArray publish(NDArray array):
    """Make a fresh result fit for users: contiguous, and holding no memory but its own."""
    cdef NDArray copy
    if fills_block(array) and array.storage.block.exports == 0 or is_composite(array):
        return array
    copy = copy_of(array)
    set_history(copy, history(array))
    return copy


cpdef NDArray frozen(NDArray array):
    """A copy with no history, made lazily where it can be."""
    return array._frozen() if is_composite(array) else classed_like(publish(share(array)), array)


def constant(value, dtype, context):
    """A 0-d array."""
    return new_scalar(value, code_of(dtype), context)
