"""The one OpenMP loop, which every kernel runs through.

A kernel cuts its job into units by shape alone, so results do not depend on the number of threads.
"""

from cython.parallel cimport prange
from libc.stdint cimport int64_t

import os
import warnings

from ndgrad._machine import thread_limit

cdef extern from *:
    """
    #ifdef _OPENMP
    #define HAS_OPENMP 1
    #else
    #define HAS_OPENMP 0
    #endif
    """
    bint HAS_OPENMP

cdef enum:
    WORK_PER_THREAD = 24576  # less than this is done before another thread would have started

OPENMP = HAS_OPENMP
cdef int threads = thread_limit() if HAS_OPENMP else 1
cdef bint backwards = False

if not HAS_OPENMP and thread_limit() > 1:  # pip hides what the build said
    warnings.warn("ndgrad was built without OpenMP and runs on one thread; OMP_NUM_THREADS=1 silences this")


def thread_count():
    return threads


def limit_threads(int most):
    global threads
    threads = max(1, min(threads, most))


# GNU OpenMP would wait for ever on the parent's threads, which a forked child lacks.
os.register_at_fork(after_in_child=lambda: limit_threads(1))


cdef int threads_for(int64_t count, double work) noexcept nogil:
    return <int>max(1.0, min(<double>threads, <double>count, work / <double>WORK_PER_THREAD))


cdef void parallel_for(Task task, void* job, int64_t count, double work) noexcept:
    cdef int thread, team = threads_for(count, work)
    if team > 1:
        for thread in prange(team, nogil=True, num_threads=team, schedule="static"):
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
