"""The one OpenMP loop, which every kernel runs through.

A kernel cuts its job into units by shape alone, so results do not depend on the number of threads.
"""

from cython.parallel cimport prange
from libc.stdint cimport int64_t

import os
import warnings

from ndgrad import _machine

cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define HAS_OPENMP 1
    #else
    #define HAS_OPENMP 0
    #define omp_get_max_threads() 1
    #define omp_get_thread_limit() 1
    #define omp_get_num_places() 0
    #define omp_get_place_num_procs(place) 0
    #define omp_get_place_proc_ids(place, ids)
    #endif
    """
    bint HAS_OPENMP
    int omp_get_max_threads() noexcept nogil
    int omp_get_thread_limit()
    int omp_get_num_places()
    int omp_get_place_num_procs(int place)
    void omp_get_place_proc_ids(int place, int* ids)

cdef enum:
    WORK_PER_THREAD = 24576  # less than this is done before another thread would have started


def processors():
    """Those that this process may use. With OMP_PROC_BIND or OMP_PLACES, OpenMP has tied this thread to a few."""
    found = set()
    for place in range(omp_get_num_places()):
        ids = bytearray(omp_get_place_num_procs(place) * sizeof(int))
        omp_get_place_proc_ids(place, <int*><char*>ids)
        found.update(memoryview(ids).cast("i"))
    return found or _machine.processors()


OPENMP = HAS_OPENMP
cdef int wanted = _machine.thread_limit(own=processors()), threads = min(wanted, omp_get_thread_limit())
cdef bint backwards = False

if not HAS_OPENMP and wanted > 1:  # pip hides what the build said
    warnings.warn("ndgrad was built without OpenMP and runs on one thread; OMP_NUM_THREADS=1 silences this")


cpdef int thread_count() noexcept nogil:
    """omp_set_num_threads, which threadpoolctl calls, lowers it for the thread that calls."""
    return min(threads, omp_get_max_threads())


def limit_threads(int most):
    global threads
    threads = max(1, min(threads, most))


# GNU OpenMP would wait for ever on the parent's threads, which a forked child lacks.
os.register_at_fork(after_in_child=lambda: limit_threads(1))


cdef int threads_for(int64_t count, double work) noexcept nogil:
    cdef double useful = min(<double>count, work / <double>WORK_PER_THREAD)
    return <int>min(useful, <double>thread_count()) if useful >= 2 else 1


cdef void parallel_for(Task task, void* job, int64_t count, double work) noexcept:
    cdef int thread, team = threads_for(count, work)
    if team > 1:
        # All threads come, even if some get no work: GNU OpenMP ends those that a loop leaves out.
        for thread in prange(team, nogil=True, num_threads=thread_count(), schedule="static"):
            task(job, count * thread // team, count * (thread + 1) // team, thread)
    elif work >= 2 * WORK_PER_THREAD and count > 0:
        with nogil:
            task(job, 0, count, 0)
    elif count > 0:
        task(job, 0, count, 0)


cdef struct Sweep:
    Task task
    void* job


cdef void run_backwards(void* data, int64_t begin, int64_t end, int thread) noexcept nogil:
    cdef Sweep* sweep = <Sweep*>data
    cdef int64_t piece, pieces = min(end - begin, 16)
    for piece in range(pieces - 1, -1, -1):
        sweep.task(sweep.job, begin + (end - begin) * piece // pieces, begin + (end - begin) * (piece + 1) // pieces,
                   thread)


cdef void parallel_sweep(Task task, void* job, int64_t count, double work) noexcept:
    """`parallel_for` for one pass over memory. Passes alternate in direction, so that each starts on what the
    one before it left in the cache."""
    global backwards
    cdef Sweep sweep = Sweep(task, job)
    if work >= 2 * WORK_PER_THREAD:
        backwards = not backwards
        if backwards:
            task, job = run_backwards, &sweep
    parallel_for(task, job, count, work)
