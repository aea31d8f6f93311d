"""As a script, it has MXNet fuse and quantize small models, and saves each with its input and results in a folder."""

import logging
import os
import sys
from pathlib import Path

import numpy as np


def _unit(F, x, name, filters=8, kernel=3, **more):
    x = F.Convolution(x, kernel=(kernel,) * 2, pad=(kernel // 2,) * 2, num_filter=filters, name=f"{name}_conv", **more)
    return F.BatchNorm(x, fix_gamma=name == "b", eps=1e-4, name=f"{name}_norm")


def _relu(F, x):
    return F.Activation(x, act_type="relu")


def residual(F, x):
    x = F.Pooling(_relu(F, _unit(F, _relu(F, x), "a")), kernel=(2, 2), stride=(2, 2), pool_type="max")
    x = _relu(F, _unit(F, _relu(F, _unit(F, x, "b", no_bias=True)), "c") + x)
    x = F.Concat(_relu(F, _unit(F, x, "d", 4, 1)), _relu(F, _unit(F, x, "e", 4)))
    x = F.Flatten(F.Pooling(x, kernel=(2, 2), stride=(2, 2), pool_type="avg"))
    return F.FullyConnected(_relu(F, F.FullyConnected(x, num_hidden=12, name="f")), num_hidden=5, name="g")


def mobile(F, x):
    x = F.clip(_unit(F, x, "a", stride=(2, 2)), 0, 6)
    y = _unit(F, F.clip(_unit(F, x, "b", num_group=8), 0, 6), "c", kernel=1)
    x = F.LeakyReLU(_unit(F, F.elemwise_add(x, y), "d", num_group=2), slope=0.1)
    x = F.Activation(_unit(F, _relu(F, F.BatchNorm(x, fix_gamma=False, name="norm")), "e"), act_type="sigmoid")
    return F.Pooling(x, kernel=(1, 1), global_pool=True, pool_type="avg")


def dense(F, x):
    words = F.Embedding(F.var("words"), input_dim=10, output_dim=8, name="table")
    x = F.elemwise_mul(F.FullyConnected(x, num_hidden=8, flatten=False, no_bias=True, name="a"), words)
    x = F.Activation(F.FullyConnected(x, num_hidden=8, flatten=False, name="b"), act_type="tanh")
    return F.square(F.FullyConnected(F.elemwise_add(x, words), num_hidden=6, name="c"))


def attention(F, x):
    x = F.FullyConnected(x, num_hidden=48, flatten=False, name="a")
    scores = F.softmax(F.contrib.interleaved_matmul_selfatt_qk(x, heads=2))
    x = F.contrib.interleaved_matmul_selfatt_valatt(x, scores, heads=2)
    return F.FullyConnected(x, num_hidden=6, flatten=False, name="b")


def lstm(F, x):
    settings = dict(state_size=8, num_layers=2, mode="lstm", name="lstm")
    return F.RNN(x, F.var("lstm_weight"), F.zeros((2, 4, 8)), F.zeros((2, 4, 8)), **settings)


IMAGES, SEQUENCES = dict(data=(4, 3, 8, 8)), dict(data=(4, 4, 16))
MODELS = {
    residual: IMAGES,
    mobile: IMAGES,
    dense: SEQUENCES | dict(words=(4, 4)),
    attention: SEQUENCES,
    lstm: SEQUENCES,
}
# The back end that fuses first, and the settings of `quantize_model`.
WAYS = {
    "fused": ("MKLDNN", None),
    "fused, calibrated": ("MKLDNN_QUANTIZE", dict(calib_mode="naive", quantize_mode="full")),
    "fused, by channel": ("MKLDNN_QUANTIZE", dict(calib_mode="naive", quantize_granularity="channel-wise")),
    "fused, at run time": ("MKLDNN_QUANTIZE", dict(calib_mode="none", quantize_mode="full")),
    "calibrated": (None, dict(calib_mode="naive", quantize_mode="full")),
    "at run time": (None, dict(calib_mode="none", quantize_mode="full")),
}


def run(mx, symbol, params, inputs, context=None):
    context = context or mx.cpu()
    arrays = {name: mx.nd.array(each, context) for name, each in inputs.items()}
    arrays |= {name: each.as_in_context(context) for name, each in params.items()}
    args, states = ([arrays[x] for x in names] for names in (symbol.list_arguments(), symbol.list_auxiliary_states()))
    return symbol.bind(context, args, aux_states=states, grad_req="null").forward()[0].asnumpy()


def _save(mx, model, way, prefix):
    symbol, random, (backend, settings) = model(mx.sym, mx.sym.var("data")), np.random.RandomState(0), WAYS[way]
    inputs = {name: random.uniform(-1, 1, shape).astype("float32") for name, shape in MODELS[model].items()}
    if "words" in inputs:
        inputs["words"] = np.floor(5 * inputs["words"] + 5)
    shapes, _, state_shapes = symbol.infer_shape(**MODELS[model])

    def drawn(names, shapes):
        ranges = {name: (0.5, 1.5) if name.endswith(("var", "gamma")) else (-0.3, 0.3) for name in names}
        return {x: mx.nd.array(random.uniform(*ranges[x], shape)) for x, shape in zip(names, shapes) if x not in inputs}  # noqa: B905

    args, states = drawn(symbol.list_arguments(), shapes), drawn(symbol.list_auxiliary_states(), state_shapes)
    exact = run(mx, symbol, args | states, inputs)
    symbol = symbol.get_backend_symbol(backend) if backend else symbol
    if settings:
        data = mx.io.NDArrayIter(dict(inputs), batch_size=4)
        symbol, args, states = mx.contrib.quantization.quantize_model(
            symbol,
            args,
            states,
            list(inputs),
            None,
            calib_data=data,
            quantized_dtype="auto",
            logger=logging,
            **settings,
        )
        symbol = symbol.get_backend_symbol(backend) if backend else symbol
    mx.model.save_checkpoint(prefix, 0, symbol, args, states)
    np.savez(prefix, exact=exact, **inputs)
    np.savez(prefix, exact=exact, theirs=run(mx, symbol, args | states, inputs), **inputs)


if __name__ == "__main__":
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    import mxnet

    for model in MODELS:
        for way in WAYS:
            if not os.fork():  # MXNet fails on some of its own graphs, and may crash
                _save(mxnet, model, way, str(Path(sys.argv[1]) / f"{model.__name__}, {way}"))
                os._exit(0)
            os.wait()
