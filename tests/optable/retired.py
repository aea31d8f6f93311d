import numpy as np

import ndgrad as mx
from tests.optable import conv, norm, pool
from tests.optable.spec import Case, Fixed, Op, Raises, normal, spaced


def pooling(x, pool_type="max", pad=(0, 0), **where):
    if where.get("global_pool"):
        return pool.pooling(x, pool_type=pool_type, global_pool=True)
    padded = np.pad(x, [(0, 0), (0, 0), *zip(pad, pad, strict=True)])
    if pool_type == "avg":
        return pool.pooling(padded, pool_type="sum", **where) / np.prod(where["kernel"])
    return pool.pooling(padded, pool_type=pool_type, **where)


def batch_norm(x, gamma, beta, mean, variance, output_mean_var=False, **params):
    result = norm.batch_norm(x, gamma, beta, mean, variance, **params)
    if mx.autograd.is_training() and not params.get("use_global_stats"):
        others = (0, *range(2, x.ndim))
        mean, variance = x.mean(others), x.var(others)
    return [result, mean, variance] if output_mean_var else result


def crop(x, like=None, offset=(0, 0), h_w=None, center_crop=False, num_args=None):
    height, width = h_w if like is None else like.shape[2:]
    top, left = ((x.shape[2] - height) // 2, (x.shape[3] - width) // 2) if center_crop else offset
    return x[:, :, top : top + height, left : left + width]


ACTIVE = [[0.1, 0.6], [0.3, 0.8]]
FULL = dict(pooling_convention="full")
WINDOWS = [
    dict(kernel=(2, 2)),
    dict(kernel=(3, 2), stride=(2, 3), pad=(1, 1)),
    dict(kernel=(2, 3), stride=(2, 2), **FULL),
    dict(kernel=(3, 3), stride=(3, 2), pad=(1, 0), **FULL),
    dict(kernel=(5, 6)),
    dict(kernel=(2, 2), pad=(1, 1), global_pool=True),
]
EVERY_TIE = dict(differs="gives the whole gradient to each greatest element", only="gradient")
WRONG_GRADIENT = dict(differs="wrong with both dilate and stride", only="gradient")
IMAGES = normal(2, 2, 4, 5)

ROWS = [
    Op(
        "Convolution_v1",
        next(row.reference for row in conv.ROWS if row.name == "Convolution"),
        [
            conv.layer((2, 3, 5, 4), (2, 3, 3, 2), 2),
            conv.layer((1, 4, 7, 6), (6, 2, 3, 3), 6, False, stride=(2, 3), pad=(1, 2), num_group=2, **conv.HINTS),
            conv.layer((2, 2, 6, 6), (3, 2, 3, 2), 3, dilate=(2, 3), pad=(1, 1), layout="NCHW"),
            conv.layer((1, 2, 8, 7), (2, 2, 3, 2), 2, dilate=(2, 2), stride=(2, 2), **WRONG_GRADIENT),
        ],
        [Raises("weight must have shape", IMAGES, normal(2, 3, 2, 2), kernel=(2, 2), no_bias=True)],
        slack=2,
    ),
    Op(
        "Pooling_v1",
        pooling,
        [
            *[Case(spaced(2, 2, 5, 6), pool_type=kind, **at) for kind in ("max", "avg", "sum") for at in WINDOWS],
            Case(spaced(1, 1, 3, 3) - 5, kernel=(2, 2), pad=(1, 1), id="zeros-win"),
            Case(np.ones((1, 1, 2, 2)), kernel=(2, 2), grad=[[[[1, 0], [0, 0]]]], id="ties", **EVERY_TIE),
        ],
        [
            Raises("4 dimensions", normal(1, 1, 3), kernel=(2,)),
            Raises("does not fit", IMAGES, kernel=(7, 2), pad=(1, 1)),
            Raises("kernel needs 2", IMAGES, pool_type="avg"),
            Raises("pad needs 2", IMAGES, kernel=(2, 2), pad=(-1, 0)),
            Raises("pool_type", IMAGES, kernel=(2, 2), pool_type="lp"),
            Raises("floating-point", Fixed([[[[1]]]], "int32"), kernel=(1, 1)),
        ],
    ),
    Op(
        "BatchNorm_v1",
        batch_norm,
        [
            *norm.batch(4, 3, 2, 2, dtypes=("float32", "float64", "float16"), output_mean_var=True),
            *norm.batch(5, 3, eps=0.1, momentum=0.5, fix_gamma=True),
            *norm.batch(5, 3, output_mean_var=True, use_global_stats=True),
            *norm.batch(2, 3, 2, 2, output_mean_var=True, train=False),
        ],
        [Raises("gamma must have shape (2,)", IMAGES, *norm.VECTORS)],
        result_dtype=norm.batch_dtypes,
        slack=2,
    ),
    Op(
        "IdentityAttachKLSparseReg",
        lambda x, average, **_: x,
        [
            Case(ACTIVE, [0.4, 0.5], sparseness_target=0.2, penalty=0.6, grad=[[1.5, 1.72]] * 2),
            Case(
                ACTIVE, [0.6, 0.3], sparseness_target=0.2, penalty=0.6, momentum=0, train=True, grad=[[1, 17 / 7]] * 2
            ),
        ],
        [Raises("for each column", ACTIVE, [0.5])],
    ),
    Op(
        "Crop",
        crop,
        [
            Case(IMAGES, h_w=(2, 3)),
            Case(IMAGES, h_w=(4, 5), num_args=1),
            Case(IMAGES, h_w=(2, 2), offset=(2, 3)),
            Case(IMAGES, h_w=(1, 2), offset=(9, 9), center_crop=True),
            Case(IMAGES, normal(1, 3, 3, 2), offset=(1, 1), num_args=2),
            Case(IMAGES, normal(2, 2, 3, 2), h_w=(1, 1), center_crop=True),
        ],
        [
            Raises("h_w needs 2", IMAGES),
            Raises("does not fit", IMAGES, h_w=(5, 2)),
            Raises("does not fit images", IMAGES, normal(1, 1, 2, 6), center_crop=True),
            Raises("at offset (3, 0)", IMAGES, h_w=(2, 2), offset=(3, 0)),
            Raises("offset needs 2", IMAGES, h_w=(2, 2), offset=(-1, 0)),
            Raises("data must have 4", normal(2, 4, 5), h_w=(2, 2)),
            Raises("second array must have 4", IMAGES, normal(2, 2)),
            Raises("one or two", IMAGES, IMAGES, IMAGES),
            Raises("num_args is 2", IMAGES, h_w=(2, 2), num_args=2),
        ],
    ),
]
