cimport cython

from ndgrad._core.kernels cimport Kernel

# Where a rule's argument comes from. A smaller number is a place in Node.saved: an input's, or from the end.
cdef enum Source:
    GRADIENT = 1000, INPUT_SHAPE, INPUT_DTYPE, INPUT_CONTEXT, ALONE, ALL_OUTPUTS, FIRST_OUTPUT

cdef enum:
    EVERY = -1  # as a set of bits, also of more inputs than it has bits

# What the tape keeps for a rule.
cdef struct Kept:
    int inputs   # a bit for each
    int results  # a bit for each output, and then for each residual
    bint shapes, anything


@cython.final
cdef class Rule:
    cdef object function
    cdef tuple sources
    cdef Kept kept
    cdef bint is_identity  # it returns the gradient as it is, so it need not be called
    cdef object replayed   # None, until a call shows that it is long enough to gain from a program


cdef class Declaration:
    cdef readonly str name
    cdef readonly tuple inputs, params, outputs, residuals
    cdef readonly object composition, view
    cdef object shape, forward
    cdef Kernel kernel
    cdef readonly bint broadcasts, updates
    cdef bint variadic, compares
    cdef bint several         # it has several outputs
    cdef bint gives_tuple     # it has several outputs, or a residual
    cdef int optional         # a bit for each input that may be None
    cdef int dtype_at, context_at  # among the params

    # A dtype rule is None for the shared dtype, a code, a function, or ANY_DTYPE.
    cdef tuple input_dtypes, result_dtypes  # None if all have the shared dtype
    cdef int code             # of a single result whose dtype is fixed, or -1

    cdef tuple rules          # a Rule or None for each input
    cdef Rule joint           # or one Rule that returns all the gradients
    cdef readonly bint first_order
    cdef bint smooth
    cdef bint quantizes       # its integers stand for floats, so backward reaches its rules
    cdef Py_ssize_t tail      # the places in Node.saved after the arguments: the results, and any inputs' shapes

    # For poles.pyx.
    cdef Rule pole            # of the input at `pole_at`
    cdef int pole_at
    cdef tuple uses           # None, or a Rule or None for each input
    cdef bint linear
    cdef int linear_in        # a bit for each input that it is linear in while the others stay fixed

    # For the compiler.
    cdef readonly bint elementwise, raises, accumulates
    cdef readonly object epilogue_row, expansion, identity


cdef dict declared()
cdef int input_code(Declaration prim, Py_ssize_t at, int shared) except -1
cdef int check_input_dtype(Declaration prim, Py_ssize_t at, int code, int shared) except -1
cdef int result_code(Declaration prim, Py_ssize_t at, tuple args, int shared) except -1


cdef inline Rule rule_for(Declaration prim, Py_ssize_t at):
    """None if no gradient passes to the input at `at`."""
    if prim.rules is None:
        return prim.joint
    return <Rule>prim.rules[at] if at < len(prim.rules) else None


cdef inline void keep_also(Kept* kept, Kept more) noexcept:
    kept.inputs |= more.inputs
    kept.results |= more.results
    kept.shapes |= more.shapes
    kept.anything |= more.anything
