from ndgrad._core.array cimport NDArray
from ndgrad._cuda.launch cimport Family

cdef int map_arrays(Family family, str flat, str strided, int formula, NDArray out, tuple inputs) except -1
cdef int crosswise_axis(NDArray array, tuple shape) noexcept
