"""Every change to an existing array, and what the tape makes of it."""

from cpython.object cimport PyObject

from ndgrad._core.array cimport (
    NDArray, check_together, classed_like, data_of, device_under, fills_block, is_released, is_tracked, new_array,
    new_scalar, over, set_history, share
)
from ndgrad._core.composite cimport is_composite
from ndgrad._core.dispatch cimport Primitive, apply_into, primitive
from ndgrad._core.dtypes cimport BOOL, itemsize, name_of
from ndgrad._core.kernels cimport contiguous, copy_into, copy_of
from ndgrad._core.recording cimport history, record
from ndgrad._core.storage cimport Writes, is_shared, new_block, references, writes_of
from ndgrad._core.tape cimport FREED, VARIABLE, Node, mode, tick
from ndgrad._core.views cimport expanded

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
    """Give `target` and its views a block that the tape and lazy copies do not hold, and from which nothing is
    derived."""
    cdef NDArray whole
    if not is_shared(target.storage):
        target.storage.block.derived, target.storage.block.served = None, 0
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


cpdef int await_checks(NDArray target) except -1:
    """Nothing that follows from a refused index may reach what users keep, so a GPU's checks must be over first."""
    if device_under(target) is not None and device_under(target).checks is not None:
        device_under(target).checks()
    return 0


def write_state(NDArray target not None, NDArray value not None):
    """`overwrite` for what a forward pass keeps, such as running statistics.

    It waits only for a GPU's checks since the last update. A label's come before that, so most steps do not wait.
    """
    checks = None if device_under(target) is None else device_under(target).checks
    if checks is not None and checks.since_update:
        checks()
    overwrite(target, value)


cdef int check_target(NDArray target, tuple sources) except -1:
    await_checks(target)
    return check_tape(target, sources)


cdef int check_tape(NDArray target, tuple sources) except -1:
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
    if not (is_composite(target) or is_composite(value)):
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
    if is_composite(target):
        target._assign(value)
        forget(target)
        return
    if is_composite(value):
        value = value._frozen()._dense()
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


def prepare_write(NDArray target not None):
    """Before a sparse array's components are changed where they lie."""
    check_tape(target, ())
    forget(target)


def update(NDArray target not None, Primitive prim not None, *rest):
    """Apply an updating primitive to `target` in place."""
    modify(target, prim, rest)


cdef class Write:
    """A change to `targets` where they lie, which reads them and `sources`. No two of its targets may overlap."""


cdef int check_in_place(Write change) except -1:
    """Its kernel must itself write nothing after a GPU's check has failed."""
    for target in change.targets:
        check_tape(<NDArray>target, ())
    return 0


cdef bint are_independent(list changes) except -1:
    """Whether none writes what another touches. Each target must own its block already."""
    cdef Write change
    cdef set written = set()
    cdef Py_ssize_t targets = 0, exported = 0
    for change in changes:
        targets += len(change.targets)
        for array in change.targets:
            written.add((<NDArray>array).storage.block)
            exported += (<NDArray>array).storage.block.exports > 0
    if len(written) < targets or exported > 1:  # two exported blocks may lie over the same memory
        return False
    for change in changes:
        for array in change.sources:
            if (<NDArray>array).storage.block in written or exported and (<NDArray>array).storage.block.exports:
                return False
    return True


cdef int write_owned(list changes, Writer writer) except -1:
    cdef Write change
    cdef Py_ssize_t at
    for change in changes:
        for at in range(len(change.sources)):  # they stay as they are now, whatever this or another thread writes
            source = contiguous(change.sources[at])
            for target in change.targets:
                source = clear_of(<NDArray>target, source)
            change.sources[at] = share(source)
        for target in change.targets:
            forget(<NDArray>target)
    return writer(changes)


cdef int write_in_place(list changes, Writer writer) except -1:
    """Have `writer` make the `changes`, which `check_in_place` has passed. It gets them all at once, unless their order
    matters. The tape and lazy copies keep the old values."""
    cdef Write change
    with lock:
        for change in changes:  # first, so that nothing has changed if memory runs out
            for target in change.targets:
                own(<NDArray>target, True)
        if len(changes) == 1 or are_independent(changes):
            return write_owned(changes, writer)
        for change in changes:
            write_owned([change], writer)
    return 0


def as_view(NDArray result not None, NDArray base not None):
    """Make the result of view primitives on `base` see, and pass on, writes. It must be contiguous."""
    if result.strides is not None or result.storage.block is not base.storage.block:
        raise ValueError("not a contiguous part of the base array")
    result.storage = base.storage
    return classed_like(result, base)


def alias(NDArray array not None):
    """A view of the whole array, with no history."""
    return array._alias() if is_composite(array) else classed_like(over(array.storage, array), array)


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
