"""BatchNorm with its activation."""

from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._ops.nn.norm import BATCH_NORM, batch_norm
from ndgrad._ops.registry import operator
from ndgrad._primitives import elementwise

_WITH_RELU: dict[str, Any] = BATCH_NORM | dict(outputs_in_mxnet=4)


@operator("_contrib_BatchNormWithReLU", "contrib.BatchNormWithReLU", **_WITH_RELU)
def batch_norm_with_relu(
    data: NDArray, gamma: NDArray, beta: NDArray, moving_mean: NDArray, moving_var: NDArray, eps: float = 1e-3,
    momentum: float = 0.9, fix_gamma: bool = True, use_global_stats: bool = False, output_mean_var: bool = False,
    axis: int = 1, cudnn_off: bool = False, min_calib_range: float | None = None, max_calib_range: float | None = None,
) -> NDArray | list[NDArray]:  # fmt: skip
    """`BatchNorm`, and then relu."""
    settings = eps, momentum, fix_gamma, use_global_stats, output_mean_var, axis, cudnn_off
    result = batch_norm(data, gamma, beta, moving_mean, moving_var, *settings, min_calib_range, max_calib_range)
    return [elementwise.relu(result[0]), *result[1:]] if output_mean_var else elementwise.relu(result)
