"""Parameters, and dicts of them."""

from ndgrad._base.borrowed import borrow as _borrow
from ndgrad._core.array import NDArray as _NDArray
from ndgrad.gluon._parameter import Constant, DeferredInitializationError, Parameter
from ndgrad.gluon._parameter_dict import ParameterDict
from ndgrad.symbol import Symbol as _Symbol

__all__ = ["Constant", "DeferredInitializationError", "Parameter", "ParameterDict", "tensor_types"]

tensor_types = (_Symbol, _NDArray)
for _class in Constant, DeferredInitializationError, Parameter, ParameterDict:
    _class.__module__ = __name__  # pickles name this

_borrow(
    globals(),
    "_brief_print_list _indent autograd Context context cpu initializer is_np_array is_np_shape MXNetError "
    "ndarray shape_is_known symbol",
)
