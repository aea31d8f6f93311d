from ndgrad._core.array cimport NDArray

# What a Storage holds, as far as is known.
cdef enum:
    NUMBERS, TRUTHS, MIXED, AMBIGUOUS

# How a result's state follows from its operands'.
cdef enum:
    NO_RULE, COMPARES, MULTIPLIES, ADDS, SUBTRACTS, JOINS, KEEPS

cdef char state_after(int rule, tuple operands) except -1
cpdef object derived(int rule, object result, tuple operands)
cdef void note_write(NDArray target, char state) noexcept


cdef inline bint is_marked(object item) noexcept:
    return isinstance(item, NDArray) and (<NDArray>item).storage.truth != NUMBERS
