"""The one OpenMP loop, which every kernel runs through.

A kernel cuts its job into units by shape alone, so results do not depend on the number of threads.
"""

from cython.parallel cimport prange
from libc.stdint cimport int64_t

from ndgrad._cpu.crowding cimport Throttle, now, time_on_core

import os
import warnings

from ndgrad._base import machine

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
    LONG_WORK = 1 << 20      # from here on, a thread may lose its core in the middle of a loop
    MOST_THREADS = 1024


def processors():
    """Those that this process may use. With OMP_PROC_BIND or OMP_PLACES, OpenMP has tied this thread to a few."""
    found = set()
    for place in range(omp_get_num_places()):
        ids = bytearray(omp_get_place_num_procs(place) * sizeof(int))
        omp_get_place_proc_ids(place, <int*><char*>ids)
        found.update(memoryview(ids).cast("i"))
    return found or machine.processors()


OPENMP = HAS_OPENMP
cdef int wanted = machine.thread_limit(own=processors()), threads = min(wanted, omp_get_thread_limit())
cdef int usual_most = omp_get_max_threads()
cdef bint backwards = False, forked = False
cdef Throttle throttle = Throttle()
cdef bint adapts = os.environ.get("OMP_DYNAMIC", "").strip().lower() != "false"

if not HAS_OPENMP and wanted > 1:  # pip hides what the build said
    warnings.warn("ndgrad was built without OpenMP and runs on one thread; OMP_NUM_THREADS=1 silences this")


cpdef int thread_count() noexcept nogil:
    """omp_set_num_threads, which threadpoolctl calls, lowers it for the thread that calls."""
    cdef int most = omp_get_max_threads()
    return threads if most == usual_most else min(threads, most)


def limit_threads(int most):
    global threads
    threads = max(1, min(threads, most))


def set_thread_count(int count):
    global threads
    if count > 1 and (forked or not HAS_OPENMP):
        raise ValueError(f"{'a forked process' if forked else 'a build without OpenMP'} can use only one thread")
    threads = min(count, omp_get_thread_limit(), <int>MOST_THREADS)


def _after_fork():
    """GNU OpenMP would wait for ever on the parent's threads, which a forked child lacks."""
    global threads, forked
    threads, forked = 1, True


os.register_at_fork(after_in_child=_after_fork)


cdef int threads_for(int64_t count, double work) noexcept nogil:
    cdef double useful = min(<double>count, work / <double>WORK_PER_THREAD)
    return <int>min(useful, <double>thread_count()) if useful >= 2 else 1


cdef void run_on_threads(Task task, void* job, int64_t count, int team, int present, bint is_long,
                         double start) noexcept:
    """All threads are `present`, even if some get no work: GNU OpenMP ends those that a loop leaves out."""
    cdef double worked[MOST_THREADS]
    cdef double began, spent, end, longest = 0
    cdef int thread
    for thread in range(team):
        worked[thread] = 0
    with nogil:
        for thread in prange(team, num_threads=present, schedule="static"):
            began = time_on_core() if is_long else now()
            task(job, count * thread // team, count * (thread + 1) // team, thread)
            spent = (time_on_core() if is_long else now()) - began
            if spent > 1e-4:  # a brief loop would feel the write, since the threads share that cache line
                worked[thread] = spent
        end = now()  # before any wait for the GIL
    for thread in range(team):
        longest = max(longest, worked[thread])
    if adapts:
        throttle.note(present, end, end - start - longest)


cdef void parallel_for(Task task, void* job, int64_t count, double work) noexcept:
    cdef int team = threads_for(count, work)
    cdef double start = now() if team > 1 else 0
    cdef int allowed = throttle.allowed(thread_count(), start) if team > 1 else 1
    if allowed > 1:
        run_on_threads(task, job, count, min(team, allowed), allowed, work >= LONG_WORK, start)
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
