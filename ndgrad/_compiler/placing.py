"""On a GPU, has attention write its results where a transposing copy would put them, as when heads are merged."""

from typing import Any, NamedTuple

from ndgrad._compiler import strides
from ndgrad._compiler.copies import is_copy, matrices_on
from ndgrad._compiler.ir import Graph, Launch, View, with_replacements
from ndgrad._primitives.attention import attention, attention_grad
from ndgrad._primitives.layout import cast, concat


class _Target(NamedTuple):
    """Where a result goes: into `view`, over the result of `copy`, which may read it through a concatenation."""

    view: View
    copy: Launch
    join: Launch | None


def place_attention(graph: Graph) -> Graph:
    replacements: dict[Launch, list[Launch]] = {}
    for launch in graph.launches:
        if launch.primitive in (attention, attention_grad):
            matrices = launch.outs[: 1 if launch.primitive is attention else 3]
            targets = {out: target for out in matrices if (target := _target(graph, launch, out))}
            if targets := _with_whole_joins(targets):
                replacements[launch] = _placed(launch, targets)
                replacements.update({each: [] for target in targets.values() for each in target[1:] if each})
    return with_replacements(graph, replacements)


def _target(graph: Graph, launch: Launch, out: View) -> _Target | None:
    join, view = graph.only_reader(out.value), out
    if join and join.primitive is concat and join.args[-1] == 0 and join.outs[0].value not in graph.output_values:
        parts = join.args[: [part.value for part in join.reads].index(out.value)]
        view = out.moved(join.outs[0].value, sum(part.size for part in parts))
    else:
        join = None
    readers = graph.consumers[view.value]
    copies = [each for each in readers if is_copy(each) and each.in_backward == launch.in_backward]
    if not copies or (join and len(readers) > 1):
        return None
    undone = _undone(copies[0], graph.values.wholes[view.value].size)
    placed = undone and matrices_on(view, undone)
    return _Target(placed, copies[0], join) if placed else None


def _undone(copy: Launch, size: int) -> View | None:
    """The view of a copy's result that gives back all of its source, if the copy only permutes axes."""
    [source], [out] = copy.args, copy.outs
    axes = sorted(zip(source.strides or (1,), source.shape, strides.dense(source.shape), strict=True), reverse=True)
    steps, shape, in_copy = zip(*axes, strict=True)
    is_permutation = source.size == size and source.offset == 0 and steps == strides.dense(shape)
    return View(out.value, out.dtype, shape, in_copy) if is_permutation else None


def _with_whole_joins(targets: dict[View, _Target]) -> dict[View, _Target]:
    """Without those in a concatenation that has other parts too."""
    joined = {out.value for out, target in targets.items() if target.join}
    return {
        out: target
        for out, target in targets.items()
        if not target.join or joined.issuperset([part.value for part in target.join.reads])
    }


def _placed(launch: Launch, targets: dict[View, _Target]) -> list[Launch]:
    """The launch, and copies that make its old results for any other reader. Most can read through those."""
    wholes = [targets[out].copy.outs[0] if out in targets else out for out in launch.outs]
    outs = tuple(dict.fromkeys(wholes))
    places: list[tuple[Any, ...]] = []
    copies = []
    for out, whole in zip(launch.outs, wholes, strict=True):
        view = targets[out].view if out in targets else None
        places.append((outs.index(whole), view.shape, view.strides, view.offset) if view else (outs.index(whole),))
        if view:
            flat = View(out.value, out.dtype, (out.size,))
            copies.append(Launch(cast, (flat,), (strides.merged(view, view.shape),), None, launch.in_backward))
    args, name = (tuple(places), *launch.args), f"placed_{launch.kernel}"
    return [Launch(launch.primitive, outs, args, None, launch.in_backward, True, kernel=name), *copies]
