"""Groups equal keys, and checks their order. These are no kernels, since their results' shapes depend on values."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from ndgrad._core.array cimport NDArray, data_of, new_array, share
from ndgrad._core.dtypes cimport INT64
from ndgrad._core.kernels cimport contiguous, copy_of
from ndgrad._core.storage cimport leading_zeros

from ndgrad._core.views import narrowed

cdef enum:
    LEAST_BITS = 8   # of a digit
    MOST_BITS = 18   # whose counts still fit the second cache
    RADIX_BITS = 11  # of each of several digits


cdef inline int bits_for(int64_t count) noexcept:
    return 64 - leading_zeros(count - 1) if count > 1 else 1


cdef inline int64_t* words(NDArray array) noexcept:
    return <int64_t*>data_of(array)


cdef void sort_by_digit(int64_t* out, const int64_t* items, int64_t count, int64_t* starts, int shift, int bits,
                        bint gives_order) noexcept nogil:
    """One stable pass of a radix sort. It leaves the end of each digit's items in `starts`."""
    cdef int64_t at, digit, place, total = 0, mask = (<int64_t>1 << bits) - 1
    memset(starts, 0, (mask + 1) * sizeof(int64_t))
    for at in range(count):
        starts[items[at] >> shift & mask] += 1
    for at in range(mask + 1):
        starts[at], total = total, total + starts[at]
    for at in range(count):
        digit = items[at] >> shift & mask
        place = starts[digit]
        starts[digit] = place + 1
        out[place] = at if gives_order else items[at]


cdef NDArray vector(int64_t length, NDArray like):
    return new_array((length,), INT64, like.context)


cdef tuple by_counting(NDArray keys, int bits):
    """For keys of one digit, whose counts already say where each group ends."""
    cdef int64_t key, found = 0, length = <int64_t>1 << bits, most = min(keys.size, length) + 1
    cdef NDArray order = vector(keys.size, keys), counts = vector(length, keys)
    cdef NDArray distinct = vector(most, keys), starts = vector(most + 1, keys)
    cdef int64_t* ends = words(counts)
    sort_by_digit(words(order), words(keys), keys.size, ends, 0, bits, True)
    words(starts)[0] = 0
    for key in range(length):
        words(distinct)[found], words(starts)[found + 1] = key, ends[key]
        found += ends[key] > words(starts)[found]
    return order, narrowed(distinct, 0, 0, found), narrowed(starts, 0, 0, found + 1)


cdef tuple by_radix(NDArray keys, int bits, int passes):
    """Each key is sorted in one word with its position."""
    cdef int64_t at, key, found = 0, previous = -1, count = keys.size
    cdef int low = bits_for(count)
    cdef NDArray order = vector(count, keys), distinct = vector(count, keys), starts = vector(count + 1, keys)
    cdef NDArray counts = vector(<int64_t>1 << bits, keys)
    cdef const int64_t* given = words(keys)
    cdef int64_t* items = words(order)
    for at in range(count):
        items[at] = given[at] << low | at
    for at in range(passes):
        sort_by_digit(words(distinct), words(order), count, words(counts), low + at * bits, bits, False)
        order, distinct = distinct, order
    items = words(order)
    cdef int64_t* uniques = words(distinct)
    cdef int64_t* firsts = words(starts)
    for at in range(count):
        key = items[at] >> low
        items[at] -= key << low
        uniques[found], firsts[found] = key, at
        found, previous = found + (key != previous), key
    firsts[found] = count
    return order, narrowed(distinct, 0, 0, found), narrowed(starts, 0, 0, found + 1)


def can_group(int64_t count, int64_t length):
    return bits_for(count) + bits_for(length) < 64


def grouped(NDArray keys not None, int64_t length):
    """For a vector of int64 below `length`, on the host, if `can_group`: its stable order, its distinct keys, and where
    in that order each of those starts, with the last one's end."""
    keys = copy_of(keys) if keys.storage.block.exports else share(contiguous(keys))
    cdef int needed = bits_for(length), most = min(max(bits_for(keys.size) + 1, <int>LEAST_BITS), <int>MOST_BITS)
    if needed <= most:
        return by_counting(keys, needed)
    cdef int passes = (needed + RADIX_BITS - 1) // RADIX_BITS
    return by_radix(keys, (needed + passes - 1) // passes, passes)


cdef inline int64_t falls(const int64_t* keys, int64_t begin, int64_t end) noexcept nogil:
    """How many keys are no greater than the one before."""
    cdef int64_t at, found = 0
    for at in range(begin + 1, end):
        found += keys[at] <= keys[at - 1]
    return found


def ascends(NDArray keys not None):
    """Whether each of a vector of int64 on the host is greater than the one before."""
    keys = contiguous(keys)
    return not (falls(words(keys), 0, min(keys.size, 16)) or falls(words(keys), 0, keys.size))


def is_canonical(NDArray indptr not None, NDArray indices not None, int64_t columns):
    """Whether these vectors of int64 on the host make CSR rows, whose columns ascend and are in range."""
    indptr, indices = contiguous(indptr), contiguous(indices)
    cdef const int64_t* given = words(indices)
    cdef int64_t row, begin, end = 0, between_rows = 0
    if not indptr.size or words(indptr)[0] != 0:
        return False
    for row in range(1, indptr.size):
        begin, end = end, words(indptr)[row]
        if end < begin or end > indices.size:
            return False
        if begin < end:
            if given[begin] < 0 or given[end - 1] >= columns:
                return False
            between_rows += begin > 0 and given[begin] <= given[begin - 1]
    return end == indices.size and falls(given, 0, end) == between_rows


def rows_between(NDArray indptr not None, int64_t count):
    """The row of each of the `count` elements that these row pointers on the host share out."""
    indptr = contiguous(indptr)
    cdef NDArray rows = vector(count, indptr)
    cdef int64_t* out = words(rows)
    cdef const int64_t* starts = words(indptr)
    cdef int64_t row, at
    for row in range(indptr.size - 1):
        for at in range(starts[row], starts[row + 1]):
            out[at] = row
    return rows
