"""What `test_gluon_layers` does with a block, written for either package. As a script, it is MXNet's side."""

import inspect
import json
import os
import sys
from pathlib import Path

import numpy as np


def make(mx, source):
    with mx.name.NameManager():
        return eval(source, vars(mx.gluon.nn) | vars(mx.gluon.model_zoo.vision))


def describe(mx, source, shape):
    """Its parameters, before and after shape inference, and the nodes of its graph."""
    net = make(mx, source)
    parameters = net._collect_params_with_prefix()
    described = {
        path: [each.name, list(each.shape), each.grad_req, each.init and json.loads(mx.init.create(each.init).dumps())]
        for path, each in parameters.items()
    }
    graph = net(mx.sym.var("data"))
    arguments, outputs, states = graph.infer_shape(data=tuple(shape))
    names = graph.list_arguments() + graph.list_auxiliary_states()
    nodes = json.loads(graph.tojson())["nodes"]
    return dict(
        parameters=described,
        order=list(net.collect_params()),
        shapes={name: list(each) for name, each in zip([*names, "output"], arguments + states + outputs, strict=True)},
        nodes=[[node["op"], node["name"], [nodes[each[0]]["name"] for each in node["inputs"]]] for node in nodes],
    )


def signatures(mx, names):
    def arguments(name):
        found = inspect.signature(eval(name, vars(mx.gluon.nn) | vars(mx.gluon.model_zoo.vision))).parameters
        return [
            [key, "" if key in ("ctx", "root", "alpha_initializer") else repr(each.default)]
            for key, each in found.items()
        ]

    return {name: arguments(name) for name in names}


def sample(shape):
    return np.random.RandomState(0).standard_normal(shape).astype("float32")


def write(mx, source, shape, stem):
    """Save and export it with random values, and return its output."""
    net, x, random = make(mx, source), mx.nd.array(sample(shape)), np.random.RandomState(1)
    net.initialize(mx.init.Zero())
    net.hybridize()
    net(x)
    for name, each in net.collect_params().items():
        if len(each.shape) > 1:
            values = random.uniform(-1, 1, each.shape) * (4 / np.prod(each.shape[1:])) ** 0.5
        else:
            values = random.uniform(-0.2, 0.2, each.shape) + name.endswith(("gamma", "var"))
        each.set_data(mx.nd.array(values))
    net.save_parameters(f"{stem}.params")
    net.export(str(stem))
    return net(x).asnumpy()


def loaded(mx, source, stem):
    net = make(mx, source)
    if net.collect_params().keys():  # MXNet cannot load a file with no arrays
        net.load_parameters(f"{stem}.params")
    return net


def imported(mx, source, stem):
    values = f"{stem}-0000.params" if make(mx, source).collect_params().keys() else None
    return mx.gluon.SymbolBlock.imports(f"{stem}-symbol.json", "data", values)


def read(mx, source, shape, stem, readers=(loaded, imported)):
    """The output from each kind of file."""
    return [reader(mx, source, stem)(mx.nd.array(sample(shape))).asnumpy() for reader in readers]


def main():
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    import mxnet as mx

    job = json.loads(Path(sys.argv[1]).read_text())
    for at, (source, shape) in enumerate(job["crossed"]):
        np.savez(f"seen{at}", written=write(mx, source, shape, f"their{at}"), read=read(mx, source, shape, f"our{at}"))
    described = {source: describe(mx, source, shape) for source, shape in job["described"]}
    hashes = {name: mx.gluon.model_zoo.model_store.short_hash(name) for name in job["models"]}
    answer = dict(described=described, hashes=hashes, signatures=signatures(mx, job["names"]))
    Path("answer.json").write_text(json.dumps(answer))


if __name__ == "__main__":
    main()
