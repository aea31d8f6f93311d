"""Which `nd` arrays hold the results of comparisons.

As in MXNet, those are 0 and 1 in the operands' dtype, so nothing else tells such a mask from an array of positions.
A sum of masks is AMBIGUOUS: it may mean "or", or count the thresholds that were passed. What is MIXED with other
arrays is just as doubtful if it holds only 0 and 1, and is otherwise positions.
"""

from ndgrad._core.array cimport NDArray, fills_block
from ndgrad._core.dtypes cimport BOOL

RULES = dict(compares=COMPARES, multiplies=MULTIPLIES, adds=ADDS, subtracts=SUBTRACTS, joins=JOINS, keeps=KEEPS)


cdef inline bint is_zero_or_one(object value) except -1:
    return isinstance(value, (int, float)) and (value == 0 or value == 1)


cdef char state_after(int rule, tuple operands) except -1:
    cdef char state = NUMBERS
    cdef bint has_other = False
    if rule == NO_RULE:
        return NUMBERS
    if rule == COMPARES:
        return TRUTHS
    if rule == SUBTRACTS and is_marked(operands[1]) and is_zero_or_one(operands[0]):  # 1 - mask
        return (<NDArray>operands[1]).storage.truth if operands[0] else AMBIGUOUS
    for each in operands:
        if isinstance(each, NDArray):
            if rule == KEEPS:
                return (<NDArray>each).storage.truth
            state, has_other = max(state, (<NDArray>each).storage.truth), has_other or not is_marked(each)
        elif rule == MULTIPLIES and not is_zero_or_one(each) or rule in (ADDS, SUBTRACTS):
            return NUMBERS
    if state == NUMBERS:
        return NUMBERS
    if has_other or state == MIXED:
        return MIXED
    return AMBIGUOUS if rule in (ADDS, SUBTRACTS) else state


cpdef object derived(int rule, object result, tuple operands):
    """`result`, a fresh array or a list of them, marked as `rule` says."""
    cdef char state = state_after(rule, operands)
    if state != NUMBERS:
        for each in result if type(result) is list else (result,):
            if isinstance(each, NDArray):
                (<NDArray>each).storage.truth = state
    return result


cdef void note_write(NDArray target, char state) noexcept:
    """Truths that fill only part of a Storage say nothing of the rest."""
    if state == NUMBERS or fills_block(target):
        target.storage.truth = state


def note_assignment(NDArray target not None, value, bint whole):
    """After `value` was written into the `whole` of `target`, or into a part."""
    if is_marked(value):
        if whole:
            note_write(target, (<NDArray>value).storage.truth)
    elif is_marked(target) and not is_zero_or_one(value):
        note_write(target, NUMBERS)
    elif is_marked(target) and whole:
        note_write(target, MIXED)


def is_from_comparisons(NDArray array not None):
    return is_marked(array)


def names_rows(key):
    """Whether a key is an array of positions with at least one axis, and so no mask of either kind."""
    if not isinstance(key, NDArray) or is_marked(key):
        return False
    return len((<NDArray>key).shape) > 0 and (<NDArray>key).code != BOOL


def is_ambiguous(NDArray array not None):
    return array.storage.truth == AMBIGUOUS


def is_mixed(NDArray array not None):
    return array.storage.truth == MIXED


def marks_of(arrays):
    """The place and state of each array that is marked, for `restore_marks` to put on a later call's results."""
    return tuple([(at, (<NDArray>each).storage.truth) for at, each in enumerate(arrays) if is_marked(each)])


def restore_marks(list arrays not None, tuple marks not None):
    for at, state in marks:
        (<NDArray?>arrays[at]).storage.truth = state
