"""What the core needs from memory that is not the host's. Wherever a Device is expected, None is the host."""

from libc.stdint cimport int64_t

cdef enum:
    PRIVATE = 0  # values of a Context's device_typeid; a private one brings its own Device
    GPU = 2

cdef dict opened = {}
OPENED = opened
cdef object open_gpu = None, last_context = None
cdef Device last_device = None


cdef class Device:
    """Memory with its own `kernels`. Work on it runs in order, and may be unfinished when a call returns."""

    cdef object kernel_for(self, str name):
        return self.kernels[name]

    cdef char* allocate(self, int64_t nbytes, object block) except NULL:
        """The memory for a Block. It is released, unless this gives the block an owner."""
        raise NotImplementedError

    cdef void release(self, char* data, int64_t nbytes) noexcept:
        """The collector calls this on any thread and at any time, also while work on the memory is queued."""

    cdef int upload(self, char* target, const void* source, int64_t nbytes) except -1:
        raise NotImplementedError

    cdef int upload_from(self, char* target, const void* source, int64_t nbytes, object block) except -1:
        """`upload` from a Block, which it may hold and read later."""
        return self.upload(target, source, nbytes)

    cdef int download(self, void* target, const char* source, int64_t nbytes) except -1:
        raise NotImplementedError

    cdef int fetch(self, char* target, Device origin, const char* source, int64_t nbytes) except -1:
        """Copy from another device."""
        raise NotImplementedError

    cpdef drain(self):
        """Wait for all queued work."""
        raise NotImplementedError

    cpdef synchronize(self):
        """The same, and raise any error that the work has met."""
        if self.checks is None:
            self.drain()
        else:
            self.checks()


def provide_gpus(opener):
    """`opener(number)` gives that GPU's one Device, or raises an error that says why it cannot."""
    global open_gpu
    open_gpu = opener


cpdef Device device_of(object context):
    global last_context, last_device
    cdef Device device = None
    if context is last_context:
        return last_device
    cdef int kind = context.device_typeid
    if kind == PRIVATE:
        device = context._device
    elif kind == GPU:
        device = opened.get(context.device_id)
        if device is None:
            device = opened[context.device_id] = open_gpu(context.device_id)
    previous = last_context  # freeing it between the next two assignments could let another thread in
    last_context, last_device = context, device
    del previous
    return device
