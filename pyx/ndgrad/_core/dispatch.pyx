"""Primitives: how one is declared, run and recorded."""

cimport cython
from cpython.tuple cimport PyTuple_New

from ndgrad._core.array cimport NDArray, fills_block, is_tracked, new_array, new_scalar, share, stamp
from ndgrad._core.dtypes cimport BOOL, INT64, code_of, is_float, name_of, type_of
from ndgrad._core.kernels cimport copy_of, find_kernel, launch, snapshot
from ndgrad._core.shapes cimport common_shape
from ndgrad._core.tape cimport PRIMITIVE, Node, mode, new_node
from ndgrad._core.tuples cimport put

from ndgrad._core.shapes import broadcast

cdef extern from "Python.h":
    void PyObject_GC_UnTrack(void*)

cdef enum Source:
    GRADIENT = 1000, OUT, INPUT_SHAPE, INPUT_DTYPE, INPUT_CONTEXT, INPUT_SHAPES

cdef dict SOURCES = {"g": GRADIENT, "out": OUT, "input_shape": INPUT_SHAPE, "input_dtype": INPUT_DTYPE,
                     "input_context": INPUT_CONTEXT, "input_shapes": INPUT_SHAPES}
cdef dict table = {}
PRIMITIVES = table


@cython.final
cdef class Rule:
    """A gradient rule. Its parameters' names say what it is given, and so what the tape keeps."""

    def __init__(self, function, tuple inputs, tuple params):
        code = function.__code__
        names = code.co_varnames[:code.co_argcount]
        # Params count from the end, past `out` or the shapes, because the inputs may vary in number.
        places = {name: at - len(params) - 1 for at, name in enumerate(params)}
        places.update({name: at for at, name in enumerate(inputs)}, **SOURCES)
        self.function = function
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
                 tuple params=(), dtype=None, bint updates=False, bint smooth=False):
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
            item = new_scalar(item, INT64 if at == prim.index_at else first.code, first.context)
        put(converted, at, item)
    return converted


cdef bint any_tracked(tuple args) noexcept:
    for item in args:
        if isinstance(item, NDArray) and is_tracked(<NDArray>item):
            return True
    return False


cdef object apply(Primitive prim, tuple args):
    cdef NDArray first = leading_input(prim, args)
    cdef tuple arrays = with_arrays(prim, args, first)
    cdef bint recorded = mode().recording and any_tracked(args)
    if recorded and prim.composition is not None:
        return prim.composition(*arrays)
    out = compute(prim, arrays, first) if prim.view is None else prim.view(*arrays)
    if recorded:
        stamp(record(prim, args, out), out)
    return out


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
    return launch(prim.kernel, out, args[1:] if prim.updates else args, code)


cdef int apply_into(Primitive prim, NDArray out, tuple args) except -1:
    """Run an elementwise or updating primitive in place, unrecorded. `out` is its first input."""
    args = with_arrays(prim, args, leading_input(prim, args))
    shape = common_shape(args) if prim.broadcasts else prim.shape(*args)
    if shape is not out.shape and shape != out.shape:
        raise ValueError(f"cannot write a result of shape {shape} into an array of shape {out.shape}")
    return run(prim, out, args, out.code)


cdef Node record(Primitive prim, tuple args, NDArray out):
    """The node for `out`, with what the rules of its live inputs will read."""
    cdef Py_ssize_t at, count = len(args) - len(prim.params)
    cdef Node parent, node = new_node(PRIMITIVE, prim, untracked_tuple(count))
    cdef Rule rule
    cdef unsigned int keeps = 0
    cdef bint rounds, keeps_out = False, keeps_shapes = False, keeps_anything = False
    for at in range(count):
        parent = None
        if isinstance(args[at], NDArray) and is_tracked(<NDArray>args[at]):
            parent = (<NDArray>args[at]).node
            rule = prim.joint if prim.rules is None else <Rule>prim.rules[at]
            # Rounding a float to an integer, or anything to bool, has slope zero.
            rounds = out.code == BOOL or is_float(parent.code) and not is_float(out.code)
            if parent.live and rule is not None and not rounds:
                node.live = True
                keeps |= rule.keeps
                keeps_out |= rule.keeps_out
                keeps_shapes |= rule.keeps_shapes
                keeps_anything |= rule.keeps_anything
        put(node.parents, at, parent)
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
    """The cycle collector does not follow nodes, so it need not walk their tuples either."""
    cdef tuple fresh = PyTuple_New(length)
    PyObject_GC_UnTrack(<void*>fresh)
    return fresh


cdef object call_rule(Rule rule, Node node, Node parent, NDArray gradient, bint linked):
    """Run a rule of `node`. With `linked`, saved arrays regain their history, for higher orders."""
    cdef tuple args = PyTuple_New(len(rule.sources))
    cdef int source
    cdef Py_ssize_t at
    put(args, 0, gradient)
    for at in range(1, len(rule.sources)):
        source = rule.sources[at]
        if source == INPUT_SHAPE:
            item = parent.shape
        elif source == INPUT_DTYPE:
            item = type_of(parent.code)
        elif source == INPUT_CONTEXT:
            item = parent.context
        else:
            item = node.saved[source if source < GRADIENT else -1]
            if 0 <= source < GRADIENT and not isinstance(item, NDArray):
                item = new_scalar(item, node.code, node.context)
            elif linked and source >= 0 and source != INPUT_SHAPES:
                item = share(item)
                (<NDArray>item).node = node if source == OUT else node.parents[source]
        put(args, at, item)
    return rule.function(*args)


cpdef NDArray tie(NDArray array, tuple others):
    """A lazy copy of `array` whose history also reaches `others`, which get no gradient through it."""
    cdef NDArray result = share(array)
    cdef Node node
    if mode().recording and any_tracked((array,) + others):
        node = stamp(record(table["reshape"], (array, array.shape), result), result)
        node.parents += tuple([(<NDArray>each).node for each in others
                               if isinstance(each, NDArray) and is_tracked(each)])
    return result


cdef NDArray publish(NDArray array):
    """Make a fresh result fit for users: contiguous, and holding no memory but its own."""
    cdef NDArray copy
    if fills_block(array) and array.storage.block.exports == 0:
        return array
    copy = copy_of(array)
    copy.node = array.node
    return copy


def constant(value, dtype, context):
    """A 0-d array."""
    return new_scalar(value, code_of(dtype), context)
