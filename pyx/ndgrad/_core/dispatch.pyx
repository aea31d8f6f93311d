"""Primitives: how one is declared, run and recorded."""

cimport cython
from cpython.tuple cimport PyTuple_New
from libc.math cimport fabs, frexp, isfinite, ldexp, rint

from ndgrad._core.array cimport (
    NDArray, device_under, fills_block, is_released, is_tracked, new_array, new_scalar, point_at, set_history, share,
    stamp
)
from ndgrad._core.dtypes cimport BOOL, FLOAT16, FLOAT32, INT64, code_of, is_float, name_of, type_of
from ndgrad._core.kernels cimport copy_into, copy_of, find_kernel, launch, snapshot
from ndgrad._core.shapes cimport common_shape
from ndgrad._core.tape cimport (
    FREED, PRIMITIVE, VARIABLE, Node, PyObject_GC_UnTrack, has_expired, mode, new_node, show_to_collector
)
from ndgrad._core.tuples cimport put

from ndgrad._core.shapes import broadcast

cdef enum Source:
    GRADIENT = 1000, OUT, INPUT_SHAPE, INPUT_DTYPE, INPUT_CONTEXT, INPUT_SHAPES, ALONE

cdef dict SOURCES = {"g": GRADIENT, "out": OUT, "input_shape": INPUT_SHAPE, "input_dtype": INPUT_DTYPE,
                     "input_context": INPUT_CONTEXT, "input_shapes": INPUT_SHAPES, "alone": ALONE}
cdef double LEAST_NORMAL_HALF = 2.0 ** -14, MOST_HALF = 65504
cdef dict table = {}
cdef object last_number = None
cdef NDArray last_operand = None
PRIMITIVES = table


def unchanged(g):
    """The rule of an input that gets the gradient as it is."""
    return g


@cython.final
cdef class Rule:
    """A gradient rule. Its parameters' names say what it is given, and so what the tape keeps."""

    def __init__(self, function, tuple inputs, tuple params):
        code = function.__code__
        names = code.co_varnames[:code.co_argcount]
        # Params count from the end, past `out` or the shapes, because the inputs may vary in number.
        places = {name: at - len(params) - 1 for at, name in enumerate(params)}
        places.update({name: at for at, name in enumerate(inputs)}, **SOURCES)
        self.function, self.is_identity = function, function is unchanged
        self.sources = (GRADIENT, *[places[name] for name in names[1:]])
        self.keeps = sum([1 << at for at, name in enumerate(inputs) if name in names[1:]])
        self.keeps_out, self.keeps_shapes = "out" in names, "input_shapes" in names
        self.keeps_anything = self.keeps_out or self.keeps_shapes or min(self.sources) < GRADIENT
        if self.keeps_out and self.keeps_shapes:
            raise TypeError("a rule reads `out` or `input_shapes`, not both")


@cython.final
cdef class Primitive:
    """An operation with a kernel and a gradient, called as `primitive(*inputs, *params)`.

    docs/extending.md describes the declaration.
    """

    def __init__(self, str name, *, shape=None, view=None, vjp=None, composition=None, inputs=None,
                 tuple params=(), dtype=None, bint updates=False, bint smooth=False, bint compares=False,
                 linear=(), dict pole=None, dict uses=None, bint elementwise=False, bint raises=False,
                 bint accumulates=False, epilogue_row=None, expansion=None, identity=None):
        if name in table or (vjp is None) == (composition is None) or (shape is None) == (view is None):
            raise TypeError(f"{name}: needs a new name, `vjp` or `composition`, and `shape` or `view`")
        self.name, self.shape, self.view, self.composition = name, shape, view, composition
        self.inputs, self.params = tuple(vjp if inputs is None else inputs), params
        self.variadic = self.inputs == ("*",)
        self.broadcasts, self.updates, self.smooth = shape is broadcast, updates, smooth
        self.code = -1 if dtype is None else code_of(dtype)
        self.dtype_at, self.context_at = position("dtype", params), position("context", params)
        self.index_at = position("index", self.inputs)
        if isinstance(vjp, dict):
            self.rules = tuple([rule and Rule(rule, self.inputs, params) for rule in vjp.values()])
        elif vjp is not None:
            self.joint = Rule(vjp, self.inputs, params)
        self.compares, self.linear = compares, linear is True
        self.linear_in = 0 if self.linear else sum([1 << self.inputs.index(each) for each in linear])
        if pole is not None:
            [(steep_input, distance)] = pole.items()
            self.pole, self.pole_at = Rule(distance, self.inputs, params), self.inputs.index(steep_input)
        if uses is not None:
            self.uses = tuple([uses.get(each) and Rule(uses[each], self.inputs, params) for each in self.inputs])
        self.elementwise, self.raises, self.accumulates = elementwise or self.broadcasts, raises, accumulates
        self.epilogue_row, self.expansion, self.identity = epilogue_row, expansion, identity
        if view is None:
            self.kernel = find_kernel(name)
        table[name] = self

    def __call__(self, *args):
        if not self.variadic and len(args) != len(self.inputs) + len(self.params):
            raise TypeError(f"{self.name} takes {self.inputs + self.params}, got {len(args)} arguments")
        return apply(self, args)

    def __repr__(self):
        return f"<primitive {self.name}>"


cdef int position(str name, tuple names):
    return names.index(name) if name in names else -1


cdef Primitive primitive(str name):
    return table[name]


@cython.boundscheck(False)
@cython.wraparound(False)
cdef NDArray leading_input(Primitive prim, tuple args):
    """The input that gives the dtype and context, after checking that the others agree."""
    cdef NDArray first = None, array
    cdef Py_ssize_t at, count = len(args) - len(prim.params)
    for at in range(count):
        if not isinstance(args[at], NDArray):
            continue
        array = <NDArray>args[at]
        if at == prim.index_at:
            if array.code != INT64:
                raise TypeError(f"{prim.name} needs an int64 index, got {name_of(array.code)}")
        elif first is None:
            first = array
        elif array.code != first.code:
            raise TypeError(f"cannot combine {name_of(first.code)} with {name_of(array.code)}; use astype")
    if first is None and (count or prim.variadic):
        raise TypeError("needs at least one NDArray")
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
        if at < count and not isinstance(item, NDArray):
            item = operand_for(prim, item, INT64 if at == prim.index_at else first.code, first)
        put(converted, at, item)
    return converted


cdef inline NDArray operand_for(Primitive prim, object number, int code, NDArray first):
    """A loop often gives the same number again. An elementwise kernel on the host only reads it."""
    global last_number, last_operand
    if not (prim.broadcasts and (type(number) is float or type(number) is int) and device_under(first) is None):
        return new_scalar(number, code, first.context)
    if number is not last_number or last_operand.code != code or last_operand.context is not first.context:
        last_operand, last_number = new_scalar(number, code, first.context), number
    return last_operand


cdef bint float16_would_round(Primitive prim, tuple args) except -1:
    """Whether a Python number among the operands needs float32. A comparison takes the nearest float16, if any is near,
    so that an array of 0.1 equals 0.1."""
    cdef double size, fraction
    cdef int exponent
    for item in args:
        if item is None or isinstance(item, NDArray):
            continue
        size = fabs(item)
        if size == 0 or not isfinite(size):
            continue
        fraction = ldexp(frexp(size, &exponent), 11)
        if not LEAST_NORMAL_HALF <= size <= MOST_HALF or fraction != rint(fraction) and not prim.compares:
            return True
    return False


cdef NDArray computed_in_float32(Primitive prim, tuple args):
    cdef tuple wide = tuple([copy_of(each, FLOAT32) if isinstance(each, NDArray) else each for each in args])
    cdef NDArray out = apply(prim, wide)
    return copy_of(out, FLOAT16) if out.code == FLOAT32 else out


cdef bint any_history(tuple args) except -1:
    cdef bint found = False
    for item in args:
        if isinstance(item, NDArray) and (<NDArray>item).node is not None and history(<NDArray>item) is not None:
            found |= is_tracked(<NDArray>item) or is_released(<NDArray>item)
    return found


cdef object apply(Primitive prim, tuple args):
    cdef NDArray first = leading_input(prim, args)
    cdef tuple arrays = with_arrays(prim, args, first)
    cdef bint recorded = mode().recording and any_history(args)
    if recorded and prim.composition is not None:
        return prim.composition(*arrays)
    if arrays is not args and first.code == FLOAT16 and prim.broadcasts and float16_would_round(prim, args):
        out = computed_in_float32(prim, args)
    else:
        out = compute(prim, arrays, first) if prim.view is None else prim.view(*arrays)
    if recorded:
        set_history(out, record(prim, args, out))
    return out


@cython.boundscheck(False)
@cython.wraparound(False)
cdef object compute(Primitive prim, tuple args, NDArray first):
    cdef Py_ssize_t count = len(args) - len(prim.params)
    cdef int code = prim.code
    context = first.context if prim.context_at < 0 else args[count + prim.context_at]
    if prim.dtype_at >= 0:
        code = code_of(args[count + prim.dtype_at])
    elif code < 0:
        code = first.code
    shape = common_shape(args) if prim.broadcasts else prim.shape(*args)
    if type(shape) is list:
        out = tuple([new_array(each, code, context) for each in shape])
    else:
        out = copy_of(args[0]) if prim.updates else new_array(shape, code, context)
    run(prim, out, args, code if first is None else first.code)
    return out


cdef inline int run(Primitive prim, object out, tuple args, int code) except -1:
    return launch(prim.kernel, out, args[1:] if prim.updates else args, code, prim.updates)


cdef int apply_into(Primitive prim, NDArray out, tuple args) except -1:
    """Run an elementwise or updating primitive in place, unrecorded. `out` is its first input."""
    cdef tuple given = args
    args = with_arrays(prim, args, leading_input(prim, args))
    shape = common_shape(args) if prim.broadcasts else prim.shape(*args)
    if shape is not out.shape and shape != out.shape:
        raise ValueError(f"cannot write a result of shape {shape} into an array of shape {out.shape}")
    if args is not given and out.code == FLOAT16 and prim.broadcasts and float16_would_round(prim, given):
        return copy_into(out, computed_in_float32(prim, given))
    return run(prim, out, args, out.code)


cdef inline bint has_wide_rules(Primitive prim, int code, tuple args) except -1:
    """Whether its rules work in float32, since a slope may overflow or vanish in float16 where a gradient does not.

    A linear one needs that only to see on which side of a Python number an element lies.
    """
    return code == FLOAT16 and prim.broadcasts and (not prim.linear or float16_would_round(prim, args or ()))


cdef Node unexpired(Node first, Node second):
    """Of two freed nodes, one whose value is not yet a constant, if there is one. The first may be None."""
    return second if first is None or first is not second and has_expired(first) else first


@cython.boundscheck(False)
@cython.wraparound(False)
cdef Node record(Primitive prim, tuple args, NDArray out):
    """The history of `out`: a new node, with what the rules of its live inputs will read.

    A result whose gradient could go only to a freed node shares that node, so that such results form no chain.
    """
    cdef Py_ssize_t at, count = len(args) - len(prim.params)
    cdef Node parent, freed = None, node = new_node(PRIMITIVE, prim, untracked_tuple(count))
    cdef Rule rule
    cdef unsigned int keeps = 0
    cdef bint rounds, passes, tracked = False, keeps_out = False, keeps_shapes = False, keeps_anything = False
    for at in range(count):
        parent = (<NDArray>args[at]).node if isinstance(args[at], NDArray) else None
        if parent is not None:
            rule = rule_for(prim, at)
            # Rounding a float to an integer, or anything to bool, has slope zero.
            rounds = out.code == BOOL or is_float((<NDArray>args[at]).code) and not is_float(out.code)
            passes = parent.live and rule is not None and not rounds
            if parent.kind != FREED:
                tracked = True
                node.collected |= parent.collected
                if passes:
                    node.live = True
                    keeps |= rule.keeps
                    keeps_out |= rule.keeps_out
                    keeps_shapes |= rule.keeps_shapes
                    keeps_anything |= rule.keeps_anything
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
    if keeps_out and has_wide_rules(prim, out.code, args):  # they compute the result again, unrounded
        keeps, keeps_out = (1 << count) - 1, False
    if keeps_anything:
        node.saved = untracked_tuple(len(args) + 1)
        for at in range(len(args)):
            item = args[at]
            if at < count and isinstance(item, NDArray):
                item = snapshot(item) if not prim.variadic and keeps & (1 << at) else None
            put(node.saved, at, item)
        if keeps_shapes:
            put(node.saved, len(args), tuple([item.shape for item in args[:count]]))
        else:
            put(node.saved, len(args), snapshot(out) if keeps_out else None)
    return node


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
        point_at(array, record(table["where"], (copy_of(mask, array.code), 0, before), array))
        array.node.assigned = node.assigned
    return 0


cdef object call_rule(Rule rule, Node node, Node parent, NDArray gradient, bint linked):
    """Run a rule of `node`. With `linked`, saved arrays regain their history, for higher orders."""
    cdef tuple args = PyTuple_New(len(rule.sources))
    cdef bint wide = has_wide_rules(<Primitive>node.origin, node.code, node.saved)
    cdef int source
    cdef Py_ssize_t at
    put(args, 0, widened(gradient) if wide and gradient is not None else gradient)
    for at in range(1, len(rule.sources)):
        source = rule.sources[at]
        if source < 0 or source == INPUT_SHAPES:
            item = node.saved[source if source < 0 else -1]
        elif source < GRADIENT:
            item = saved_input(node, source, linked, wide)
        elif source == OUT and wide:
            item = apply(node.origin, tuple([saved_input(node, x, linked, True) for x in range(len(node.saved) - 1)]))
        elif source == OUT:
            item = with_history(node.saved[-1], node) if linked else node.saved[-1]
        elif source == ALONE:
            item = count_live(node.parents) == 1
        elif source == INPUT_SHAPE:
            item = parent.shape
        else:
            item = type_of(parent.code) if source == INPUT_DTYPE else parent.context
        put(args, at, item)
    return rule.function(*args)


cdef inline NDArray saved_input(Node node, Py_ssize_t at, bint linked, bint wide):
    item = node.saved[at]
    if not isinstance(item, NDArray):
        return new_scalar(item, FLOAT32 if wide else node.code, node.context)
    if linked:
        item = with_history(item, node.parents[at])
    return widened(item) if wide else <NDArray>item


cdef NDArray with_history(NDArray saved, Node node):
    cdef NDArray array = share(saved)
    point_at(array, node)
    return array


cdef NDArray widened(NDArray array):
    return apply(table["cast"], (array, type_of(FLOAT32))) if array.code == FLOAT16 else array


cdef Py_ssize_t count_live(tuple parents) noexcept:
    cdef Py_ssize_t count = 0
    for parent in parents:
        count += parent is not None and (<Node>parent).live and (<Node>parent).kind != FREED
    return count


cpdef NDArray tie(NDArray array, tuple others):
    """A lazy copy of `array` whose history also reaches `others`, which get no gradient through it."""
    cdef NDArray result = share(array)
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
    if fills_block(array) and array.storage.block.exports == 0:
        return array
    copy = copy_of(array)
    set_history(copy, history(array))
    return copy


def constant(value, dtype, context):
    """A 0-d array."""
    return new_scalar(value, code_of(dtype), context)
