"""Other forms of an array's values, such as packed weights, which are kept for as long as those values are.

They hang on the source's Block, so every graph that reads the weight shares them, and they end with it. A write either
swaps that Block for another, or drops them in `own`. Nothing is kept for memory that another library can write.
"""

from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, classed_like, fills_block, over, share
from ndgrad._core.dtypes cimport code_of
from ndgrad._core.storage cimport Block, has_room, new_block, new_storage
from ndgrad._core.tape cimport mode
from ndgrad._core.write cimport needs_gradient, writing

from ndgrad._core.calls import recorded_as

cdef extern from *:
    """
    static __thread int is_serving;
    """
    bint is_serving

cdef enum:
    # A program may read ever new slices of one Block. Past this size, a new form replaces the others.
    MOST_TIMES = 8
    SLACK = 256 << 10


def serve(run, list arrays, context):
    """`run(arrays, context)`, a graph's call. Unless it needs gradients, its kernels may keep forms of its inputs."""
    global is_serving
    cdef NDArray array
    cdef bint before = is_serving
    for array in arrays if mode().recording else ():
        if needs_gradient(array):
            return run(arrays, context)
    for array in arrays:
        array.storage.block.served += array.storage.block.served < 2
    is_serving = True
    try:
        return run(arrays, context)
    finally:
        is_serving = before


cdef bint is_served(NDArray array) noexcept:
    """Whether it is an input of the graph that this thread is serving."""
    return is_serving and array.storage.block.served and not array.storage.block.exports


cdef bint is_kept(NDArray array, int64_t nbytes) noexcept:
    """Whether `derive` would keep a form of that size. It does for an input that has stayed as it is since an earlier
    call, and so is likely to stay. A model that runs once, or changes between its calls, then takes no more memory."""
    return is_served(array) and array.storage.block.served == 2 and has_room(nbytes)


cdef inline tuple key_of(NDArray source, object form):
    return form, source.code, source.offset, source.shape, source.strides


cdef Block find_derived(NDArray source, object form):
    """None if that `form` is not kept. It is any key that says how the values were arranged."""
    cdef dict kept = source.storage.block.derived
    return None if kept is None else kept.get(key_of(source, form))


cdef Block derive(NDArray source, object form, int64_t nbytes, Derive fill, void* job):
    """Make that form, and keep it if it `is_kept`. `source` is a lazy copy, so later writes do not reach it."""
    cdef Block block = source.storage.block, made
    if not is_kept(source, nbytes):
        made = new_block(nbytes)
        fill(job, made.data)
        return made
    with writing():  # another thread's write in place may be half done
        made = find_derived(source, form)
        if made is not None:
            return made
        made = new_block(nbytes)
        fill(job, made.data)
        if block.derived is None or bytes_kept(block) + nbytes > MOST_TIMES * block.nbytes + SLACK:
            block.derived = {}
        block.derived[key_of(source, form)] = made
    return made


def shared_cast(cast, NDArray source not None, dtype):
    """The primitive `cast` of a dense array. Each call has its own history, and all share one copy of the values."""
    cdef NDArray result, held = share(source)  # so that a write swaps its Block
    cdef Block block = held.storage.block, kept = find_derived(held, "cast to " + dtype.__name__)
    if kept is None:
        result = cast(source, dtype)
        if fills_block(held) and not block.exports and source.storage.block is block:
            block.derived = (block.derived or {}) | {key_of(held, "cast to " + dtype.__name__): result.storage.block}
    else:
        result = over(new_storage(kept), held)
        result.code = code_of(dtype)
        recorded_as(result, cast, source, dtype)
    return classed_like(result, source)


cdef int64_t bytes_kept(Block block) except -1:
    return sum([(<Block>each).nbytes for each in block.derived.values()])


def derived_bytes(NDArray array not None):
    """How much is kept for the memory under `array`."""
    return 0 if array.storage.block.derived is None else bytes_kept(array.storage.block)
