"""Takes optimizers' steps: checks the arrays, finds the rule's kernel, and writes in place. See optim/fusing.py.

It is Cython because a small weight's step takes less time than a Python call.
"""

cimport cython
from libc.stdint cimport uint64_t

from ndgrad._core.array cimport NDArray, check_together, device_under, new_array
from ndgrad._core.dtypes cimport FLOAT16, FLOAT32, is_float, name_of
from ndgrad._core.tape cimport mode
from ndgrad._core.watch cimport watched, watching
from ndgrad._core.write cimport check_in_place, is_live, write_in_place
from ndgrad._cpu.flat_chain cimport Pass, run_together

from ndgrad._base.errors import MXNetError
from ndgrad._core.recorder import Recorder
from ndgrad._core.tracer import Tracer

# What a rule's setting takes, and what a call gave it.
cpdef enum Kind:
    ABSENT
    NUMBER
    DECAY  # a number, which is passed along with one minus it
    ARRAY  # shaped like the weight
    ELEMENT  # a 0-d array
    BOUND  # a number, which is absent if it is negative

cdef enum:
    KIND_BITS = 3
    MOST_SETTINGS = 15  # with their kinds, and the dtype and the flags of a step, these fill a key of 64 bits
    MOST_STATES = 8

cdef tuple STAND_INS = (Tracer, Recorder)


cpdef check_step(NDArray weight, NDArray grad, tuple states, bint wide):
    """Refuse arrays that do not make a step. None stands for an absent state.

    The states must be float32 if `wide`. Otherwise they have the weight's dtype, or float32 in place of float16.
    """
    cdef NDArray state, other
    cdef bint in_float32
    cdef Py_ssize_t at, before
    if not is_float(weight.code):
        raise TypeError(f"{name_of(weight.code)} weights are not supported")
    check_fits("the gradient", grad, weight, weight.code)
    for at in range(len(states)):
        state = states[at]
        if state is None:
            continue
        in_float32 = wide or (weight.code == FLOAT16 and state.code != FLOAT16)
        check_fits("a state", state, weight, FLOAT32 if in_float32 else weight.code)
        for before in range(-1, at):
            other = weight if before < 0 else states[before]
            if other is not None and other.storage is state.storage and abs(other.offset - state.offset) < state.size:
                raise ValueError("the weight and its states must be different arrays")
    if mode().recording:
        check_not_live((weight, grad, *states))


cdef int check_fits(str role, NDArray array, NDArray weight, int code) except -1:
    if array is None:
        raise TypeError(f"{role} must be an NDArray, not None")
    if array.shape is not weight.shape and array.shape != weight.shape:
        raise ValueError(f"{role} has shape {array.shape}, but the weight has {weight.shape}")
    if array.code != code:
        raise TypeError(f"{role} must be {name_of(code)}, not {name_of(array.code)}")
    check_together(weight, array)
    return 0


cdef int check_not_live(tuple arrays) except -1:
    if any([is_live(each) for each in arrays]):
        raise MXNetError("an optimizer's step has no gradient; take it outside autograd.record()")
    return 0


@cython.final
cdef class Settings:
    """Those of one call, sorted by what was given. Steps may share them."""

    cdef tuple given, numbers
    cdef list arrays
    cdef uint64_t kinds


cdef Settings sorted_settings(bytes declared, tuple given):
    cdef Settings settings = Settings.__new__(Settings)
    cdef list numbers = []
    cdef Py_ssize_t at
    cdef int kind
    if len(given) != len(declared):
        raise TypeError(f"the rule takes {len(declared)} settings, got {len(given)}")
    settings.given, settings.arrays = given, []
    for at in range(len(given)):
        value, kind = given[at], declared[at]
        if value is None or kind == BOUND and <double>value < 0:
            kind = ABSENT
        elif kind == ARRAY:
            settings.arrays.append(<NDArray?>value)
            kind = ARRAY if (<NDArray>value).shape else ELEMENT
        else:
            numbers.append(value if type(value) is float else <double>value)
            if kind == DECAY:
                numbers.append(1 - <double>value)
        settings.kinds |= <uint64_t>kind << KIND_BITS * at
    settings.numbers = tuple(numbers)
    return settings


@cython.final
cdef class Step(Pass):
    """One weight's step. Its targets are the new weight, any master copy, and the states that are present.

    Its sources are the gradient, the weight if that is not stepped in place, and the settings that are arrays.
    """

    cdef NDArray weight
    cdef tuple states
    cdef bint has_master, in_place, marks_stale


cdef int finish(Step step) except -1:
    if step.marks_stale and step.weight.node is not None:
        step.weight.node.fresh = False
    return 0


cdef int run_steps(list steps) except -1:
    """A gradient goes stale with no Python code in between, so an interrupt cannot leave it to be used twice."""
    cdef Step step
    cdef list on_host = []
    for step in steps:
        if device_under(step.weight) is None:
            on_host.append(step)
        else:
            step.kernel(step.targets, step.sources, step.numbers)
            finish(step)
    if on_host:
        run_together(on_host)
        for step in on_host:
            finish(step)
    return 0


cdef class Stepper:
    """Steps weights by one rule. A subclass supplies `_kernel_for`, and `_unfused` for arrays that have no elements.

    `states` is an array or None for a rule with one, and otherwise a sequence. A master copy is stepped in place of the
    weight; if it `follows`, it first gives way where the weight has been written.
    """

    cdef Py_ssize_t state_count
    cdef bytes kinds
    cdef dict kernels

    def __init__(self, Py_ssize_t state_count, kinds):
        self.state_count, self.kinds, self.kernels = state_count, bytes(kinds), {}
        if state_count > MOST_STATES or len(self.kinds) > MOST_SETTINGS:
            raise TypeError(f"a rule has at most {MOST_STATES} states and {MOST_SETTINGS} settings")

    def step(self, weight, grad, master, states, settings, bint in_place=True, bint follows=False):
        """Gives the new weight. With None for `settings`, nothing changes."""
        if watching():
            given = weight, grad, master, states, settings, in_place, follows
            return watched("optimizer_step", self.step, given, None, in_place)
        cdef Step step = self.checked(weight, grad, master, states, in_place)
        if settings is not None:
            self.settle(step, sorted_settings(self.kinds, settings), follows)
            take([step])
        return step.targets[0]

    def step_all(self, weights, grads, masters, states, settings, bint in_place=True, bint follows=False,
                 bint marks_stale=False):
        """`step` for each weight, unseen by watchers. If one is refused, none is taken.

        The arrays are checked before `settings` is read, so an iterator may count the steps as it goes.
        With `marks_stale`, a weight's gradient is no longer fresh once its step is taken.
        """
        cdef Step step
        cdef Settings shared = None
        cdef list due = [], skipped = []
        cdef list steps = [self.checked(weight, grad, master, state, in_place)
                           for weight, grad, master, state in zip(weights, grads, masters, states, strict=True)]
        for step, given in zip(steps, settings, strict=True):
            step.marks_stale = marks_stale
            if given is None:
                skipped.append(step)
                continue
            if shared is None or given is not shared.given:
                shared = sorted_settings(self.kinds, given)
            self.settle(step, shared, follows)
            due.append(step)
        take(due)
        for step in skipped:
            finish(step)
        return [step.targets[0] for step in steps]

    cdef Step checked(self, NDArray weight, NDArray grad, NDArray master, object states, bint in_place):
        if weight is None:
            raise TypeError("the weight must be an NDArray, not None")
        cdef NDArray result = weight if in_place else new_array(weight.shape, weight.code, weight.context)
        cdef Step step = Step.__new__(Step)
        step.states = tuple(states) if isinstance(states, (tuple, list)) else (states,)
        if len(step.states) != self.state_count:
            raise ValueError(f"needs {self.state_count} states for each weight, got {len(step.states)}")
        cdef tuple kept = step.states if master is None else (master,) + step.states
        check_step(result, grad, kept, master is not None or weight.code == FLOAT16)
        if mode().recording:
            check_not_live((weight,))
        cdef list targets = [result]
        for each in kept:
            if each is not None:
                targets.append(each)
        step.targets, step.sources = tuple(targets), [grad] if in_place else [grad, weight]
        step.weight, step.has_master, step.in_place = weight, master is not None, in_place
        check_in_place(step)
        return step

    cdef int settle(self, Step step, Settings settings, bint follows) except -1:
        """Give a step its settings and its kernel."""
        cdef NDArray array, weight = step.weight
        cdef int wide = FLOAT32 if step.has_master or weight.code == FLOAT16 else weight.code
        for array in settings.arrays:
            check_fits("an input", array, weight if array.shape else array, wide)
            check_together(weight, array)
            if mode().recording:
                check_not_live((array,))
            step.sources.append(array)
        step.numbers, follows = settings.numbers, follows and step.has_master

        device = device_under(weight)
        if device is not None and isinstance(device, STAND_INS):
            step.kernel = self._unfused(self.variant_of(step, settings, follows))
            return 0
        cdef uint64_t key = settings.kinds
        for state in step.states:
            key = key << 1 | (state is None)
        key = key << 8 | weight.code << 4 | step.has_master << 3 | follows << 2 | step.in_place << 1 | (device is None)
        step.kernel = self.kernels.get(key)
        if step.kernel is None:
            step.kernel = self.kernels[key] = self._kernel_for(self.variant_of(step, settings, follows), device is None)
        return 0

    cdef tuple variant_of(self, Step step, Settings settings, bint follows):
        """The fields of a `Variant`, which the key stands for."""
        kinds = tuple([Kind(settings.kinds >> KIND_BITS * at & (1 << KIND_BITS) - 1) for at in range(len(self.kinds))])
        present = tuple([each is not None for each in step.states])
        return step.weight._type, step.has_master, follows, step.in_place, present, kinds


cdef int take(list steps) except -1:
    cdef Step step
    cdef list real = []
    for step in steps:
        if step.weight.size == 0:
            finish(step)
        elif device_under(step.weight) is not None and isinstance(device_under(step.weight), STAND_INS):
            step.kernel(step.targets, step.sources, step.numbers)
        else:
            real.append(step)
    return write_in_place(real, run_steps)
