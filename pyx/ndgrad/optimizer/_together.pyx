"""One step of all of an Updater's weights, by a built-in optimizer.

It is Cython so that a weight costs no Python call. Python only works out the settings, once for all weights that have
the same count and multipliers. An optimizer whose settings follow from the arrays, as a norm does, is asked for each.
"""

from ndgrad._core.array cimport NDArray
from ndgrad._core.composite cimport is_composite
from ndgrad._core.dtypes cimport is_narrow
from ndgrad._core.watch cimport watching
from ndgrad._ops.stepping cimport Settings, Step, Stepper, take

from ndgrad._core.array import as_nd
from ndgrad.optimizer._base import Fused

cdef enum:
    MOST_WAITING = 1 << 16  # elements

# What a step of one weight would call, and a step of all does not.
cdef tuple BYPASSED = tuple([
    (name, getattr(Fused, name))
    for name in ("update", "update_multi_precision", "_fused_step", "_update_count", "_get_lr", "_get_wd")
])


cdef bint can_step_together(optimizer) except -1:
    """Not if a subclass, a patch or a watcher would miss its call for each weight."""
    kind = type(optimizer)
    cdef dict own = optimizer.__dict__
    for name, usual in BYPASSED:
        if getattr(kind, name, None) is not usual or name in own:
            return False
    return not (optimizer.aggregate_num or watching())


def step_together(updater, list steps, bint marks_stale):
    """Take the `steps`, each an (index, grad, weight), and give True; or False if they must be taken one at a time.

    If an array is refused, no weight, state or count changes.
    """
    optimizer = updater.optimizer
    if not can_step_together(optimizer):
        return False
    cdef Stepper rule = optimizer._update_rule
    cdef Step step
    cdef NDArray weight
    cdef list checked = [], arguments = []
    cdef bint has_masters = optimizer.multi_precision, shares_settings = optimizer._shares_settings
    places, states = updater._places, updater.states
    master_at, state_at = optimizer._in_state_order((0, 1)) if has_masters else (0, 1)
    for index, grad, weight in steps:
        if is_composite(grad) or is_composite(weight):
            return False
        if weight is None or (<dict>places).get(index) is not weight.context or index not in states:
            updater._arguments(index, grad, weight)  # which makes the state, or moves it
        master, state = None, states[index]
        if has_masters and is_narrow(weight.code):
            master, state = state[master_at], state[state_at]
        step = rule.checked(weight, grad, master, state, True)
        step.marks_stale = marks_stale
        checked.append(step)
        if not shares_settings:
            arguments.append((index, as_nd(weight), as_nd(grad), master, state))

    if not shares_settings:
        take_with_own_settings(optimizer, rule, checked, arguments)
        return True
    cdef SharedSettings settings = SharedSettings(optimizer, rule)
    cdef Py_ssize_t at
    for at in range(len(steps)):
        rule.settle(<Step>checked[at], settings.count_step(steps[at][0]), True)
    take(checked)
    return True


cdef int take_with_own_settings(optimizer, Stepper rule, list steps, list arguments) except -1:
    """Steps wait to be taken together. They are taken before their settings, which may hold arrays as large as the
    weights, fill the cache; and before a weight that one of them changes is read again."""
    cdef Step step
    cdef list ready = []
    cdef set changing = set()
    cdef Py_ssize_t waiting = 0
    steps.reverse()
    try:
        for each in arguments:
            step = steps.pop()
            if waiting >= MOST_WAITING or step.weight.storage in changing or (<NDArray>each[2]).storage in changing:
                due, ready, changing, waiting = ready, [], set(), 0
                take(due)
                del due
            rule.settle(step, rule.sorted(optimizer._own_settings(*each)), True)
            ready.append(step)
            changing.add(step.weight.storage)
            waiting += step.weight.size
    finally:  # working out their settings may have moved their states
        take(ready)
    return 0


cdef inline double multiplier(table, index, name) except? -1:
    return table.get(index, table.get(name, 1))


cdef class SharedSettings:
    """Those of one round of steps, by the count and the multipliers that they follow from."""

    cdef object optimizer, counts, params, first_count, num_update
    cdef Stepper rule
    cdef dict known

    def __cinit__(self, optimizer, Stepper rule):
        self.optimizer, self.rule, self.known = optimizer, rule, {}
        self.counts, self.params = optimizer._index_update_count, optimizer.param_dict
        self.first_count, self.num_update = optimizer.begin_num_update, optimizer.num_update

    cdef Settings count_step(self, index):
        """Count a step of one weight, and give its settings."""
        optimizer = self.optimizer
        count, param = self.counts.get(index, self.first_count) + 1, self.params.get(index)
        if param is not None:
            key = count, float(param.lr_mult), float(param.wd_mult)
        else:
            name = optimizer.idx2name.get(index)
            key = count, multiplier(optimizer.lr_mult, index, name), multiplier(optimizer.wd_mult, index, name)
        settings = self.known.get(key)
        if settings is not None:
            self.counts[index] = count  # an earlier weight has moved num_update as far as this one would
            return <Settings>settings
        settings = self.rule.sorted(optimizer._rule_settings(index))
        if optimizer.num_update != self.num_update:  # and with it the schedule
            self.num_update = optimizer.num_update
            self.known.clear()
        self.known[key] = settings
        return <Settings>settings
