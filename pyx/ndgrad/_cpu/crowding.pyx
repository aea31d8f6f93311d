"""Uses fewer threads while other programs keep ours from their cores.

A parallel loop ends when its last thread does, and the others spin meanwhile. So a thread that waits for a time slice
costs each loop milliseconds, and takes the core from its neighbours too. Results do not depend on the thread count.

Such waits spend a credit that grows with time. When it runs out, the threads are halved. After a pause they are doubled
again, and that pause grows for as long as the attempts fail. The GIL guards the state.
"""

cimport cython
from posix.time cimport CLOCK_MONOTONIC, CLOCK_THREAD_CPUTIME_ID, clock_gettime, timespec
from posix.types cimport clockid_t

# In seconds.
cdef double LEAST_WAIT = 3e-4     # a sleeping thread wakes sooner than this
cdef double MOST_CREDIT = 1e-2    # an idle machine also stalls now and then
cdef double TRIAL_CREDIT = 1e-3, THREAD_START = 5e-5
cdef double FIRST_PAUSE = 0.02, LONGEST_PAUSE = 1.0
cdef double SETTLED = 0.25        # threads that were on time for this long had their cores
cdef double TOLERATED_SHARE = 0.1


cdef inline double seconds(clockid_t clock) noexcept nogil:
    cdef timespec time
    clock_gettime(clock, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef double now() noexcept nogil:
    return seconds(CLOCK_MONOTONIC)


# Some sandboxes count a thread's time only in ticks, which are longer than most loops.
cdef clockid_t CORE_CLOCK = CLOCK_THREAD_CPUTIME_ID
if seconds(CORE_CLOCK) == seconds(CORE_CLOCK):
    CORE_CLOCK = CLOCK_MONOTONIC


cdef double time_on_core() noexcept nogil:
    """Of this thread. It takes a system call, unlike `now`."""
    return seconds(CORE_CLOCK)


@cython.final
cdef class Throttle:
    def __cinit__(self):
        self.credit, self.pause = MOST_CREDIT, FIRST_PAUSE

    cpdef int allowed(self, int most, double time) noexcept:
        """The threads for a loop that starts at `time`."""
        if self.ceiling and time - self.changed_at > self.pause:
            self.credit, self.credited_at, self.changed_at = TRIAL_CREDIT + THREAD_START * self.ceiling, time, time
            self.ceiling = 2 * self.ceiling if 2 * self.ceiling < most else 0
        return min(self.ceiling, most) if self.ceiling else most

    cpdef void note(self, int threads, double end, double wait) noexcept:
        """A loop on this many threads took `wait` longer than its busiest one worked."""
        if wait < LEAST_WAIT:
            return
        self.credit = min(self.credit + TOLERATED_SHARE * (end - self.credited_at), MOST_CREDIT) - wait
        self.credited_at = end
        if self.credit < 0:
            had_settled = end - wait - self.changed_at > SETTLED + wait
            self.pause = FIRST_PAUSE if had_settled else min(2 * self.pause, LONGEST_PAUSE)
            self.ceiling, self.credit, self.changed_at = max(threads // 2, 1), TRIAL_CREDIT, end
