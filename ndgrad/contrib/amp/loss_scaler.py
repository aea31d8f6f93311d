"""The loss scale that `init_trainer` gives a Trainer."""

from ndgrad.gluon._loss_scale import LossScaler

__all__ = ["LossScaler"]
