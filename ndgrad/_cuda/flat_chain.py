"""A chain that writes in place, as one generated kernel. It takes its numbers by value, and its source holds none."""

import functools
from typing import Any

import numpy

from ndgrad._core.array import NDArray
from ndgrad._cuda.chain import c_type, expression_of
from ndgrad._cuda.launch import Family, blocks_for

_PACK_BYTES = 16  # what one instruction loads


def _pack_length(chain: Any) -> int:
    return _PACK_BYTES // max(numpy.dtype(each.dtype).itemsize for each in chain.arrays)


def source(chain: Any) -> str:
    """The definitions that kernels/flat_chain.cu needs, for a `FlatChain` of _compiler/flat.py."""
    dtypes, inputs = chain.dtypes, len(chain.arrays) + chain.number_count
    read = {position for link in chain.links for position in link.operands}
    operands, addresses, loads, values = [], [], [], {}
    for at, array in enumerate(chain.arrays):
        operands.append(f"Kept<{c_type(array.dtype)}>* in{at}")
        if array.is_scalar:
            values[at] = f"*in{at}"
            continue
        addresses.append(f"u64(in{at})")
        if at in read:
            loads.append(f"const auto old{at} = load<N>(in{at} + at);")
            values[at] = f"old{at}.at[k]"
    for at in range(len(chain.arrays), inputs):
        operands.append(f"double in{at}")
        values[at] = f"{c_type(chain.number_dtype)}(in{at})"
    values |= {at: expression_of(link, dtypes) for at, link in enumerate(chain.links, inputs)}
    steps, stores = [f"const auto v{at} = {value};" for at, value in values.items()], []
    for at, result in enumerate(chain.results):
        loads.append(f"Pack<Kept<{c_type(dtypes[at])}>, N> new{at};")
        steps.append(f"new{at}.at[k] = v{result};")
        stores.append(f"store(in{at} + at, new{at});")
    definitions = dict(
        OPERANDS=", ".join(operands),
        NAMES=", ".join(f"in{at}" for at in range(inputs)),
        ADDRESSES=" | ".join(addresses),
        PACK=_pack_length(chain),
        LOADS=" ".join(loads),
        STEPS=" ".join(steps),
        STORES=" ".join(stores),
    )
    return "".join(f"#define {name} {text}\n" for name, text in definitions.items())


@functools.cache
def _family(text: str) -> Family:
    return Family("flat_chain", (), preface=lambda _: text, half="Half" in text)


class FlatKernel:
    def __init__(self, chain: Any) -> None:
        self.family, self.pack_length, self.constants = _family(source(chain)), _pack_length(chain), chain.constants

    def __call__(self, targets: list[NDArray], sources: list[NDArray], numbers: tuple[float, ...]) -> None:
        size = targets[0].size
        blocks = blocks_for(-(-size // self.pack_length))
        self.family.run("flat_chain", targets[0], blocks, size, 0, *targets, *sources, numbers, self.constants)


def flat_kernel(chain: Any) -> FlatKernel:
    return FlatKernel(chain)
