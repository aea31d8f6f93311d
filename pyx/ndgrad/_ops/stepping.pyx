"""Takes optimizers' steps: checks the arrays, finds the rule's kernel, and writes in place. See optim/fusing.py.

It is Cython because a small weight's step takes less time than a Python call.
"""

cimport cython
from libc.stdint cimport uint64_t

from ndgrad._core.array cimport NDArray, check_together, device_under, new_array
from ndgrad._core.composite cimport first_composite
from ndgrad._core.dtypes cimport FLOAT32, is_float, is_narrow, name_of
from ndgrad._core.kernels cimport contiguous
from ndgrad._core.tape cimport mode
from ndgrad._core.watch cimport watched, watching
from ndgrad._core.write cimport await_checks, check_in_place, is_live, write_in_place
from ndgrad._cpu.flat_chain cimport Numbers, Pass, run_together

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
    MOST_SETTINGS = 15  # with the states, the dtype and the flags, their kinds fill a key of 64 bits
    MOST_STATES = 8

cdef tuple STAND_INS = (Tracer, Recorder)


cpdef check_step(NDArray weight, NDArray grad, tuple states, bint wide):
    """Refuse arrays that do not make a step. None stands for an absent state.

    The gradient and the states have the weight's dtype, or float32 in place of float16. If `wide`, states are float32.
    """
    cdef NDArray state, other
    cdef bint in_float32
    cdef Py_ssize_t at, before
    if not is_float(weight.code):
        raise TypeError(f"{name_of(weight.code)} weights are not supported")
    in_float32 = is_narrow(weight.code) and grad is not None and grad.code == FLOAT32
    check_fits("the gradient", grad, weight, FLOAT32 if in_float32 else weight.code)
    for at in range(len(states)):
        state = states[at]
        if state is None:
            continue
        in_float32 = wide or (is_narrow(weight.code) and state.code != weight.code)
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
cdef class Settings(Numbers):
    pass


@cython.final
cdef class Step(Pass):
    pass


cdef inline bint has_no_elements(NDArray array) except -1:
    return device_under(array) is not None and isinstance(device_under(array), STAND_INS)


cdef inline tuple as_tuple(object states):
    return tuple(states) if isinstance(states, (tuple, list)) else (states,)


cdef class Stepper:
    """Steps weights by one rule. A subclass supplies `_kernel_for`, and `_unfused` for arrays that have no elements.

    `states` is an array or None for a rule with one, and a sequence for one with more. A rule with none ignores it.
    A master copy is stepped in place of the weight; if it `follows`, it first gives way where the weight was written.
    """

    def __init__(self, Py_ssize_t state_count, kinds):
        self.state_count, self.kinds, self.kernels = state_count, bytes(kinds), {}
        if state_count > MOST_STATES or len(self.kinds) > MOST_SETTINGS:
            raise TypeError(f"a rule has at most {MOST_STATES} states and {MOST_SETTINGS} settings")

    def step(self, weight, grad, master, states, settings, bint in_place=True, bint follows=False):
        """Gives the new weight. A step in place whose `settings` are None changes nothing."""
        if watching():
            given = weight, grad, master, states, settings, in_place, follows
            return watched("optimizer_step", self.step, given, None, in_place)
        cdef Step step = self.checked(weight, grad, master, states, in_place)
        self.settle(step, self.sorted(settings), follows)
        take([step])
        return step.targets[0]

    def step_rows(self, NDArray weight not None, NDArray rows not None, NDArray values not None, master, states,
                  settings):
        """A step in place of the distinct `rows` alone, whose gradients are `values`. It gives False, and does nothing,
        unless one pass on the host can take it."""
        if watching() or device_under(weight) is not None or first_composite((master, *as_tuple(states))) is not None:
            return False
        if values.code != weight.code or values.shape != rows.shape + weight.shape[1:] or device_under(values):
            return False
        cdef Settings given = self.sorted(settings)
        if given is not None and given.arrays:
            return False
        cdef Step step = self.checked(weight, weight, master, states, True)
        step.sources, step.rows = [values], contiguous(rows)
        self.settle(step, given, True)
        take([step])
        return True

    def step_all(self, list groups, list settings, bint in_place):
        """`step` for each (weight, grad, master, states), for an operator. If one is refused, none is taken."""
        cdef Step step
        cdef list steps = []
        for weight, grad, master, states in groups:
            step = self.checked(weight, grad, master, states, in_place)
            self.settle(step, self.sorted(settings[len(steps)]), False)
            steps.append(step)
        take(steps)
        return [step.targets[0] for step in steps]

    cdef Step checked(self, NDArray weight, NDArray grad, NDArray master, object states, bint in_place):
        """A step that still lacks its settings."""
        cdef tuple own = as_tuple(states) if self.state_count else ()
        if len(own) != self.state_count:
            raise ValueError(f"needs {self.state_count} states for each weight, got {len(own)}")
        if weight is None:
            raise TypeError("the weight must be an NDArray, not None")
        if not in_place:  # a GPU that skipped the step would leave the result unset
            await_checks(weight)
        cdef NDArray result = weight if in_place else new_array(weight.shape, weight.code, weight.context)
        cdef tuple kept = own if master is None else (master,) + own
        check_step(result, grad, kept, master is not None or is_narrow(weight.code))
        if mode().recording:
            check_not_live((weight,))

        cdef Step step = Step.__new__(Step)
        cdef Py_ssize_t at
        step.weight, step.has_master, step.in_place = weight, master is not None, in_place
        step.targets = [result] if master is None else [result, master]
        step.sources = [grad] if in_place else [grad, weight]
        for at in range(len(own)):
            if own[at] is not None:
                step.targets.append(own[at])
                step.present |= 1 << at
        check_in_place(step)
        return step

    cdef Settings sorted(self, tuple given):
        if given is None:
            return None
        if len(given) != len(self.kinds):
            raise TypeError(f"the rule takes {len(self.kinds)} settings, got {len(given)}")
        cdef Settings settings = Settings.__new__(Settings)
        cdef const unsigned char* declared = self.kinds
        cdef Py_ssize_t at
        cdef int kind
        for at in range(len(given)):
            value, kind = given[at], declared[at]
            if value is None or kind == BOUND and <double>value < 0:
                kind = ABSENT
            elif kind == ARRAY:
                settings.arrays = [*(settings.arrays or ()), <NDArray?>value]
                kind = ARRAY if (<NDArray>value).shape else ELEMENT
            else:
                settings.append(value)
                if kind == DECAY:
                    settings.append(1 - <double>value)
            settings.kinds |= <uint64_t>kind << KIND_BITS * at
        return settings

    cdef int settle(self, Step step, Settings settings, bint follows) except -1:
        """Give a step its settings and its kernel. With None it gets neither, and changes nothing."""
        cdef NDArray array, weight = step.weight
        if settings is None:
            return 0
        for array in settings.arrays or ():
            check_fits("an input", array, weight if array.shape else array,
                       FLOAT32 if step.has_master or is_narrow(weight.code) else weight.code)
            check_together(weight, array)
            if mode().recording:
                check_not_live((array,))
            step.sources.append(array)
        step.numbers, follows = settings, follows and step.has_master
        if has_no_elements(weight):
            step.kernel = self._unfused(self.variant_of(step, settings, follows))
            return 0

        cdef bint on_host = device_under(weight) is None
        cdef uint64_t key = (settings.kinds << MOST_STATES | step.present) << 4 | weight.code
        key = key << 1 | ((<NDArray>step.sources[0]).code != weight.code)
        key = key << 4 | step.has_master << 3 | follows << 2 | step.in_place << 1 | on_host
        step.kernel = self.last_kernel if key == self.last_key else None
        if step.kernel is None:
            if key not in self.kernels:
                self.kernels[key] = self._kernel_for(self.variant_of(step, settings, follows), on_host)
            step.kernel = self.kernels[key]
            self.last_key, self.last_kernel = key, step.kernel
        return 0

    cdef tuple variant_of(self, Step step, Settings settings, bint follows):
        """The fields of a `Variant`, which the key stands for."""
        cdef int at
        present = tuple([bool(step.present >> at & 1) for at in range(self.state_count)])
        kinds = tuple([Kind(settings.kinds >> KIND_BITS * at & (1 << KIND_BITS) - 1) for at in range(len(self.kinds))])
        return step.weight._type, step.sources[0]._type, step.has_master, follows, step.in_place, present, kinds


cdef int take(list steps) except -1:
    cdef Step step
    cdef list due = []
    for step in steps:
        if step.kernel is None or step.weight.size == 0:
            finish(step)
        elif has_no_elements(step.weight):
            step.kernel(step.targets, step.sources, step.numbers.listed())
        else:
            due.append(step)
    return write_in_place(due, run_steps)


cdef int run_steps(list steps) except -1:
    cdef Step step
    cdef list on_host = []
    cdef dict launches = {}
    for step in steps:
        if device_under(step.weight) is None:
            on_host.append(step)
        else:
            launches.setdefault((step.kernel, device_under(step.weight)), []).append(step)
    for (kernel, _), alike in launches.items():
        kernel([(step.targets, step.sources, step.numbers.listed()) for step in alike])
        for step in alike:
            finish(step)
    run_together(on_host)
    for step in on_host:
        finish(step)
    return 0


cdef inline void finish(Step step) noexcept:
    """No Python code runs between a step and this, so an interrupt cannot leave a gradient to be used twice."""
    if step.marks_stale and step.weight.node is not None:
        step.weight.node.fresh = False
