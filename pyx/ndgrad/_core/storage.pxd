cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from ndgrad._core.device cimport Device


@cython.final
cdef class Block:
    cdef char* data
    cdef int64_t nbytes
    cdef Device device
    cdef object owner       # keeps foreign memory alive
    cdef dict derived       # None, or Blocks that were computed from this one, such as packed weights; see derived.pyx
    cdef int exports        # outsiders that can write here; an exported block is never shared
    cdef short size_class   # 0 unless the memory goes back to the cache
    cdef char readonly
    cdef char literal       # a device's constant that is still in `small`, so that a kernel can take it by value
    cdef char piecemeal     # it is written a part at a time, so the tape copies a part and does not hold the whole
    cdef char served        # in how many calls of `serve` it has been an input since its last write, up to 2
    cdef double small[4]


# A weak reference to a Storage that tells only whether it exists. Python's own would slow a reshape by a fifth.
@cython.final
cdef class Life:
    cdef bint ended


# Held by one Storage alone: its own Life, and those of what it was copied out of; see extracts.pyx. The middle of a
# chain may be gone before a write, so the root counts too.
@cython.final
cdef class Lineage:
    cdef Life own, source, root


# What the tape knows of the writes to a Storage. It outlives the Storage, and does not keep its memory.
@cython.final
cdef class Writes:
    cdef int64_t last        # on the tape's clock
    cdef object overwritten  # since its arrays were recorded: None, True for every element, or a bool array of them
    cdef Life life           # of the Storage


@cython.final
cdef class Storage:
    cdef Block block
    cdef Writes writes     # None until the tape needs to know
    cdef Lineage lineage   # None until something needs it
    cdef char has_history  # it holds a recorded result
    cdef char extracted    # how it was copied out of another, or 0
    cdef char truth        # whether it holds the results of comparisons; see masks.pyx


cdef Block new_block(int64_t nbytes, Device device=*)
cdef Block zero_block(int64_t nbytes)
cdef bint has_room(int64_t nbytes) noexcept
cdef Block foreign_block(char* data, int64_t nbytes, Device device, object owner, bint readonly)
cpdef int64_t bytes_taken() noexcept
cdef Storage new_storage(Block block)
cdef Lineage lineage_of(Storage storage)
cdef Life life_of(Storage storage)
cdef Writes writes_of(Storage storage)

cdef extern from "Python.h":
    Py_ssize_t references "Py_REFCNT"(PyObject*)
    int leading_zeros "__builtin_clzll"(unsigned long long)


cdef inline int class_of(int64_t nbytes) noexcept:
    """The size class of more than 8 bytes. Eight to each doubling waste an eighth at most."""
    cdef int shift = 60 - leading_zeros(nbytes - 1)
    return 8 * shift + ((nbytes - 1) >> shift) - 8


cdef inline int64_t capacity(int size_class) noexcept:
    return <int64_t>(9 + size_class % 8) << (size_class // 8)


cdef inline bint is_shared(Storage storage) noexcept:
    """Whether a write must first take a block of its own."""
    return references(<PyObject*>storage.block) > 1 and storage.block.exports == 0


cdef inline bint is_reusable(Storage storage) noexcept:
    """Whether a kernel may write here without `own`, if no other array has this Storage."""
    return (references(<PyObject*>storage.block) == 1 and storage.block.exports == 0
            and storage.block.derived is None)
