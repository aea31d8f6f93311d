"""Cuts a GPU's memory into chunks, and merges those that are freed. It calls neither the driver nor Python code, so
the collector and other threads cannot come between its steps.

Small chunks have segments of their own, or one that lasts would keep a large segment from ever being whole again.
"""

cimport cython
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free

from ndgrad._core.storage cimport capacity, class_of

cdef enum:
    GRAIN = 512
    MOST_SMALL = 1 << 20
    SMALL_SEGMENT = 2 << 20
    MOST_TRIES = 16  # in each bin


cdef inline int64_t rounded(int64_t nbytes) noexcept:
    return (nbytes + GRAIN - 1) // GRAIN * GRAIN


cdef int64_t segment_size(int64_t nbytes) noexcept:
    """What to ask the driver for when no chunk is long enough. The slack serves a shape that then grows a little."""
    return SMALL_SEGMENT if nbytes <= MOST_SMALL else capacity(class_of(nbytes))


cdef Chunk* new_chunk(size_t address, int64_t size, bint is_small) noexcept:
    cdef Chunk* chunk = <Chunk*>calloc(1, sizeof(Chunk))
    if chunk != NULL:
        chunk.address, chunk.size, chunk.is_small = address, size, is_small
    return chunk


cdef inline Chunk** bin_of(Pool pool, const Chunk* chunk) noexcept:
    return &pool.bins[chunk.is_small][class_of(chunk.size)]


cdef void add_to_bin(Pool pool, Chunk* chunk) noexcept:
    cdef Chunk** first = bin_of(pool, chunk)
    chunk.is_free, chunk.previous, chunk.next = True, NULL, first[0]
    if chunk.next != NULL:
        chunk.next.previous = chunk
    first[0] = chunk


cdef void remove_from_bin(Pool pool, Chunk* chunk) noexcept:
    if chunk.previous == NULL:
        bin_of(pool, chunk)[0] = chunk.next
    else:
        chunk.previous.next = chunk.next
    if chunk.next != NULL:
        chunk.next.previous = chunk.previous
    chunk.is_free = False


cdef Chunk* best_in_bin(Chunk* chunk, int64_t size) noexcept:
    """The shortest that is long enough, and of those the lowest. A loop then meets the same addresses again, which
    CUDA graphs need."""
    cdef Chunk* best = NULL
    for _ in range(MOST_TRIES):
        if chunk == NULL:
            break
        if chunk.size >= size and (best == NULL or chunk.size < best.size
                                   or chunk.size == best.size and chunk.address < best.address):
            best = chunk
        chunk = chunk.next
    return best


cdef Chunk* find(Pool pool, int64_t size) noexcept:
    """A free chunk from the first size class that has one which is long enough."""
    cdef Chunk** bins = pool.bins[size <= MOST_SMALL]
    cdef Chunk* chunk
    cdef int size_class
    for size_class in range(class_of(size), BIN_COUNT):
        chunk = best_in_bin(bins[size_class], size)
        if chunk != NULL:
            return chunk
    return NULL


cdef size_t hand_out(Pool pool, Chunk* chunk, int64_t size) except 0:
    """What is left stays with it, unless a request of the same kind could use that."""
    cdef Chunk* rest = NULL
    if chunk.size - size > (0 if chunk.is_small else MOST_SMALL):
        rest = new_chunk(chunk.address + size, chunk.size - size, chunk.is_small)
    if rest != NULL:
        rest.before, rest.after, chunk.size = chunk, chunk.after, size
        if rest.after != NULL:
            rest.after.before = rest
        chunk.after = rest
        add_to_bin(pool, rest)
    pool.taken[chunk.address] = <size_t>chunk
    return chunk.address


cdef void absorb_next(Chunk* chunk) noexcept:
    cdef Chunk* absorbed = chunk.after
    chunk.size, chunk.after = chunk.size + absorbed.size, absorbed.after
    if chunk.after != NULL:
        chunk.after.before = chunk
    free(absorbed)


@cython.final
cdef class Pool:
    def __cinit__(self):
        self.taken = {}

    cdef size_t take(self, int64_t nbytes) except? 0:
        """An address, or 0 if it takes a new segment."""
        cdef Chunk* chunk = find(self, rounded(nbytes))
        if chunk == NULL:
            return 0
        remove_from_bin(self, chunk)
        return hand_out(self, chunk, rounded(nbytes))

    cdef size_t take_from_new(self, size_t address, int64_t size, int64_t nbytes) except 0:
        cdef Chunk* chunk = new_chunk(address, size, nbytes <= MOST_SMALL)
        if chunk == NULL:
            raise MemoryError
        return hand_out(self, chunk, rounded(nbytes))

    cdef void give_back(self, size_t address) noexcept:
        cdef Chunk* chunk = <Chunk*><size_t>self.taken.pop(address)
        if chunk.after != NULL and chunk.after.is_free:
            remove_from_bin(self, chunk.after)
            absorb_next(chunk)
        if chunk.before != NULL and chunk.before.is_free:
            chunk = chunk.before
            remove_from_bin(self, chunk)
            absorb_next(chunk)
        add_to_bin(self, chunk)

    cdef list drop_free_segments(self):
        """Their addresses."""
        cdef list addresses = []
        cdef Chunk* chunk
        cdef Chunk* following
        cdef int kind, size_class
        for kind in range(2):
            for size_class in range(BIN_COUNT):
                following = self.bins[kind][size_class]
                while following != NULL:
                    chunk, following = following, following.next
                    if chunk.before == NULL and chunk.after == NULL:
                        addresses.append(chunk.address)
                        remove_from_bin(self, chunk)
                        free(chunk)
        return addresses
