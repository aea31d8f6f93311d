"""A call of a compiled function, and its backward pass. In Python they would cost as much as a dozen small launches."""

cimport cython

from ndgrad._core.array cimport NDArray, set_history, share
from ndgrad._core.calls cimport record_outputs
from ndgrad._core.kernels cimport listeners, snapshot
from ndgrad._core.program cimport Program
from ndgrad._core.recording cimport history
from ndgrad._core.tape cimport mode
from ndgrad._core.watch cimport watcher_count

from ndgrad._base.errors import REPORTED, Anomaly
from ndgrad._core.kernels import is_listening
from ndgrad._core.masks import restore_marks
from ndgrad._core.modes import STATES_HELD
from ndgrad._core.write import write_state
from ndgrad._core.watch import opens_graphs


cdef class Version:
    """The programs for one signature. `CompiledVersion` makes them, and has the ways to do without them."""

    cpdef list run(self, list arrays, object context):
        if self.written and not can_write(arrays, self.written):
            return self.interpret(arrays, context, None)
        cdef list draws = self.draw(context) if self.stream_count else []
        cdef list outputs, inputs = held(arrays)
        try:
            outputs = self.forward.run(inputs[:], draws, context)
        except Anomaly:  # an earlier call's, which running this one again would not meet
            raise
        except REPORTED:
            outputs = None
        if outputs is None:  # outside the handler, so that the user sees one error
            return self.interpret(arrays, context, draws)
        cdef list results = outputs[:self.result_count]
        if self.result_marks:
            restore_marks(results, self.result_marks)
        if self.written and not STATES_HELD.get():
            for at, position in enumerate(self.written, self.result_count):
                write_state(arrays[position], outputs[at])
        if not mode().recording:
            return results
        cdef RecordedCall call = RecordedCall.__new__(RecordedCall)
        call.version, call.context, call.inputs, call.draws = self, context, inputs, draws
        call.saved = outputs[self.result_count + len(self.written):]
        return record_outputs(tuple(inputs), results, call, self.without_gradient, self.is_closed)


@cython.final
@cython.freelist(64)
cdef class RecordedCall:
    """What one call keeps for its backward pass, which the engine runs by calling it."""

    cdef Version version
    cdef object context
    cdef readonly list inputs, draws
    cdef list saved  # None once a pass has used them up

    @property
    def has_poles(self):
        return self.version.has_poles

    def __repr__(self):
        return "a compiled graph"

    def __call__(self, dict gradients, request):
        found = None
        if not (self.saved is None or request.link or watcher_count and opens_graphs() or listeners and is_listening()):
            found = self.through_program(gradients, request)
        return self.version.through_the_tape(self, gradients, request) if found is None else found

    cdef list through_program(self, dict gradients, request):
        """None if there is none for this request, or if it meets an error, which the tape must raise."""
        cdef dict uses = request.used
        cdef tuple steep = request.steep, fields = (tuple(gradients), request.wanted, tuple(uses), steep)
        backward = self.version.backwards.get(fields) or self.version.new_backward(fields)
        if backward is None or self.saved is None:
            return None
        cdef Program program = backward[0]
        cdef list found, arrays = [*self.inputs, *gradients.values(), *uses.values(), *self.saved]
        if not request.retained:  # then the program can free each saved value after its last use
            self.saved = None
        try:
            found = program.run(arrays, self.draws, self.context)
        except Anomaly:
            raise
        except REPORTED:
            return None
        if backward[1] is not None:
            found = backward[1].gradients(found)
        if steep:
            found, request.input_uses = found[:len(self.inputs)], found[len(self.inputs):]
        return found


cpdef list held(list arrays):
    """Their present values, with their histories. No later write reaches those of a recorded call."""
    cdef NDArray array, copy
    cdef list copies = []
    for array in arrays:
        copy = snapshot(array) if mode().recording else share(array)
        set_history(copy, history(array))
        copies.append(copy)
    return copies


cpdef bint can_write(list arrays, tuple positions) except -1:
    """Whether those at `positions` are writable, and no other array could see the writes."""
    cdef NDArray array
    cdef dict seen = {}
    for array in arrays:
        seen[array.storage] = array.storage in seen
    for at in positions:
        array = arrays[at]
        if seen[array.storage] or array.storage.block.exports:
            return False
    return True
