"""On a GPU, saves the passes over memory that the biases and the residual sums around a layer would take."""

import importlib

from ndgrad._compiler import strides
from ndgrad._compiler.fuse import is_link
from ndgrad._compiler.ir import Graph, Launch, View, with_replacements
from ndgrad._primitives import elementwise, reduce
from ndgrad._primitives.matmul import matmul
from ndgrad._primitives.norm import batch_norm_grad, channel_moments


def fuse_products(graph: Graph) -> Graph:
    """A product of two matrices takes the additions after it, or the sums of its first factor's columns."""
    replacements: dict[Launch, list[Launch]] = {}
    for launch in graph.launches:
        if launch.primitive is matmul and len(launch.outs[0].shape) == 2 and all(each.size for each in launch.reads):
            for fuse in _with_additions, _with_sums:
                found = fuse(graph, launch)
                if found and replacements.keys().isdisjoint(found) and _is_available(graph, found):
                    replacements.update(found)
    return with_replacements(graph, replacements)


def _is_available(graph: Graph, replacements: dict[Launch, list[Launch]]) -> bool:
    [[fused]] = filter(None, replacements.values())
    kernels = importlib.import_module("ndgrad._cuda.epilogues")
    return kernels.is_available(fused.kernel, graph.values.context, fused.outs[0].dtype)


def _next_addition(graph: Graph, launch: Launch) -> tuple[Launch, View] | None:
    """The addition that alone reads a launch's result, and its other operand."""
    value = launch.outs[0].value
    reader = graph.only_reader(value)
    if not reader or reader.primitive is not elementwise.add or reader.in_backward != launch.in_backward:
        return None
    return reader, reader.args[reader.args[0].value == value]


def _repeated(operand: View, vector: tuple[int, ...], shape: tuple[int, ...]) -> View | None:
    """The contiguous array of shape `vector` that an elementwise launch's operand broadcasts to `shape`."""
    source = View(operand.value, operand.dtype, vector, None, operand.offset)
    return source if strides.merged(source, shape) == operand else None


def _with_additions(graph: Graph, product: Launch) -> dict[Launch, list[Launch]]:
    shape, members = product.outs[0].shape, [product]
    bias = addend = None
    while found := _next_addition(graph, members[-1]):
        if bias is None and (row := _repeated(found[1], shape[1:], shape)):
            bias = row
        elif addend is None and (matrix := _repeated(found[1], shape, shape)):
            addend = matrix
        else:
            break
        members.append(found[0])
    if len(members) == 1:
        return {}
    out, args = members[-1].outs[0]._replace(shape=shape), (*product.args, bias, addend)
    fused = Launch(matmul, (out,), args, None, product.in_backward, kernel="product_plus")
    return {each: [] for each in members[:-1]} | {members[-1]: [fused]}


def _with_sums(graph: Graph, product: Launch) -> dict[Launch, list[Launch]]:
    """The sums are then made where the product is, so no launch may need them."""
    a, b, *transposes = product.args
    if transposes != [True, False] or a.strides not in (None, strides.dense(a.shape)):
        return {}
    for reader in graph.consumers[a.value]:
        is_sum = reader.primitive is reduce.sum and reader.args == (a._replace(strides=None), (0,))
        if is_sum and reader.in_backward == product.in_backward and not graph.consumers[reader.outs[0].value]:
            outs = (*product.outs, *reader.outs)
            fused = Launch(matmul, outs, (a, b), None, product.in_backward, True, kernel="product_and_sums")
            return {reader: [], product: [fused]}
    return {}


def defer_biases(graph: Graph) -> Graph:
    """BatchNorm's kernels add the bias of the layer before them as they read. The sum then stays inside a chain."""
    replacements: dict[Launch, list[Launch]] = {}
    for launch in graph.launches:
        if launch.primitive is not elementwise.add or launch.outs[0].value in graph.output_values:
            continue
        readers = [each for each in graph.consumers[launch.outs[0].value] if not is_link(each)]
        changed = [each for reader in readers if (each := _adding_its_bias(graph, reader, launch))]
        if len(changed) == len(readers):
            replacements.update({reader: [each] for reader, each in zip(readers, changed, strict=True)})
    return with_replacements(graph, replacements)


def _adding_its_bias(graph: Graph, reader: Launch, addition: Launch) -> Launch | None:
    if reader.primitive not in (channel_moments, batch_norm_grad):
        return None
    at, (source, operand) = int(reader.primitive is batch_norm_grad), addition.args
    x = reader.args[at]
    if x.value != addition.outs[0].value or not graph.values.is_whole(x) or source.strides is not None:
        return None
    bias = _repeated(operand, (x.shape[1], 1), x.shape)
    return bias and reader.with_operands(
        (*reader.args[:at], source._replace(shape=x.shape), *reader.args[at + 1 :], bias)
    )
