"""The optimizers, under the longer of their two paths."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad.optimizer._adaptive import FTML, AdaDelta, AdaGrad, Adam, Adamax, Ftrl, Nadam, RMSProp
from ndgrad.optimizer._base import Optimizer
from ndgrad.optimizer._layerwise import LAMB, LARS, LBSGD
from ndgrad.optimizer._sgd import DCASGD, NAG, SGD, SGLD, Signum
from ndgrad.optimizer._updater import Updater, get_updater

__all__ = ["DCASGD", "FTML", "LAMB", "LARS", "LBSGD", "NAG", "SGD", "SGLD", "AdaDelta", "AdaGrad", "Adam", "Adamax"]
__all__ += ["Ftrl", "Nadam", "Optimizer", "RMSProp", "Signum", "Updater"]
for _name in __all__:
    globals()[_name].__module__ = "ndgrad.optimizer"  # pickles name this
__all__ += ["create", "get_updater", "register"]

create = Optimizer.create_optimizer
register = Optimizer.register

_borrow(globals(), "is_np_array NDArray")
