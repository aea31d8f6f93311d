import numpy as np

from tests.optable.spec import Case, Fixed, Op, Raises, normal, spaced, uniform

WIDE = ("float32", "float64")
NAN, INF = np.nan, np.inf


def pooling(x, kernel=(), pool_type="max", global_pool=False, stride=(), pad=(), layout="", **rest):
    if layout.endswith("C"):
        return np.moveaxis(pooling(np.moveaxis(x, -1, 1), kernel, pool_type, global_pool, stride, pad, **rest), 1, -1)
    lengths = np.array(x.shape[2:])
    kernel, stride, pad = (lengths, 1, 0) if global_pool else map(np.array, (kernel, stride or 1, pad or 0))
    steps = (lengths + 2 * pad - kernel) / stride
    counts = {"valid": np.floor(steps) + 1, "full": np.ceil(steps) + 1, "same": np.ceil(lengths / stride)}
    counts = tuple(counts[rest.get("pooling_convention", "valid")].astype(int))
    result, axes, p = np.zeros(x.shape[:2] + counts), tuple(range(2, x.ndim)), rest.get("p_value", 1)
    p = p if pool_type == "lp" else 1
    for at in np.ndindex(counts):
        start = np.array(at) * stride - pad
        window = x[(..., *map(slice, start.clip(0), (start + kernel).clip(0)))]
        value = window.max(axes) if pool_type == "max" else (window**p).sum(axes)
        if pool_type == "avg":
            padded = np.minimum(start + kernel, lengths + pad) - start
            value /= max(np.prod(padded if rest.get("count_include_pad", True) else window.shape[2:]), 1)
        result[(..., *at)] = np.sign(value) * np.abs(value) ** (1 / p)
    return result


GEOMETRIES = [
    ((2, 2, 7), dict(kernel=(3,))),
    ((1, 2, 4, 6), dict(kernel=(2, 2), stride=(2, 2))),
    ((2, 1, 5, 6), dict(kernel=(3, 2), stride=(2, 3), pad=(1, 1))),
    ((1, 2, 6, 7), dict(kernel=(3, 3), stride=(2, 2), pad=(1, 0), pooling_convention="full")),
    ((1, 2, 3, 4, 5), dict(kernel=(2, 3, 2), stride=(1, 2, 2), pad=(1, 1, 0), cudnn_off=True)),
    ((2, 2, 3, 2), dict(global_pool=True)),
    ((2, 2, 3, 2), dict(kernel=(3, 2))),
    ((0, 2, 4), dict(kernel=(2,))),
    ((1, 5, 2), dict(kernel=(2,), layout="NWC")),
    ((2, 4, 5, 3), dict(kernel=(2, 3), stride=(2, 1), layout="NHWC")),
    ((1, 2, 3, 2, 2), dict(global_pool=True, layout="NDHWC")),
]
# Rows of several vectors, for each stride that has its own loop.
LONG = [dict(kernel=(2, size), stride=(1, step), pad=(1, size // 2)) for size, step in [(3, 1), (3, 2), (4, 3), (2, 5)]]
SAME = dict(pooling_convention="same", differs="takes only 1-d max pooling with pad=(0, 0, 0)")

ROWS = [
    Op(
        "Pooling",
        pooling,
        [
            *[
                Case(spaced(*shape), pool_type=kind, train=kind == "max", **where)
                for kind in ("max", "avg", "sum")
                for shape, where in GEOMETRIES
            ],
            *[
                Case(spaced(2, 2, 3, 101), pool_type=kind, dtypes=WIDE, train=kind == "max", **where)
                for kind in ("max", "avg")
                for where in LONG
            ],
            *[Case(spaced(*shape), pool_type="avg", count_include_pad=False, **at) for shape, at in GEOMETRIES[2:5]],
            *[
                Case(uniform(-0.3, 2, *shape), pool_type="lp", p_value=p, **where)
                for p in (1, 2, 3)
                for shape, where in GEOMETRIES[3:6]
            ],
            *[Case(spaced(1, 2, 5, 6), (3, 2), kind, stride=(2, 1), **SAME) for kind in ("max", "avg")],
            Case(spaced(2, 2, 7), kernel=(3,), id="predicting", differs="wrong outside training", only="gradient"),
            Case(spaced(1, 1, 5), kernel=(2,), pad=(3,), pool_type="sum", id="only-padding"),
            Case(np.ones((1, 1, 2, 3)), kernel=(2, 2), grad=[[[[1, 1, 0], [0, 0, 0]]]], train=True, id="ties"),
            Case(np.ones((1, 1, 3)), global_pool=True, grad=[[[1, 0, 0]]], id="global-ties"),
            Case([[[1, NAN, 3, 2]]], kernel=(2,), grad=[[[0, 2, 1, 0]]], id="nan", differs="drops NaN"),
            Case([[[1, NAN, 3]]], global_pool=True, grad=[[[0, 1, 0]]], id="global-nan", differs="drops NaN"),
            Case([[[-INF, -INF]]], kernel=(2,), pad=(1,), grad=[[[2, 1]]], id="-inf", differs="gives a finite number"),
            Case([[[0, 0, 3, -4]]], (2,), "lp", stride=(2,), p_value=2, grad=[[[0, 0, 0.6, -0.8]]], id="lp-zero"),
        ],
        [
            Raises("does not fit", normal(1, 1, 3), kernel=(4,)),
            Raises("kernel needs 2", normal(1, 1, 3, 3), kernel=(2,)),
            Raises("stride needs", normal(1, 1, 3), kernel=(2,), stride=(0,)),
            Raises("pad needs", normal(1, 1, 3), kernel=(2,), pad=(-1,)),
            Raises("takes no pad", normal(1, 1, 3), kernel=(2,), pad=(1,), pooling_convention="same"),
            Raises("limited", normal(1, 1, 3), kernel=(2,), stride=(2**70,)),
            Raises("p_value", normal(1, 1, 3), kernel=(2,), pool_type="lp"),
            Raises("3 to 5 dimensions", normal(3, 3), kernel=(2,)),
            Raises("4 dimensions", normal(1, 3, 3), kernel=(2,), layout="NHWC"),
            Raises("floating-point", Fixed([[[1, 2]]], "int32"), kernel=(2,)),
        ],
    ),
]
