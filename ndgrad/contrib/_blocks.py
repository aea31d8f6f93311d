"""From a block to its graph and parameters, and back, for the tools that rewrite graphs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ndgrad import autograd
from ndgrad import symbol as sym
from ndgrad._base.errors import InvalidType
from ndgrad._core.array import NDArray, as_nd
from ndgrad.gluon import HybridBlock, SymbolBlock
from ndgrad.gluon._trace import Trace


class Exported(NamedTuple):
    symbol: sym.Symbol
    input_names: list[str]
    params: dict[str, NDArray]
    trace: Trace

    def as_block(self, symbol: sym.Symbol, params: Mapping[str, NDArray], ctx: Any) -> SymbolBlock:
        """A block that is called as the first was, and has copies of `params`."""
        block = SymbolBlock(symbol, list(map(sym.var, self.input_names)))
        block._in_format, block._out_format = self.trace.in_form, self.trace.form
        trained = {node.name: each for node, each in self.trace.parameters.items()}
        for name, parameter in block.collect_params().items():
            if name in trained:
                parameter.lr_mult, parameter.wd_mult = trained[name].lr_mult, trained[name].wd_mult
                parameter.grad_req = trained[name].grad_req
            parameter._load_init(params[name], ctx, True, "saved")
        return block


def exported(block: Any, inputs: Sequence[NDArray] | None = None) -> Exported:
    """For these `inputs`, or else for those of its last call."""
    if not isinstance(block, HybridBlock):
        raise InvalidType(f"only a HybridBlock has a graph, and this is a {type(block).__name__}")
    with autograd.pause():
        if inputs is None:
            trace = block._trace_to_export()
        else:
            if any(each._deferred_init for each in block.collect_params().values()):
                block(*inputs)
            trace = block._trace_for(tuple(inputs), needs_graph=True)[0]
            trace.tracing.check_graph(block.name)
    names = [str(each.name) for each in trace.inputs if each is not None]
    params = {node.name: as_nd(each._reduce()) for node, each in trace.parameters.items()}
    return Exported(trace.symbol, names, params, trace)
