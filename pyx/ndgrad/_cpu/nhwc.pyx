"""Layers on images whose channels come last. _primitives/nhwc.py describes their arguments."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._core.derived cimport derive, find_derived
from ndgrad._core.dtypes cimport FLOAT32
from ndgrad._core.kernels cimport contiguous
from ndgrad._core.storage cimport Block
from ndgrad._core.views cimport read_strides
from ndgrad._cpu.chain cimport Epilogue
from ndgrad._cpu.iterate cimport Operand
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.matmul cimport (
    Loops, Packing, PackJob, Schedule, fill_panels, loops_for, panel_bytes, panel_count, run_products
)
from ndgrad._cpu.parallel cimport Task, ceil_div, parallel_for

from ndgrad._core.kernels import kernel

cdef extern from "jobs/nhwc.h":
    enum:
        MOST_PARTS, DEPTHWISE_MOST_TAPS, WINOGRAD_MULTIPLE

    ctypedef struct ConvAxis:
        int64_t image, output, taps, stride, pad, dilate

    ctypedef struct Windows:
        int64_t length, count, kernel, stride, pad, margin

    ctypedef struct ImagePart:
        const float* data
        int64_t channels, repeat, image_step, row_step, col_step, channel_step

    ctypedef struct LayerVectors:
        const float* bias
        const float* gamma
        const float* beta
        const float* mean
        const float* variance
        const float* slope
        int64_t slope_step
        float eps

    ctypedef struct Finish:
        const float* residual
        float low, high

    ctypedef struct LayerJob:
        Schedule schedule
        ImagePart parts[MOST_PARTS]
        int64_t part_count
        char* weights
        LayerVectors vectors
        Finish finish
        int64_t images, groups, channels, filters
        ConvAxis rows, cols
        int pools
        Windows pool_rows, pool_cols
        const LayerJob* next
        int keeps_points

    ctypedef enum PoolKind:
        POOL_MAX, POOL_SUM, POOL_MEAN

    ctypedef struct PixelPoolJob:
        float* out
        const float* x
        int64_t channels
        Windows rows, cols
        PoolKind kind

    ctypedef int64_t (*WeightRoom)(const LayerJob* job) noexcept nogil

cdef enum Method:
    DIRECT, DEPTHWISE, WINOGRAD, STRIDED_WINOGRAD

cdef enum:
    OPERANDS = 8  # of a layer: from its weight to its slope
    WINOGRAD_MOST_CHANNELS = 4096  # a peak has ten bits for its vector's number
    # Estimates for one pair of a channel and a filter, in multiply-adds. Those of a tile are for each of its points.
    TILE_TRANSFORM_COST = 8  # of a tile of the image, which all filters share; or of results, which all channels do
    FILTER_TRANSFORM_COST = 150
    LEAST_TILES = 4  # fewer take as long, since each sum waits on itself
    # Transformed filters are four times as large, so only those of small layers are kept.
    MOST_KEPT_PAIRS = 128 * 128

LIMITS = MOST_PARTS, DEPTHWISE_MOST_TAPS, WINOGRAD_MULTIPLE
cdef Loops loops[4]
for at, name in enumerate(("direct", "depthwise", "winograd", "strided_winograd")):
    loops[at] = loops_for("nhwc_" + name)
cdef WeightRoom winograd_room = <WeightRoom>find_loop("nhwc_winograd_room", FLOAT32)
cdef dict POOL_KINDS = {"max": POOL_MAX, "sum": POOL_SUM, "mean": POOL_MEAN}


cdef Windows windows_of(object axis) except *:
    cdef Windows windows
    windows.length, windows.count, windows.kernel, windows.stride, windows.pad, windows.margin = axis
    return windows


cdef int describe_parts(LayerJob* job, tuple parts, object layer) except -1:
    cdef int64_t strides[4]
    cdef NDArray part
    cdef Py_ssize_t at
    memset(job, 0, sizeof(LayerJob))
    job.part_count = len(layer.repeats)
    for at in range(job.part_count):
        part = parts[at]
        read_strides(part, strides)
        job.parts[at] = ImagePart(<float*>data_of(part), part.shape[3], layer.repeats[at], strides[0], strides[1],
                                  strides[2], strides[3])
    job.images, job.rows.image, job.cols.image, _ = (<NDArray>parts[0]).shape
    job.rows.image *= job.parts[0].repeat
    job.cols.image *= job.parts[0].repeat
    return 0


cdef int describe_windows(LayerJob* job, NDArray weight, object layer) except -1:
    cdef ConvAxis* axis
    cdef Py_ssize_t at
    stride, pad, dilate, job.groups = layer.geometry
    job.channels, job.filters = weight.shape[1], weight.shape[0] // job.groups
    for at in range(2):
        axis = &job.cols if at else &job.rows
        axis.taps, axis.stride, axis.pad, axis.dilate = weight.shape[at + 2], stride[at], pad[at], dilate[at]
        axis.output = (axis.image + 2 * axis.pad - (axis.taps - 1) * axis.dilate - 1) // axis.stride + 1
    if layer.pool:
        job.pools, job.pool_rows, job.pool_cols = True, windows_of(layer.pool[0]), windows_of(layer.pool[1])
    return 0


cdef inline bint is_pointwise(const ConvAxis* axis) noexcept:
    return axis.taps == 1 and axis.stride == 1 and axis.pad == 0


cdef void join_rows(LayerJob* job) noexcept:
    """A pointwise layer takes all the pixels as one row, if they are evenly spaced."""
    cdef ImagePart* part
    if job.pools or not is_pointwise(&job.rows) or not is_pointwise(&job.cols):
        return
    for at in range(job.part_count):
        part = &job.parts[at]
        if part.repeat > 1 or part.row_step != job.cols.image * part.col_step:
            return
        if job.images > 1 and part.image_step != job.rows.image * part.row_step:
            return
    job.cols.image = job.cols.output = job.images * job.rows.image * job.cols.image
    job.images = job.rows.image = job.rows.output = 1


cdef inline bint halves(const Windows* axis) noexcept:
    return axis.kernel == axis.stride == 2 and axis.pad == 0 and axis.count == axis.length // 2


cdef bint fits_winograd(const LayerJob* job) noexcept:
    if not (job.rows.taps == job.cols.taps == 3 and job.rows.dilate == job.cols.dilate == job.groups == 1):
        return False
    if job.rows.stride != job.cols.stride or job.rows.stride > 2 or job.channels > WINOGRAD_MOST_CHANNELS:
        return False
    for at in range(job.part_count):
        if job.parts[at].channels % WINOGRAD_MULTIPLE or job.parts[at].channel_step != 1:
            return False
    return not job.pools or halves(&job.pool_rows) and halves(&job.pool_cols)


cdef bint winograd_pays(const LayerJob* job) noexcept:
    cdef double points = 36 if job.rows.stride == 1 else 81, transform = TILE_TRANSFORM_COST
    cdef double tiles = job.images * ceil_div(job.rows.output, 4) * ceil_div(job.cols.output, 4)
    cdef double cost = points * (max(tiles, LEAST_TILES) + tiles * (transform / job.channels + transform / job.filters))
    cost += 0 if job.keeps_points else <double>FILTER_TRANSFORM_COST
    return cost < 9.0 * job.images * job.rows.output * job.cols.output


cdef Method method_for(const LayerJob* job) noexcept:
    if fits_winograd(job) and winograd_pays(job):
        return WINOGRAD if job.rows.stride == 1 else STRIDED_WINOGRAD
    if job.channels == job.filters == job.part_count == job.parts[0].repeat == job.parts[0].channel_step == 1:
        if job.rows.taps * job.cols.taps <= DEPTHWISE_MOST_TAPS and not job.pools:
            return DEPTHWISE
    return DIRECT


cdef struct Preparation:
    Packing packing
    LayerJob* job
    Method method


cdef int prepare(void* data, char* target) except -1:
    cdef Preparation* preparation = <Preparation*>data
    cdef Packing* packing = &preparation.packing
    fill_panels(packing, target)
    if preparation.method >= WINOGRAD:
        name = "prepare_nhwc_winograd" if preparation.method == WINOGRAD else "prepare_nhwc_strided_winograd"
        preparation.job.weights = target
        parallel_for(<Task>find_loop(name, FLOAT32), preparation.job, panel_count(packing), panel_bytes(packing))
    return 0


cdef Block prepared(LayerJob* job, Method method, NDArray weight):
    form = <int>method, job.groups
    cdef Block block = find_derived(weight, form)
    if block is not None:
        return block
    cdef NDArray dense = contiguous(weight)
    cdef int64_t taps = job.rows.taps * job.cols.taps, depth = taps * job.channels
    cdef Preparation preparation
    cdef PackJob* pack = &preparation.packing.job
    preparation.job, preparation.method = job, method
    preparation.packing.code, preparation.packing.widens = weight.code, weight.code != FLOAT32
    pack.source, pack.depth, pack.taps = Operand(data_of(dense), 1, depth), depth, taps if method == DIRECT else 1
    if method == DEPTHWISE:  # whose vectors run across the groups
        pack.groups, pack.cols = 1, job.groups
    else:
        pack.groups, pack.cols = job.groups, job.filters
    cdef int64_t nbytes = winograd_room(job) if method >= WINOGRAD else panel_bytes(&preparation.packing)
    return derive(weight, form, nbytes, prepare, &preparation)


cdef const float* values_of(NDArray array, list held) except? NULL:
    if array is None:
        return NULL
    if array.strides is not None:
        array = contiguous(array)
        held.append(array)
    return <const float*>data_of(array)


cdef int load(LayerJob* job, Method method, tuple operands, object layer, list held) except -1:
    """Give the job its weights, and what follows its convolution. `held` keeps their memory."""
    cdef NDArray weight, slope
    weight, bias, gamma, beta, mean, variance, residual, slope = operands
    cdef Block weights = prepared(job, method, weight)
    held.append(weights)
    job.weights = weights.data
    job.vectors = LayerVectors(values_of(bias, held), values_of(gamma, held), values_of(beta, held),
                               values_of(mean, held), values_of(variance, held), values_of(slope, held),
                               slope is not None and slope.size > 1, layer.eps)
    job.finish.residual, job.finish.low, job.finish.high = values_of(residual, held), layer.low, layer.high
    return 0


cdef int run(LayerJob* job, Method method, NDArray out, Epilogue epilogue) except -1:
    cdef double weights = <double>job.groups * job.filters * job.channels * job.rows.taps * job.cols.taps
    cdef double products = weights * job.images * job.rows.output * job.cols.output
    return run_products(&loops[<int>method], &job.schedule, out, products, 2.0 * out.size + weights, epilogue)


@kernel("conv_nhwc", dtypes_with("nhwc_direct"), strided=True)
def conv_nhwc(NDArray out, *args):
    cdef LayerJob job
    cdef list held = []
    layer, operands = args[MOST_PARTS + OPERANDS], args[MOST_PARTS:MOST_PARTS + OPERANDS]
    describe_parts(&job, args, layer)
    describe_windows(&job, operands[0], layer)
    join_rows(&job)
    job.keeps_points = job.channels * job.filters <= MOST_KEPT_PAIRS
    cdef Method method = method_for(&job)
    load(&job, method, operands, layer, held)
    run(&job, method, out, None if args[-1] is layer else args[-1])


cdef Windows windows_under(const ConvAxis* axis) noexcept:
    return Windows(axis.image, axis.output, (axis.taps - 1) * axis.dilate + 1, axis.stride, axis.pad, 0)


@kernel("conv_depthwise_nhwc", dtypes_with("nhwc_direct"), strided=True)
def conv_depthwise_nhwc(NDArray out, *args):
    cdef LayerJob job, second
    cdef list held = []
    operands, rest = args[MOST_PARTS:MOST_PARTS + OPERANDS], args[MOST_PARTS + OPERANDS:]
    layer, second_layer = rest[OPERANDS], rest[OPERANDS + 1]
    describe_parts(&job, args, layer)
    describe_windows(&job, operands[0], layer)
    load(&job, DIRECT, operands, layer, held)

    memset(&second, 0, sizeof(LayerJob))
    second.images, second.rows.image, second.cols.image = job.images, job.rows.output, job.cols.output
    second.parts[0].row_step, second.parts[0].col_step = job.cols.output * job.filters, job.filters
    describe_windows(&second, rest[0], second_layer)
    load(&second, DEPTHWISE, rest[:OPERANDS], second_layer, held)
    job.pools, job.next = True, &second
    job.pool_rows, job.pool_cols = windows_under(&second.rows), windows_under(&second.cols)
    run(&job, DIRECT, out, None if args[-1] is second_layer else args[-1])


@kernel("pool_nhwc", dtypes_with("nhwc_pool"))
def pool_nhwc(NDArray out, NDArray x, tuple axes, str kind):
    cdef PixelPoolJob job
    job.out, job.x, job.channels, job.kind = <float*>data_of(out), <float*>data_of(x), x.shape[3], POOL_KINDS[kind]
    job.rows, job.cols = windows_of(axes[0]), windows_of(axes[1])
    cdef double work = <double>out.size * job.rows.kernel * job.cols.kernel
    parallel_for(<Task>find_loop("nhwc_pool", FLOAT32), &job, out.shape[0] * job.rows.count, work)
