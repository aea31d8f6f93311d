"""Helpers for the tests of programs that use ndgrad.

MXNet's test suites get modules such as `np` and `mx` through `import *` from here, so those are exported too.
"""

# ruff: noqa: F401
import bz2
import errno
import gzip
import json
import logging
import numbers
import os
import platform
import struct
import sys
import time
import traceback
import zipfile
from collections import OrderedDict
from contextlib import contextmanager
from typing import Any as _Any

import numpy as np
import numpy.random as rnd
import numpy.testing as npt

import ndgrad as mx
from ndgrad._base.missing import no_attribute as _no_attribute
from ndgrad.context import Context, current_context
from ndgrad.ndarray import array
from ndgrad.runtime import Features
from ndgrad.symbol import Symbol
from ndgrad.symbol.numpy import _Symbol as np_symbol
from ndgrad.test_utils._compare import (
    _find_max_violation,
    almost_equal,
    almost_equal_ignore_nan,
    assert_allclose,
    assert_almost_equal,
    assert_almost_equal_ignore_nan,
    assert_almost_equal_with_err,
    assert_exception,
    checkShapes,
    compare_ndarray_tuple,
    locationError,
    same,
    same_array,
    same_symbol_structure,
)
from ndgrad.test_utils._consistency import check_consistency, check_gluon_hybridize_consistency, compare_optimizer
from ndgrad.test_utils._data import (
    DummyIter,
    download,
    get_bz2_data,
    get_cifar10,
    get_mnist,
    get_mnist_iterator,
    get_mnist_pkl,
    get_mnist_ubyte,
    get_zip_data,
)
from ndgrad.test_utils._environment import (
    default_context,
    default_dtype,
    discard_stderr,
    environment,
    has_tvm_ops,
    is_aarch64_run,
    is_cd_run,
    is_op_runnable,
    list_gpus,
    retry,
    set_default_context,
)
from ndgrad.test_utils._generators import (
    chi_square_check,
    gen_buckets_probs_with_ppf,
    mean_check,
    var_check,
    verify_generator,
)
from ndgrad.test_utils._numeric import check_numeric_gradient, numeric_grad
from ndgrad.test_utils._random import (
    new_matrix_with_real_eigvals_2d,
    new_matrix_with_real_eigvals_nd,
    new_orthonormal_matrix_2d,
    new_sym_matrix_with_real_eigvals_2d,
    new_sym_matrix_with_real_eigvals_nd,
    rand_coord_2d,
    rand_ndarray,
    rand_shape_2d,
    rand_shape_3d,
    rand_shape_nd,
    random_arrays,
    random_sample,
    random_uniform_arrays,
)
from ndgrad.test_utils._references import (
    assign_each,
    assign_each2,
    collapse_sum_like,
    create_2d_tensor,
    create_vector,
    get_identity_mat,
    get_identity_mat_batch,
    np_reduce,
)
from ndgrad.test_utils._sparse import (
    create_sparse_array,
    create_sparse_array_zd,
    rand_sparse_ndarray,
    shuffle_csr_column_indices,
)
from ndgrad.test_utils._symbolic import (
    _parse_aux_states,
    _parse_location,
    check_speed,
    check_symbolic_backward,
    check_symbolic_forward,
    simple_forward,
)
from ndgrad.test_utils._tolerances import (
    default_atols,
    default_numeric_eps,
    default_rtols,
    effective_dtype,
    get_atol,
    get_etol,
    get_rtol,
    get_tolerance,
    get_tols,
)
from ndgrad.util import getenv, setenv, use_np

__all__ = [name for name in dir() if not name.startswith("_")] + ["ss"]


def __getattr__(name: str) -> _Any:
    """`ss` is `scipy.stats`, which is slow to import, or None without SciPy."""
    if name != "ss":
        raise _no_attribute(__name__, name)
    try:
        return __import__("scipy.stats").stats
    except ImportError:
        return None
