"""The forms of BatchNorm under `contrib`."""

import numpy as np

from tests.optable.contrib import named
from tests.optable.norm import VECTORS, batch, batch_norm
from tests.optable.spec import Op, Raises, normal


def with_relu(*inputs, **params):
    result = batch_norm(*inputs, **params)
    return [np.maximum(result[0], 0), *result[1:]] if params.get("output_mean_var") else np.maximum(result, 0)


def synchronized(*inputs, **params):
    result = batch_norm(*inputs, **params)
    return [*result[:2], result[2] ** -2 - params.get("eps", 1e-3)] if params.get("output_mean_var") else result


ROWS = [
    Op(
        named("BatchNormWithReLU"),
        with_relu,
        [
            *batch(4, 3, 2, 2),
            *batch(3, 2, 4, axis=-1, train=False),
            *batch(4, 3, 2, 2, output_mean_var=True, cudnn_off=True, eps=0.5, momentum=0.5),
        ],
        [Raises("axis 1", normal(3), *VECTORS)],
        slack=2,
    ),
    Op(
        named("SyncBatchNorm"),
        synchronized,
        [
            *batch(4, 3, 2, 2, key="a"),
            *batch(5, 2, key="b", eps=0.5, momentum=0.5),
            *batch(3, 2, 4, key="c", ndev=4, train=False),
            *batch(3, 2, 2, 2, key="d", ndev=2, use_global_stats=True),
            *batch(4, 3, 2, 2, key="e", output_mean_var=True),
        ],
        [
            Raises("needs a sample", normal(0, 3), *VECTORS, ndev=2, train=True),
            Raises("at least 1", normal(2, 3), *VECTORS, ndev=0),
            Raises("2 dimensions", normal(3), *VECTORS),
        ],
        slack=2,
    ),
]
