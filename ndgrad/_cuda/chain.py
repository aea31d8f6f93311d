"""Fused elementwise steps, as one generated kernel. Its source holds no shape, no constant and no text of a user's."""

import functools
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.kernels import Kernel
from ndgrad._cuda import formulas
from ndgrad._cuda.compile import C_TYPES
from ndgrad._cuda.launch import KERNELS, Family, Strided, assign, empty

# nvcc takes a second or more, so a chain runs a step at a time, with the same results, until it has run this often.
PATIENCE = 2


def c_type(dtype: Any) -> str:
    return C_TYPES[numpy.dtype(dtype).name]


def _is_dense(view: Any) -> bool:
    return view.strides is None and view.size > 1


def expression_of(link: Any, dtypes: list[Any]) -> str:
    """In the terms of kernels/links.cuh. The value at position n is the variable `vn`, and has the nth of `dtypes`."""
    name, dtype, sources = link
    given, listed = numpy.dtype(dtypes[sources[0]]).name, ", ".join(f"v{each}" for each in sources)
    if name == "cast":
        return f"converted<{c_type(dtype)}, {c_type(given)}>({listed})"
    formula, computed, _ = formulas.instances(given)[formulas.PREDICATES.get(name, name)]
    return f"applied<{formula}, {computed}, {c_type(given)}, {c_type(dtype)}>(zero, {listed})"


def source(chain: Any) -> str:
    """The definitions that kernels/chain.cu needs, for a `FusedChain` of _compiler/fuse.py."""
    dtypes = [each.dtype for each in (*chain.inputs, *chain.links)]
    operands = [f"Kept<{c_type(dtypes[result])}>* out{at}" for at, result in enumerate(chain.results)]
    values = []
    for at, view in enumerate(chain.inputs):
        operands.append(f"const Kept<{c_type(view.dtype)}>* in{at}" if _is_dense(view) else f"IN_PLACE View in{at}")
        values.append(f"element<{c_type(view.dtype)}>(in{at}, at)")
    values += [expression_of(link, dtypes) for link in chain.links]
    steps = [f"const auto v{at} = {value};" for at, value in enumerate(values)]
    steps += [f"out{at}[at] = v{result};" for at, result in enumerate(chain.results)]
    return f"#define OPERANDS {', '.join(operands)}\n#define STEPS {' '.join(steps)}\n"


@functools.cache
def _family(text: str) -> Family:
    return Family("chain", (), preface=lambda _: text, half="Half" in text)


class _Chain:
    def __init__(self, chain: Any) -> None:
        self.chain, self.calls, self.dense = chain, 0, [_is_dense(each) for each in chain.inputs]

    @functools.cached_property
    def family(self) -> Family:
        return _family(source(self.chain))

    def __call__(self, outs: tuple[NDArray, ...], *inputs: NDArray) -> None:
        self.calls += 1
        if self.calls > PATIENCE:
            operands = [x if dense else Strided(x, like=outs[0]) for x, dense in zip(inputs, self.dense, strict=True)]
            self.family.each("chain", outs[0], outs[0].size, 0, outs, *operands)
            return
        values = list(inputs)
        for name, dtype, sources in self.chain.links:
            values.append(empty(self.chain.shape, outs[0], dtype))
            KERNELS[name](values[-1], *[values[each] for each in sources])
        for out, result in zip(outs, self.chain.results, strict=True):
            assign(out, values[result])


def chain_kernel(chain: Any) -> Kernel:
    kernel = Kernel()
    kernel.function, kernel.takes_literals = _Chain(chain), True
    return kernel
