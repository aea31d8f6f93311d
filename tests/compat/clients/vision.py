"""usage: OUTPUT MODEL...   Saves each model's parameter names and outputs, from repeatable weights."""

import sys

import gluoncv
import mxnet as mx
import numpy as np

SIDES = dict(cifar=32, ssd=300, yolo3=160, inceptionv3=299)


def values_for(at, name, shape):
    random = np.random.RandomState(at)
    if name.endswith(("gamma", "_var")):
        return random.uniform(0.6, 1.0, shape) * (0.6 if name.endswith("gamma") else 1)
    return random.uniform(-1, 1, shape) * ((6 / np.prod(shape[1:])) ** 0.5 if len(shape) > 1 else 0.1)


def results(name):
    detects = name.startswith(("ssd", "yolo3"))
    net = gluoncv.model_zoo.get_model(name, pretrained=False, **(dict(pretrained_base=False) if detects else {}))
    side = SIDES.get(name.split("_")[0], 224)
    # In training, BatchNorm over one image's last few pixels would magnify rounding.
    batch = mx.nd.array(np.random.RandomState(0).standard_normal((4, 3, side, side)))
    x = batch[:1]
    net.initialize("zeros")
    net(x)
    parameters = net.collect_params()
    for at, (key, each) in enumerate(parameters.items()):
        if not isinstance(each, mx.gluon.Constant):
            each.set_data(mx.nd.array(values_for(at, key, each.shape)))
    found = {"names": np.array([f"{key} {each.shape}" for key, each in parameters.items()])}
    if detects:
        saved = [(each, each.data().copy()) for each in parameters.values() if each.grad_req == "null"]
        # In float32, MXNet's detectors stray 10 to 20 times as far from the true result as ours do.
        dtype = "float32" if "ndgrad" in sys.modules else "float64"
        net.cast(dtype)
        with mx.autograd.train_mode():
            found["training"] = net(batch.astype(dtype))[0].asnumpy()
        net.cast("float32")
        for each, value in saved:  # ndgrad has moved the running statistics, where MXNet waits for backward
            each.set_data(value)
    for hybrid in False, True:
        net.hybridize(hybrid)
        outputs = net(x)
        found[f"hybrid={hybrid}"] = (mx.nd.concat(*outputs, dim=2) if detects else outputs).asnumpy()
    return {f"{name} {key}": each for key, each in found.items()}


if __name__ == "__main__":
    np.savez(sys.argv[1], **{key: each for name in sys.argv[2:] for key, each in results(name).items()})
