"""What `import mxnet` gives, and what else that import does."""

import importlib
import sys

import ndgrad
from ndgrad._switch import finder, old_numpy

# MXNet imports all these at once. Libraries look for them in `sys.modules`, to see which back ends are in use.
_SUBMODULES = {
    "mxnet": """attribute autograd base callback context contrib engine error executor executor_manager gluon image
        initializer io kvstore libinfo library log lr_scheduler metric model module monitor name ndarray numpy
        numpy_extension operator optimizer profiler random recordio registry rnn runtime symbol test_utils util
        visualization""",
    "mxnet.contrib": "autograd io ndarray quantization symbol tensorboard text",
    "mxnet.contrib.text": "embedding utils vocab",
    "mxnet.gluon": "block contrib data loss model_zoo nn parameter rnn trainer utils",
    "mxnet.gluon.contrib": "cnn data estimator nn rnn",
    "mxnet.gluon.contrib.cnn": "conv_layers",
    "mxnet.gluon.contrib.data": "sampler text",
    "mxnet.gluon.contrib.estimator": "batch_processor estimator event_handler utils",
    "mxnet.gluon.contrib.nn": "basic_layers",
    "mxnet.gluon.contrib.rnn": "conv_rnn_cell rnn_cell",
    "mxnet.gluon.data": "dataloader dataset sampler vision",
    "mxnet.gluon.data.vision": "datasets transforms",
    "mxnet.gluon.model_zoo": "model_store vision",
    "mxnet.gluon.model_zoo.vision": "alexnet densenet inception mobilenet resnet squeezenet vgg",
    "mxnet.gluon.nn": "activations basic_layers conv_layers",
    "mxnet.gluon.rnn": "rnn_cell rnn_layer",
    "mxnet.image": "detection image",
    "mxnet.io": "io utils",
    "mxnet.kvstore": "base kvstore kvstore_server",
    "mxnet.module": "base_module bucketing_module executor_group module python_module sequential_module",
    "mxnet.ndarray": """_internal contrib gen__internal gen_contrib gen_image gen_linalg gen_op gen_sparse image linalg
        ndarray numpy numpy_extension op random sparse utils""",
    "mxnet.ndarray.numpy": "_internal _op linalg random",
    "mxnet.ndarray.numpy_extension": "_op image random",
    "mxnet.numpy": """_op arrayprint fallback fallback_linalg function_base io linalg multiarray random stride_tricks
        utils""",
    "mxnet.numpy_extension": "_op image random utils",
    "mxnet.optimizer": "contrib optimizer",
    "mxnet.rnn": "io rnn rnn_cell",
    "mxnet.symbol": """_internal contrib gen__internal gen_contrib gen_image gen_linalg gen_op gen_sparse image linalg
        numpy numpy_extension op random sparse symbol""",
    "mxnet.symbol.numpy": "_internal _op _symbol linalg random",
    "mxnet.symbol.numpy_extension": "_op image random",
}
# Programs use these after importing only their packages.
_STANDARD_MODULES = """collections.abc importlib.util multiprocessing.connection multiprocessing.pool
multiprocessing.queues multiprocessing.reduction multiprocessing.resource_sharer urllib.error urllib.parse
urllib.request"""


def fill(name: str) -> None:
    """Make the module `name`, which is being imported, into ndgrad under MXNet's name and version."""
    members = vars(sys.modules[name])
    members.update(__version__="1.9.1", __path__=[], __all__=ndgrad.__all__, _ndgrad=ndgrad)
    members.update(__getattr__=lambda attribute: getattr(ndgrad, attribute))
    finder.install()
    old_numpy.restore()
    for each in _STANDARD_MODULES.split():
        importlib.import_module(each)
    for package, children in _SUBMODULES.items():
        for child in children.split():
            if module := finder.module_for(f"{package}.{child}"):
                finder.register(f"{package}.{child}", module)
    members.update({each: getattr(ndgrad, each) for each in ndgrad.__all__})
