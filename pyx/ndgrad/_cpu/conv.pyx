"""Convolution and its two gradients, which all run as convolutions in three dimensions."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._core.dtypes cimport DTYPE_COUNT, FLOAT32
from ndgrad._cpu.chain cimport Epilogue
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.matmul cimport Loops, Schedule, loops_for, run_products

from ndgrad._core.kernels import kernel

cdef extern from "jobs/conv.h":
    ctypedef enum Pass:
        FORWARD, INPUT_GRAD, WEIGHT_GRAD

    ctypedef struct ConvAxis:
        int64_t image, output, taps, stride, pad, dilate

    ctypedef struct ConvJob:
        Schedule schedule
        const char* first
        const char* second
        int64_t images, groups, channels, filters
        ConvAxis axes[3]
        int64_t needs_direct

    ctypedef bint (*FiniteLoop)(const void* values, int64_t count) noexcept nogil

cdef enum:
    DEPTHWISE_PIXELS = 4096  # with a vector for each, the padded image stays in the level 2 cache

cdef Loops general[3]
cdef Loops depthwise[3]
cdef Loops planewise[3]
cdef Loops winograd[3]
for at, suffix in enumerate(("", "_input_grad", "_weight_grad")):
    planewise[at], winograd[at] = loops_for("planewise" + suffix), loops_for("winograd" + suffix)
    general[at], depthwise[at] = loops_for("conv" + suffix), loops_for("depthwise" + suffix)
cdef Loops scatter = loops_for("scatter_input_grad")

cdef FiniteLoop all_finite[DTYPE_COUNT]
for code in range(DTYPE_COUNT):
    all_finite[code] = <FiniteLoop>find_loop("weights_are_finite", code)


cdef inline bint is_pointwise(const ConvAxis* axis) noexcept:
    return axis.taps == 1 and axis.stride == 1 and axis.pad == 0


cdef int describe(ConvJob* job, NDArray x, NDArray w, NDArray y, object geometry) except -1:
    cdef ConvAxis axis
    cdef ConvAxis* last = NULL
    cdef Py_ssize_t at, free = 3
    stride, pad, dilate, job.groups = geometry
    job.images, job.channels, job.filters = x.shape[0], w.shape[1], w.shape[0] // job.groups
    for at in reversed(range(len(stride))):
        axis = ConvAxis(x.shape[at + 2], y.shape[at + 2], w.shape[at + 2], stride[at], pad[at], dilate[at])
        if last != NULL and is_pointwise(last) and is_pointwise(&axis):
            last.image = last.output = last.image * axis.image  # long lines are copied faster
        else:
            free -= 1
            last = &job.axes[free]
            last[0] = axis
    for at in range(free):
        job.axes[at] = ConvAxis(1, 1, 1, 1, 0, 1)
    return 0


cdef bint is_small_depthwise(const ConvJob* job) noexcept:
    cdef double pixels = 1
    cdef int at
    for at in range(3):
        pixels *= job.axes[at].image + 2 * job.axes[at].pad
    return job.channels == job.filters == 1 and job.groups >= 8 and pixels <= DEPTHWISE_PIXELS


cdef inline bint is_flat(const ConvJob* job) noexcept:
    return job.axes[0].image == 1 and is_pointwise(&job.axes[0])


cdef inline bint is_plain_product(const ConvJob* job) noexcept:
    return is_pointwise(&job.axes[0]) and is_pointwise(&job.axes[1]) and is_pointwise(&job.axes[2])


cdef bint suits_planewise(const ConvJob* job, Pass which) noexcept:
    """The limits keep the padded rows in the cache."""
    cdef const ConvAxis* axis
    for at in range(1, 3):
        axis = &job.axes[at]
        if axis.stride > (2 if which == FORWARD else 1) or max(axis.taps * axis.dilate, axis.pad) > 32:
            return False
    return (which != WEIGHT_GRAD and job.channels == job.filters == 1 and is_flat(job) and job.axes[1].output >= 4
            and 12 * job.axes[2].stride <= job.axes[2].output <= 2048)


cdef bint suits_winograd(const ConvJob* job) noexcept:
    """Whether it takes clearly fewer cycles, counted for each pair of a channel and a filter."""
    cdef double tiles = job.images, positions = job.images
    cdef const ConvAxis* axis
    for at in range(1, 3):
        axis = &job.axes[at]
        if axis.taps != 3 or axis.stride != 1 or axis.dilate != 1 or axis.pad > 2:
            return False
        tiles, positions = tiles * ((axis.output + 3) // 4), positions * axis.output
    if job.groups > 1 or not is_flat(job) or min(job.channels, job.filters) < 16:
        return False
    return tiles * (50 + 500.0 / job.channels + 500.0 / job.filters) + 400 < 8 * positions


cdef int run(Pass which, NDArray out, NDArray first, NDArray second, tuple roles, object geometry,
             Epilogue epilogue) except -1:
    cdef ConvJob job
    cdef NDArray x, w, y
    x, w, y = roles
    describe(&job, x, w, y, geometry)
    job.first, job.second = data_of(first), data_of(second)
    cdef double products = <double>y.size * (w.size // (job.groups * job.filters)) if x.size and w.size else 0
    cdef double elements = 4.0 * x.size + w.size + y.size
    if out.code == FLOAT32 and suits_winograd(&job):
        job.needs_direct = False
        run_products(&winograd[<int>which], &job.schedule, out, products, elements, epilogue)
        if not job.needs_direct:
            return 0
    if which == INPUT_GRAD and not is_plain_product(&job) and not all_finite[w.code](job.second, w.size):
        return run_products(&scatter, &job.schedule, out, products, elements, epilogue)
    cdef Loops* loops = &general[0]
    if suits_planewise(&job, which):
        loops = &planewise[0]
    elif is_small_depthwise(&job):
        loops = &depthwise[0]
    return run_products(loops + <int>which, &job.schedule, out, products, elements, epilogue)


@kernel("conv", dtypes_with("conv"))
def conv(NDArray out, NDArray x, NDArray w, geometry, Epilogue epilogue=None):
    run(FORWARD, out, x, w, (x, w, out), geometry, epilogue)


@kernel("conv_input_grad", dtypes_with("conv"))
def conv_input_grad(NDArray out, NDArray y, NDArray w, geometry, _shape, Epilogue epilogue=None):
    run(INPUT_GRAD, out, y, w, (out, w, y), geometry, epilogue)


@kernel("conv_weight_grad", dtypes_with("conv"))
def conv_weight_grad(NDArray out, NDArray x, NDArray y, geometry, _shape):
    run(WEIGHT_GRAD, out, x, y, (x, out, y), geometry, None)
