"""Attention and its gradients. _primitives/attention.py describes the arguments."""

from libc.math cimport isnan
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from ndgrad._core.array cimport MAX_RANK, NDArray, data_of
from ndgrad._core.dtypes cimport is_narrow, itemsize
from ndgrad._core.kernels cimport contiguous, widened
from ndgrad._core.storage cimport Block, new_block
from ndgrad._core.views cimport read_strides
from ndgrad._cpu.iterate cimport Operand, TileLoop
from ndgrad._cpu.layout cimport cast_loop
from ndgrad._cpu.loops cimport dtypes_with, find_loop
from ndgrad._cpu.matmul cimport Loops, Schedule, loops_for, run_products
from ndgrad._cpu.parallel cimport Task, parallel_for

from ndgrad._core.kernels import kernel

cdef extern from "jobs/attention.h":
    enum:
        MOST_BATCH_AXES, MOST_OPERANDS

    ctypedef struct Matrices:
        Operand first
        int64_t rank
        int64_t shape[MOST_BATCH_AXES]
        int64_t strides[MOST_BATCH_AXES]

    ctypedef enum StepKind:
        MULTIPLY, DIVIDE, ADD, SUBTRACT, KEEP_IF, KEEP_UNLESS

    ctypedef struct Stream:
        uint64_t key, call

    ctypedef struct DrawJob:
        Stream stream
        double numbers[4]

    ctypedef void (*DrawLoop)(const DrawJob* job, int64_t begin, int64_t count) noexcept nogil

    ctypedef struct AttentionJob:
        Schedule schedule
        Matrices q, k, v, ends
        TileLoop widen
        Matrices operands[MOST_OPERANDS]
        StepKind steps[MOST_OPERANDS]
        int64_t score_steps, gate_steps, heads, queries, keys, width, value_width
        double scale
        int zero_if_blind
        double mask_depth
        int mask_matters, skips_mask
        DrawLoop dropout
        DrawJob draw
        char* statistics
        const char* result
        const char* head
        char* k_grad
        char* v_grad
        char* bias_grad
        int64_t bias_step

cdef enum:
    SOFTMAX_COST = 32  # of one score, in multiply-adds
    LEAST_SKIPPED = 64  # queries and keys, from which on it pays to look for masked ones

BATCH_AXES = MOST_BATCH_AXES
cdef dict STEP_KINDS = dict(
    multiply=MULTIPLY, divide=DIVIDE, add=ADD, subtract=SUBTRACT, keep_if=KEEP_IF, keep_unless=KEEP_UNLESS
)
cdef Loops forward = loops_for("attention"), backward = loops_for("attention_grad")


cdef int describe_matrices(Matrices* matrices, NDArray array) except -1:
    cdef int64_t strides[MAX_RANK]
    cdef Py_ssize_t axis, rank
    if array is None:
        return 0
    rank = len(array.shape) - 2
    if rank > MOST_BATCH_AXES:
        raise ValueError(f"attention is limited to {BATCH_AXES} batch axes, got {rank}")
    read_strides(array, strides)
    matrices.first, matrices.rank = Operand(data_of(array), strides[rank], strides[rank + 1]), rank
    for axis in range(rank):
        matrices.shape[axis], matrices.strides[axis] = array.shape[axis], strides[axis]
    return 0


cdef int describe(AttentionJob* job, tuple args) except -1:
    cdef NDArray q, k, v
    q, k, v, ends, *operands, scoring, key, call = args
    memset(job, 0, sizeof(AttentionJob))
    describe_matrices(&job.q, q)
    describe_matrices(&job.k, k)
    describe_matrices(&job.v, v)
    describe_matrices(&job.ends, ends)
    for at, operand in enumerate(operands):
        describe_matrices(&job.operands[at], operand)
    for at, step in enumerate(scoring.steps + scoring.gates):
        job.steps[at] = STEP_KINDS[step]
    job.score_steps, job.gate_steps, job.scale = len(scoring.steps), len(scoring.gates), scoring.scale
    job.queries, job.width, job.keys, job.value_width = q.shape[-2], q.shape[-1], v.shape[-2], v.shape[-1]
    job.zero_if_blind = scoring.zero_if_blind
    job.heads = q.size // (job.queries * job.width)
    if scoring.dropout:
        job.dropout, job.draw.stream = <DrawLoop>find_loop("dropout", q.code), Stream(key, call)
        job.draw.numbers[0] = scoring.dropout
    return 0


cdef bint heads_share_mask(const AttentionJob* job) noexcept:
    """The steps before the mask have one operand each."""
    cdef int64_t axis, at, step = job.score_steps - 1
    for at in range(step, step + 1 + (job.steps[step] in (KEEP_IF, KEEP_UNLESS))):
        for axis in range(job.operands[at].rank):
            if job.operands[at].shape[axis] > 1 and job.operands[at].strides[axis]:
                return False
    return True


cdef Block end_at_masks(AttentionJob* job, int code):
    """Give the job `ends` that leave out what its mask does, if it can be known. They lie in the Block returned."""
    cdef Block depths = new_block(job.heads * sizeof(double))
    cdef int64_t head
    job.schedule.out = depths.data
    parallel_for(<Task>find_loop("attention_depths", code), job, job.heads,
                 0.5 * job.heads * (job.queries + job.keys) * job.width)
    for head in range(job.heads):
        if isnan((<double*>depths.data)[head]):
            return None
        job.mask_depth = max(job.mask_depth, (<double*>depths.data)[head])
    cdef int64_t masks = 1 if heads_share_mask(job) else job.heads
    cdef Block ends = new_block(masks * job.queries * sizeof(int64_t))
    job.schedule.out = ends.data
    cdef int64_t rows = masks * job.queries
    parallel_for(<Task>find_loop("attention_ends", code), job, rows, 0.5 * rows * job.keys)
    job.ends.first, job.ends.rank, job.skips_mask = Operand(ends.data, 1, 0), 1, not job.mask_matters
    job.ends.shape[0], job.ends.strides[0] = job.heads, job.queries * (masks > 1)
    return ends


cdef int run(const Loops* loops, AttentionJob* job, NDArray out) except -1:
    cdef bint may_skip = job.score_steps and job.ends.first.data == NULL and min(job.queries, job.keys) >= LEAST_SKIPPED
    cdef Block _ends = end_at_masks(job, out.code) if may_skip else None
    cdef double widths = job.width + job.value_width
    cdef double products = <double>job.heads * job.queries * job.keys * (widths + <double>SOFTMAX_COST)
    return run_products(loops, &job.schedule, out, products, job.heads * (job.queries + job.keys) * widths, None)


cdef bint has_dense_rows(NDArray array) except -1:
    return array.strides is None or array.strides[-1] == 1


@kernel("attention", dtypes_with("attention"), strided=True)
def attention(tuple outs, NDArray q, NDArray k, NDArray v, *args):
    cdef NDArray statistics = outs[1]
    cdef AttentionJob job
    # Beside many queries, a wide copy costs little.
    if is_narrow(k.code) and not (q.shape[-2] < LEAST_SKIPPED and has_dense_rows(k) and has_dense_rows(v)):
        k, v = widened(k), widened(v)
    describe(&job, (q, k, v, *args))
    job.widen = <TileLoop>cast_loop(q.code, k.code) if is_narrow(k.code) else NULL
    job.statistics = data_of(statistics) if statistics.size else NULL
    run(&forward, &job, outs[0])


@kernel("attention_grad", dtypes_with("attention_grad"), strided=True)
def attention_grad(tuple outs, NDArray head, NDArray result, NDArray statistics, *args):
    cdef AttentionJob job
    describe(&job, args)
    head, result, statistics = contiguous(head), contiguous(result), contiguous(statistics)
    job.head, job.result, job.statistics = data_of(head), data_of(result), data_of(statistics)
    job.k_grad, job.v_grad = data_of(outs[1]), data_of(outs[2])
    if len(outs) > 3:
        job.bias_grad, job.bias_step = data_of(outs[3]), args[-3].bias_step
        memset(job.bias_grad, 0, (<NDArray>outs[3]).size * itemsize(head.code))
    run(&backward, &job, outs[0])
