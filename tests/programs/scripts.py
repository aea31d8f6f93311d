"""A program as a script for each way to run it. What is run is what a failure prints.

A script fills `outputs` after each forward pass, and `gradients` after each backward pass.
"""

import textwrap

import numpy

DIRTY = 3  # what gradient buffers hold at first

_PRELUDE = """\
import contextlib, unittest, numpy, ndgrad as mx
from numpy import inf, nan
from ndgrad import autograd, nd, np, npx
refused = lambda words="cannot (write|update)": unittest.TestCase().assertRaisesRegex(mx.MXNetError, words)
read = lambda arrays: [each.asnumpy() for each in arrays]
"""
_TORCH_PRELUDE = """\
import numpy, torch
from numpy import inf, nan
from torch.nn import functional
array, held, index = torch.tensor, torch.detach, lambda x: x.long()
read = lambda tensors: [each.detach().numpy() for each in tensors]
def lgamma(x):  # the second derivative of PyTorch's own has only eight digits near 1
    return torch.lgamma(x + 20) - sum((x + step).log() for step in range(20))
def product(x, axes, keep):
    for axis in reversed(axes):
        x = x.prod(axis, keep)
    return x
"""


def prelude(mode):
    return _TORCH_PRELUDE if mode == "torch" else _PRELUDE


def data(program):
    """The NumPy arrays that the scripts name."""
    arrays = {f"{name}_data": each for name, each in program.inputs.items()}
    arrays |= {f"{name}_direction": each for name, each in (program.directions or {}).items()}
    for count, each in enumerate(program.passes):
        arrays |= {f"head{count}_{at}": numpy.asarray(head) for at, head in each.heads.items() if head is not None}
    return arrays


def _listed(pattern, names):
    return f"[{', '.join(pattern.format(name) for name in names)}]"


def _heads(program, count, ones):
    """The gradients of the outputs that a pass uses."""
    heads = program.passes[count].heads
    return [ones.format(at) if head is None else f"array(head{count}_{at})" for at, head in heads.items()]


def _start(program):
    yield from ["npx.set_np()"] * (program.interface == "np")
    yield f"array = lambda data: {program.interface}.array(data, dtype=data.dtype)"
    yield f"{', '.join(program.inputs)}, = inputs = {_listed('array({}_data)', program.inputs)}"


def _graph(program, traced):
    held = "F.BlockGrad" if program.interface == "nd" else "F.npx.stop_gradient"
    yield "def graph(F, *inputs):"
    yield f"    nd, np, npx, held, traced = F, F.np, F.npx, {held}, {traced}"
    yield textwrap.indent(program.function("graph"), "    ")
    yield "    return forward(*inputs)"


def _restore(program):
    yield from [f"{name}[...] = array({name}_data)" for name in program.inputs if name[0] == "x" or program.overwrites]


def _after_forward(program, results):
    yield "outputs.append(read(ys))"
    yield from [f"for each in [*inputs, *{results}]: each.detach()[...] = 7", "del each"] * program.overwrites


def _recording(program, carried):
    """`carried` has the positions of the last recording's outputs that this one reads, as constants."""
    stop = "nd.BlockGrad" if program.interface == "nd" else "npx.stop_gradient"
    yield "with autograd.record():"
    # The ends give zeros to a variable that the outputs do not reach.
    yield f"    results, ends = forward(*inputs), {_listed(stop + '({})', program.variables)}"
    # An overwritten result would lose its history, and a carried one may be a view.
    yield f"    ys = {'[each * 1 for each in results]' if program.overwrites or program.carries else 'results'}"
    yield from [f"    ys[{at}] = ys[{at}] + (old[{at}] - old[{at}].detach())" for at in carried]
    yield from _after_forward(program, "results")
    yield "del results"


def _refuse_freed(heads):
    """Until a variable is updated, a value whose graph was freed is no constant."""
    for at in heads:
        yield f"with autograd.record(): again = ys[{at}] * 2"
        yield "with refused('retain_graph'): again.backward()"


def _recorded(program):
    for name, request in program.requests.items():
        yield f"{name}.attach_grad('{request}')" + f"; {name}.grad[...] = {DIRTY}" * (request != "null")
    variables, freed = program.variables, []
    for count, each in enumerate(program.passes):
        if each.fresh:
            yield from [*["old = ys"] * program.carries, "del ys", *_restore(program)] if count else []
            yield from _recording(program, freed)
        heads = f"{_listed('ys[{}]', each.heads)} + ends"
        given = _listed("{}", _heads(program, count, "None") + ["None"] * len(variables))
        if program.directions is not None:
            yield f"slopes = autograd.grad({heads}, {_listed('{}', variables)}, {given}, create_graph=True)"
            heads, given = "slopes", _listed("array({}_direction)", variables)
        retain = count + 1 < len(program.passes) and not program.passes[count + 1].fresh
        yield f"autograd.backward({heads}, {given}, retain_graph={retain})"
        freed = list(each.heads) * (program.carries and not retain)
        yield from _refuse_freed(freed)
        yield f"gradients.append(read({_listed('{}.grad', variables)}))"


def eager(program):
    yield from _start(program)
    yield program.function("eager")
    yield from _recorded(program)


def hybridized(program):
    yield from _start(program)
    yield from _graph(program, True)
    yield "forward = mx.gluon.nn.HybridLambda(graph)"
    yield "forward.hybridize()"
    if any(step.label == "mode" for step in program.steps):
        # A trace in the other modes, where a mask may pick other elements than the program's shapes need.
        yield "with contextlib.suppress(mx.MXNetError): forward(*inputs)"
    yield from _recorded(program)


def bound(program):
    yield from _start(program)
    yield from _graph(program, False)
    variable = "mx.sym.var('{}')" + ".as_np_ndarray()" * (program.interface == "np")
    yield f"symbol = mx.sym.Group(graph(mx.sym, *{_listed(variable, program.inputs)}))"
    yield f"named, requests = dict(zip({list(program.inputs)}, inputs)), {program.requests}"
    yield f"buffers = {{name: named[name] * 0 + {DIRTY} for name in requests}}"
    yield "used = lambda given: {name: given[name] for name in symbol.list_arguments() if name in given}"
    yield "executor = symbol.bind(mx.current_context(), used(named), used(buffers), used(requests))"
    # No executor sees a variable that its graph does not use.
    yield "for name in requests.keys() - used(requests): buffers[name] *= requests[name] != 'write'"
    for count, each in enumerate(program.passes):
        if each.fresh:
            yield from _restore(program) if count else []
            yield "ys = executor.forward(is_train=True)"
            yield from _after_forward(program, "ys")
        heads = dict(zip(each.heads, _heads(program, count, "array(numpy.ones(ys[{}].shape))"), strict=True))
        given = [heads.get(at, f"array(numpy.zeros(ys[{at}].shape))") for at in range(len(program.outputs))]
        yield f"executor.backward({_listed('{}', given)})"
        yield f"gradients.append(read(buffers[name] for name in {program.variables}))"
    for name in program.requests.keys() - set(program.variables):
        yield f"assert (buffers['{name}'].asnumpy() == {DIRTY}).all()"


def torch(program):
    yield f"{', '.join(program.inputs)}, = inputs = {_listed('array({}_data)', program.inputs)}"
    yield program.function("torch")
    yield f"variables = {_listed('{}.requires_grad_()', program.variables)}"
    yield "ys, end = forward(*inputs), sum(each.sum() * 0 for each in variables)"
    yield "outputs.append(read(ys))"
    second = program.directions is not None
    for count, each in enumerate(program.passes):
        terms = [f"(ys[{at}] * {head}).sum()" for at, head in zip(each.heads, _heads(program, count, "1"), strict=True)]
        yield f"slopes = torch.autograd.grad(end + {' + '.join(terms)}, variables, None, True, {second})"
        if second:
            terms = [f"(slopes[{at}] * array({name}_direction)).sum()" for at, name in enumerate(program.variables)]
            yield f"slopes = torch.autograd.grad(end + {' + '.join(terms)}, variables, None, True)"
        yield "gradients.append(read(slopes))"


def script(program, mode):
    lines = dict(eager=eager, hybridized=hybridized, bound=bound, torch=torch)[mode](program)
    return "\n".join(["outputs, gradients = [], []", *lines])


def runnable(program, mode, context):
    """The script with its imports and its data."""
    lines = [prelude(mode).rstrip(), *[f"mx.{context}.__enter__()"] * (mode != "torch")]
    for name, array in data(program).items():
        lines.append(f"{name} = numpy.array({array.ravel().tolist()}, '{array.dtype}').reshape({array.shape})")
    return "\n".join([*lines, script(program, mode), "print(outputs, gradients, sep='\\n')"])
