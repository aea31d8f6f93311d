"""Recurrent layers and cells against MXNet 1.9.1: names, values and gradients, through files in both directions."""

import ndgrad as mx
from tests.compat import rnn_models
from tests.compat.environment import needs_mxnet
from tests.compat.test_files import in_mxnet
from tests.core.support import ROOT

PRELUDE = f"import sys; sys.path.append({str(ROOT)!r}); from tests.compat import rnn_models; "


@needs_mxnet
def test_mxnet_repeats_our_results(tmp_path):
    rnn_models.write(mx, tmp_path, "ndgrad")
    in_mxnet(tmp_path, PRELUDE + "rnn_models.check(mx, '.', 'ndgrad')")


@needs_mxnet
def test_we_repeat_the_results_of_mxnet(tmp_path):
    in_mxnet(tmp_path, PRELUDE + "rnn_models.write(mx, '.', 'mxnet')")
    rnn_models.check(mx, tmp_path, "mxnet")
