from ndgrad._core.sums cimport Slot


cdef bint has_sparse_buffer(Slot slot) noexcept
cdef list run_pass(list heads, list head_grads, set targets, bint linked, bint retain, bint training)
