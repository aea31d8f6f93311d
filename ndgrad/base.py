"""MXNet's base error and its groups of Python types."""

import numpy as _numpy

from ndgrad._errors import MXNetError, NotImplementedForSymbol

__all__ = ["MXNetError", "NotImplementedForSymbol", "integer_types", "numeric_types", "string_types"]

numeric_types = (float, int, _numpy.generic)
integer_types = (int, _numpy.int32, _numpy.int64)
string_types = (str,)
