"""What is timed. Each workload is written once for MXNet's API, once for PyTorch and perhaps once for NumPy,
whose form CuPy runs too.

This module also runs in MXNet's environment, so it imports NumPy alone.
"""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bench.floor import Work
from bench.gpu_models import training_steps
from bench.models import EVERY_MODEL, LARGE_STEP, LARGER, MODELS, RESNETS, SMALL_STEP
from bench.science import science

Shape = tuple[int, ...]
Program = Callable[..., Any]  # takes the library's module, then the inputs

TINY, SMALL, LARGE, DENSE = "8 elements", "small arrays", "large arrays", "dense"
NP_CALLS, NP_LARGE = "np calls", "np functions"
NP_WORKERS = {NP_CALLS: ("ndgrad", "nd"), NP_LARGE: ("ndgrad", "numpy")}  # ours, and its rival
CHAINS, LARGE_DOT = "fused chains", "large dot"
FLOORED = LARGE, DENSE, LARGE_DOT, CHAINS, MODELS, SMALL_STEP, LARGE_STEP  # also compared with the machine's floor
COMPILED = MODELS, SMALL_STEP, LARGE_STEP, CHAINS  # hybridized, and also run by torch.compile and JAX
STREAMED, PRODUCTS, LAYERS = "streamed", "products", "layers"
MOST_DRAWN = 2**22 + 15  # a larger input repeats, since drawing it would take longer than timing it


@dataclass
class Indices:
    count: int
    length: int


@dataclass
class Workload:
    group: str
    name: str
    inputs: list[Shape | Indices]
    nd: Program
    torch: Program
    numpy: Program | None = None
    backward: bool = False  # also the gradient of every float input, from a random head
    centre: float = 0
    spread: float = 1
    products: int = 0  # the multiply-adds of its forward pass, if it is dense
    half: bool = False  # float16, on a GPU

    def work(self, results: list[int]) -> Work:
        """From the bytes of its output and of each gradient."""
        read = sum(8 * each.count if isinstance(each, Indices) else 4 * math.prod(each) for each in self.inputs)
        return Work(read + results[0] * self.backward, sum(results), self.products * (6 if self.backward else 2))

    def make_inputs(self) -> list[np.ndarray]:
        random = np.random.RandomState(0)

        def floats(shape: Shape) -> np.ndarray:
            drawn = random.normal(self.centre, self.spread, min(math.prod(shape), MOST_DRAWN))
            return np.resize(drawn.astype("float16" if self.half else "float32"), shape)

        return [
            random.randint(0, each.length, each.count, "int64") if isinstance(each, Indices) else floats(each)
            for each in self.inputs
        ]


def label(*shapes: Shape) -> str:
    return ", ".join("x".join(map(str, shape)) for shape in shapes)


def chain(library: Any, x: Any, w: Any, steps: int = 100) -> Any:
    for _ in range(steps):
        x = library.tanh(x * w + 0.5)
    return x


def nested_take_nd(nd: Any, table: Any) -> Any:
    rows, cols = table.shape
    row, cells = nd.zeros(1), []
    for _ in range(rows):
        col = nd.zeros(1)
        for _ in range(cols):
            cells.append(nd.take(nd.take(table, row).reshape((cols,)), col))
            col = col + 1
        row = row + 1
    return nd.concat(*cells, dim=0)


def nested_take_torch(torch: Any, table: Any) -> Any:
    (rows, cols), device = table.shape, table.device
    row, cells = torch.zeros(1, dtype=torch.int64, device=device), []
    for _ in range(rows):
        col = torch.zeros(1, dtype=torch.int64, device=device)
        for _ in range(cols):
            cells.append(table.index_select(0, row).reshape(cols).index_select(0, col))
            col = col + 1
        row = row + 1
    return torch.cat(cells)


def everywhere(group: str, name: str, shapes: list[Shape], program: Program) -> Workload:
    return Workload(group, f"{name} {label(*shapes)}", list(shapes), program, program, program)


def small_chain(shape: Shape, steps: int) -> Workload:
    program = functools.partial(chain, steps=steps)
    return Workload(SMALL, f"{3 * steps}-operator chain {label(shape)}", [shape] * 2, program, program, backward=True)


def nested_take(shape: Shape) -> Workload:
    return Workload(SMALL, f"nested take {label(shape)}", [shape], nested_take_nd, nested_take_torch, backward=True)


def small() -> Iterator[Workload]:
    yield everywhere(TINY, "a + b", [(8,), (8,)], lambda _, a, b: a + b)
    yield from (small_chain(shape, 100) for shape in ((8,), (5, 7)))
    yield from map(nested_take, ((4, 7), (20, 30)))


def summed(shape: Shape, axis: int | Shape | None) -> Workload:
    def program(_: Any, x: Any) -> Any:
        return x.sum() if axis is None else x.sum(axis)

    return everywhere(LARGE, f"sum axis={axis}", [shape], program)


def transposed(shape: Shape, axes: Shape) -> Workload:
    return Workload(
        LARGE,
        f"transpose {axes} {label(shape)}",
        [shape],
        lambda nd, x: nd.transpose(x, axes),
        lambda _, x: x.permute(axes).contiguous(),
        lambda _, x: x.transpose(axes).copy(),
    )


def differentiated(shape: Shape, axis: int) -> Iterator[Workload]:
    def workload(name: str, inputs: list[Any], nd: Program, torch: Program, **values: float) -> Workload:
        return Workload(LARGE, f"{name} {label(shape)}", [shape, *inputs], nd, torch, backward=True, **values)

    yield workload(f"softmax axis={axis}", [], lambda nd, x: nd.softmax(x, axis=axis), lambda _, x: x.softmax(axis))
    yield workload(
        f"take axis={axis}",
        [Indices(shape[axis], shape[axis])],
        lambda nd, x, index: nd.take(x, index, axis=axis),
        lambda _, x, index: x.index_select(axis, index),
    )
    yield workload(
        f"prod axis={axis}", [], lambda nd, x: nd.prod(x, axis=axis), lambda _, x: x.prod(axis), centre=1, spread=0.01
    )
    if axis == 1:
        yield workload(
            "LayerNorm",
            [shape[1:], shape[1:]],
            lambda nd, *inputs: nd.LayerNorm(*inputs),
            lambda torch, x, *affine: torch.nn.functional.layer_norm(x, shape[1:], *affine),
        )


def streamed(shape: Shape) -> Iterator[Workload]:
    yield everywhere(LARGE, "a + b", [shape, shape], lambda _, a, b: a + b)
    yield everywhere(LARGE, "a * 2.5", [shape], lambda _, a: a * 2.5)
    yield everywhere(LARGE, "a / b", [shape, shape], lambda _, a, b: a / b)
    yield everywhere(LARGE, "a + row", [shape, shape[1:]], lambda _, a, b: a + b)
    yield everywhere(LARGE, "a * column", [shape, (shape[0], 1)], lambda _, a, b: a * b)
    yield everywhere(LARGE, "tanh", [shape], lambda library, a: library.tanh(a))
    yield everywhere(LARGE, "exp", [shape], lambda library, a: library.exp(a))
    yield from (summed(shape, axis) for axis in (None, 0, 1))


def on_matrix(shape: Shape) -> Iterator[Workload]:
    yield from streamed(shape)
    yield transposed(shape, (1, 0))
    yield from differentiated(shape, 0)
    yield from differentiated(shape, 1)


def large() -> Iterator[Workload]:
    for shape in (447, 449), (4099, 255), (2048, 2048):
        yield from on_matrix(shape)
    volume = (33, 67, 23, 21)
    yield everywhere(LARGE, "a + channel", [volume, (1, 67, 1, 1)], lambda _, a, b: a + b)
    yield everywhere(LARGE, "a + row", [(300001, 3), (3,)], lambda _, a, b: a + b)
    yield from (summed(volume, axis) for axis in (1, 2, 3, (0, 2, 3)))
    yield from (summed((300001, 3), axis) for axis in (0, 1))
    yield from (transposed(volume, axes) for axes in ((0, 2, 3, 1), (1, 0, 2, 3), (3, 2, 1, 0)))
    yield from differentiated((50021, 10), 1)


def convolution(x: Shape, w: Shape, stride: int = 1, dilate: int = 1) -> Workload:
    rank, groups = len(x) - 2, x[1] // w[1]
    pad = dilate * (w[2] // 2)
    options = dict(stride=(stride,) * rank, pad=(pad,) * rank, dilate=(dilate,) * rank)
    return Workload(
        DENSE,
        f"convolution {label(x, w)}" + f" stride {stride}" * (stride > 1) + f" dilation {dilate}" * (dilate > 1),
        [x, w, w[:1]],
        lambda nd, *inputs: nd.Convolution(*inputs, kernel=w[2:], num_filter=w[0], num_group=groups, **options),
        lambda torch, *inputs: getattr(torch, f"conv{rank}d")(*inputs, stride, pad, dilate, groups),
        backward=True,
        products=x[0] * math.prod(-(-each // stride) for each in x[2:]) * math.prod(w),
    )


def product(group: str, m: int, k: int, n: int, *batch: int) -> Workload:
    name = "batch_dot" if batch else "dot"
    workload = everywhere(group, name, [(*batch, m, k), (*batch, k, n)], lambda _, a, b: a @ b)
    workload = replace(workload, nd=lambda nd, a, b: getattr(nd, name)(a, b), products=math.prod((m, k, n, *batch)))
    return replace(workload, backward=True, numpy=None) if group == DENSE else workload


def dense() -> Iterator[Workload]:
    for lengths in (256, 256, 256), (257, 513, 129), (1024, 1024, 1024), (50, 400, 200), (4096, 64, 33):
        yield product(DENSE, *lengths)
    yield product(DENSE, 128, 64, 128, 32)
    yield product(DENSE, 33, 47, 29, 101)
    yield convolution((64, 1, 28, 28), (16, 1, 5, 5))
    yield convolution((32, 16, 8, 8), (32, 16, 3, 3))
    yield convolution((8, 64, 56, 56), (64, 64, 3, 3))
    yield convolution((16, 256, 7, 7), (256, 256, 3, 3))
    yield convolution((7, 33, 29, 31), (45, 33, 3, 3), stride=2)
    yield convolution((16, 128, 14, 14), (256, 128, 1, 1))
    yield convolution((4, 3, 224, 224), (64, 3, 7, 7), stride=2)
    yield convolution((8, 96, 28, 28), (96, 1, 3, 3))
    yield convolution((8, 96, 56, 56), (96, 1, 3, 3), stride=2)
    yield convolution((16, 512, 7, 7), (512, 1, 3, 3))
    yield convolution((16, 32, 501), (48, 32, 3), dilate=4)


def large_dot() -> Iterator[Workload]:
    for lengths in (1024, 1024, 1024), (2048, 2048, 2048), (3001, 777, 1531):
        yield product(LARGE_DOT, *lengths)


def gated(library: Any, x: Any, w: Any) -> Any:
    return library.exp(-library.square(library.tanh(x * w + 0.5) * x - w)) * 3 + x


def polynomial(library: Any, x: Any, w: Any) -> Any:
    return library.sqrt((((x * 0.3 + w) * x - 1) * x + 2) * (library.square(w) + 1))


def chains(times: int = 1) -> Iterator[Workload]:
    """Ten operators each, on four million elements."""
    for program, shape, centre in (gated, (2048 * times, 2048), 0), (polynomial, (4_000_037 * times,), 3):
        workload = everywhere(CHAINS, f"{program.__name__} chain", [shape, shape], program)
        yield replace(workload, backward=True, centre=centre, spread=0.4, numpy=None)


def np_calls() -> Iterator[Workload]:
    """The same small call through `np` and through `nd`."""
    calls: dict[str, Program] = {
        "a + b": lambda m, a, b: a + b,
        "a * 2": lambda m, a, b: a * 2,
        "a[1]": lambda m, a, b: a[1],
        "exp": lambda m, a, b: m.exp(a),
        "maximum": lambda m, a, b: m.maximum(a, b),
        "dot": lambda m, a, b: m.dot(a, b),
        "sum": lambda m, a, b: m.sum(a, axis=1),
        "mean": lambda m, a, b: a.mean(axis=0),
        "reshape": lambda m, a, b: m.reshape(a, (2, 8)),
        "transpose": lambda m, a, b: m.transpose(a),
        "expand_dims": lambda m, a, b: m.expand_dims(a, 0),
        "clip": lambda m, a, b: m.clip(a, -1, 1),
        "where": lambda m, a, b: m.where(a, a, b),
        "zeros": lambda m, a, b: m.zeros((4, 4)),
    }
    yield from (everywhere(NP_CALLS, name, [(4, 4)] * 2, program) for name, program in calls.items())
    joined = everywhere(NP_CALLS, "concatenate", [(4, 4)] * 2, lambda np, a, b: np.concatenate([a, b]))
    yield replace(joined, nd=lambda nd, a, b: nd.concat(a, b, dim=0))
    yield replace(everywhere(NP_CALLS, "100-step chain", [(8,)] * 2, chain), backward=True)


def np_functions(times: int = 1) -> Iterator[Workload]:
    """Twenty of the most used that compute something, on a million elements."""
    calls: dict[str, Program] = {
        "add": lambda np, a, b: np.add(a, b),
        "multiply": lambda np, a, b: np.multiply(a, b),
        "maximum": lambda np, a: np.maximum(a, 0),
        "power": lambda np, a: np.power(a, 2),
        "where": lambda np, a, b: np.where(a > 5, a, b),
        "dot": lambda np, a, b: np.dot(a, b),
        "concatenate": lambda np, a, b: np.concatenate([a, b]),
        "cumsum": lambda np, a: np.cumsum(a, axis=1),
    }
    for name in "abs", "sqrt", "exp", "log", "sin", "tanh", "sum", "mean", "std", "max", "argmax", "sort":
        calls[name] = lambda np, a, *, name=name: getattr(np, name)(a)
    for name, program in calls.items():
        shapes: list[Shape] = [(1000 * times, 1000)] * (program.__code__.co_argcount - 1)
        shapes[1:] = [(1000, 1000)] if name == "dot" else shapes[1:]
        yield replace(everywhere(NP_LARGE, name, shapes, program), centre=5, spread=0.8)


def attended(shape: Shape, causal: bool, half: bool) -> Workload:
    return Workload(
        LAYERS,
        f"{'causal ' * causal}attention {label(shape)}, {'float16' if half else 'float32'}",
        [shape] * 3,
        lambda nd, *inputs: nd.scaled_dot_product_attention(*inputs, causal=causal),
        lambda torch, *inputs: torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=causal),
        backward=True,
        half=half,
    )


def on_gpu() -> Iterator[Workload]:
    """The streamed arrays are several times the size of any GPU's cache."""
    yield from (each for each in small() if each.group == SMALL)
    for shape in (8192, 8192), (8191, 8193):
        yield from (replace(each, group=STREAMED) for each in streamed(shape))
    for lengths in (1024, 1024, 1024), (4096, 4096, 4096), (4099, 1023, 2049):
        yield product(PRODUCTS, *lengths)
    layers = [transposed((8191, 4097), (1, 0)), *differentiated((16384, 1024), 1)]
    layers += convolution((32, 64, 56, 56), (64, 64, 3, 3)), convolution((32, 96, 28, 28), (96, 1, 3, 3))
    yield from (replace(each, group=LAYERS) for each in layers)
    for half in False, True:
        yield attended((32, 12, 128, 64), False, half)
        yield attended((4, 16, 2048, 64), True, half)


def on_emulator() -> Iterator[Workload]:
    """A small one of each of the GPU's groups."""
    yield small_chain((8,), 3)
    yield replace(summed((64, 65), 1), group=STREAMED)
    yield product(PRODUCTS, 33, 17, 65)
    yield replace(convolution((2, 4, 8, 8), (4, 4, 3, 3)), group=LAYERS)
    yield replace(next(chains()), name="gated chain 40x30", inputs=[(40, 30)] * 2)


def headlines(times: int) -> Iterator[Any]:
    """Of each kind that the README names, with `times` the operators, rows or batch."""
    yield small_chain((5, 7), 100 * times)
    yield nested_take((20 * times, 30))
    yield from on_matrix((2048 * times, 2048))
    yield product(DENSE, 1024 * times, 1024, 1024)
    yield product(DENSE, 128, 64, 128, 32 * times)
    yield convolution((8 * times, 64, 56, 56), (64, 64, 3, 3))
    yield convolution((4 * times, 3, 224, 224), (64, 3, 7, 7), stride=2)
    yield convolution((8 * times, 96, 56, 56), (96, 1, 3, 3), stride=2)
    yield from chains(times)
    yield from np_functions(times)
    yield from (each.enlarged(times) for each in EVERY_MODEL)


WORKLOADS: dict[str, list[Any]] = {
    "cpu": [
        *small(),
        *large(),
        *dense(),
        *large_dot(),
        *chains(),
        *np_calls(),
        *np_functions(),
        *EVERY_MODEL,
        *LARGER,
        *science(),
    ],
    "gpu": [*training_steps(), *on_gpu(), *chains(), *RESNETS],
    "shrunk": [*training_steps(shrunk=True), *on_emulator()],
}
