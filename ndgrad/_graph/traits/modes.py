"""The operators that act otherwise in training, and the parameters that hold each to one mode."""

from typing import Any

from ndgrad._graph.traits import describe

Changes = dict[str, Any] | None


def _dropout(p: Any, training: bool) -> Changes:
    return {} if p.mode == "always" or p.p == 0 else dict(mode="always") if training else dict(p=0.0)


def _batch_norm(p: Any, training: bool) -> Changes:
    return {} if p.use_global_stats else None if training else dict(use_global_stats=True)


def _rnn(p: Any, training: bool) -> Changes:
    return {} if p.p == 0 or p.num_layers == 1 else None if training else dict(p=0.0)


def _leaky_relu(p: Any, training: bool) -> Changes:
    if p.act_type != "rrelu":
        return {}
    return None if training else dict(act_type="leaky", slope=(p.lower_bound + p.upper_bound) / 2)


describe("Dropout", in_mode=_dropout)
describe("BatchNorm BatchNorm_v1 _contrib_BatchNormWithReLU", in_mode=_batch_norm)
describe("RNN", in_mode=_rnn)
describe("LeakyReLU", in_mode=_leaky_relu)
describe("IdentityAttachKLSparseReg", in_mode=lambda p, training: None)
