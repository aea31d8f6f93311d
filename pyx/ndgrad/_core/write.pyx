"""Every change to an existing array, and what the tape makes of it."""

from cpython.object cimport PyObject

from ndgrad._core.array cimport (
    NDArray, check_together, classed_like, data_of, device_under, fills_block, is_released, is_tracked, new_array,
    new_scalar, over, set_history, share
)
from ndgrad._core.dispatch cimport Primitive, apply_into, primitive
from ndgrad._core.dtypes cimport BOOL, FLOAT16, FLOAT32, is_float, itemsize, name_of
from ndgrad._core.kernels cimport copy_into, copy_of, find_kernel, launch
from ndgrad._core.recording cimport history, record
from ndgrad._core.storage cimport Writes, is_shared, new_block, references, writes_of
from ndgrad._core.tape cimport FREED, VARIABLE, Node, mode, tick
from ndgrad._core.views cimport expanded
from ndgrad._core.watch cimport watched, watching

import os
import threading

from ndgrad._base.errors import MXNetError

# Kernels release the GIL, and a second writer must not swap out a block that is half written.
cdef object lock = threading.RLock()


def _renew_lock():
    global lock
    lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


cdef object writing():
    return lock


cdef int own(NDArray target, bint keep_values) except -1:
    """Give `target` and its views a block that the tape and lazy copies do not hold."""
    cdef NDArray whole
    if not is_shared(target.storage):
        return 0
    if fills_block(target) and not keep_values:
        target.storage.block = new_block(target.storage.block.nbytes, device_under(target))
        return 0
    whole = share(target)
    whole.offset, whole.size = 0, target.storage.block.nbytes // itemsize(target.code)
    whole.shape = (whole.size,)
    target.storage.block = copy_of(whole).storage.block
    return 0


cpdef bint is_live(object item) except -1:
    """Whether a gradient can pass through `item` to a variable."""
    if not isinstance(item, NDArray) or history(<NDArray>item) is None:
        return False
    return is_tracked(<NDArray>item) and (<NDArray>item).node.live


cpdef bint needs_gradient(object item) except -1:
    """Whether an operator on `item` must be differentiable. If its graph was freed, backward will have to say so."""
    return mode().recording and (is_live(item) or isinstance(item, NDArray) and is_released(item))


cdef int forget(NDArray target, Primitive prim=None, tuple rest=None) except -1:
    """What an unrecorded write overwrites loses its history: all of `target`, or where the updating `prim` writes."""
    cdef Node node
    if target.storage.has_history and references(<PyObject*>target.storage) > 1:
        note_overwritten(target, prim, rest)  # the other views are out of reach, so each looks when it is next used
    elif target.storage.has_history:
        node = history(target)
        if node is not None and node.live and node.kind != VARIABLE:
            if prim is None:
                set_history(target, None)
            elif node.kind != FREED:
                constants = [share(each) if isinstance(each, NDArray) else each for each in rest]
                adopt(target, record(prim, (target, *constants), target), node.assigned)
    if target.storage.writes is not None:
        target.storage.writes.last = tick()
    return 0


cdef int note_overwritten(NDArray target, Primitive prim, tuple rest) except -1:
    cdef NDArray mask, true = new_scalar(1, BOOL, target.context)
    cdef Writes writes = writes_of(target.storage)
    if prim is None and fills_block(target) or writes.overwritten is True:
        writes.overwritten = True
        return 0
    if writes.overwritten is None:
        mask = new_array((target.storage.block.nbytes // itemsize(target.code),), BOOL, target.context)
        copy_into(mask, new_scalar(0, BOOL, target.context))
        writes.overwritten = mask
    mask = share(writes.overwritten)
    mask.offset, mask.shape, mask.size = target.offset, target.shape, target.size
    if prim is None:
        return copy_into(mask, true)
    args = [mask, *rest]
    at = prim.inputs.index("values")
    args[at] = expanded(true, args[at].shape)
    return apply_into(prim, mask, tuple(args))


cdef int adopt(NDArray target, Node node, bint assigned=True) except -1:
    """Give `target` the history of a recorded write, which accounts for every earlier write too."""
    set_history(target, node)
    if node.kind != FREED:
        node.assigned = assigned
    if target.storage.writes is not None and references(<PyObject*>target.storage) == 1:
        target.storage.writes.overwritten = None
    return 0


cdef int check_target(NDArray target, tuple sources) except -1:
    """Refuse a write that the tape could not follow."""
    if target.storage.block.readonly:
        raise ValueError("the array is read-only")
    if not mode().recording:
        return 0
    if is_live(target) and not target.node.assigned:
        what = "an array with attach_grad" if target.node.kind == VARIABLE else "a recorded result"
        raise MXNetError(f"cannot write into {what} while recording; compute a new array, or write "
                         "under autograd.pause()")
    if references(<PyObject*>target.storage) > 1 and any([is_live(each) for each in (target, *sources)]):
        raise MXNetError("cannot write recorded values into an array that shares memory with a view, "
                         "which would lose their gradient; assign to an array that has no views")
    return 0


cdef int check_write(NDArray target, NDArray value) except -1:
    if target.shape != value.shape:
        raise ValueError(f"cannot write a result of shape {value.shape} into an array of shape {target.shape}")
    if target.code != value.code:
        raise TypeError(f"cannot write a {name_of(value.code)} result into a {name_of(target.code)} array")
    check_together(target, value)
    return check_target(target, (value,))


cpdef object clear_of(NDArray target, object source):
    """`source`, copied if the write could change it before it is read."""
    if not isinstance(source, NDArray):
        return source
    cdef NDArray array = source, copy
    cdef bint both_exported = array.storage.block.exports and target.storage.block.exports
    if not both_exported and array.storage.block is not target.storage.block:
        return array
    copy = copy_of(array)
    set_history(copy, history(array))
    return copy


cpdef overwrite(NDArray target, NDArray value):
    """Replace the elements of `target` with constants. The shapes and dtypes are equal."""
    if target.storage.block.readonly:
        raise ValueError("the array is read-only")
    check_together(target, value)
    with lock:
        forget(target)
        if fills_block(target) and fills_block(value) and target.code == value.code and target.size == value.size:
            if not target.storage.block.exports and not value.storage.block.exports:
                target.storage.block = value.storage.block
                return
        value = clear_of(target, value)
        own(target, False)
        copy_into(target, value)


cpdef write(NDArray target, NDArray value):
    """Replace the elements of `target`. Under `record` it takes over the history of `value`."""
    cdef Node node = None
    check_write(target, value)
    if mode().recording and history(value) is not None:
        node = record(primitive("reshape"), (value, value.shape), target)
    overwrite(target, value)
    if node is not None and (node.live or references(<PyObject*>target.storage) == 1):
        adopt(target, node)


cdef int modify(NDArray target, Primitive prim, tuple rest) except -1:
    """Turn `target` into `prim(target, *rest)` in place."""
    cdef Node node = None
    check_target(target, rest)
    if mode().recording and any([is_live(each) for each in (target, *rest)]):
        if not prim.updates:
            raise MXNetError("cannot update an array in place with recorded values; write `a = a + b`")
        node = record(prim, (target, *rest), target)
    elif mode().recording and any([isinstance(each, NDArray) and is_released(each) for each in (target, *rest)]):
        node = record(prim, (target, *rest), target)
    with lock:
        rest = tuple([clear_of(target, each) for each in rest])
        own(target, True)
        apply_into(prim, target, (target,) + rest)
        target.storage.block.piecemeal |= prim.updates
        if node is None or not node.live or node.kind == FREED:
            forget(target, prim if prim.updates else None, rest)
    if node is not None:
        adopt(target, node)
    return 0


def update(NDArray target not None, Primitive prim not None, *rest):
    """Apply an updating primitive to `target` in place."""
    modify(target, prim, rest)


cpdef check_step(NDArray weight, NDArray grad, tuple states, bint wide):
    """Refuse arrays that do not make an optimizer's step.

    The states must be float32 if `wide`. Otherwise they have the weight's dtype, or float32 in place of float16.
    """
    cdef NDArray state, other
    cdef bint in_float32
    cdef Py_ssize_t at, before
    if not is_float(weight.code):
        raise TypeError(f"{name_of(weight.code)} weights are not supported")
    check_fits("the gradient", grad, weight, weight.code)
    for at in range(len(states)):
        if states[at] is None:
            continue
        state = states[at]
        in_float32 = wide or (weight.code == FLOAT16 and state.code != FLOAT16)
        check_fits("a state", state, weight, FLOAT32 if in_float32 else weight.code)
        check_target(state, ())
        for before in range(-1, at):
            other = weight if before < 0 else states[before]
            if other is not None and other.storage is state.storage and abs(other.offset - state.offset) < state.size:
                raise ValueError("the weight and its states must be different arrays")
    if mode().recording and any([is_live(each) for each in (weight, grad, *states)]):
        raise MXNetError("an optimizer's step has no gradient; take it outside autograd.record()")


cdef int check_fits(str role, NDArray array, NDArray weight, int code) except -1:
    if array is None:
        raise TypeError(f"{role} must be an NDArray, not None")
    if array.shape != weight.shape:
        raise ValueError(f"{role} has shape {array.shape}, but the weight has {weight.shape}")
    if array.code != code:
        raise TypeError(f"{role} must be {name_of(code)}, not {name_of(array.code)}")
    check_together(weight, array)
    return 0


def descend(NDArray weight not None, NDArray grad not None, master, first, second, tuple rates, follows=False):
    """A fused step, in place. _formulas/updates.hpp explains `rates` and `follows`; unused states are None."""
    cdef tuple targets = (weight, master, first, second)
    if watching():
        return watched("optimizer_step", descend, (weight, grad, master, first, second, rates, follows), None, True)
    check_step(weight, grad, targets[1:], master is not None or weight.code == FLOAT16)
    check_target(weight, ())
    if weight.size == 0:
        return
    with lock:
        for target in targets:
            if target is not None:
                own(target, True)
                grad = clear_of(target, grad)
        launch(find_kernel("descend"), targets, (grad, rates, follows), weight.code)
    for target in targets:
        if target is not None:
            forget(target)


def as_view(NDArray result not None, NDArray base not None):
    """Make the result of view primitives on `base` see, and pass on, writes. It must be contiguous."""
    if result.strides is not None or result.storage.block is not base.storage.block:
        raise ValueError("not a contiguous part of the base array")
    result.storage = base.storage
    return classed_like(result, base)


def alias(NDArray array not None):
    """A view of the whole array, with no history."""
    return classed_like(over(array.storage, array), array)


def overlaps(NDArray a not None, NDArray b not None):
    """Whether a write to one could show in the other. Lazy copies share only until then."""
    cdef bint both_exported = a.storage.block.exports and b.storage.block.exports
    if a.size == 0 or b.size == 0 or a.storage is not b.storage and not both_exported:
        return False
    return data_of(a) < data_of(b) + b.size * itemsize(b.code) and data_of(b) < data_of(a) + a.size * itemsize(a.code)


def detached(NDArray array not None):
    """`alias`, for users' code."""
    mode().escapes += mode().recording and is_live(array)
    return alias(array)


def are_copies(NDArray a not None, NDArray b not None):
    """Whether they are lazy copies of one array, with no write since."""
    return (a.storage.block is b.storage.block
            and (a.offset, a.shape, a.strides, a.code) == (b.offset, b.shape, b.strides, b.code))


def is_contiguous(NDArray array not None):
    return array.strides is None
