"""`einsum`, as a sequence of products of two operands, in the order that takes the fewest multiplications."""

import functools
import itertools
import math
import string
from collections.abc import Iterable, Sequence
from typing import Any

import numpy

from ndgrad._base.types import DType, Shape
from ndgrad._core.array import NDArray
from ndgrad._ops.nd.layout import diag
from ndgrad._ops.np import dtype_rules as rules
from ndgrad._ops.np.products import contract
from ndgrad._ops.np.promotion import BOOL, promoted, truth
from ndgrad._ops.np.registry import function
from ndgrad._ops.np.stored import StoredForm, Values, inputs
from ndgrad._primitives import layout, reduce

Labels = tuple[Any, ...]  # a letter for each axis, or its place from the end among those of an ellipsis
Step = tuple[int, int]  # two operands, whose product is appended to the list
_MOST_SEARCHED = 9  # the search takes 3 ** n steps, so longer products start greedily


def _labels(term: str, ndim: int) -> Labels:
    before, dots, after = term.partition("...")
    if wrong := set(before + after) - set(string.ascii_letters):
        raise ValueError(f"{min(wrong)!r} in {term!r} is no letter, nor part of one '...'")
    spare = ndim - len(before + after)
    if spare < 0 or (spare and not dots):
        raise ValueError(f"the subscripts {term!r} do not fit an array of {ndim} dimensions")
    return (*before, *range(-spare, 0), *after)


def _parse(subscripts: str, shapes: Sequence[Shape]) -> tuple[list[Labels], Labels, dict[Any, int]]:
    """The labels of each operand and of the result, and their lengths."""
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    if given.count(",") + 1 != len(shapes):
        raise ValueError(f"{subscripts!r} names {given.count(',') + 1} operand(s), but there are {len(shapes)}")
    terms = [_labels(term, len(shape)) for term, shape in zip(given.split(","), shapes, strict=True)]
    lengths: dict[Any, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        own: dict[Any, int] = {}
        for label, length in zip(term, shape, strict=True):
            known = lengths.get(label, 1)
            if own.setdefault(label, length) != length or (known != length and 1 not in (known, length)):
                raise ValueError(f"the axes labelled {label if isinstance(label, str) else '...'!r} differ in length")
            lengths[label] = length if known == 1 else known
    spread = sum(isinstance(label, int) for label in lengths)
    if not arrow:
        wanted = "..." + "".join(sorted(x for x in lengths if isinstance(x, str) and given.count(x) == 1))
    result = _labels(wanted, len(wanted.replace("...", "", 1)) + spread)
    if len(set(result)) != len(result) or not lengths.keys() >= set(result):
        raise ValueError(f"each of the result's subscripts {wanted!r} must appear once there, and in an operand")
    return terms, result, lengths


def best_order(terms: Sequence[frozenset[Any]], result: frozenset[Any], lengths: dict[Any, int]) -> list[Step]:
    def size(labels: Iterable[Any]) -> int:
        return math.prod([lengths[label] for label in labels])

    @functools.cache
    def kept(group: frozenset[int]) -> frozenset[Any]:
        """The labels of a product of some operands."""
        outside = result.union(*[term for at, term in enumerate(terms) if at not in group])
        return outside & frozenset().union(*[terms[at] for at in group])

    def growth(pair: tuple[frozenset[int], frozenset[int]]) -> tuple[int, int]:
        a, b = map(kept, pair)
        return size(kept(pair[0] | pair[1])) - size(a) - size(b), size(a | b)

    steps: list[Step] = []
    places = {frozenset([at]): at for at in range(len(terms))}

    def join(a: frozenset[int], b: frozenset[int]) -> frozenset[int]:
        steps.append((places.pop(a), places.pop(b)))
        places[a | b] = len(terms) + len(steps) - 1
        return a | b

    while len(places) > _MOST_SEARCHED:
        join(*min(itertools.combinations(places, 2), key=growth))

    @functools.cache
    def cheapest(groups: tuple[frozenset[int], ...]) -> tuple[int, Any]:
        if len(groups) == 1:
            return 0, groups[0]
        options = []
        for choice in range(1, 2 ** (len(groups) - 1)):
            halves = [tuple([x for at, x in enumerate(groups) if (choice << 1 >> at & 1) == side]) for side in (0, 1)]
            (left, a), (right, b) = map(cheapest, halves)
            labels = kept(frozenset().union(*halves[0])) | kept(frozenset().union(*halves[1]))
            options.append((left + right + size(labels), (a, b)))
        return min(options, key=lambda option: option[0])

    def follow(tree: Any) -> frozenset[int]:
        return join(follow(tree[0]), follow(tree[1])) if isinstance(tree, tuple) else tree

    follow(cheapest(tuple(places))[1])
    return steps


@functools.lru_cache(maxsize=256)
def _plan(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[Labels], Labels, Shape, list[Step]]:
    """Axes of length 1 lose their labels, which is how they broadcast."""
    terms, result, lengths = _parse(subscripts, shapes)
    terms = [tuple([x for x, n in zip(*pair, strict=True) if n != 1]) for pair in zip(terms, shapes, strict=True)]
    steps = best_order(list(map(frozenset, terms)), frozenset(result), lengths)
    return terms, tuple([x for x in result if lengths[x] != 1]), tuple([lengths[x] for x in result]), steps


def _simplified(x: NDArray, labels: Labels, needed: set[Any]) -> tuple[NDArray, Labels]:
    """With diagonals for repeated labels, and sums over those that nothing else needs."""
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first = labels.index(repeated[0])
        second = labels.index(repeated[0], first + 1)
        x = diag(x, 0, first, second)
        labels = (*[each for at, each in enumerate(labels) if at not in (first, second)], repeated[0])
    if axes := tuple([at for at, label in enumerate(labels) if label not in needed]):
        x = layout.reshape(reduce.sum(x, axes), tuple([n for at, n in enumerate(x.shape) if at not in axes]))
    return x, tuple([label for label in labels if label in needed])


def _product(a: NDArray, left: Labels, b: NDArray, right: Labels, needed: set[Any]) -> tuple[NDArray, Labels]:
    summed, batch = ([x for x in left if x in right and (x in needed) == side] for side in (False, True))
    if not summed:
        labels = (*left, *[label for label in right if label not in left])
        b = layout.transpose(b, tuple([right.index(label) for label in labels if label in right]))
        lengths = iter(b.shape)
        b = layout.reshape(b, tuple([next(lengths) if label in right else 1 for label in labels]))
        return layout.reshape(a, a.shape + (1,) * (len(labels) - a.ndim)) * b, labels
    pairs = [(tuple(map(left.index, group)), tuple(map(right.index, group))) for group in (summed, batch)]
    return contract(a, b, *pairs), (*batch, *[x for x in left + right if x not in summed + batch])


def _write_einsum(p: Any) -> Values:
    return dict(num_args=len(p.operands), optimize=0, subscripts=p.subscripts)


def _read_einsum(num_args: int, subscripts: str = "", optimize: int = 0) -> Values:
    return dict(operands=inputs(num_args), subscripts=subscripts)


@function(
    "_einsum",
    dtypes=rules.stated_or(rules.promoted("operands")),
    stored=[StoredForm("_npi_einsum", _write_einsum, _read_einsum)],
)
def einsum(subscripts: str, *operands: NDArray, dtype: DType | None = None) -> NDArray:
    """`np.einsum`, with its subscripts as text."""
    if not operands:
        raise ValueError("needs at least one operand")
    arrays = promoted(*operands) if dtype is None else [layout.astype(each, dtype) for each in operands]
    terms, result, shape, steps = _plan(subscripts, tuple([each.shape for each in arrays]))
    dtype = arrays[0].dtype
    arrays = [layout.cast(each, numpy.float32) if dtype is BOOL else layout.widened(each) for each in arrays]
    live = {
        at: (layout.reshape(x, tuple([n for n in x.shape if n != 1])), term)
        for at, (x, term) in enumerate(zip(arrays, terms, strict=True))
    }

    def needed() -> set[Any]:
        return set(result).union(*[labels for _, labels in live.values()])

    for at in range(len(terms)):
        live[at] = _simplified(*live.pop(at), needed())
    for at, (first, second) in enumerate(steps, len(terms)):
        live[at] = _product(*live.pop(first), *live.pop(second), needed())
    [(x, labels)] = live.values()
    x = layout.reshape(layout.transpose(x, tuple(map(labels.index, result))), shape)
    return truth(x) if dtype is BOOL else layout.astype(x, dtype)


def arguments(operands: tuple[Any, ...], optimize: Any) -> tuple[Any, ...]:
    """The subscripts as text and then the arrays, from either of NumPy's two notations."""
    if not (optimize in (True, False, None, "greedy", "optimal") or isinstance(optimize, list | tuple)):
        raise ValueError(f"optimize must be True, False, 'greedy', 'optimal' or a path, got {optimize!r}")
    if not operands or isinstance(operands[0], str):
        return operands or ("",)

    def letters(labels: Any) -> str:
        if not all(each is ... or 0 <= each < 52 for each in labels):
            raise ValueError(f"the labels {labels} must be integers from 0 to 51")
        return "".join("..." if x is ... else (string.ascii_uppercase + string.ascii_lowercase)[x] for x in labels)

    result = f"->{letters(operands[-1])}" if len(operands) % 2 else ""
    return (",".join(map(letters, operands[1::2])) + result, *operands[: len(operands) // 2 * 2 : 2])
