"""Layers on int8 images whose channels come last. _primitives/int8.py describes their arguments."""

from libc.stdint cimport int8_t, int32_t, int64_t

from ndgrad._core.array cimport NDArray, data_of
from ndgrad._core.derived cimport derive, find_derived
from ndgrad._core.dtypes cimport FLOAT32, INT8
from ndgrad._core.storage cimport Block
from ndgrad._cpu.chain cimport Epilogue
from ndgrad._cpu.loops cimport find_loop
from ndgrad._cpu.matmul cimport Loops, Schedule, loops_for, run_products
from ndgrad._cpu.parallel cimport Task, parallel_for

from ndgrad._core.kernels import kernel
from ndgrad._cpu.loops import DOT_PRODUCTS

cdef extern from "jobs/int8.h":
    ctypedef struct ConvAxis:
        int64_t image, output, taps, stride, pad, dilate

    ctypedef struct Windows:
        int64_t length, count, kernel, stride, pad, margin

    ctypedef struct Int8Job:
        Schedule schedule
        int out_code
        const int8_t* x
        const int8_t* x_end
        const int32_t* zero
        const float* x_scale
        const int8_t* weight
        char* packed
        const float* scale
        const float* bias
        const float* residual_scale
        const int8_t* residual
        float low, high
        int64_t images, groups, channels, filters
        ConvAxis rows, cols

    ctypedef struct PackedSize:
        int64_t bytes, units

    ctypedef PackedSize (*SizeLoop)(const Int8Job* job) noexcept nogil

    ctypedef int (*WeightTest)(const Int8Job* job) noexcept nogil

    ctypedef struct QuantizeJob:
        int8_t* out
        float* scale
        int32_t* zero
        const float* x
        const float* factors
        int64_t length

    ctypedef struct Int8PoolJob:
        int8_t* out
        const int8_t* x
        int64_t channels
        Windows rows, cols

NO_NAN = "int8 cannot hold NaN, so a quantized layer needs numbers"


cdef class Method:
    cdef str name
    cdef Loops loops
    cdef SizeLoop size
    cdef Task pack
    cdef WeightTest test

    def __init__(self, str name):
        self.name, self.loops = name, loops_for(name)
        self.size, self.pack = <SizeLoop>find_loop("size_" + name, INT8), <Task>find_loop("pack_" + name, INT8)
        self.test = <WeightTest>find_loop("test_" + name, INT8)


# The first that suits a layer runs it. All give the same sums.
names = ["depthwise", "quads"] if "int8" in DOT_PRODUCTS else ["depthwise", "winograd", "bounded_quads", "pairs"]
cdef list methods = [Method("int8_" + name) for name in names if find_loop("int8_" + name, INT8)]

cdef struct Packing:
    Int8Job* job
    Task task
    PackedSize size


cdef int pack(void* data, char* target) except -1:
    cdef Packing* packing = <Packing*>data
    packing.job.packed = target
    parallel_for(packing.task, packing.job, packing.size.units, 4.0 * packing.size.bytes)
    return 0


cdef tuple prepared(Int8Job* job, NDArray weight):
    """A method, and the weights as it has packed them."""
    cdef Method method
    cdef Packing packing
    cdef list suitable = [method for method in methods if method.size(job).bytes]
    for method in suitable:
        packed = find_derived(weight, (method.name, job.groups))
        if packed is not None and (method is suitable[0] or (<Method>suitable[0]).test != NULL):
            return method, packed
    for method in suitable:
        if method.test == NULL or method.test(job):
            break
    packing = Packing(job, method.pack, method.size(job))
    return method, derive(weight, (method.name, job.groups), packing.size.bytes, pack, &packing)


cdef inline char* data_or_null(NDArray array) noexcept:
    return NULL if array is None else data_of(array)


cdef int describe(Int8Job* job, NDArray out, NDArray x, NDArray weight, object geometry) except -1:
    cdef ConvAxis* axis
    cdef Py_ssize_t at
    stride, pad, dilate, job.groups = geometry
    job.images, job.channels, job.filters = x.shape[0], weight.shape[1], weight.shape[0] // job.groups
    for at in range(2):
        axis = &job.cols if at else &job.rows
        axis.image, axis.output, axis.taps = x.shape[at + 1], out.shape[at + 1], weight.shape[at + 2]
        axis.stride, axis.pad, axis.dilate = stride[at], pad[at], dilate[at]
    job.x, job.weight, job.out_code = <int8_t*>data_of(x), <int8_t*>data_of(weight), out.code
    job.x_end = job.x + x.size
    return 0


@kernel("int8_layer", ("int8",))
def int8_layer(NDArray out, NDArray x, NDArray zero, NDArray x_scale, NDArray weight, NDArray scale, NDArray bias,
               NDArray residual, NDArray residual_scale, geometry, float low, float high, _dtype,
               Epilogue epilogue=None):
    cdef Int8Job job
    cdef Block packed
    cdef Method method
    describe(&job, out, x, weight, geometry)
    job.zero, job.x_scale, job.low, job.high = <int32_t*>data_of(zero), <float*>data_or_null(x_scale), low, high
    job.scale, job.bias = <float*>data_of(scale), <float*>data_of(bias)
    job.residual, job.residual_scale = <int8_t*>data_or_null(residual), <float*>data_or_null(residual_scale)
    method, packed = prepared(&job, weight)
    job.packed = packed.data
    cdef double products = <double>out.size * (weight.size // weight.shape[0])
    run_products(&method.loops, &job.schedule, out, products / 2, 2.0 * out.size + weight.size / 2.0, epilogue, INT8)


@kernel("int8_max_pool", ("int8",))
def int8_max_pool(NDArray out, NDArray x, tuple axes):
    cdef Int8PoolJob job
    job.out, job.x, job.channels = <int8_t*>data_of(out), <int8_t*>data_of(x), x.shape[3]
    job.rows.length, job.rows.count, job.rows.kernel, job.rows.stride, job.rows.pad, job.rows.margin = axes[0]
    job.cols.length, job.cols.count, job.cols.kernel, job.cols.stride, job.cols.pad, job.cols.margin = axes[1]
    cdef double work = <double>out.size * job.rows.kernel * job.cols.kernel / 4
    parallel_for(<Task>find_loop("int8_max_pool", INT8), &job, out.shape[0] * job.rows.count, work)


@kernel("quantize_rows", ("float32",))
def quantize_rows(tuple outs, NDArray x, NDArray factors):
    cdef NDArray out = outs[0], scale = outs[1], zero = outs[2]
    cdef QuantizeJob job = QuantizeJob(<int8_t*>data_of(out), <float*>data_of(scale), <int32_t*>data_of(zero),
                                       <float*>data_of(x), <float*>data_or_null(factors), x.shape[1])
    parallel_for(<Task>find_loop("quantize_rows", FLOAT32), &job, x.shape[0], 2.0 * x.size)


@kernel("quantize", ("float32",))
def quantize(NDArray out, NDArray x, NDArray factors, int32_t zero):
    cdef float flag = 0
    cdef QuantizeJob job = QuantizeJob(<int8_t*>data_of(out), &flag, &zero, <float*>data_of(x),
                                       <float*>data_of(factors), factors.size)
    parallel_for(<Task>find_loop("quantize", FLOAT32), &job, x.size // factors.size, x.size)
    if flag != 0:
        raise ValueError(NO_NAN)
