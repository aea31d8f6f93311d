"""Finds the true elements of a mask. It is no kernel, since the shape of its result depends on values."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from ndgrad._core.array cimport NDArray, data_of, new_array, share
from ndgrad._core.dtypes cimport BOOL, INT64, UINT8
from ndgrad._core.kernels cimport contiguous, copy_of
from ndgrad._cpu.parallel cimport ceil_div, parallel_for

cdef enum:
    BLOCK = 1 << 14  # flags

cdef struct Job:
    const uint8_t* flags
    int64_t size
    int64_t* ends  # for each block, the true flags in it; and then in it and all before it
    int64_t* places


cdef inline uint64_t eight_at(const uint8_t* flags) noexcept nogil:
    cdef uint64_t eight
    memcpy(&eight, flags, 8)
    return eight


cdef void count_blocks(void* data, int64_t begin, int64_t end, int _thread) noexcept nogil:
    cdef Job job = (<Job*>data)[0]
    cdef int64_t block, at, stop, count
    for block in range(begin, end):
        at, stop, count = block * BLOCK, min((block + 1) * BLOCK, job.size), 0
        while at + 8 <= stop:  # the product adds up eight bytes of 0 and 1 in its highest
            count += (eight_at(job.flags + at) & <uint64_t>0x0101010101010101) * <uint64_t>0x0101010101010101 >> 56
            at += 8
        for at in range(at, stop):
            count += job.flags[at] & 1
        job.ends[block] = count


cdef void list_blocks(void* data, int64_t begin, int64_t end, int _thread) noexcept nogil:
    """Each place is written, and stays if its flag is set, which spares a mispredicted branch."""
    cdef Job job = (<Job*>data)[0]
    cdef int64_t k, at = begin * BLOCK, found = job.ends[begin - 1] if begin else 0, last = job.ends[end - 1]
    while found + 8 <= last and at + 8 <= job.size:
        if eight_at(job.flags + at):
            for k in range(8):
                job.places[found] = at + k
                found += job.flags[at + k] & 1
        at += 8
    while found < last and at < job.size:
        if at + 8 <= job.size and not eight_at(job.flags + at):
            at += 8
            continue
        job.places[found] = at
        found, at = found + (job.flags[at] & 1), at + 1
    for found in range(found, last):  # only if another thread was writing the mask, but kernels trust an index
        job.places[found] = 0


def true_places(NDArray mask not None):
    """The positions, in the flattened array, of the elements of an array on the host that are not zero."""
    if mask.code == BOOL and mask.storage.block.exports:  # another library's bools may be any byte
        mask = copy_of(mask, UINT8)
    cdef NDArray flags = share(contiguous(mask)) if mask.code == BOOL else copy_of(mask, BOOL)
    cdef int64_t block, blocks = ceil_div(flags.size, BLOCK)
    cdef NDArray places, ends = new_array((blocks,), INT64, mask.context)
    cdef Job job = Job(<const uint8_t*>data_of(flags), flags.size, <int64_t*>data_of(ends), NULL)
    parallel_for(count_blocks, &job, blocks, flags.size / 4)
    for block in range(1, blocks):
        job.ends[block] += job.ends[block - 1]
    places = new_array((job.ends[blocks - 1] if blocks else 0,), INT64, mask.context)
    job.places = <int64_t*>data_of(places)
    parallel_for(list_blocks, &job, blocks, flags.size + 2 * places.size)
    return places
