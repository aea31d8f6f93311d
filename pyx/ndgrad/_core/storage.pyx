"""Memory. Views of an array share its Storage; lazy copies and the tape share only its Block.

A write swaps a shared Block for a private one, so every view sees the write and no copy does.
"""

cimport cython
from libc.stdint cimport INT64_MAX, int64_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset
from posix.resource cimport RLIMIT_AS, RLIMIT_DATA, getrlimit, rlimit
from posix.stdlib cimport posix_memalign

from ndgrad._core.device cimport Device

import _thread
import os
import time

from ndgrad._base.machine import memory_limit

cdef extern from *:
    """
    #include <sys/mman.h>
    #ifdef MADV_HUGEPAGE
    #define prefer_huge_pages(data, nbytes) madvise(data, nbytes, MADV_HUGEPAGE)
    #else
    #define prefer_huge_pages(data, nbytes)
    #endif
    #ifdef MADV_FREE
    #define offer_pages(data, nbytes) madvise(data, nbytes, MADV_FREE)
    #else
    #define offer_pages(data, nbytes)
    #endif
    #ifdef __GLIBC__
    #include <malloc.h>
    #define return_free_pages() malloc_trim(0)
    #else
    #define return_free_pages()
    #endif
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #define UNDER_ASAN 1
    #define forbid(data, nbytes) __asan_poison_memory_region(data, nbytes)
    #else
    #define UNDER_ASAN 0
    #define forbid(data, nbytes)
    #endif
    """
    void prefer_huge_pages(void* data, size_t nbytes)
    void offer_pages(void* data, size_t nbytes)  # the system takes them only if it runs short
    void return_free_pages()  # `free` keeps all but the largest blocks for the process
    # AddressSanitizer must see the end of each block and of its life, so nothing is inline or cached under it.
    const bint UNDER_ASAN
    void forbid(void* data, size_t nbytes)

cdef enum:
    CACHE_LINE = 64
    PAGE = 4096
    HUGE_PAGE = 2 << 20
    CLASS_COUNT = 8 * 64
    CACHE_SLACK = 32 << 20
    PATIENCE = 30  # seconds for which a busy process keeps memory that it does not use

cdef int64_t limit = memory_limit()
cdef int64_t cache_limit = 0 if UNDER_ASAN else limit // 3, cache_kept = min(limit // 8, 1 << 30)
SANITIZED = UNDER_ASAN
POISON = os.environ.get("NDGRAD_POISON") == "1"
cdef bint poison = POISON

# Fresh pages are slow, so freed memory waits in one linked list for each size class. The GIL guards it.
cdef void* cache[CLASS_COUNT]
cdef int64_t cached = 0, in_use = 0, peak = 0, taken = 0
# For `tend_cache`: the least that has been cached, and the bytes that were asked for, since it last looked.
cdef int64_t least_cached = 0, asked = 0
cdef bint tended = False


cdef inline void* pop(int size_class) noexcept:
    global cached, least_cached
    cdef void* data = cache[size_class]
    cache[size_class] = (<void**>data)[0]
    cached -= capacity(size_class)
    least_cached = min(least_cached, cached)
    return data


cdef void trim(int64_t keep) noexcept:
    cdef int size_class = CLASS_COUNT - 1
    while cached > keep and size_class > 0:
        if cache[size_class] == NULL:
            size_class -= 1
        else:
            free(pop(size_class))


cdef void* acquire(int size_class) noexcept:
    global in_use, peak, asked
    cdef int64_t nbytes = capacity(size_class)
    # An output that starts just past its input within a page would stall loads behind unrelated stores.
    cdef size_t alignment = HUGE_PAGE if nbytes >= HUGE_PAGE else PAGE if nbytes >= 8 * PAGE else CACHE_LINE
    cdef void* data = NULL
    if cache[size_class] != NULL:
        data = pop(size_class)
    else:
        # The cache may raise the process's peak by half, and never to near the limit.
        trim(min(max(peak, in_use + nbytes) // 2 * 3 + CACHE_SLACK, limit // 4 * 3) - in_use - nbytes)
        if posix_memalign(&data, alignment, nbytes) != 0:
            trim(0)
            if posix_memalign(&data, alignment, nbytes) != 0:
                return NULL
        if nbytes >= HUGE_PAGE:
            prefer_huge_pages(data, nbytes)
    asked += nbytes
    in_use += nbytes
    peak = max(peak, in_use)
    return data


cdef int64_t address_room() noexcept:
    """The least of the limits that `ulimit -v` and `-d` set, or else more than any cache."""
    cdef rlimit space, data
    getrlimit(RLIMIT_AS, &space)
    getrlimit(RLIMIT_DATA, &data)
    return min(<uint64_t>space.rlim_cur, <uint64_t>data.rlim_cur, <uint64_t>INT64_MAX)


cdef void release(void* data, int size_class) noexcept:
    global cached, in_use
    cdef int64_t nbytes = capacity(size_class), most = cache_limit
    in_use -= nbytes
    if nbytes >= 2 * HUGE_PAGE:
        most = min(most, address_room() // 16)  # NumPy cannot ask us for what it lacks
    if nbytes > most:
        free(data)
        return
    trim(most - nbytes)
    if cached + nbytes > cache_kept and nbytes >= 2 * HUGE_PAGE:
        # Whole huge pages, without the first, which holds the link.
        offer_pages(<char*>data + <int64_t>HUGE_PAGE, (nbytes // HUGE_PAGE - 1) * HUGE_PAGE)
    (<void**>data)[0] = cache[size_class]
    cache[size_class] = data
    cached += nbytes
    if cached > CACHE_SLACK and not tended:
        start_tending()


cdef void start_tending() noexcept:
    """Any deallocation may get here, so this takes none of the locks of `threading`."""
    global tended
    tended = True
    try:
        _thread.start_new_thread(tend_cache, ())
    except Exception:  # Python is shutting down, or has no thread to spare
        trim(0)


def tend_cache():
    """Each second, gives back the whole cache if the process is idle, and otherwise what has long been unused."""
    global tended, asked, least_cached, peak
    cdef int seconds = 0
    cdef bint is_idle = False
    least_cached = cached
    while not is_idle:
        asked, seconds = 0, seconds + 1
        time.sleep(1)
        is_idle = asked <= cached // 64
        if is_idle or seconds % PATIENCE == 0 and least_cached > CACHE_SLACK:
            trim(0 if is_idle else cached - least_cached)
            return_free_pages()
            peak = in_use + cached
        if seconds % PATIENCE == 0:
            least_cached = cached
    tended = False


def _after_fork():
    global tended
    tended = False


os.register_at_fork(after_in_child=_after_fork)


@cython.final
@cython.no_gc
@cython.freelist(2048)  # enough for the arrays of a small graph, which come and go together
cdef class Block:
    def __dealloc__(self):
        if self.size_class:
            release(self.data, self.size_class)
        elif self.device is not None and self.data != NULL and self.owner is None and not self.literal:
            self.device.release(self.data, self.nbytes)


@cython.final
@cython.no_gc
@cython.freelist(2048)
cdef class Storage:
    pass


@cython.final
@cython.no_gc
@cython.freelist(2048)
cdef class Life:
    pass


@cython.final
@cython.no_gc
@cython.freelist(2048)
cdef class Lineage:
    def __dealloc__(self):  # one on every Storage would slow small operators by 2%
        if self.own is not None:
            self.own.ended = True


@cython.final
@cython.no_gc
cdef class Writes:
    pass


cdef Lineage lineage_of(Storage storage):
    if storage.lineage is None:
        storage.lineage = Lineage.__new__(Lineage)
    return storage.lineage


cdef Life life_of(Storage storage):
    cdef Lineage lineage = lineage_of(storage)
    if lineage.own is None:
        lineage.own = Life.__new__(Life)
    return lineage.own


cdef Writes writes_of(Storage storage):
    if storage.writes is None:
        storage.writes = Writes.__new__(Writes)
        storage.writes.life = life_of(storage)
    return storage.writes


cdef Block new_block(int64_t nbytes, Device device=None):
    global taken
    cdef Block block = Block.__new__(Block)
    cdef int size_class
    block.nbytes = nbytes
    taken += nbytes
    if device is not None:
        block.device = device
        if nbytes:
            block.data = device.allocate(nbytes, block)
        return block
    if nbytes <= <int64_t>sizeof(block.small) and not UNDER_ASAN:
        block.data = <char*>block.small
    else:
        size_class = class_of(max(nbytes, <int64_t>sizeof(block.small)))
        # The system would promise more than it has, and kill the process when the pages are touched.
        if nbytes <= limit - in_use:
            block.data = <char*>acquire(size_class)
        if block.data == NULL:
            raise MemoryError(f"cannot allocate {nbytes} bytes: arrays hold {in_use} of the {limit} available")
        block.size_class = size_class
        forbid(block.data + nbytes, capacity(size_class) - nbytes)
    if poison:
        memset(block.data, 0xFF, nbytes)  # NaN in every float type
    return block


@cython.final
@cython.no_gc
cdef class Cleared:
    """The owner of memory from `calloc`."""

    cdef void* data
    cdef int64_t nbytes

    def __dealloc__(self):
        global in_use
        in_use -= self.nbytes
        free(self.data)


cdef Block zero_block(int64_t nbytes):
    """Zeros on the host. The system gives a large block its pages only when they are written."""
    global in_use, taken
    cdef Cleared owner = Cleared.__new__(Cleared)
    cdef Block block = Block.__new__(Block)
    if nbytes <= limit - in_use:
        owner.data = calloc(nbytes + CACHE_LINE, 1)
    if owner.data == NULL:
        block = new_block(nbytes)  # which makes room, or says why it cannot
        memset(block.data, 0, nbytes)
        return block
    owner.nbytes, in_use, taken = nbytes, in_use + nbytes, taken + nbytes
    block.data = <char*>((<size_t>owner.data + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE)
    block.nbytes, block.owner = nbytes, owner
    return block


cdef bint has_room(int64_t nbytes) noexcept:
    """Whether a copy that only saves time may take this much."""
    return in_use + nbytes <= limit // 2


cdef Block foreign_block(char* data, int64_t nbytes, Device device, object owner, bint readonly):
    cdef Block block = Block.__new__(Block)
    block.data, block.nbytes, block.owner, block.readonly = data, nbytes, owner, readonly
    block.device, block.exports = device, 1
    return block


cdef Storage new_storage(Block block):
    cdef Storage storage = Storage.__new__(Storage)
    storage.block = block
    return storage


def empty_cache():
    """Give cached memory back to the system."""
    global peak
    trim(0)
    return_free_pages()
    peak = in_use


def memory_stats():
    """Bytes held by arrays, and bytes waiting in the cache."""
    return in_use, cached


cpdef int64_t bytes_taken() noexcept:
    """By all the arrays ever made, on any device."""
    return taken
