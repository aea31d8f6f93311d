"""Convolution and its two gradients, which all run as convolutions in three dimensions."""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._cpu.loops cimport dtypes_with
from ndgrad._cpu.matmul cimport Loops, Schedule, loops_for, run_products

from ndgrad._core.kernels import kernel

# These mirror simd/conv.hpp.
cdef struct Axis:
    int64_t image, output, taps, stride, pad, dilate

cdef struct Convolution:
    Schedule schedule
    char* first
    char* second
    int64_t images, groups, channels, filters
    Axis axes[3]

cdef enum Pass:
    FORWARD, INPUT_GRAD, WEIGHT_GRAD

cdef enum:
    DEPTHWISE_PIXELS = 4096  # with a vector for each, the padded image stays in the level 2 cache

cdef Loops general[3]
cdef Loops depthwise[3]
for at, suffix in enumerate(("", "_input_grad", "_weight_grad")):
    general[at], depthwise[at] = loops_for("conv" + suffix), loops_for("depthwise" + suffix)


cdef inline bint is_pointwise(const Axis* axis) noexcept:
    return axis.taps == 1 and axis.stride == 1 and axis.pad == 0


cdef int describe(Convolution* job, NDArray x, NDArray w, NDArray y, object geometry) except -1:
    cdef Axis axis
    cdef Axis* last = NULL
    cdef Py_ssize_t at, free = 3
    stride, pad, dilate, job.groups = geometry
    job.images, job.channels, job.filters = x.shape[0], w.shape[1], w.shape[0] // job.groups
    for at in reversed(range(len(stride))):
        axis = Axis(x.shape[at + 2], y.shape[at + 2], w.shape[at + 2], stride[at], pad[at], dilate[at])
        if last != NULL and is_pointwise(last) and is_pointwise(&axis):
            last.image = last.output = last.image * axis.image  # long lines are copied faster
        else:
            free -= 1
            last = &job.axes[free]
            last[0] = axis
    for at in range(free):
        job.axes[at] = Axis(1, 1, 1, 1, 0, 1)
    return 0


cdef bint is_small_depthwise(const Convolution* job) noexcept:
    cdef double pixels = 1
    cdef int at
    for at in range(3):
        pixels *= job.axes[at].image + 2 * job.axes[at].pad
    return job.channels == job.filters == 1 and job.groups >= 8 and pixels <= DEPTHWISE_PIXELS


cdef int run(Pass which, NDArray out, NDArray first, NDArray second, tuple roles, object geometry) except -1:
    cdef Convolution job
    cdef NDArray x, w, y
    x, w, y = roles
    describe(&job, x, w, y, geometry)
    job.first, job.second = data_of(first), data_of(second)
    cdef double products = <double>y.size * (w.size // (job.groups * job.filters)) if x.size and w.size else 0
    cdef Loops* loops = &depthwise[<int>which] if is_small_depthwise(&job) else &general[<int>which]
    return run_products(loops, &job.schedule, out, products, 4.0 * x.size + w.size + y.size)


@kernel("conv", dtypes_with("conv"))
def conv(NDArray out, NDArray x, NDArray w, geometry):
    run(FORWARD, out, x, w, (x, w, out), geometry)


@kernel("conv_input_grad", dtypes_with("conv"))
def conv_input_grad(NDArray out, NDArray y, NDArray w, geometry, _shape):
    run(INPUT_GRAD, out, y, w, (out, w, y), geometry)


@kernel("conv_weight_grad", dtypes_with("conv"))
def conv_weight_grad(NDArray out, NDArray x, NDArray y, geometry, _shape):
    run(WEIGHT_GRAD, out, x, y, (x, out, y), geometry)
