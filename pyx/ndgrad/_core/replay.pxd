from libc.stdint cimport int64_t


cdef class Replayable:
    cdef int64_t number       # which tells its signatures from those of others
    cdef object last_entry
    cdef public bint _replays, _reads_context

    cdef object run(self, tuple args, dict kwargs)
    cdef object run_or_replay(self, tuple args, dict kwargs)


cdef object call_as_one(object function, tuple args, dict kwargs, tuple given)
