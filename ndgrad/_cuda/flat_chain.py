"""A chain that writes in place, as one generated kernel. It takes its numbers by value, and its source holds none."""

import functools
from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._cuda import checks
from ndgrad._cuda.chain import as_macros, c_type, expression_of, pack_length
from ndgrad._cuda.launch import Family, as_words, gpu_under, itemsize_of, uploaded

_UNIT = 4096  # elements that a block takes at a time
_NEAR_WORDS = 480  # of the table, that fit among the kernel's arguments
Pass = tuple[list[NDArray], list[NDArray], tuple[float, ...]]  # the targets, the sources and the numbers


def source(chain: Any) -> str:
    """The definitions that kernels/flat_chain.cu needs, for a `FlatChain` of _compiler/flat.py."""
    dtypes, inputs = chain.dtypes, len(chain.arrays) + chain.number_count
    read = {position for link in chain.links for position in link.operands}
    operands, found, addresses, loads, values = [], [], [], [], {}
    for at, array in enumerate(chain.arrays):
        operands.append(f"Kept<{c_type(array.dtype)}>* in{at}")
        found.append(f"reinterpret_cast<Kept<{c_type(array.dtype)}>*>(row[{2 + at}])")
        if array.is_scalar:
            values[at] = f"*in{at}"
            continue
        addresses.append(f"row[{2 + at}]")
        if at in read:
            loads.append(f"const auto old{at} = load<N>(in{at} + at);")
            values[at] = f"old{at}.at[k]"
    for at in range(len(chain.arrays), inputs):
        operands.append(f"double in{at}")
        found.append(f"maths::reinterpret<double>(row[{2 + at}])")
        values[at] = f"{c_type(chain.number_dtype)}(in{at})"
    values |= {at: expression_of(link, dtypes) for at, link in enumerate(chain.links, inputs)}
    steps, stores = [f"const auto v{at} = {value};" for at, value in values.items()], []
    for at, result in enumerate(chain.results):
        loads.append(f"Pack<Kept<{c_type(dtypes[at])}>, N> new{at};")
        steps.append(f"new{at}.at[k] = v{result};")
        stores.append(f"store(in{at} + at, new{at});")
    return as_macros(
        OPERANDS=", ".join(operands),
        FOUND=", ".join(found),
        WIDTH=2 + inputs,
        ADDRESSES=" | ".join(addresses),
        PACK=pack_length([each.dtype for each in chain.arrays]),
        LOADS=" ".join(loads),
        STEPS=" ".join(steps),
        STORES=" ".join(stores),
    )


@functools.cache
def _family(text: str) -> Family:
    return Family("flat_chain", (), preface=lambda _: text, half="Half" in text, UNIT=_UNIT, NEAR_WORDS=_NEAR_WORDS)


class FlatKernel:
    def __init__(self, chain: Any) -> None:
        self.family, self.constants = _family(source(chain)), chain.constants

    def __call__(self, passes: list[Pass]) -> None:
        """In one launch. They lie on one GPU, and none writes what another reads or writes."""
        rows, units, like = [], 0, passes[0][0][0]
        for targets, sources, numbers in passes:
            units += -(-targets[0].size // _UNIT)
            rows.append(as_words((units, targets[0].size, *targets, *sources, numbers, self.constants)))
        # A target is both read and written.
        gpu_under(like).traffic += sum([each.size * itemsize_of(each) for targets, _, _ in passes for each in targets])
        table = b"".join(rows)
        far, near = (None, table) if len(table) <= 8 * _NEAR_WORDS else (uploaded(table, like), b"")
        job = len(rows), far, near.ljust(8 * _NEAR_WORDS, b"\0")
        self.family.run("flat_chain", like, units, units, 0, checks.guard(like), job)


def flat_kernel(chain: Any) -> FlatKernel:
    return FlatKernel(chain)
