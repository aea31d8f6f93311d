"""Two ways of computing the same thing, against each other."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy

from ndgrad import autograd
from ndgrad import ndarray as nd
from ndgrad._base.errors import Mismatch
from ndgrad._core.array import NDArray
from ndgrad.executor import Executor
from ndgrad.symbol import Symbol
from ndgrad.test_utils._compare import assert_almost_equal, compare_ndarray_tuple, on_host
from ndgrad.test_utils._sparse import rand_sparse_ndarray
from ndgrad.test_utils._symbolic import by_name
from ndgrad.test_utils._tolerances import Tolerance, effective_dtype, get_rtol, get_tols


def _roughness(array: NDArray) -> float:
    return get_rtol(None, effective_dtype(array))


def _fill_alike(
    executors: Sequence[Executor], arguments: Mapping[str, Any], states: Mapping[str, Any], draw: Callable[..., Any]
) -> None:
    for name in executors[0].arg_dict:
        arrays = [each.arg_dict[name] for each in executors]
        # A draw is rounded to the roughest dtype, so that all start from the very same numbers.
        value = (
            arguments[name] if name in arguments else draw(arrays[0].shape).astype(max(arrays, key=_roughness).dtype)
        )
        for array in arrays:
            array[...] = on_host(value)
    for name, array in [pair for each in executors for pair in each.aux_dict.items()]:
        array[...] = on_host(states.get(name, 0))


def check_consistency(
    sym: Symbol | Sequence[Symbol], ctx_list: Sequence[Mapping[str, Any]], scale: float = 1.0, grad_req: Any = "write",
    arg_params: Mapping[str, Any] | None = None, aux_params: Mapping[str, Any] | None = None, rtol: Tolerance = None,
    atol: Tolerance = None, raise_on_err: bool = True, ground_truth: Mapping[str, Any] | None = None,
    equal_nan: bool = False, use_uniform: bool = False, rand_type: Any = numpy.float64,
) -> dict[str, Any]:  # fmt: skip
    """Run a symbol, or a list of them, once for each dict of `simple_bind`'s arguments in `ctx_list`, and compare.

    Arguments that `arg_params` lacks are random, of the size of `scale`; the outputs serve as head gradients. Returns
    the outputs and gradients of the most precise run by name, which a later call can take as its `ground_truth`.
    """
    symbols = [sym] * len(ctx_list) if isinstance(sym, Symbol) else list(sym)
    if len(ctx_list) < 2 or len(symbols) != len(ctx_list):
        raise Mismatch(f"ctx_list needs two or more entries, and a symbol each; got {len(ctx_list)} and {len(symbols)}")
    if any(each.list_inputs() != symbols[0].list_inputs() or len(each) != len(symbols[0]) for each in symbols):
        raise Mismatch("the symbols must have the same inputs, and equally many outputs")
    executors = [each.simple_bind(grad_req=grad_req, **setup) for each, setup in zip(symbols, ctx_list, strict=True)]

    def draw(shape: tuple[int, ...]) -> numpy.ndarray:
        values = numpy.random.uniform(-scale, scale, shape) if use_uniform else numpy.random.normal(0, scale, shape)
        return values.astype(rand_type)

    def compare(phase: str, given: Mapping[str, Any]) -> dict[str, Any]:
        runs = [dict(zip(symbols[0].list_outputs(), each.outputs, strict=True)) for each in executors]
        best = min(runs, key=lambda run: _roughness(next(iter(run.values()))))
        for run, executor in zip(runs, executors, strict=True):
            run |= {name: each for name, each in executor.grad_dict.items() if each is not None and phase == "training"}
        truth = best | by_name("ground_truth", given, [*best, *executors[0].arg_dict])
        for at, run in enumerate(runs):
            for name in [name for name in run if name in truth and run[name] is not truth[name]]:
                labels = f"{name} in {phase} of ctx_list[{at}]", "reference"
                # BatchNorm's float32 gradients are only as precise as the float16 data that they come from.
                limits = get_tols(max(run[name], *executors[at].outputs, key=_roughness), truth[name], rtol, atol)
                try:
                    assert_almost_equal(run[name], truth[name], *limits, labels, equal_nan, use_broadcast=False)
                except AssertionError:
                    if raise_on_err:
                        raise
                    traceback.print_exc()
        return truth

    _fill_alike(executors, arg_params or {}, aux_params or {}, draw)
    for executor in executors:
        executor.forward(is_train=False)
    if grad_req == "null":
        return compare("inference", ground_truth or {})
    compare("inference", {})
    for executor in executors:
        executor.backward(executor.forward(is_train=True))
    return compare("training", ground_truth or {})


def compare_optimizer(
    opt1: Any, opt2: Any, shape: Any, dtype: Any, w_stype: str = "default", g_stype: str = "default",
    rtol: Tolerance = 1e-4, atol: Tolerance = 1e-5, compare_states: bool = True, ntensors: int = 1,
) -> None:  # fmt: skip
    """Step two optimizers from the same random weight and gradient, and compare the weights and states.

    `opt1` gets dense copies of what `opt2` gets in `w_stype` and `g_stype`.
    `shape` may be a list of `ntensors` shapes. Then `opt2` gets all at once, if its `aggregate_num` asks for lists.
    """
    is_list = isinstance(shape, list) and all(isinstance(each, list | tuple) for each in shape)
    shapes = shape if is_list else [shape]
    if len(shapes) != ntensors:
        raise Mismatch(f"ntensors is {ntensors}, but there are {len(shapes)} shapes")
    # A weight has all its rows, and a sparse gradient only some.
    drawn = [[nd.random.uniform(shape=each, dtype=dtype).tostype(w_stype) for each in shapes]]
    if g_stype == "default":
        drawn.append([nd.random.uniform(shape=each, dtype=dtype) for each in shapes])
    else:
        drawn.append([rand_sparse_ndarray(each, g_stype, dtype=dtype)[0] for each in shapes])
    runs = []
    for optimizer in opt1, opt2:
        weights, gradients = ([x.tostype("default" if optimizer is opt1 else x.stype) for x in xs] for xs in drawn)
        states = [optimizer.create_state_multi_precision(index, weight) for index, weight in enumerate(weights)]
        runs.append((list(range(ntensors)), weights, gradients, states))
    (_, weights1, _, states1), (_, weights2, _, states2) = runs
    if compare_states:
        compare_ndarray_tuple(states1, states2)
    at_once = is_list and getattr(opt2, "aggregate_num", 0) > 0
    for step in zip(*runs[0], strict=True):
        opt1.update_multi_precision(*step)
    for arguments in [runs[1]] if at_once else zip(*runs[1], strict=True):
        opt2.update_multi_precision(*arguments)
    if compare_states:
        compare_ndarray_tuple(states1, states2, rtol, atol)
    compare_ndarray_tuple(weights1, weights2, rtol, atol)


def check_gluon_hybridize_consistency(
    net_builder: Callable[[], Any], data_l: Sequence[NDArray], numpy_func: Callable[..., Any] | None = None,
    test_grad: bool = True, rtol: Tolerance = 1e-4, atol: Tolerance = 1e-4,
) -> None:  # fmt: skip
    """Compare a block's output, and its inputs' gradients, run eagerly and hybridized; and with `numpy_func`'s."""
    net, runs = net_builder(), []
    net.initialize()
    for active in False, True:
        net.hybridize(active)
        inputs = [each.copy() for each in data_l]
        for each in inputs if test_grad else ():
            each.attach_grad()
        with autograd.record() if test_grad else autograd.pause():
            output = net(*inputs)
        outputs = list(output) if isinstance(output, list | tuple) else [output]
        if test_grad:
            autograd.backward(outputs)
        results = {f"output{at}": each for at, each in enumerate(outputs)}
        runs.append(results | {f"gradient{at}": each.grad for at, each in enumerate(inputs) if test_grad})
    eager, hybridized = runs
    if eager.keys() != hybridized.keys():
        raise AssertionError("the block has another number of outputs once it is hybridized")
    for name in eager:
        labels = f"eager {name}", f"hybridized {name}"
        assert_almost_equal(eager[name], hybridized[name], rtol, atol, labels, use_broadcast=False)
    if numpy_func is not None:
        expected = numpy_func(*map(on_host, data_l))
        for got, wanted in zip(outputs, expected if len(outputs) > 1 else [expected], strict=True):
            assert_almost_equal(got, wanted, rtol, atol, ("output", "numpy_func"))
