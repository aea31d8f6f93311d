"""The forms of BatchNorm under `contrib`."""

from typing import Any

from ndgrad._core.array import NDArray
from ndgrad._core.tape import is_training
from ndgrad._ops.nn.norm import BATCH_NORM, batch_norm
from ndgrad._ops.registry import operator
from ndgrad._ops.shared.checks import check_rank
from ndgrad._primitives import elementwise, layout
from ndgrad._primitives import norm as prim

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


@operator("_contrib_SyncBatchNorm", "contrib.SyncBatchNorm", **BATCH_NORM)
def sync_batch_norm(
    data: NDArray, gamma: NDArray, beta: NDArray, moving_mean: NDArray, moving_var: NDArray, eps: float = 1e-3,
    momentum: float = 0.9, fix_gamma: bool = True, use_global_stats: bool = False, output_mean_var: bool = False,
    ndev: int = 1, key: str = "",
) -> NDArray | list[NDArray]:  # fmt: skip
    """`BatchNorm` along axis 1 of a batch that is spread over `ndev` calls with one `key`.

    The batch's statistics are refused unless `ndev` is 1. `output_mean_var` adds the mean and the variance.
    """
    check_rank(data, 2)
    if ndev < 1:
        raise ValueError(f"ndev must be at least 1, got {ndev}")
    own = is_training() and not use_global_stats
    if own and ndev > 1:
        raise ValueError(
            f"cannot share a batch's statistics among {ndev} devices, since each call finishes before the next starts;"
            " train on one device, or ask for each device's own statistics with num_devices=1 (ndev=1)"
        )
    inputs = data, gamma, beta, moving_mean, moving_var
    result: Any = batch_norm(*inputs, eps, momentum, fix_gamma, use_global_stats)
    if not output_mean_var:
        return result
    if not own:
        return [result, *[layout.stop_gradient(layout.widened(each)) for each in (moving_mean, moving_var)]]
    mean, rest, variance, _ = prim.moments(layout.widened(data), (0, *range(2, data.ndim)), eps)
    return [result, *[layout.reshape(each, gamma.shape) for each in (mean + rest, variance)]]
