"""Looks at the newest part of the tape: what lies between some heads and the process's first `count` nodes."""

from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from ndgrad._core.array cimport NDArray, is_tracked, new_scalar, point_at, share
from ndgrad._core.storage cimport references
from ndgrad._core.tape cimport CALL, PART, Node
from ndgrad._core.views cimport expanded

from collections import Counter


def survey(list heads, int64_t count):
    """Its sources, and a flat list of its steps, each followed by what it saved.

    The sources are the older nodes and the variables. By the serial number of each, there is an array that has its
    history but not its values.
    """
    cdef Node node
    cdef NDArray array
    cdef dict sources = {}
    cdef list contents = [], pending = [array.node for array in heads if is_tracked(array)]
    cdef set seen = set()
    while pending:
        node = pending.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        # A recorded backward pass makes new results of an old call.
        if node.parents is None or (<Node>node.parents[0] if node.kind == PART else node).serial <= count:
            array = sources[node.serial] = expanded(new_scalar(0, node.code, node.context), node.shape)
            point_at(array, node)
            continue
        pending.extend(node.parents)
        saved = getattr(node.origin, "inputs", ()) if node.kind == CALL else node.saved or ()
        contents.append(type(node.origin) if node.kind == CALL else node.origin)
        contents.extend([share(each) if isinstance(each, NDArray) else each for each in flattened(saved)])
    return sources, contents


cdef list flattened(object saved):
    """A residual may be a list."""
    return [each for item in saved for each in (flattened(item) if type(item) is list else (item,))]


def drop_unshared(list contents):
    """Put None for each array whose memory only this list holds."""
    cdef NDArray array
    arrays = {at: each for at, each in enumerate(contents) if isinstance(each, NDArray)}
    own = Counter([id(array.storage.block) for array in arrays.values()])
    for at, array in arrays.items():
        if references(<PyObject*>array.storage.block) <= own[id(array.storage.block)]:
            contents[at] = None
