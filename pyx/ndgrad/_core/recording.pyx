"""Puts a call of a primitive on the tape, with what the rules of its live inputs will read.

A single output has the call's node for its history. Each of several has a PART node, whose parent is the call's.
"""

cimport cython
from cpython.tuple cimport PyTuple_New
from libc.float cimport FLT_MIN
from libc.math cimport fabs, frexp, isfinite, ldexp, rint

from ndgrad._core.array cimport NDArray, point_at, set_history, share, stamp
from ndgrad._core.declaration cimport EVERY, Declaration, Kept, Rule, declared, keep_also, rule_for
from ndgrad._core.dtypes cimport BOOL, DTYPE_ROWS, FLOAT16, is_float
from ndgrad._core.kernels cimport copy_of, snapshot
from ndgrad._core.tape cimport (
    CALL, FREED, PART, PRIMITIVE, VARIABLE, Node, PyObject_GC_UnTrack, has_expired, new_node, show_to_collector
)
from ndgrad._core.tuples cimport put

cdef double LEAST_NORMAL_HALF = 2.0 ** -14, MOST_HALF = 65504, MOST_BFLOAT = 255 * 2.0 ** 120


cdef Node record(Declaration prim, tuple args, NDArray out):
    """The history of `out`, the only result."""
    cdef Kept kept = Kept(0, 0, False, False)
    cdef Node node = new_call(prim, args, out, &kept)
    if not kept.anything:
        return node
    if kept.results and has_wide_rules(prim, out.code, args):  # they compute the result again, unrounded
        kept.inputs, kept.results = EVERY, 0
    save_arguments(node, prim, args, kept)
    put(node.saved, len(args), snapshot(out) if kept.results else None)
    return node


cdef int record_results(Declaration prim, tuple args, tuple results) except -1:
    """Give the outputs their history. `results` has them, or None for one that is absent, and then the residuals."""
    cdef Kept kept = Kept(0, 0, False, False)
    cdef tuple outputs = results[:len(prim.outputs)]
    cdef NDArray output, main = most_differentiable(outputs)
    cdef Node call = new_call(prim, args, main, &kept)
    cdef Py_ssize_t at
    if kept.anything:
        copies = [copy_for_tape(results[at]) if kept.results >> at & 1 else None for at in range(len(results))]
        save_arguments(call, prim, args, kept)
        for at in range(len(results)):
            put(call.saved, len(args) + at, copies[at])
    for at, output in enumerate(outputs):
        if output is None or call is None:
            continue
        if call.kind == FREED:
            set_history(output, None if is_rounding(main.code, output.code) else call)
        elif prim.several:
            new_part(call, at, output)
        else:
            set_history(output, call)
    return 0


cdef NDArray most_differentiable(tuple outputs):
    """If a gradient can reach an input from any of them, it can from this one."""
    cdef NDArray output, best = None
    for output in outputs:
        if output is not None and (best is None or is_rounding(output.code, best.code)):
            best = output
    return best


cdef inline bint is_rounding(int source, int target) noexcept:
    """Turning a float into an integer, or anything into bool, has slope zero."""
    return target == BOOL or is_float(source) and not is_float(target)


cdef object copy_for_tape(object result):
    if type(result) is list:
        return [copy_for_tape(each) for each in result]
    return None if result is None else snapshot(<NDArray?>result)


@cython.boundscheck(False)
@cython.wraparound(False)
cdef inline Node new_call(Declaration prim, tuple args, NDArray out, Kept* kept):
    """A node that points at those of the inputs; `kept` learns what it must save.

    A result whose gradient could go only to a freed node shares that node, so that such results form no chain.
    """
    cdef Py_ssize_t at, count = len(args) - len(prim.params)
    cdef Node parent, freed = None, node = new_node(PRIMITIVE, prim, untracked_tuple(count))
    cdef Rule rule
    cdef bint passes, tracked = False
    for at in range(count):
        parent = (<NDArray>args[at]).node if isinstance(args[at], NDArray) else None
        if parent is not None:
            rule = rule_for(prim, at)
            passes = parent.live and rule is not None and (
                prim.quantizes or not is_rounding((<NDArray>args[at]).code, out.code)
            )
            if parent.kind != FREED:
                tracked = True
                node.collected |= parent.collected
                if passes:
                    node.live = True
                    keep_also(kept, rule.kept)
            elif passes:
                freed = unexpired(freed, parent)
            else:
                parent = None
        put(node.parents, at, parent)
    if not node.live and (freed is not None or not tracked):
        return freed
    node.shape, node.code, node.context = out.shape, out.code, out.context
    if node.collected:
        show_to_collector(node)
        show_to_collector(node.parents)
    return node


@cython.boundscheck(False)
@cython.wraparound(False)
cdef inline int save_arguments(Node node, Declaration prim, tuple args, Kept kept) except -1:
    """Make `node.saved`, and leave only the places of the results for the caller to fill."""
    cdef Py_ssize_t at, count = len(args) - len(prim.params)
    node.saved = untracked_tuple(len(args) + prim.tail)
    for at in range(len(args)):
        item = args[at]
        if at < count and isinstance(item, NDArray):
            item = snapshot(item) if kept.inputs == EVERY or not prim.variadic and kept.inputs >> at & 1 else None
        put(node.saved, at, item)
    if prim.tail > len(prim.outputs) + len(prim.residuals):
        shapes = tuple([None if item is None else item.shape for item in args[:count]]) if kept.shapes else None
        put(node.saved, len(node.saved) - 1, shapes)
    return 0


cdef Node new_part(Node call, Py_ssize_t at, NDArray output):
    """Make `output` the one at position `at` of a primitive's call, or of a CALL."""
    cdef Node part = new_node(PART, at, (call,))
    part.live, part.collected = call.live and (call.kind == CALL or has_slope(call, output.code)), call.collected
    if part.collected:
        show_to_collector(part)
    else:
        PyObject_GC_UnTrack(<void*>part.parents)
    return stamp(part, output)


cdef bint has_slope(Node call, int code) except -1:
    """Whether a gradient can pass from an output of this dtype to some input."""
    cdef Node parent
    for at, parent in enumerate(call.parents):
        if parent is not None and parent.live and rule_for(call.origin, at) is not None:
            if not is_rounding(parent.code, code):
                return True
    return False


cdef Node unexpired(Node first, Node second):
    """Of two freed nodes, one whose value is not yet a constant, if there is one. The first may be None."""
    return second if first is None or first is not second and has_expired(first) else first


cdef inline tuple untracked_tuple(Py_ssize_t length):
    """The cycle collector follows few nodes, so it need not walk the tuples of the others."""
    cdef tuple fresh = PyTuple_New(length)
    PyObject_GC_UnTrack(<void*>fresh)
    return fresh


cdef int lose_overwritten(NDArray array) except -1:
    cdef Node node = array.node
    cdef NDArray mask, before
    overwritten = array.storage.writes.overwritten
    if overwritten is None or node.serial > array.storage.writes.last or node.kind == VARIABLE or not node.live:
        return 0
    if overwritten is True:
        array.node = None
    elif node.kind != FREED:
        mask, before = share(overwritten), share(array)
        mask.offset, mask.shape, mask.size, before.node = array.offset, array.shape, array.size, node
        point_at(array, record(declared()["where"], (copy_of(mask, array.code), 0, before), array))
        array.node.assigned = node.assigned
    return 0


cdef bint would_round(Declaration prim, int code, tuple args) except -1:
    """Whether a Python number among the operands needs float32. A comparison takes the nearest number of the narrow
    dtype, if any is near, so that an array of 0.1 equals 0.1."""
    cdef double least = LEAST_NORMAL_HALF if code == FLOAT16 else FLT_MIN
    cdef double most = MOST_HALF if code == FLOAT16 else MOST_BFLOAT
    cdef double size, fraction
    cdef int exponent
    for item in args:
        if item is None or isinstance(item, NDArray):
            continue
        size = fabs(item)
        if size == 0 or not isfinite(size):
            continue
        fraction = ldexp(frexp(size, &exponent), DTYPE_ROWS[code].digits)
        if not least <= size <= most or fraction != rint(fraction) and not prim.compares:
            return True
    return False
