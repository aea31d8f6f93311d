from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray
from ndgrad._core.storage cimport Block

# Fills the memory at `target` from the source that `job` describes.
ctypedef int (*Derive)(void* job, char* target) except -1

cdef bint is_served(NDArray array) noexcept
cdef bint is_kept(NDArray array, int64_t nbytes) noexcept
cdef Block find_derived(NDArray source, object form)
cdef Block derive(NDArray source, object form, int64_t nbytes, Derive fill, void* job)
