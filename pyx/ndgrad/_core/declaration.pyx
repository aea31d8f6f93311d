"""What a primitive declares, checked and put in the form that a call reads. docs/extending.md describes it."""

cimport cython

from ndgrad._core.array cimport NDArray
from ndgrad._core.dtypes cimport code_of, name_of, type_of
from ndgrad._core.kernels cimport Kernel

from ndgrad._core.kernels import KERNELS
from ndgrad._core.shapes import broadcast

ANY_DTYPE = object()

cdef dict table = {}


cdef dict declared():
    return table


def unchanged(g):
    """The rule of an input that gets the gradient as it is."""
    return g


@cython.final
cdef class Rule:
    """A gradient rule. Its parameters' names say what it is given, and so what the tape keeps."""

    def __init__(self, function, Declaration prim):
        cdef tuple names = names_read_by(function), results = prim.outputs + prim.residuals
        cdef dict sources = sources_of(prim)
        for name in names:
            require(prim, name in sources, f"a rule reads `{name}`, which is none of {', '.join(sources)}")
        self.function, self.is_identity = function, function is unchanged
        self.sources = (GRADIENT, *[sources[name] for name in names])
        self.kept.inputs = bits_of(prim.inputs, names)
        self.kept.results = bits_of(results, names + prim.outputs * ("out" in names))
        self.kept.shapes = "input_shapes" in names
        self.kept.anything = self.kept.results or min(self.sources) < GRADIENT


cdef tuple names_read_by(function):
    return function.__code__.co_varnames[1:function.__code__.co_argcount]


cdef dict sources_of(Declaration prim):
    """Node.saved holds the inputs, params, outputs, residuals and input shapes. The inputs may vary in number, so the
    others count from the end."""
    cdef Py_ssize_t end = len(prim.params) + prim.tail
    cdef dict sources = {name: at - end for at, name in enumerate(prim.params + prim.outputs + prim.residuals)}
    sources.update({name: at for at, name in enumerate(prim.inputs)})
    sources.update({name: FIRST_OUTPUT + at for at, name in enumerate(prim.outputs)})
    sources.update(out=ALL_OUTPUTS if prim.several else FIRST_OUTPUT, input_shapes=-1, input_shape=INPUT_SHAPE,
                   input_dtype=INPUT_DTYPE, input_context=INPUT_CONTEXT, alone=ALONE)
    return sources


cdef class Declaration:
    def __init__(self, str name, *, shape=None, view=None, forward=None, vjp=None, composition=None, inputs=None,
                 tuple optional=(), tuple params=(), tuple outputs=("out",), tuple residuals=(), dict dtypes=None,
                 dtype=None, first_order=None, bint updates=False, bint smooth=False, bint compares=False, linear=(),
                 dict pole=None, dict uses=None, bint elementwise=False, bint raises=False, bint accumulates=False,
                 epilogue_row=None, expansion=None, identity=None, bint quantizes=False):
        self.name, self.shape, self.view, self.forward, self.composition = name, shape, view, forward, composition
        require(self, name not in table, "the name is taken")
        require(self, [shape, view, forward].count(None) == 2, "needs one of `shape`, `view` and `forward`")
        require(self, vjp is not None or composition is not None and shape is not None, "needs `vjp`")
        require(self, inputs is not None or isinstance(vjp, dict), "needs `inputs`, unless `vjp` is a dict")
        self.broadcasts, self.updates, self.smooth, self.compares = shape is broadcast, updates, smooth, compares
        # A residual has no history, so the derivative of a rule that reads one would lack a term.
        self.first_order = bool(residuals) if first_order is None else first_order
        read_names(self, tuple(vjp if inputs is None else inputs), optional, params, outputs, residuals)
        read_dtypes(self, dtypes, dtype)
        read_rules(self, vjp, linear, pole or {}, uses)
        self.elementwise, self.raises, self.accumulates = elementwise or self.broadcasts, raises, accumulates
        self.epilogue_row, self.expansion, self.identity = epilogue_row, expansion, identity
        self.quantizes = quantizes
        if shape is not None:
            self.kernel = host_kernel(self)
        table[name] = self

    @property
    def falls_back(self):
        """Whether its composition runs where a device lacks its kernel."""
        has_vjp = self.rules is not None or self.joint is not None
        return has_vjp and self.composition is not None and self.shape is not None

    def __repr__(self):
        return f"<primitive {self.name}>"


cdef int require(Declaration prim, bint holds, str otherwise) except -1:
    if not holds:
        raise TypeError(f"{prim.name}: {otherwise}")
    return 0


cdef int position(str name, tuple names):
    return names.index(name) if name in names else -1


cdef int bits_of(tuple names, object chosen) except -1:
    return sum([1 << at for at, name in enumerate(names) if name in chosen])


cdef int input_bits(Declaration prim, object names) except -1:
    for name in names:
        require(prim, name in prim.inputs and not prim.variadic, f"`{name}` is not an input")
    return bits_of(prim.inputs, names)


cdef Kernel host_kernel(Declaration prim):
    """A launch finds a device's kernel by the name of the host's, so one that serves no dtype stands in for none."""
    cdef Kernel kernel = KERNELS.get(prim.name)
    if kernel is None:
        require(prim, prim.falls_back, "needs a kernel, or both `vjp` and `composition`")
        kernel = Kernel()
        kernel.name = prim.name
    return kernel


cdef int read_names(Declaration prim, tuple inputs, tuple optional, tuple params, tuple outputs,
                    tuple residuals) except -1:
    cdef tuple names = inputs + params + outputs + residuals
    require(prim, len(outputs) > 0 and len(set(names)) == len(names), "needs an output, and no name twice")
    prim.inputs, prim.params, prim.outputs, prim.residuals = inputs, params, outputs, residuals
    prim.variadic, prim.several = inputs == ("*",), len(outputs) > 1
    prim.gives_tuple, prim.optional = prim.several or len(residuals) > 0, input_bits(prim, optional)
    prim.dtype_at, prim.context_at = position("dtype", params), position("context", params)
    if prim.broadcasts or prim.updates or prim.view is not None:
        require(prim, not prim.gives_tuple, "one that broadcasts, updates or is a view has a single result")
    return 0


# Dtypes.

cdef object dtype_rule(object given):
    is_function = callable(given) and not isinstance(given, type)
    return given if given is None or given is ANY_DTYPE or is_function else code_of(given)


cdef int read_dtypes(Declaration prim, dict of_inputs, object of_results) except -1:
    cdef Py_ssize_t count = len(prim.outputs) + len(prim.residuals)
    prim.code = -1
    if of_inputs:
        input_bits(prim, of_inputs)
        require(prim, not prim.broadcasts, "the operands of a formula share one dtype")
        prim.input_dtypes = tuple([dtype_rule(of_inputs.get(name)) for name in prim.inputs])
    if of_results is not None:
        rules = of_results if isinstance(of_results, list) else [of_results] * count
        require(prim, len(rules) == count and ANY_DTYPE not in rules, "needs a dtype for each output and residual")
        prim.result_dtypes = tuple([dtype_rule(each) for each in rules])
        if type(prim.result_dtypes[0]) is int:
            prim.code = prim.result_dtypes[0]
    return 0


cdef int input_code(Declaration prim, Py_ssize_t at, int shared) except -1:
    """The dtype that an input must have, and that a Python number gets in its place."""
    rule = None if prim.input_dtypes is None else prim.input_dtypes[at]
    if type(rule) is int:
        return rule
    return shared if rule is None or rule is ANY_DTYPE else code_of(rule(type_of(shared)))


cdef int check_input_dtype(Declaration prim, Py_ssize_t at, int code, int shared) except -1:
    cdef int needed = input_code(prim, at, shared)
    if code == needed or prim.input_dtypes[at] is ANY_DTYPE:
        return 0
    if prim.input_dtypes[at] is None:
        raise TypeError(f"cannot combine {name_of(shared)} with {name_of(code)}; use astype")
    raise TypeError(f"{prim.name} needs {prim.inputs[at]} to be {name_of(needed)}, got {name_of(code)}")


cdef int result_code(Declaration prim, Py_ssize_t at, tuple args, int shared) except -1:
    """The dtype of an output or a residual."""
    cdef Py_ssize_t count = len(args) - len(prim.params)
    rule = None if prim.result_dtypes is None else prim.result_dtypes[at]
    if rule is None:
        return shared if prim.dtype_at < 0 else code_of(args[count + prim.dtype_at])
    if type(rule) is int:
        return rule
    return code_of(rule(*[None if each is None else type_of((<NDArray>each).code) for each in args[:count]]))


# Gradients.

cdef int read_rules(Declaration prim, object vjp, object linear, dict pole, dict uses) except -1:
    cdef list functions = [*(vjp.values() if isinstance(vjp, dict) else [vjp]), *pole.values(), *(uses or {}).values()]
    cdef bint reads_shapes = any(["input_shapes" in names_read_by(each) for each in functions if each is not None])
    prim.tail = len(prim.outputs) + len(prim.residuals) + reads_shapes
    if isinstance(vjp, dict):
        prim.rules = tuple([rule and Rule(rule, prim) for rule in vjp.values()])
    elif vjp is not None:
        prim.joint = Rule(vjp, prim)
    prim.linear = linear is True
    prim.linear_in = 0 if prim.linear else input_bits(prim, linear)
    if pole:
        [(steep_input, distance)] = pole.items()
        prim.pole, prim.pole_at = Rule(distance, prim), prim.inputs.index(steep_input)
        keep_for_input(prim, prim.pole_at, prim.pole.kept)
    if uses is not None:
        prim.uses = tuple([uses.get(each) and Rule(uses[each], prim) for each in prim.inputs])
        for at, rule in enumerate(prim.uses):
            if rule is not None:
                keep_for_input(prim, at, (<Rule>rule).kept)
    if prim.first_order and prim.composition is not None:  # higher orders run that on the inputs
        for at in range(len(prim.inputs)):
            keep_for_input(prim, at, Kept(EVERY, 0, False, True))
    return 0


cdef int keep_for_input(Declaration prim, Py_ssize_t at, Kept more) except -1:
    """Have the tape keep `more` whenever the input at `at` needs a gradient."""
    cdef Rule rule = rule_for(prim, at)
    if rule is not None:
        keep_also(&rule.kept, more)
    return 0
