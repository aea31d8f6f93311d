"""Memory shared with other libraries through DLPack, in its versioned and its older form."""

cimport cython
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_SetName
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t, uint8_t

from ndgrad._core.array cimport MAX_RANK, NDArray, data_of, device_under, size_of
from ndgrad._core.composite cimport is_composite
from ndgrad._core.device cimport Device, device_of
from ndgrad._core.dtypes cimport DTYPE_COUNT, DTYPE_ROWS, code_of, itemsize, name_of
from ndgrad._core.kernels cimport copy_of
from ndgrad._core.storage cimport Block, foreign_block, new_storage
from ndgrad._core.views cimport read_strides
from ndgrad._core.write cimport own, writing

cdef extern from "Python.h":
    bint Py_IsInitialized() nogil
    object PyCapsule_New(void* pointer, const char* name, void (*destructor)(PyObject*) noexcept)
    bint is_named "PyCapsule_IsValid"(PyObject* capsule, const char* name)
    void* pointer_of "PyCapsule_GetPointer"(PyObject* capsule, const char* name)

cdef struct Tensor:
    void* data
    int32_t device_type, device_id, ndim
    uint8_t kind, bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides
    uint64_t byte_offset

cdef struct Managed:
    Tensor tensor
    void* manager
    void (*deleter)(Managed*) noexcept nogil

cdef struct Versioned:
    uint32_t major, minor
    void* manager
    void (*deleter)(Versioned*) noexcept nogil
    uint64_t flags
    Tensor tensor

cdef enum:
    DEVICE_CPU = 1
    DEVICE_CUDA = 2
    DEVICE_PINNED = 3
    READ_ONLY = 1
    IS_COPIED = 2

HOST, CUDA = (<int>DEVICE_CPU, 0), DEVICE_CUDA

cdef list returned = []


@cython.no_gc
cdef class Export:
    """Our memory, lent out. It lives until the borrower calls the deleter."""

    cdef Block block
    cdef Managed managed
    cdef Versioned versioned
    cdef int64_t shape[MAX_RANK]
    cdef int64_t strides[MAX_RANK]

    def __dealloc__(self):
        if self.block is not None:
            self.block.exports -= 1
            # A block may be borrowed from an earlier export, and so on; a queue ends the chain without recursion.
            returned.append(self.block)
            self.block = None
            if len(returned) == 1:
                while returned:
                    returned[0] = None
                    del returned[0]


cdef void release_export(void* export) noexcept nogil:
    if Py_IsInitialized():
        with gil:
            Py_DECREF(<object>export)


cdef void delete_managed(Managed* managed) noexcept nogil:
    release_export(managed.manager)


cdef void delete_versioned(Versioned* versioned) noexcept nogil:
    release_export(versioned.manager)


cdef void delete_unused(PyObject* capsule) noexcept:
    if is_named(capsule, "dltensor"):
        delete_managed(<Managed*>pointer_of(capsule, "dltensor"))
    elif is_named(capsule, "dltensor_versioned"):
        delete_versioned(<Versioned*>pointer_of(capsule, "dltensor_versioned"))


def place_of(NDArray array not None):
    """DLPack's device type and number."""
    return HOST if device_under(array) is None else (CUDA, device_under(array).number)


cdef Export new_export(NDArray array):
    cdef Export export = Export.__new__(Export)
    if is_composite(array):
        raise BufferError("a sparse array has no one memory to lend; lend its components, or use tostype('default')")
    with writing():
        own(array, True)
        export.block = array.storage.block
        export.block.exports += 1
    if export.block.device is not None:
        export.block.device.synchronize()  # the borrower may then use any stream
    return export


def export_address(NDArray array not None):
    """For borrowers that never say when they are done: the memory counts as lent for the rest of its life."""
    cdef Export export = new_export(array)
    export.block = None
    return <size_t>data_of(array) if array.size else 0


def to_capsule(NDArray array not None, bint versioned, bint copied=False):
    cdef Py_ssize_t axis
    if array.storage.block.readonly and not versioned:
        raise BufferError("a read-only array needs DLPack 1.0, which can mark it so")
    cdef Export export = new_export(array)
    device_type, number = place_of(array)
    read_strides(array, export.strides)
    for axis in range(len(array.shape)):
        export.shape[axis] = array.shape[axis]
    cdef Tensor tensor = Tensor(data_of(array), device_type, number, len(array.shape),
                                DTYPE_ROWS[array.code].dlpack_code, 8 * itemsize(array.code), 1,
                                &export.shape[0], &export.strides[0], 0)
    if not array.size:
        tensor.data = NULL
    export.managed = Managed(tensor, <void*>export, delete_managed)
    export.versioned = Versioned(1, 0, <void*>export, delete_versioned,
                                 READ_ONLY * export.block.readonly | IS_COPIED * copied, tensor)
    Py_INCREF(export)
    if versioned:
        return PyCapsule_New(&export.versioned, "dltensor_versioned", delete_unused)
    return PyCapsule_New(&export.managed, "dltensor", delete_unused)


@cython.no_gc
cdef class Import:
    """Another library's memory, given back when the last array over it dies."""

    cdef Managed* managed
    cdef Versioned* versioned
    cdef Device device

    def __dealloc__(self):
        if self.device is not None:
            try:
                self.device.drain()  # the owner may reuse the memory at once, on another stream
            except (RuntimeError, SystemExit):
                return
        if self.managed != NULL and self.managed.deleter != NULL:
            self.managed.deleter(self.managed)
        if self.versioned != NULL and self.versioned.deleter != NULL:
            self.versioned.deleter(self.versioned)


cdef int code_for(const Tensor* tensor) except -1:
    cdef int code
    for code in range(DTYPE_COUNT):
        if DTYPE_ROWS[code].dlpack_code == tensor.kind and 8 * itemsize(code) == tensor.bits and tensor.lanes == 1:
            return code_of(name_of(code))  # which imports what bfloat16 needs
    raise TypeError(f"DLPack dtype of kind {tensor.kind} and {tensor.bits} bits is not supported")


cdef NDArray layout_of(const Tensor* tensor, new_context):
    cdef NDArray array = NDArray.__new__(NDArray)
    cdef int64_t strides[MAX_RANK]
    cdef int axis
    if tensor.device_type not in (DEVICE_CPU, DEVICE_PINNED, DEVICE_CUDA):
        raise ValueError(f"DLPack device type {tensor.device_type} is not the CPU or a CUDA GPU")
    context = new_context("gpu", tensor.device_id) if tensor.device_type == DEVICE_CUDA else new_context("cpu")
    array.shape = tuple([tensor.shape[axis] for axis in range(tensor.ndim)])
    array.size, array.code, array.context = size_of(array.shape), code_for(tensor), context
    read_strides(array, strides)
    for axis in range(tensor.ndim if array.size and tensor.strides != NULL else 0):
        if tensor.shape[axis] != 1 and tensor.strides[axis] != strides[axis]:
            raise ValueError(f"only contiguous memory can be shared, and axis {axis} of shape {array.shape} "
                             f"has stride {tensor.strides[axis]}; make it contiguous, or use nd.array")
    if array.size and (<size_t>tensor.data + tensor.byte_offset) % itemsize(array.code):
        raise ValueError("the memory is not aligned to its dtype; copy it with nd.array")
    return array


def from_capsule(capsule, new_context):
    cdef Import imported = Import.__new__(Import)
    cdef Managed* managed = NULL
    cdef Versioned* versioned = NULL
    cdef Tensor* tensor
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        versioned = <Versioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
        if versioned.major != 1:
            raise ValueError(f"DLPack version {versioned.major} is not supported")
        tensor = &versioned.tensor
    elif PyCapsule_IsValid(capsule, "dltensor"):
        managed = <Managed*>PyCapsule_GetPointer(capsule, "dltensor")
        tensor = &managed.tensor
    else:
        raise ValueError(f"expected an unused DLPack capsule, got {capsule!r}")
    cdef NDArray array = layout_of(tensor, new_context)
    imported.device = device_of(array.context)
    if versioned != NULL:
        PyCapsule_SetName(capsule, "used_dltensor_versioned")
    else:
        PyCapsule_SetName(capsule, "used_dltensor")
    imported.managed, imported.versioned = managed, versioned
    array.storage = new_storage(foreign_block(
        <char*>tensor.data + tensor.byte_offset, array.size * itemsize(array.code), imported.device, imported,
        versioned != NULL and versioned.flags & READ_ONLY))
    return array if array.size else copy_of(array)
