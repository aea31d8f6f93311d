"""Steps on a large embedding table, and CSR matrices times dense ones, beside PyTorch, MXNet and SciPy.

Each call takes the next of several batches, and makes its sparse matrix anew unless that is "kept".
"""

import functools
import importlib
import itertools
import json
import statistics
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.compare import ROOT, python_for
from bench.worker import measure

ROUNDS, BATCHES = 3, 8
Work = Callable[[], Any]
# The rows and the width of the table, the ids in a batch, and the optimizer.
TABLES = [(10**6, 64, ids, name) for ids in (256, 8192) for name in ("sgd", "adagrad", "adam")]
TABLES += [(10**6, 16, 2048, "adam"), (10**4, 64, 256, "adam"), (4 * 10**6, 64, 256, "adam")]
# The matrix's rows, columns and elements in a row, and the dense one's width.
PRODUCTS = [(256, 10**6, 40, 1), (1024, 10**6, 40, 16), (512, 30_000, 100, 128), (20_000, 20_000, 15, 64)]


def _ids(rows: int, count: int) -> list[np.ndarray]:
    return [np.random.RandomState(seed).randint(rows, size=count) for seed in range(BATCHES)]


def _table_in_mxnet(mx: Any, rows: int, width: int, count: int, optimizer: str, hybrid: bool = False) -> Work:
    layer = mx.gluon.nn.Embedding(rows, width, weight_initializer="ones", sparse_grad=True)
    layer.initialize()
    layer.hybridize(hybrid)
    trainer = mx.gluon.Trainer(layer.collect_params(), optimizer, dict(learning_rate=0.01))
    batches = itertools.cycle([mx.nd.array(each, dtype="int64") for each in _ids(rows, count)])
    head = mx.nd.ones((count, width))

    def step() -> None:
        with mx.autograd.record():
            vectors = layer(next(batches))
        vectors.backward(head)
        trainer.step(1)
        mx.nd.waitall()

    return step


def _table_in_torch(torch: Any, rows: int, width: int, count: int, optimizer: str) -> Work:
    layer = torch.nn.Embedding(rows, width, sparse=True, _weight=torch.ones(rows, width))
    kind = dict(sgd=torch.optim.SGD, adagrad=torch.optim.Adagrad, adam=torch.optim.SparseAdam)[optimizer]
    stepper, head = kind(layer.parameters(), lr=0.01), torch.ones(count, width)
    batches = itertools.cycle(map(torch.tensor, _ids(rows, count)))

    def step() -> None:
        stepper.zero_grad()
        layer(next(batches)).backward(head)
        stepper.step()

    return step


def _components(rows: int, columns: int, each: int) -> list[tuple[np.ndarray, ...]]:
    found = []
    for random in map(np.random.RandomState, range(BATCHES)):
        bands = np.arange(each) * (columns // each) + random.randint(columns // each, size=(rows, each))
        found.append((random.rand(rows * each).astype("float32"), bands.ravel(), np.arange(rows + 1) * each))
    return found


def _matrices(make: Callable[..., Any], is_kept: bool, rows: int, columns: int, each: int) -> Work:
    parts = _components(rows, columns, each)
    if is_kept:
        return functools.partial(next, itertools.cycle([make(*one) for one in parts]))
    batches = itertools.cycle(parts)
    return lambda: make(*next(batches))


def _product_in_mxnet(mx: Any, is_kept: bool, rows: int, columns: int, each: int, width: int) -> Work:
    matrix = _matrices(lambda *x: mx.nd.sparse.csr_matrix(x, (rows, columns)), is_kept, rows, columns, each)
    dense, head = mx.nd.ones((columns, width)), mx.nd.ones((rows, width))
    dense.attach_grad(stype="row_sparse")

    def run() -> None:
        given = matrix()
        with mx.autograd.record():
            product = mx.nd.dot(given, dense)
        product.backward(head)
        mx.nd.waitall()

    return run


def _product_in_torch(torch: Any, is_kept: bool, rows: int, columns: int, each: int, width: int, bag: bool) -> Work:
    """`embedding_bag` is the same product, whose sparse gradient has a row for each index once it is coalesced."""

    def make(*parts: np.ndarray) -> Any:
        values, indices, indptr = map(torch.from_numpy, parts)
        return (indices, indptr, values) if bag else torch.sparse_csr_tensor(indptr, indices, values, (rows, columns))

    matrix = _matrices(make, is_kept, rows, columns, each)
    dense, head = torch.ones(columns, width, requires_grad=True), torch.ones(rows, width)
    options = dict(mode="sum", sparse=True, include_last_offset=True)

    def run() -> None:
        given, dense.grad = matrix(), None
        if bag:
            product = torch.nn.functional.embedding_bag(
                given[0], dense, given[1], per_sample_weights=given[2], **options
            )
        else:
            product = given @ dense
        product.backward(head)
        if bag:
            dense.grad.coalesce()

    return run


def _product_in_scipy(scipy: Any, is_kept: bool, rows: int, columns: int, each: int, width: int) -> Work:
    matrix = _matrices(lambda *x: scipy.csr_matrix(x, (rows, columns)), is_kept, rows, columns, each)
    dense, head = np.ones((columns, width), "float32"), np.ones((rows, width), "float32")

    def run() -> Any:
        given = matrix()
        return given @ dense, given.T @ head

    return run


def _timed(work: Work) -> float:
    for _ in range(2 * BATCHES):
        work()
    return measure(work)


def _seconds(library: str) -> dict[str, float]:
    """Where a library has several ways, that of its fastest. ndgrad has its slower one."""
    warnings.simplefilter("ignore")
    module, found = importlib.import_module("scipy.sparse" if library == "scipy" else library), {}
    tables: list[Any] = [_table_in_mxnet, functools.partial(_table_in_mxnet, hybrid=True)]
    products: list[Any] = [_product_in_mxnet]
    if library == "torch":
        tables, products = [_table_in_torch], [functools.partial(_product_in_torch, bag=x) for x in (False, True)]
    elif library == "scipy":
        tables, products = [], [_product_in_scipy]
    pick = max if library == "ndgrad" else min
    for case in TABLES if tables else ():
        found["table {}x{}, {} ids, {}".format(*case)] = pick(_timed(make(module, *case)) for make in tables)
    for sizes, is_kept in itertools.product(PRODUCTS, (False, True)):
        name = "csr {}x{}, {} a row, times {} columns".format(*sizes) + ", kept" * is_kept
        found[name] = pick(_timed(make(module, is_kept, *sizes)) for make in products)
    return found


def compare() -> dict[str, float]:
    """How many times faster ndgrad is than the fastest rival, as the median over rounds in which they take turns."""

    def turn(library: str) -> dict[str, float]:
        return json.loads(subprocess.check_output([python_for(library), "-m", "bench.sparse", library], cwd=ROOT))

    libraries = [each for each in ("ndgrad", "torch", "mxnet", "scipy") if Path(python_for(each)).exists()]
    rounds, ratios = [{each: turn(each) for each in libraries} for _ in range(ROUNDS)], {}
    for key in rounds[0]["ndgrad"]:
        times = {x: statistics.median(each[x][key] for each in rounds) for x in libraries if key in rounds[0][x]}
        ours = times.pop("ndgrad")
        ratios[key] = min(times.values()) / ours
        rivals = ", ".join(f"{name} {seconds * 1e6:.0f}" for name, seconds in times.items())
        print(f"{'sparse':22} {key}: {ours * 1e6:.0f} µs, {ratios[key]:.2f}x ({rivals})", flush=True)
    return ratios


if __name__ == "__main__":
    print(json.dumps(_seconds(sys.argv[1]))) if sys.argv[1:] else compare()
