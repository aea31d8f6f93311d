"""The forms of standard layers that MXNet has for several devices and for sparse storage."""

from typing import Any

from ndgrad import ndarray as nd
from ndgrad._ops.contrib.sync_batch_norm import OVER_RANKS
from ndgrad.gluon._block import Block
from ndgrad.gluon.nn._norm import BatchNorm


class SyncBatchNorm(BatchNorm):
    """`BatchNorm` along axis 1, of a batch that is spread over `num_devices`: by default, those of its parameters
    on all the ranks of a job.

    In training, results have values once every device has made its call, and one backward pass takes all their losses.
    """

    def __init__(
        self,
        in_channels: int = 0,
        num_devices: int | None = None,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
        **kwargs: Any,
    ) -> None:
        initializers = beta_initializer, gamma_initializer, running_mean_initializer, running_variance_initializer
        super().__init__(1, momentum, epsilon, center, scale, use_global_stats, *initializers, in_channels, **kwargs)
        del self._kwargs["axis"]
        self._kwargs.update(ndev=1 if num_devices is None else num_devices, key=self.prefix)
        self._counts_devices, self.gamma._count_is_traced = num_devices is None, True

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any) -> Any:
        options, (devices, ranks) = dict(self._kwargs), self.gamma._copy_counts()
        if self._counts_devices or options["ndev"] == devices * ranks:
            options.update(ndev=devices, key=options["key"] + OVER_RANKS * (ranks > 1))
        return F.contrib.SyncBatchNorm(x, gamma, beta, running_mean, running_var, name="fwd", **options)


class SparseEmbedding(Block):
    """An `Embedding` with `sparse_grad`, whose weight is saved as row-sparse and has `row_sparse_data`."""

    def __init__(
        self, input_dim: int, output_dim: int, dtype: Any = "float32", weight_initializer: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._sizes = input_dim, output_dim
        stypes = dict(stype="row_sparse", grad_stype="row_sparse")
        self.weight = self.params.get("weight", shape=self._sizes, dtype=dtype, init=weight_initializer, **stypes)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._sizes[0]} -> {self._sizes[1]}, {self.weight.dtype})"

    def forward(self, x: Any) -> Any:
        return nd.Embedding(x, self.weight.data(x.context), *self._sizes, dtype=self.weight.dtype)
