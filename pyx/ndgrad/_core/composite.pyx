"""What the core knows of sparse arrays: each has a shape, a dtype and a history, and its elements in other arrays.

Its own memory lies on a device that refuses all work, so no code that has not heard of it can misread it.
"""

cimport cython
from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, size_of
from ndgrad._core.device cimport Device
from ndgrad._core.dtypes cimport code_of
from ndgrad._core.storage cimport new_block, new_storage


@cython.final
cdef class Nowhere(Device):
    def refuse(self):
        raise TypeError("a sparse array cannot be used here; convert it with tostype('default')")

    cdef object kernel_for(self, str name):
        self.refuse()

    cdef char* allocate(self, int64_t nbytes, object block) except NULL:
        self.refuse()

    cdef int upload(self, char* target, const void* source, int64_t nbytes) except -1:
        self.refuse()

    cdef int download(self, void* target, const char* source, int64_t nbytes) except -1:
        self.refuse()

    cpdef drain(self):
        self.refuse()


cdef Device nowhere = Nowhere()


cdef class Composite(NDArray):
    """The core asks a subclass for these:

    `_operate(operator, args, kwargs)`   the result of an operator that has it among its arguments
    `_dense()`                           a plain array with its elements and its history
    `_frozen()`, `_alias()`              a lazy copy and a view, with no history
    `_assign(value)`                     to take the elements of any array of its shape and dtype
    `_add_to(target, sign)`              whether it has added itself to a plain array in place
    `_gradient(dense, rows)`             a gradient in its own class: a plain one, or else the sum of (index, values)
    """

    def __init__(self, tuple shape not None, dtype, context):
        self.storage = new_storage(new_block(0, nowhere))
        self.shape, self.size, self.code, self.context = shape, size_of(shape), code_of(dtype), context


cpdef Composite first_composite(object items):
    """Of a tuple, a list or a dict's values, or None. It looks into the lists among them too."""
    cdef Composite found
    for item in items:
        if is_composite(item):
            return <Composite>item
        if type(item) is list and item and isinstance((<list>item)[0], NDArray):
            found = first_composite(item)
            if found is not None:
                return found
    return None


def is_sparse(item):
    return is_composite(item)


def as_dense(item):
    """Anything but a sparse array stays as it is."""
    return item._dense() if is_composite(item) else item
