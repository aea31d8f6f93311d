"""The kernel that checks the labels of connectionist temporal classification, and lists their states."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of

import numpy

from ndgrad._core.kernels import kernel


def bad_length(str name, most):
    return f"each of {name} must be a number from 0 to {most}"


def bad_label(classes, bint first):
    low, blank = (1, 0) if first else (0, classes - 1)
    return f"each label must be a class from {low} to {low + classes - 2}, as class {blank} is the blank"


cdef inline bint is_within(double value, int64_t count) noexcept:
    return -1 < value < count


cdef int64_t given_length(str name, NDArray lengths, int64_t sample, int64_t most) except -1:
    cdef double length = (<double*>data_of(lengths))[sample]
    if not is_within(length, most + 1):
        raise ValueError(bad_length(name, most))
    return <int64_t>length


@kernel("ctc_states", (numpy.float64,))
def ctc_states(NDArray out, NDArray label, NDArray times, NDArray sizes, int64_t steps, int64_t classes, bint first):
    cdef int64_t batch = label.shape[0], width = label.shape[1], blank = 0 if first else classes - 1, sample, size, at
    cdef int64_t* row
    cdef double* symbols
    for sample in range(batch):
        row, symbols = <int64_t*>data_of(out) + sample * (2 * width + 3), <double*>data_of(label) + sample * width
        row[0] = steps if times is None else given_length("data_lengths", times, sample, steps)
        size = 0 if sizes is None else given_length("label_lengths", sizes, sample, width)
        while sizes is None and size < width and symbols[size] != (0 if first else -1):
            size += 1
        row[1] = size
        for at in range(2 * width + 1):
            row[2 + at] = blank
        for at in range(size):
            if not is_within(symbols[at] - first, classes - 1):
                raise ValueError(bad_label(classes, first))
            row[3 + 2 * at] = <int64_t>(symbols[at] - first) + first
