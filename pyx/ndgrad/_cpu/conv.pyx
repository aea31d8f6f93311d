"""Convolution and its two gradients, which all run as convolutions in three dimensions."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._core.dtypes cimport DTYPE_COUNT, FLOAT32
from ndgrad._cpu.chain cimport Epilogue
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.matmul cimport Loops, Schedule, loops_for, run_products
from ndgrad._cpu.parallel cimport ceil_div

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

# Where each method pays. These are rules of thumb: beside each is the need that it meets.
cdef enum:
    # depthwise.cpp has a channel in each lane.
    DEPTHWISE_LEAST_GROUPS = 8  # a vector of float32 with AVX2
    DEPTHWISE_MOST_PIXELS = 4096  # with a vector for each, the padded image takes at most 256 KiB of the level 2 cache

    # planewise.cpp has a vector along each row, and copies a strip of rows between margins.
    PLANEWISE_LEAST_ROWS = 4  # it computes this many at once
    PLANEWISE_LEAST_COLUMNS = 12  # for each step of the stride; shorter rows leave too many lanes idle
    PLANEWISE_MOST_COLUMNS = 2048  # this and the next keep the padded rows in the cache
    PLANEWISE_MOST_REACH = 32  # of the taps, and of the padding

    # Winograd's method. Costs are estimates for one pair of a channel and a filter, in multiply-adds.
    WINOGRAD_LEAST_CHANNELS = 16  # and filters: its lanes hold those, and the widest vector has this many
    TILE_PRODUCT_COST = 50  # the 36 products of a tile, with an allowance for loading and storing their sums
    TILE_TRANSFORM_COST = 500  # of a tile of the image, which all filters share; or of results, which all channels do
    FILTER_TRANSFORM_COST = 400
    DIRECT_POSITION_COST = 8  # under its 9 products, so that a close call goes to the direct method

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


cdef inline bint is_depthwise(const ConvJob* job) noexcept:
    return job.channels == job.filters == 1


cdef bint is_small_depthwise(const ConvJob* job) noexcept:
    cdef double pixels = 1
    cdef int at
    for at in range(3):
        pixels *= job.axes[at].image + 2 * job.axes[at].pad
    return is_depthwise(job) and job.groups >= DEPTHWISE_LEAST_GROUPS and pixels <= DEPTHWISE_MOST_PIXELS


cdef inline bint is_2d(const ConvJob* job) noexcept:
    return job.axes[0].image == 1 and is_pointwise(&job.axes[0])


cdef inline bint is_plain_product(const ConvJob* job) noexcept:
    return is_pointwise(&job.axes[0]) and is_pointwise(&job.axes[1]) and is_pointwise(&job.axes[2])


cdef bint suits_planewise(const ConvJob* job, Pass which) noexcept:
    cdef const ConvAxis* axis
    cdef int64_t most_stride = 2 if which == FORWARD else 1  # it has loops for no others
    if which == WEIGHT_GRAD or not is_depthwise(job) or not is_2d(job):
        return False
    for at in range(1, 3):
        axis = &job.axes[at]
        if axis.stride > most_stride or max(axis.taps * axis.dilate, axis.pad) > PLANEWISE_MOST_REACH:
            return False
    return (job.axes[1].output >= PLANEWISE_LEAST_ROWS
            and PLANEWISE_LEAST_COLUMNS * job.axes[2].stride <= job.axes[2].output <= PLANEWISE_MOST_COLUMNS)


cdef inline bint fits_winograd(const ConvAxis* axis) noexcept:
    """With more padding, that of the input's gradient would be negative."""
    return axis.taps == 3 and axis.stride == 1 and axis.dilate == 1 and axis.pad <= 2


cdef bint suits_winograd(const ConvJob* job) noexcept:
    if job.groups > 1 or not is_2d(job) or not fits_winograd(&job.axes[1]) or not fits_winograd(&job.axes[2]):
        return False
    if min(job.channels, job.filters) < WINOGRAD_LEAST_CHANNELS:
        return False
    cdef int64_t rows = job.axes[1].output, columns = job.axes[2].output
    cdef double positions = <double>job.images * rows * columns
    cdef double tiles = <double>job.images * ceil_div(rows, 4) * ceil_div(columns, 4)  # each has 4x4 results
    cdef double transform = TILE_TRANSFORM_COST
    cdef double tile_cost = <double>TILE_PRODUCT_COST + transform / job.channels + transform / job.filters
    return tiles * tile_cost + <double>FILTER_TRANSFORM_COST < <double>DIRECT_POSITION_COST * positions


cdef int run(Pass which, NDArray out, NDArray first, NDArray second, tuple roles, object geometry,
             Epilogue epilogue) except -1:
    cdef ConvJob job
    cdef NDArray x, w, y
    x, w, y = roles
    describe(&job, x, w, y, geometry)
    job.first, job.second = data_of(first), data_of(second)
    cdef double products = <double>y.size * (w.size // (job.groups * job.filters)) if x.size and w.size else 0
    cdef double elements = 4.0 * x.size + w.size + y.size  # the image counts extra, since it is unfolded
    if out.code == FLOAT32 and suits_winograd(&job):
        job.needs_direct = False
        run_products(&winograd[<int>which], &job.schedule, out, products, elements, epilogue)
        if not job.needs_direct:
            return 0
    # The faster methods multiply every tap by a margin of zeros, which an infinite one would turn into NaN.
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
