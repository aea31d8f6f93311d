"""Fused elementwise steps, as one generated kernel. Its source holds no shape, no constant and no text of a user's."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._core.kernels import Kernel
from ndgrad._cuda import formulas
from ndgrad._cuda.compile import C_TYPES
from ndgrad._cuda.launch import KERNELS, Family, Strided, assign, blocks_for, empty

# nvcc takes a second or more, so a chain runs a step at a time, with the same results, until it has run this often.
PATIENCE = 2
_PACK_BYTES, _MOST_PACKS = 16, 24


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


def pack_length(dtypes: Iterable[Any]) -> int:
    """The elements that a thread takes at a time, so that the widest of these moves in one instruction."""
    return _PACK_BYTES // max(numpy.dtype(each).itemsize for each in dtypes)


def as_macros(**definitions: Any) -> str:
    return "".join(f"#define {name} {text}\n" for name, text in definitions.items())


def _pack_length(chain: Any) -> int:
    """A long chain takes fewer, since it holds a pack of each array in registers."""
    dtypes = [each.dtype for each in (*chain.inputs, *chain.links)]
    arrays = [at for at, each in enumerate(chain.inputs) if each.size > 1] + list(chain.results)
    length = pack_length([dtypes[at] for at in arrays])
    return length if len(arrays) <= _MOST_PACKS else max(length // 2, 1)


def source(chain: Any) -> str:
    """The definitions that kernels/chain.cu needs, for a `FusedChain` of _compiler/fuse.py."""
    dtypes = [each.dtype for each in (*chain.inputs, *chain.links)]
    operands, loads, values, stores = {}, [], [], []
    for at, result in enumerate(chain.results):
        operands[f"out{at}"] = f"Kept<{c_type(dtypes[result])}>*"
        loads.append(f"Pack<Kept<{c_type(dtypes[result])}>, N> new{at};")
        stores.append(f"store(out{at} + at, new{at});")
    for at, view in enumerate(chain.inputs):
        element = f"Kept<{c_type(view.dtype)}>"
        operands[f"in{at}"] = f"const {element}*" if _is_dense(view) else "AnyView"
        if view.size == 1:
            loads.append(f"const auto old{at} = read_pack<{element}, 1>(in{at}, 0);")
        else:
            read = f"load<N>(in{at} + at)" if _is_dense(view) else f"read_pack<{element}, N>(in{at}, at)"
            loads.append(f"const auto old{at} = {read};")
        values.append(f"old{at}.at[{0 if view.size == 1 else 'k'}]")
    values += [expression_of(link, dtypes) for link in chain.links]
    steps = [f"const auto v{at} = {value};" for at, value in enumerate(values)]
    steps += [f"new{at}.at[k] = v{result};" for at, result in enumerate(chain.results)]
    return f"#define OPERANDS(AnyView) {', '.join(f'{kind} {name}' for name, kind in operands.items())}\n" + as_macros(
        NAMES=", ".join(operands),
        PACK=_pack_length(chain),
        TAKE_PACKS=" && ".join(f"takes_packs({name})" for name in operands),
        LOADS=" ".join(loads),
        STEPS=" ".join(steps),
        STORES=" ".join(stores),
    )


@functools.cache
def _family(text: str) -> Family:
    return Family("chain", (), preface=lambda _: text, half="Half" in text)


class _Chain:
    def __init__(self, chain: Any) -> None:
        self.chain, self.calls, self.dense = chain, 0, [_is_dense(each) for each in chain.inputs]
        self.pack_length = _pack_length(chain)

    @functools.cached_property
    def family(self) -> Family:
        return _family(source(self.chain))

    def __call__(self, outs: tuple[NDArray, ...], *inputs: NDArray) -> None:
        self.calls += 1
        if self.calls > PATIENCE:
            operands = [x if dense else Strided(x, like=outs[0]) for x, dense in zip(inputs, self.dense, strict=True)]
            size = outs[0].size
            self.family.run("chain", outs[0], blocks_for(-(-size // self.pack_length)), size, 0, outs, *operands)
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
